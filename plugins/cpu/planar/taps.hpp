// The vector loops over patches. Each rounds its places up to whole vectors.
#pragma once

#include <cstdint>
#include <span>

namespace keel::cpu {

// Tap k of place i is patches[offsets[k] + i].
struct PatchTaps {
  const float* patches;
  std::span<const int64_t> offsets;
  int64_t places;
};

inline constexpr int64_t kMostFilters = 6;

// Up to kMostFilters filters, each with a bias and a weight for every tap.
struct Filters {
  const float* weights;
  const float* biases;
  int64_t count;
};

// Each filter's results start `stride` floats after those of the one before. Only `places` are written.
void weigh_taps(const PatchTaps& taps, const Filters& filters, float* results, int64_t stride);
// The maximum of the taps, which a NaN is; or else their sum, over each place's divisor if there are any.
void pool_taps(const PatchTaps& taps, bool is_max, const float* divisors, float* results);

}  // namespace keel::cpu
