#include "normalization/lane_loops.hpp"

#include <cmath>
#include <cstring>

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "normalization/lane_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// After highway.h, which it needs.
#include <hwy/contrib/math/math-inl.h>

#include "normalization/softmax-inl.hpp"
#include "simd/extrema-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

namespace {

template <bool kLogarithm>
HWY_FLATTEN void softmax_rows(const float* x, float* y, int64_t rows, int64_t length) {
  for (int64_t row = 0; row < rows; ++row, x += length, y += length) {
    const float maximum = row_maximum(x, length);
    const float sum = exponentiate(x, kLogarithm ? nullptr : y, length, maximum);
    if (kLogarithm) {
      const Floats log_sum = splat(std::log(sum));
      map_row(x, y, length, [&](Floats v) HWY_ATTR { return hn::Sub(hn::Sub(v, splat(maximum)), log_sum); });
    } else {
      map_row(y, y, length, [&](Floats v) HWY_ATTR { return hn::Mul(v, splat(1 / sum)); });
    }
  }
}

template <bool kLogarithm>
HWY_FLATTEN void softmax_columns(const float* x, float* y, int64_t columns, int64_t length, int64_t stride) {
  for (; columns > 0; columns -= kLanes, x += kLanes, y += kLanes) {
    const int64_t end = length * stride;
    Floats maximum = splat(kMinusInfinity), sum = splat(0), lost = sum;
    for (int64_t i = 0; i < end; i += stride) maximum = hn::Max(maximum, load(x + i, columns));
    for (int64_t i = 0; i < end; i += stride) {
      const Floats shifted = hn::Sub(load(x + i, columns), maximum);
      const Floats term = exp_nonpositive(shifted);
      store(kLogarithm ? shifted : term, y + i, columns);
      // Kahan's sum, since a column may be long.
      const Floats step = hn::Sub(term, lost), next = hn::Add(sum, step);
      lost = hn::Sub(hn::Sub(next, sum), step);
      sum = next;
    }
    // A sum is at least 1, or else NaN, of which Highway's logarithm knows nothing.
    const Floats factor =
        kLogarithm ? hn::IfThenElse(hn::IsNaN(sum), sum, hn::Log(kFloats, sum)) : hn::Div(splat(1), sum);
    for (int64_t i = 0; i < end; i += stride) {
      const Floats value = load(y + i, columns);
      store(kLogarithm ? hn::Sub(value, factor) : hn::Mul(value, factor), y + i, columns);
    }
  }
}

HWY_FLATTEN void hardmax_rows(const float* x, float* y, int64_t rows, int64_t length) {
  for (int64_t row = 0; row < rows; ++row, x += length, y += length) {
    const Floats best = splat(row_maximum(x, length));
    // With a NaN, that maximum is unspecified, and the first NaN wins.
    const auto find = [&](auto matches) HWY_ATTR {
      for (int64_t i = 0; i < length; i += kLanes) {
        const intptr_t lane = hn::FindFirstTrue(kFloats, matches(load(x + i, length - i)));
        if (lane >= 0) return i + lane;
      }
      return length;
    };
    int64_t at = find([](Floats v) HWY_ATTR { return hn::IsNaN(v); });
    if (at == length) at = find([&](Floats v) HWY_ATTR { return hn::Eq(v, best); });
    std::memset(y, 0, length * sizeof(float));
    y[at] = 1;
  }
}

HWY_FLATTEN void hardmax_columns(const float* x, float* y, int64_t columns, int64_t length, int64_t stride) {
  for (const int64_t end = length * stride; columns > 0; columns -= kLanes, x += kLanes, y += kLanes) {
    Floats best = splat(kMinusInfinity), unmarked = splat(1);
    for (int64_t i = 0; i < end; i += stride) best = maximum(best, load(x + i, columns));
    for (int64_t i = 0; i < end; i += stride) {
      const Floats value = load(x + i, columns);
      const Floats mark = hn::IfThenElseZero(hn::Or(hn::Eq(value, best), hn::IsNaN(value)), unmarked);
      store(mark, y + i, columns);
      unmarked = hn::Sub(unmarked, mark);
    }
  }
}

// The norms of a vector's lanes. They are kept in float64, where no square of a float32 overflows or
// vanishes.
template <int kOrder>
struct Norms {
  using Doubles = hn::Vec<hn::ScalableTag<double>>;
  static constexpr hn::ScalableTag<double> kDoubles{};

