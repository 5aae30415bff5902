#include "matmul/dots.hpp"

#include <algorithm>

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/dots.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

template <int kRows>
HWY_INLINE void dot_rows(const float* rows, int64_t stride, const float* vector, int64_t depth, float* sums) {
  // Sums are taken in runs, so that rounding does not pile up over a long row.
  constexpr int64_t kRun = 256 * kLanes;
  double totals[kRows] = {};
  for (int64_t begin = 0; begin < depth; begin += kRun) {
    Floats parts[kRows];
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r) parts[r] = splat(0);
    const auto add = [&](int64_t k, int64_t lanes) HWY_ATTR {
      const Floats factor = load(vector + k, lanes);
      HWY_UNROLL(4)
      for (int r = 0; r < kRows; ++r)
        parts[r] = hn::MulAdd(load(rows + r * stride + k, lanes), factor, parts[r]);
    };
    const int64_t end = std::min(depth, begin + kRun);
    int64_t k = begin;
    for (; k + kLanes <= end; k += kLanes) add(k, kLanes);
    if (k < end) add(k, end - k);
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r) totals[r] += hn::ReduceSum(kFloats, parts[r]);
  }
  for (int r = 0; r < kRows; ++r) sums[r] = static_cast<float>(totals[r]);
}

}  // namespace

HWY_FLATTEN void dot_each_row(const StridedMatrix& matrix, const float* vector, float* sums) {
  const int64_t stride = matrix.row_stride;
  int64_t r = 0;
  for (; r + 4 <= matrix.rows; r += 4)
    dot_rows<4>(matrix.data + r * stride, stride, vector, matrix.columns, sums + r);
  for (; r < matrix.rows; ++r)
    dot_rows<1>(matrix.data + r * stride, stride, vector, matrix.columns, sums + r);
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(dot_each_row);

void dot_gemm(const Gemm& product, const StridedMatrix& b, const sdk::Threads& threads) {
  constexpr int64_t kBlock = 16;
  constexpr int64_t kWorkPerTask = 1 << 15;
  const Epilogue& epilogue = product.epilogue;
  // The operand with more vectors is read once, and the other stays in cache.
  const StridedMatrix a{product.a, product.rows, b.rows, product.a_stride};
  const bool tall = a.rows >= b.columns;
  const StridedMatrix many = tall ? a : b.transposed(), few = tall ? b.transposed() : a;
  threads.parallel_ranges(many.rows, kWorkPerTask / (few.rows * b.rows + 1), [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kBlock) {
      const StridedMatrix block{many.data + first * many.row_stride, std::min(kBlock, end - first), b.rows,
                                many.row_stride};
      for (int64_t other = 0; other < few.rows; ++other) {
        float sums[kBlock];
        HWY_DYNAMIC_DISPATCH(dot_each_row)(block, few.data + other * few.row_stride, sums);
        for (int64_t k = 0; k < block.rows; ++k) {
          const int64_t i = tall ? first + k : other, j = tall ? other : first + k;
          float sum = sums[k] * epilogue.alpha;
          if (epilogue.bias) sum += epilogue.bias[j];
          if (epilogue.residual) sum += epilogue.residual[i * epilogue.residual_stride + j];
          product.c[i * product.c_stride + j] = sum;
        }
      }
    }
  });
  if (epilogue.activation.kind == Activation::kNone) return;
  const bool dense = product.c_stride == b.columns;
  activate(epilogue.activation, product.c, product.c, b.columns * (dense ? a.rows : 1), dense ? 1 : a.rows,
           product.c_stride);
}

}  // namespace keel::cpu
#endif
