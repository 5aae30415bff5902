#include "gemm/halves.hpp"

#include <algorithm>

#include "cast/convert.hpp"
#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/halves.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/tile-inl.hpp"
#include "simd/halves-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

// In halves; as far ahead as a float32 tile looks.
constexpr int64_t kPrefetchDistance = 4096;
constexpr int64_t kMostRows = 4;

// Whether storing and loading gives each float back, bit for bit. None may exceed `largest`, since not every
// instruction set widens an infinity.
template <class Half>
bool fit_in(std::span<const float> x, float largest) {
  const hn::RebindToUnsigned<FloatTag> bits;
  for (int64_t i = 0; i < std::ssize(x); i += kLanes) {
    const Floats wide = load(x.data() + i, std::ssize(x) - i);
    const Floats again = hn::PromoteTo(kFloats, hn::DemoteTo(hn::Rebind<Half, FloatTag>(), wide));
    if (!hn::AllTrue(bits, hn::Eq(hn::BitCast(bits, wide), hn::BitCast(bits, again))) ||
        !hn::AllTrue(kFloats, hn::Le(hn::Abs(wide), splat(largest)))) {
      return false;
    }
  }
  return true;
}

// The columns of a narrow panel beyond its `width` get sums that mean nothing.
template <class Half, int kRows>
void multiply_rows(const float* const* a, const uint16_t* panel, int64_t depth, int64_t width, float* to) {
  Floats sums[kRows * kTileVectors];
  HWY_UNROLL(16)
  for (Floats& sum : sums) sum = splat(0);
  const auto* b = reinterpret_cast<const Half*>(panel);
  for (int64_t k = 0; k < depth; ++k, b += width) {
    HWY_UNROLL(2)
    for (int64_t i = 0; i < kPanelWidth; i += 32) __builtin_prefetch(b + kPrefetchDistance + i, 0, 2);
    HWY_UNROLL(4)
    for (int v = 0; v < kTileVectors; ++v) {
      const Floats weights = load_halves(b + v * kLanes);
      HWY_UNROLL(4)
      for (int r = 0; r < kRows; ++r)
        sums[r * kTileVectors + v] = hn::MulAdd(splat(a[r][k]), weights, sums[r * kTileVectors + v]);
    }
  }
  HWY_UNROLL(16)
  for (int i = 0; i < kRows * kTileVectors; ++i) store(sums[i], to + i * kLanes);
}

template <class Half>
auto kernel_for(int64_t rows) {
  return rows == 1   ? multiply_rows<Half, 1>
         : rows == 2 ? multiply_rows<Half, 2>
                     : multiply_rows<Half, kMostRows>;
}

void finish_row(const Gemm& product, const float* sums, int64_t row, int64_t column, int64_t columns) {
  const Epilogue& epilogue = product.epilogue;
  float* c = product.c + row * product.c_stride + column;
  for (int64_t j = 0; j < columns; j += kLanes) {
    const int64_t left = columns - j;
    const Floats alpha =
        epilogue.column_scales ? load(epilogue.column_scales + column + j) : splat(epilogue.alpha);
    Floats x =
        hn::MulAdd(load(sums + j), alpha, epilogue.bias ? load(epilogue.bias + column + j, left) : splat(0));
    if (epilogue.residual)
      x = hn::Add(x, load(epilogue.residual + row * epilogue.residual_stride + column + j, left));
    store(x, c + j, left);
  }
  if (epilogue.activation.kind != Activation::kNone) activate(epilogue.activation, c, c, columns);
}

}  // namespace

sdk::DType find_narrowest(std::span<const float> numbers) {
  if (fit_in<hwy::bfloat16_t>(numbers, std::numeric_limits<float>::max())) return sdk::DType::kBFloat16;
  return fit_in<hwy::float16_t>(numbers, 65504) ? sdk::DType::kFloat16 : sdk::DType::kFloat32;
}

void multiply_halves(const Gemm& product, const HalfMatrix& b, const Block& block) {
  for (int64_t column = block.column_begin; column < block.column_end; column += kPanelWidth) {
    const int64_t columns = std::min(kPanelWidth, b.columns - column);
    for (int64_t row = block.row_begin; row < block.row_end; row += kMostRows) {
      const int64_t rows = std::min(kMostRows, block.row_end - row);
      const float* a[kMostRows];
      for (int64_t r = 0; r < kMostRows; ++r)
        a[r] = product.a + (row + std::min(r, rows - 1)) * product.a_stride;
      float sums[kMostRows * kPanelWidth];
      const auto multiply = b.dtype == sdk::DType::kFloat16 ? kernel_for<hwy::float16_t>(rows)
                                                            : kernel_for<hwy::bfloat16_t>(rows);
      multiply(a, b.data + column * b.rows, b.rows, round_up(columns, kLanes), sums);
      for (int64_t r = 0; r < rows; ++r)
        finish_row(product, sums + r * kPanelWidth, row + r, column, columns);
    }
  }
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(find_narrowest);
HWY_EXPORT(multiply_halves);

sdk::DType narrowest_type(std::span<const float> numbers) {
  return HWY_DYNAMIC_DISPATCH(find_narrowest)(numbers);
}

void half_gemm(const Gemm& product, const HalfMatrix& b, const sdk::Threads& threads) {
  const Blocking blocks(product.rows, b.columns, b.rows, threads.count());
  threads.parallel_for(blocks.count(),
                       [&](int64_t i, int) { HWY_DYNAMIC_DISPATCH(multiply_halves)(product, b, blocks[i]); });
}

PackedMatrix widen(const HalfMatrix& b, int64_t first, int64_t count, float* memory,
                   const sdk::Threads& threads) {
  convert_in_parallel(threads, b.dtype, b.data + first * b.rows, sdk::DType::kFloat32, memory,
                      b.elements(count));
  return {memory, b.rows, count};
}

void unpack_column(const HalfMatrix& b, int64_t column, float* to) {
  constexpr int64_t kAtOnce = 256;
  const int64_t first = column / panel_width() * panel_width();
  const int64_t width = std::min(panel_width(), round_up(b.columns - first, vector_lanes()));
  const uint16_t* from = b.data + first * b.rows + (column - first);
  for (int64_t done = 0; done < b.rows; done += kAtOnce) {
    uint16_t halves[kAtOnce];
    const int64_t count = std::min(kAtOnce, b.rows - done);
    for (int64_t i = 0; i < count; ++i) halves[i] = from[(done + i) * width];
    convert_vectorised(b.dtype, halves, sdk::DType::kFloat32, to + done, count);
  }
}

}  // namespace keel::cpu
#endif