  static HWY_INLINE Doubles plus(Doubles sum, Doubles x) {
    return kOrder == 1 ? hn::Add(sum, hn::Abs(x)) : hn::MulAdd(x, x, sum);
  }
  // A lane of zeros stays zero.
  static HWY_INLINE Doubles inverse(Doubles sum) {
    const Doubles norm = kOrder == 1 ? sum : hn::Sqrt(sum);
    return hn::IfThenZeroElse(hn::Eq(norm, hn::Zero(kDoubles)), hn::Div(hn::Set(kDoubles, 1), norm));
  }

  HWY_INLINE void add(Floats x) {
    lower = plus(lower, hn::PromoteLowerTo(kDoubles, x));
    upper = plus(upper, hn::PromoteUpperTo(kDoubles, x));
  }
  // After inversion.
  HWY_INLINE Floats scaled(Floats x) const {
    constexpr hn::Half<FloatTag> kHalf;
    return hn::Combine(kFloats, hn::DemoteTo(kHalf, hn::Mul(hn::PromoteUpperTo(kDoubles, x), upper)),
                       hn::DemoteTo(kHalf, hn::Mul(hn::PromoteLowerTo(kDoubles, x), lower)));
  }

  Doubles lower, upper;
};

template <int kOrder>
HWY_FLATTEN void norm_rows(const float* x, float* y, int64_t rows, int64_t length) {
  using N = Norms<kOrder>;
  for (int64_t row = 0; row < rows; ++row, x += length, y += length) {
    N norms{hn::Zero(N::kDoubles), hn::Zero(N::kDoubles)};
    for (int64_t i = 0; i < length; i += kLanes) norms.add(load(x + i, length - i));
    norms.lower = norms.upper = N::inverse(hn::SumOfLanes(N::kDoubles, hn::Add(norms.lower, norms.upper)));
    map_row(x, y, length, [&](Floats v) HWY_ATTR { return norms.scaled(v); });
  }
}

template <int kOrder>
HWY_FLATTEN void norm_columns(const float* x, float* y, int64_t columns, int64_t length, int64_t stride) {
  using N = Norms<kOrder>;
  for (const int64_t end = length * stride; columns > 0; columns -= kLanes, x += kLanes, y += kLanes) {
    N norms{hn::Zero(N::kDoubles), hn::Zero(N::kDoubles)};
    for (int64_t i = 0; i < end; i += stride) norms.add(load(x + i, columns));
    norms = {N::inverse(norms.lower), N::inverse(norms.upper)};
    for (int64_t i = 0; i < end; i += stride) store(norms.scaled(load(x + i, columns)), y + i, columns);
  }
}

}  // namespace

LaneLoops find_lane_loops(LaneFunction function) {
  switch (function) {
    case LaneFunction::kSoftmax:
      return {softmax_rows<false>, softmax_columns<false>};
    case LaneFunction::kLogSoftmax:
      return {softmax_rows<true>, softmax_columns<true>};
    case LaneFunction::kHardmax:
      return {hardmax_rows, hardmax_columns};
    case LaneFunction::kL1Norm:
      return {norm_rows<1>, norm_columns<1>};
    default:
      return {norm_rows<2>, norm_columns<2>};
  }
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(find_lane_loops);

LaneLoops lane_loops(LaneFunction function) { return HWY_DYNAMIC_DISPATCH(find_lane_loops)(function); }

}  // namespace keel::cpu
#endif
