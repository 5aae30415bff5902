#include "planar/taps.hpp"

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "planar/taps.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/extrema-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

template <int kFilters, int kVectors>
HWY_INLINE void weigh_tile(const PatchTaps& taps, const Filters& filters, int64_t place, float* results,
                           int64_t stride) {
  const int64_t count = std::ssize(taps.offsets);
  Floats sums[kFilters][kVectors];
  HWY_UNROLL(6)
  for (int f = 0; f < kFilters; ++f) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) sums[f][v] = splat(filters.biases[f]);
  }
  for (int64_t k = 0; k < count; ++k) {
    Floats x[kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) x[v] = load(taps.patches + place + taps.offsets[k] + v * kLanes);
    HWY_UNROLL(6)
    for (int f = 0; f < kFilters; ++f) {
      const Floats weight = splat(filters.weights[f * count + k]);
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) sums[f][v] = hn::MulAdd(x[v], weight, sums[f][v]);
    }
  }
  HWY_UNROLL(6)
  for (int f = 0; f < kFilters; ++f) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v)
      store(sums[f][v], results + f * stride + place + v * kLanes,
            v + 1 < kVectors ? kLanes : taps.places - place - v * kLanes);
  }
}

template <int kFilters>
HWY_NOINLINE void weigh_places(const PatchTaps taps, const Filters filters, float* results, int64_t stride) {
  if constexpr (kFilters > 1) {
    if (filters.count < kFilters) return weigh_places<kFilters - 1>(taps, filters, results, stride);
  }
  // AVX-512 has twice the registers.
  constexpr int kVectors = kLanes >= 16 || kFilters <= 2 ? 4 : 2;
  int64_t place = 0;
  for (; place + (kVectors - 1) * kLanes < taps.places; place += kVectors * kLanes)
    weigh_tile<kFilters, kVectors>(taps, filters, place, results, stride);
  for (; place < taps.places; place += kLanes) weigh_tile<kFilters, 1>(taps, filters, place, results, stride);
}

template <bool kMax, int kVectors>
HWY_INLINE void pool_tile(const PatchTaps& taps, int64_t place, const float* divisors, float* results) {
  Floats totals[kVectors];
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) totals[v] = load(taps.patches + place + taps.offsets[0] + v * kLanes);
  for (const int64_t offset : taps.offsets.subspan(1)) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const Floats x = load(taps.patches + place + offset + v * kLanes);
      totals[v] = kMax ? maximum(totals[v], x) : hn::Add(totals[v], x);
    }
  }
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v, place += kLanes)
    store(kMax || !divisors ? totals[v] : hn::Div(totals[v], load(divisors + place)), results + place);
}

template <bool kMax>
HWY_FLATTEN void pool_places(const PatchTaps taps, const float* divisors, float* results) {
  int64_t place = 0;
  for (; place + 3 * kLanes < taps.places; place += 4 * kLanes)
    pool_tile<kMax, 4>(taps, place, divisors, results);
  for (; place < taps.places; place += kLanes) pool_tile<kMax, 1>(taps, place, divisors, results);
}

}  // namespace

void weigh(const PatchTaps& taps, const Filters& filters, float* results, int64_t stride) {
  weigh_places<kMostFilters>(taps, filters, results, stride);
}

void pool(const PatchTaps& taps, bool is_max, const float* divisors, float* results) {
  is_max ? pool_places<true>(taps, divisors, results) : pool_places<false>(taps, divisors, results);
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(weigh);
HWY_EXPORT(pool);

void weigh_taps(const PatchTaps& taps, const Filters& filters, float* results, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(weigh)(taps, filters, results, stride);
}

void pool_taps(const PatchTaps& taps, bool is_max, const float* divisors, float* results) {
  HWY_DYNAMIC_DISPATCH(pool)(taps, is_max, divisors, results);
}

}  // namespace keel::cpu
#endif
