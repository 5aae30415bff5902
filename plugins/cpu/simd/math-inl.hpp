// Vector forms of the functions that networks use. Each is within a few roundings of the exact result, and
// gives for NaN and infinity what its defining formula gives. Included once per target.
#if defined(KEEL_CPU_SIMD_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef KEEL_CPU_SIMD_MATH_INL
#undef KEEL_CPU_SIMD_MATH_INL
#else
#define KEEL_CPU_SIMD_MATH_INL
#endif

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

// Horner's rule; the constant term comes first.
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

// exp(x) as power * (1 + excess).
struct ExpParts {
  Floats power;   // 2^(n + shift) for the n nearest to x / ln 2; zero when that exponent is -127
  Floats excess;  // exp(x - n ln 2) - 1
};

HWY_INLINE ExpParts split_exp(Floats x, Floats shift = splat(0)) {
  // Adding 1.5 * 2^23 rounds to an integer, and leaves the biased exponent in the low bits.
  const Floats magic = hn::Add(splat(12582912.0F + 127), shift);
  const Floats biased = hn::MulAdd(x, splat(1.44269504F), magic);
  const Floats n = hn::Sub(biased, magic);
  // ln 2 in two parts, the first so short that its product with n is exact.
  const Floats r = hn::NegMulAdd(n, splat(-2.12194440e-4F), hn::NegMulAdd(n, splat(0.693359375F), x));
  // Minimax fit of (expm1(r) - r) / r^2 on |r| <= ln(2) / 2; relative error of expm1 1.3e-8.
  const Floats tail = polynomial(r, 0.49999997F, 0.16666543F, 4.1667201e-2F, 8.3665429e-3F, 1.3882529e-3F);
  const hn::RebindToUnsigned<FloatTag> bits;
  return {hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(bits, biased))),
          hn::MulAdd(hn::Mul(r, r), tail, r)};
}

// exp(x) for x <= 0, as softmax needs it. Results below 1e-38 become zero.
HWY_INLINE Floats exp_nonpositive(Floats x) {
  const ExpParts parts = split_exp(at_least(x, splat(-88)));
  return hn::MulAdd(parts.power, parts.excess, parts.power);
}

// exp(x) - 1 for x <= 0, without cancellation near zero.
HWY_INLINE Floats expm1_nonpositive(Floats x) {
  const ExpParts parts = split_exp(at_least(x, splat(-20)));
  return hn::MulAdd(parts.power, parts.excess, hn::Sub(parts.power, splat(1)));
}

// exp(x) everywhere: it overflows to infinity, and underflows gradually.
HWY_INLINE Floats exp(Floats x) {
  const auto negative = hn::Lt(x, splat(0));
  const ExpParts parts =
      split_exp(clip(x, splat(-105), splat(89)), hn::IfThenElse(negative, splat(32), splat(-32)));
  return hn::Mul(hn::MulAdd(parts.power, parts.excess, parts.power),
                 hn::IfThenElse(negative, splat(0x1p-32F), splat(0x1p32F)));
}

HWY_INLINE Floats sigmoid(Floats x) {
  const Floats e = exp_nonpositive(hn::Or(x, splat(-0.0F)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, splat(0)), e, splat(1)), hn::Add(e, splat(1)));
}

// x * sigmoid(u). Where exp(-u) overflows, the sigmoid counts as zero.
HWY_INLINE Floats times_sigmoid(Floats x, Floats u) {
  const ExpParts parts = split_exp(clip(hn::Neg(u), splat(-80), splat(88.8F)));
  return hn::Div(x, hn::MulAdd(parts.power, hn::Add(parts.excess, splat(1)), splat(1)));
}

HWY_INLINE Floats tanh(Floats x) {
  const Floats t = expm1_nonpositive(hn::Mul(hn::Abs(x), splat(-2)));
  return hn::CopySign(hn::Div(t, hn::Add(t, splat(2))), x);
}

// Beyond this, erf rounds to 1.
inline constexpr float kErfLimit = 4;

// log(1 - erf(x)) on [0, kErfLimit]: a minimax fit that gives erf a relative error of 3.5e-8.
HWY_INLINE Floats log_erfc(Floats x) {
  return hn::Mul(x, polynomial(x, -1.1283792F, -0.63661647F, -0.10281444F, 1.9321812e-2F, -2.0584819e-4F,
                               -1.2516541e-3F, 3.8096882e-4F, -4.0703693e-5F));
}

HWY_INLINE Floats erf(Floats x) {
  return hn::CopySign(expm1_nonpositive(log_erfc(at_most(hn::Abs(x), splat(kErfLimit)))), x);
}

HWY_INLINE Floats silu(Floats x) { return times_sigmoid(x, x); }

// x * (1 + erf(x / sqrt 2)) / 2.
HWY_INLINE Floats gelu(Floats x) {
  const Floats z = hn::Mul(hn::Abs(x), splat(0.70710678F));
  const ExpParts half_erfc = split_exp(log_erfc(z), splat(-1));
  const Floats tail = hn::IfThenElseZero(hn::Lt(z, splat(kErfLimit)),
                                         hn::MulAdd(half_erfc.power, half_erfc.excess, half_erfc.power));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail)));
}

// x * (1 + tanh(u)) / 2 = x * sigmoid(2u), with u = sqrt(2 / pi) * (x + 0.044715 x^3).
HWY_INLINE Floats gelu_tanh(Floats x) {
  constexpr float kScale = 1.59576912F;
  return times_sigmoid(x, hn::Mul(x, polynomial(hn::Mul(x, x), kScale, kScale * 0.044715F)));
}

HWY_INLINE Floats leaky_relu(Floats x, Floats alpha) {
  return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, alpha), x);
}

HWY_INLINE Floats hard_sigmoid(Floats x, Floats alpha, Floats beta) {
  return clip(hn::MulAdd(x, alpha, beta), splat(0), splat(1));
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
