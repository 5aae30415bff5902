// Finds the keys at the end of a row that a mask hides, as padding and causal masks do. Leaving them out
// changes no result: their weights would be exactly zero, and their values are finite. Included once per
// target.
#if defined(KEEL_CPU_ATTENTION_HIDDEN_KEYS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef KEEL_CPU_ATTENTION_HIDDEN_KEYS_INL
#undef KEEL_CPU_ATTENTION_HIDDEN_KEYS_INL
#else
#define KEEL_CPU_ATTENTION_HIDDEN_KEYS_INL
#endif

#include <bit>
#include <cmath>
#include <keel/sdk/rules/attention.hpp>

#include "gemm/pack.hpp"
#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

// NaN if there is one, or if the matrix is contiguous along neither axis.
inline float largest_magnitude(StridedMatrix x) {
  if (x.column_stride != 1) x = x.transposed();
  if (x.column_stride != 1) return NAN;
  const hn::RebindToSigned<FloatTag> bits;
  auto most = hn::Zero(bits);
  for (int64_t row = 0; row < x.rows; ++row) {
    for (int64_t i = 0; i < x.columns; i += kLanes)
      most = hn::Max(most, hn::BitCast(bits, hn::Abs(load(x.data + row * x.row_stride + i, x.columns - i))));
  }
  return std::bit_cast<float>(hn::ReduceMax(bits, most));
}

class HiddenKeys {
 public:
  HiddenKeys(const StridedMatrix& q, const StridedMatrix& k, const StridedMatrix& v, float scale)
      : q_(q), k_(k), v_(v), scale_(scale) {}

  // How many of a row's `keys` are left, if `mask` is its only step. Key 0 always is: the others are measured
  // against it.
  int64_t keys_left(const sdk::ScoreStep& mask, const void* operand, int64_t keys) {
    if (mask.kind == sdk::ScoreStep::kAdd) {
      const auto* addends = static_cast<const float*>(operand);
      if (!(addends[keys - 1] < addends[0] - kLeastGap)) return keys;
      const float limit = addends[0] - gap() - std::abs(addends[0]) * 0x1p-20F;
      while (keys > kLanes && hn::AllTrue(kFloats, hn::Lt(load(addends + keys - kLanes), splat(limit))))
        keys -= kLanes;
      return keys;
    }
    const auto* flags = static_cast<const uint8_t*>(operand);
    const auto is_filled = [&](int64_t key) {
      return (flags[key] != 0) == (mask.kind == sdk::ScoreStep::kFillIfTrue);
    };
    if (!is_filled(keys - 1) || is_filled(0) || !(mask.value < -gap())) return keys;
    while (is_filled(keys - 1)) --keys;
    return keys;
  }

 private:
  // The exponential of less than minus this is zero in float32.
  static constexpr float kLeastGap = 128;

  // How far below key 0's addend another's must be, whatever their scores. It is not finite if an input is
  // not.
  float gap() {
    if (gap_ == 0) {
      const float product = largest_magnitude(q_) * largest_magnitude(k_) * static_cast<float>(q_.columns);
      gap_ = 4 * product * std::abs(scale_) + kLeastGap + 0 * largest_magnitude(v_);
    }
    return gap_;
  }

  const StridedMatrix &q_, &k_, &v_;
  float scale_;
  float gap_ = 0;  // until it is needed
};

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
