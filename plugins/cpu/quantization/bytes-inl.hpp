// Between vectors and 8-bit integers. Included once per target, after <hwy/highway.h>.
#if defined(KEEL_CPU_QUANTIZATION_BYTES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef KEEL_CPU_QUANTIZATION_BYTES_INL
#undef KEEL_CPU_QUANTIZATION_BYTES_INL
#else
#define KEEL_CPU_QUANTIZATION_BYTES_INL
#endif

#include <hwy/highway.h>

#include "quantization/each.hpp"
#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

using WordTag = hn::RebindToSigned<FloatTag>;
using Words = hn::Vec<WordTag>;
inline constexpr WordTag kWords;
inline constexpr hn::Rebind<uint8_t, FloatTag> kLaneBytes;
inline constexpr hn::Repartition<uint8_t, FloatTag> kUnsignedBytes;
using Bytes = hn::Vec<decltype(kUnsignedBytes)>;
inline constexpr int64_t kByteLanes = 4 * kLanes;

// Without AVX-512's masks a partial move is long, so it is compiled once and not at each use.
template <class Tag>
HWY_NOINLINE hn::Vec<Tag> load_partly(Tag tag, const hn::TFromD<Tag>* from, int64_t count) {
  return hn::LoadN(tag, from, count);
}

template <class Tag>
HWY_NOINLINE void store_partly(hn::Vec<Tag> x, Tag tag, hn::TFromD<Tag>* to, int64_t count) {
  hn::StoreN(x, tag, to, count);
}

// As with floats, only the first `count` elements are touched.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_some(Tag tag, const hn::TFromD<Tag>* from, int64_t count) {
  if (HWY_LIKELY(count >= static_cast<int64_t>(hn::MaxLanes(tag)))) return hn::LoadU(tag, from);
  if constexpr (kLanes == 16) {
    return hn::LoadN(tag, from, count);
  } else {
    return load_partly(tag, from, count);
  }
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_some(Tag tag, Each<hn::TFromD<Tag>> from, int64_t count) {
  return from.step == 0 ? hn::Set(tag, *from.data) : load_some(tag, from.data, count);
}

template <class Tag>
HWY_INLINE void store_some(hn::Vec<Tag> x, Tag tag, hn::TFromD<Tag>* to, int64_t count) {
  if (HWY_LIKELY(count >= static_cast<int64_t>(hn::MaxLanes(tag)))) {
    hn::StoreU(x, tag, to);
  } else if constexpr (kLanes == 16) {
    hn::StoreN(x, tag, to, count);
  } else {
    store_partly(x, tag, to, count);
  }
}

// The numbers that int8 or uint8 codes stand for.
HWY_INLINE Words widen(hn::Vec<decltype(kLaneBytes)> codes, bool is_signed) {
  const Words sign = hn::Set(kWords, is_signed ? 128 : 0);
  return hn::Sub(hn::Xor(hn::PromoteTo(kWords, codes), sign), sign);
}

// Adding this to a small number leaves no bits for a fraction, and the nearest integer in the lowest ones.
inline constexpr float kRounder = 0x1.8p23F;

// Turns numbers of steps into the codes of saturate(round(steps) + zero), with ties to even. NaN gives the
// lowest.
class Encoder {
 public:
  HWY_INLINE Encoder(Floats zero, bool is_signed)
      : zero_(zero), low_(hn::Sub(splat(is_signed ? -128 : 0), zero)), high_(hn::Add(low_, splat(255))) {}

  // Also clips the steps to [low, high].
  HWY_INLINE void clip_to(float low, float high) {
    const Floats top = saturate(splat(high));
    low_ = saturate(splat(low));
    high_ = top;
  }

  // The steps that the codes would stand for.
  HWY_INLINE Floats round(Floats steps) const {
    return kLanes == 16 ? hn::Round(saturate(steps)) : hn::Sub(biased(steps), splat(kRounder));
  }

  HWY_INLINE auto codes(Floats steps) const {
    return hn::TruncateTo(kLaneBytes, hn::BitCast(kBits, hn::Add(biased(steps), zero_)));
  }

  // A whole vector of codes, from steps(0) to steps(3). All lanes must have the same zero point.
  template <class Steps>
  HWY_INLINE Bytes four_vectors(const Steps& steps) const {
    const hn::Repartition<uint16_t, FloatTag> halves;
    const auto pair = [&](int first) HWY_ATTR {
      return hn::OrderedTruncate2To(halves, hn::BitCast(kBits, biased(steps(first))),
                                    hn::BitCast(kBits, biased(steps(first + 1))));
    };
    const Bytes zero = hn::Broadcast<0>(hn::BitCast(kUnsignedBytes, hn::Add(zero_, splat(kRounder))));
    return hn::Add(hn::OrderedTruncate2To(kUnsignedBytes, pair(0), pair(2)), zero);
  }

 private:
  static constexpr hn::RebindToUnsigned<FloatTag> kBits{};

  // x86 returns its second operand for NaN.
  HWY_INLINE Floats saturate(Floats x) const {
    return hn::Min(HWY_ARCH_X86 ? hn::Max(x, low_) : hn::IfThenElse(hn::Gt(x, low_), x, low_), high_);
  }
  HWY_INLINE Floats biased(Floats steps) const { return hn::Add(saturate(steps), splat(kRounder)); }

  Floats zero_, low_, high_;
};

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
