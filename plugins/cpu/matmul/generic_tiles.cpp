#include "matmul/generic_tiles.hpp"

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/generic_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// A tile of several vectors is whole. One of a single vector may end early.
template <class T, int kRows, int kVectors>
void multiply_tile(const GenericMatrices& m, int64_t row, int64_t column) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr int64_t kLanes = hn::MaxLanes(kTag);
  const int64_t left = m.columns - column;
  const bool whole = kVectors > 1 || left >= kLanes;
  const T* a = static_cast<const T*>(m.a) + row * m.row_step;
  const T* b = static_cast<const T*>(m.b) + column;
  hn::Vec<decltype(kTag)> sums[kRows * kVectors];
  HWY_UNROLL(16)
  for (auto& sum : sums) sum = hn::Zero(kTag);
  for (int64_t k = 0; k < m.depth; ++k, a += m.depth_step, b += m.columns) {
    HWY_UNROLL(16)
    for (int i = 0; i < kRows * kVectors; ++i) {
      const auto right = whole ? hn::LoadU(kTag, b + i % kVectors * kLanes) : hn::LoadN(kTag, b, left);
      sums[i] = hn::MulAdd(hn::Set(kTag, a[i / kVectors * m.row_step]), right, sums[i]);
    }
  }
  HWY_UNROLL(16)
  for (int i = 0; i < kRows * kVectors; ++i) {
    T* y = static_cast<T*>(m.y) + (row + i / kVectors) * m.columns + column + i % kVectors * kLanes;
    whole ? hn::StoreU(sums[i], kTag, y) : hn::StoreN(sums[i], kTag, y, left);
  }
}

// Does as many panels of columns as fit, from `column` on, and returns where it stopped.
template <class T, int kVectors>
int64_t multiply_panels(const GenericMatrices& m, int64_t column) {
  constexpr int kRows = 4;
  constexpr int64_t kWidth = kVectors * hn::MaxLanes(hn::ScalableTag<T>());
  for (; column + (kVectors > 1 ? kWidth : 1) <= m.columns; column += kWidth) {
    int64_t row = 0;
    for (; row + kRows <= m.rows; row += kRows) multiply_tile<T, kRows, kVectors>(m, row, column);
    for (; row < m.rows; ++row) multiply_tile<T, 1, kVectors>(m, row, column);
  }
  return column;
}

template <class T>
void multiply(const GenericMatrices& m) {
  // The sums take half of the registers.
  constexpr int kVectors = HWY_ARCH_X86 && HWY_MAX_BYTES < 64 ? 2 : 4;
  multiply_panels<T, 1>(m, multiply_panels<T, kVectors>(m, 0));
}

}  // namespace

void multiply_any(sdk::DType dtype, const GenericMatrices& matrices) {
  if (dtype == sdk::DType::kFloat64) return multiply<double>(matrices);
  sdk::size_of(dtype) == 4 ? multiply<uint32_t>(matrices) : multiply<uint64_t>(matrices);
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(multiply_any);

void multiply_generic(sdk::DType dtype, const GenericMatrices& matrices) {
  HWY_DYNAMIC_DISPATCH(multiply_any)(dtype, matrices);
}

}  // namespace keel::cpu
#endif
