// The vector loops of the normalisations that divide by a standard deviation. `T` is float or double.
#pragma once

#include <cstdint>

namespace keel::cpu {

// The mean is in two parts, because one float cannot hold it closely enough when it dwarfs the deviation.
struct Moments {
  double mean;
  double correction;
  double inverse_deviation;  // 1 / sqrt(variance + epsilon)
};

// y = (x - mean) / deviation * scale + bias over `length` elements, where x is `input` plus `residual`.
// The output may be either of those two.
template <class T>
struct Standardization {
  const T* input;
  const T* residual = nullptr;
  T* output;
  int64_t length;
  double epsilon;
  bool centered = true;  // otherwise the mean counts as zero
  const T* scale = nullptr;
  const T* bias = nullptr;
  // Consecutive elements that share one scale and one bias.
  int64_t run = 1;
};

Moments standardize(const Standardization<float>& row);
Moments standardize(const Standardization<double>& row);

// Rows up to this length are faster together, as several fit in the first-level cache.
inline constexpr int64_t kLongestTogether = 384;
// The rows follow one another in the input, the residual and the output. Their scales and biases are `step`
// apart.
void standardize_rows(const Standardization<float>& first, int64_t count, int64_t step = 0);

}  // namespace keel::cpu
