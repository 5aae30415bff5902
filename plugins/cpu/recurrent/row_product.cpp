#include "recurrent/row_product.hpp"

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "recurrent/row_product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

template <int kVectors>
HWY_INLINE void add_vectors(const float* a, int64_t depth, Panel panel, float* c, int64_t columns) {
  constexpr int kChains = kVectors == 4 ? 2 : 4;  // to hide the latency of an addition
  Floats sums[kChains][kVectors];
  HWY_UNROLL(8)
  for (int i = 0; i < kChains * kVectors; ++i) sums[i / kVectors][i % kVectors] = splat(0);
  const auto add = [&](int chain, int64_t k) HWY_ATTR {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      sums[chain][v] = hn::MulAdd(splat(a[k]), load(panel.data + v * kLanes), sums[chain][v]);
    }
    panel.data += panel.stride;
  };
  int64_t k = 0;
  for (; k + kChains <= depth; k += kChains) {
    HWY_UNROLL(4)
    for (int chain = 0; chain < kChains; ++chain) add(chain, k + chain);
  }
  for (; k < depth; ++k) add(0, k);
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    Floats sum = load(c + v * kLanes, columns - v * kLanes);
    HWY_UNROLL(4)
    for (int chain = 0; chain < kChains; ++chain) sum = hn::Add(sum, sums[chain][v]);
    store(sum, c + v * kLanes, columns - v * kLanes);
  }
}

}  // namespace

HWY_FLATTEN void add_row(const float* a, const PackedMatrix& b, Interval depth, Interval columns, float* c) {
  prefetch_rows(c + columns.begin, 0, 1, columns.size());
  for (int64_t column = columns.begin; column < columns.end; column += kPanelWidth) {
    Panel panel = panel_at(b, depth.begin, column);
    if (panel.stride == kPanelWidth) {
      add_vectors<kTileVectors>(a + depth.begin, depth.size(), panel, c + column, columns.end - column);
      continue;
    }
    for (int64_t first = column; first < columns.end; first += kLanes, panel.data += kLanes) {
      add_vectors<1>(a + depth.begin, depth.size(), panel, c + first, columns.end - first);
    }
  }
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(add_row);

void add_row_product(const float* a, const PackedMatrix& b, Interval depth, Interval columns, float* c) {
  HWY_DYNAMIC_DISPATCH(add_row)(a, b, depth, columns, c);
}

}  // namespace keel::cpu
#endif
