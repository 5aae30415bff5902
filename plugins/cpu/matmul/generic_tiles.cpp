#include "matmul/generic_tiles.hpp"

#include <algorithm>

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/generic_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Rows [first, first + depth) of some columns of B.
template <class T>
struct Panel {
  const T* data;
  int64_t stride, column, first, depth;
};

// A tile of several vectors is whole. One of a single vector may end early.
template <class T, int kRows, int kVectors>
void multiply_tile(const GenericMatrices& m, int64_t row, const Panel<T>& panel) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr int64_t kLanes = hn::MaxLanes(kTag);
  const int64_t left = m.columns - panel.column;
  const bool whole = kVectors > 1 || left >= kLanes;
  const auto load = [&](const T* from)
                        HWY_ATTR { return whole ? hn::LoadU(kTag, from) : hn::LoadN(kTag, from, left); };
  const auto result = [&](int i) {
    return static_cast<T*>(m.y) + (row + i / kVectors) * m.columns + panel.column + i % kVectors * kLanes;
  };
  const T* a = static_cast<const T*>(m.a) + row * m.row_step + panel.first * m.depth_step;
  const T* b = panel.data;
  hn::Vec<decltype(kTag)> sums[kRows * kVectors];
  HWY_UNROLL(16)
  for (int i = 0; i < kRows * kVectors; ++i) sums[i] = panel.first > 0 ? load(result(i)) : hn::Zero(kTag);
  for (int64_t k = 0; k < panel.depth; ++k, a += m.depth_step, b += panel.stride) {
    HWY_UNROLL(16)
    for (int i = 0; i < kRows * kVectors; ++i)
      sums[i] =
          hn::MulAdd(hn::Set(kTag, a[i / kVectors * m.row_step]), load(b + i % kVectors * kLanes), sums[i]);
  }
  HWY_UNROLL(16)
  for (int i = 0; i < kRows * kVectors; ++i)
    whole ? hn::StoreU(sums[i], kTag, result(i)) : hn::StoreN(sums[i], kTag, result(i), left);
}

// Does as many panels of columns as fit, from `column` on, and returns where it stopped.
template <class T, int kVectors>
int64_t multiply_panels(const GenericMatrices& m, int64_t column) {
  constexpr int kRows = 4;
  constexpr int64_t kWidth = kVectors * hn::MaxLanes(hn::ScalableTag<T>());
  // Many rows repay an aligned copy of the panel, in parts that stay in the first-level cache.
  constexpr int64_t kPart = 96;
  HWY_ALIGN T copy[kPart * kWidth];
  const bool copies = kVectors > 1 && m.rows > 4 * kRows;
  const int64_t parts = copies ? std::max<int64_t>(hwy::DivCeil(m.depth, kPart), 1) : 1;
  for (; column + (kVectors > 1 ? kWidth : 1) <= m.columns; column += kWidth) {
    for (int64_t part = 0; part < parts; ++part) {
      const int64_t first = m.depth * part / parts;
      Panel<T> panel{static_cast<const T*>(m.b) + first * m.columns + column, m.columns, column, first,
                     m.depth * (part + 1) / parts - first};
      if (copies) {
        for (int64_t k = 0; k < panel.depth; ++k) {
          for (int64_t i = 0; i < kWidth; i += kWidth / kVectors)
            hn::Store(hn::LoadU(hn::ScalableTag<T>(), panel.data + k * m.columns + i), hn::ScalableTag<T>(),
                      copy + k * kWidth + i);
        }
        panel.data = copy;
        panel.stride = kWidth;
      }
      int64_t row = 0;
      for (; row + kRows <= m.rows; row += kRows) multiply_tile<T, kRows, kVectors>(m, row, panel);
      for (; row < m.rows; ++row) multiply_tile<T, 1, kVectors>(m, row, panel);
    }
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
