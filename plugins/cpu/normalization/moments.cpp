#include "normalization/moments.hpp"

#include <algorithm>
#include <cmath>

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "normalization/moments.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Calls `step(load, store)` for each vector of [begin, end). The last `load` pads with `padding`.
template <class T, class Step>
HWY_INLINE void for_vectors(int64_t begin, int64_t end, T padding, const Step& step) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr int64_t kLanes = hn::MaxLanes(kTag);
  int64_t i = begin;
  for (; i + kLanes <= end; i += kLanes) {
    step([&](const T* from) HWY_ATTR { return hn::LoadU(kTag, from + i); },
         [&](auto value, T* to) HWY_ATTR { hn::StoreU(value, kTag, to + i); });
  }
  if (i == end) return;
  step([&](const T* from) HWY_ATTR { return hn::LoadNOr(hn::Set(kTag, padding), kTag, from + i, end - i); },
       [&](auto value, T* to) HWY_ATTR { hn::StoreN(value, kTag, to + i, end - i); });
}

// Sums go into a double after this many elements, so that their error does not grow with the length.
constexpr int64_t kBlock = 1024;

// The first pass also adds the residual.
template <class T>
HWY_INLINE T estimate_mean(const Standardization<T>& row) {
  constexpr hn::ScalableTag<T> kTag;
  double total = 0;
  for (int64_t begin = 0; (row.centered || row.residual) && begin < row.length; begin += kBlock) {
    auto sum = hn::Zero(kTag);
    for_vectors<T>(begin, std::min(row.length, begin + kBlock), 0, [&](auto load, auto store) HWY_ATTR {
      auto value = load(row.input);
      if (row.residual) store(value = hn::Add(value, load(row.residual)), row.output);
      sum = hn::Add(sum, value);
    });
    total += hn::ReduceSum(kTag, sum);
  }
  return row.centered ? static_cast<T>(total / static_cast<double>(row.length)) : 0;
}

// The second sums the deviations from that estimate, and corrects it.
template <class T>
HWY_INLINE Moments measure(const Standardization<T>& row, T mean) {
  constexpr hn::ScalableTag<T> kTag;
  const T* x = row.residual ? row.output : row.input;
  const auto count = static_cast<double>(row.length);
  double deviations = 0, squares = 0;
  for (int64_t begin = 0; begin < row.length; begin += kBlock) {
    auto sum = hn::Zero(kTag), square_sum = sum;
    for_vectors<T>(begin, std::min(row.length, begin + kBlock), mean, [&](auto load, auto) HWY_ATTR {
      const auto deviation = hn::Sub(load(x), hn::Set(kTag, mean));
      sum = hn::Add(sum, deviation);
      square_sum = hn::MulAdd(deviation, deviation, square_sum);
    });
    deviations += hn::ReduceSum(kTag, sum);
    squares += hn::ReduceSum(kTag, square_sum);
  }
  const double correction = row.centered ? deviations / count : 0;
  const double variance = std::max(squares / count - correction * correction, 0.0);
  return {mean, correction, 1 / std::sqrt(variance + row.epsilon)};
}

template <class T>
HWY_INLINE void write(const Standardization<T>& row, const Moments& moments) {
  constexpr hn::ScalableTag<T> kTag;
  const T* x = row.residual ? row.output : row.input;
  const auto mean = hn::Set(kTag, static_cast<T>(moments.mean));
  const auto correction = hn::Set(kTag, static_cast<T>(moments.correction));
  const auto inverse = hn::Set(kTag, static_cast<T>(moments.inverse_deviation));
  const auto standard = [&](auto value)
                            HWY_ATTR { return hn::Mul(hn::Sub(hn::Sub(value, mean), correction), inverse); };
  if (row.run == 1) {
    for_vectors<T>(0, row.length, 0, [&](auto load, auto store) HWY_ATTR {
      auto value = standard(load(x));
      if (row.scale) value = hn::Mul(value, load(row.scale));
      store(row.bias ? hn::Add(value, load(row.bias)) : value, row.output);
    });
    return;
  }
  for (int64_t begin = 0, i = 0; begin < row.length; begin += row.run, ++i) {
    const auto scale = hn::Set(kTag, row.scale ? row.scale[i] : 1);
    const auto bias = hn::Set(kTag, row.bias ? row.bias[i] : 0);
    for_vectors<T>(begin, begin + row.run, 0, [&](auto load, auto store) HWY_ATTR {
      store(hn::MulAdd(standard(load(x)), scale, bias), row.output);
    });
  }
}

// Takes its argument by value, so that the compiler knows that no store changes it.
template <class T>
HWY_FLATTEN Moments standardize_row(const Standardization<T> row) {
  const Moments moments = measure(row, estimate_mean(row));
  write(row, moments);
  return moments;
}

}  // namespace

// Each pass of a row waits for the sums, divisions and root of the one before. Those of several rows overlap.
HWY_FLATTEN void standardize_float_rows(const Standardization<float> first, int64_t count, int64_t step) {
  constexpr int64_t kTogether = 8;
  for (int64_t begin = 0; begin < count; begin += kTogether) {
    const auto row = [&](int64_t index) HWY_ATTR {
      Standardization<float> moved = first;
      const int64_t offset = (begin + index) * first.length;
      moved.input += offset;
      moved.output += offset;
      if (moved.residual) moved.residual += offset;
      if (moved.scale) moved.scale += (begin + index) * step;
      if (moved.bias) moved.bias += (begin + index) * step;
      return moved;
    };
    const int64_t rows = std::min(kTogether, count - begin);
    float means[kTogether];
    Moments moments[kTogether];
    for (int64_t i = 0; i < rows; ++i) means[i] = estimate_mean(row(i));
    for (int64_t i = 0; i < rows; ++i) moments[i] = measure(row(i), means[i]);
    for (int64_t i = 0; i < rows; ++i) write(row(i), moments[i]);
  }
}

Moments standardize_floats(const Standardization<float>& row) { return standardize_row(row); }
Moments standardize_doubles(const Standardization<double>& row) { return standardize_row(row); }

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(standardize_floats);
HWY_EXPORT(standardize_doubles);
HWY_EXPORT(standardize_float_rows);

void standardize_rows(const Standardization<float>& first, int64_t count, int64_t step) {
  HWY_DYNAMIC_DISPATCH(standardize_float_rows)(first, count, step);
}

Moments standardize(const Standardization<float>& row) {
  return HWY_DYNAMIC_DISPATCH(standardize_floats)(row);
}

Moments standardize(const Standardization<double>& row) {
  return HWY_DYNAMIC_DISPATCH(standardize_doubles)(row);
}

}  // namespace keel::cpu
#endif
