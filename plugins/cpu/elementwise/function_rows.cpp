// The functions of real numbers. Each computes what the SDK's functor of the same name does, within a few
// roundings.
#include <cfloat>
#include <cmath>

#include "elementwise/row.hpp"
#include "simd/activation.hpp"
#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "elementwise/function_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// After highway.h, which it needs.
#include <hwy/contrib/math/math-inl.h>

#include "elementwise/rows-inl.hpp"
#include "simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

using sdk::DType;
using Mask = hn::Mask<FloatTag>;
using Doubles = Vector<double>;
constexpr hn::ScalableTag<double> kDoubles;

// The activations that convolutions and matrix products apply too.
template <Activation::Kind kKind>
void activation(const Row& row, float alpha, float beta) {
  activate({kKind, alpha, beta}, static_cast<const float*>(row.in[0].data), static_cast<float*>(row.out),
           row.count);
}

template <Activation::Kind kKind>
void activation(const Row& row) {
  activation<kKind>(row, row.parameters[0], row.parameters[1]);
}

void relu(const Row& row) { activation<Activation::kClip>(row, 0, INFINITY); }
void hard_swish(const Row& row) {
  activation<Activation::kHardSwish>(row, Activation::hard_swish().alpha, Activation::hard_swish().beta);
}

// exp(y log |x|), which needs float64 to come out right in float32.
Floats pow(Floats x, Floats y) {
  constexpr hn::Half<FloatTag> kHalf;
  const auto raise = [&](auto base, auto exponent) HWY_ATTR {
    const auto logarithm = hn::Mul(exponent, hn::Log(kDoubles, base));
    const auto bound = hn::Set(kDoubles, 200);
    return hn::DemoteTo(kHalf, hn::Exp(kDoubles, hn::Clamp(logarithm, hn::Neg(bound), bound)));
  };
  const Floats base = hn::Abs(x);
  const Floats size =
      hn::Combine(kFloats, raise(hn::PromoteUpperTo(kDoubles, base), hn::PromoteUpperTo(kDoubles, y)),
                  raise(hn::PromoteLowerTo(kDoubles, base), hn::PromoteLowerTo(kDoubles, y)));
  const Floats half = hn::Mul(y, splat(0.5F));
  const Floats result = hn::IfThenElse(hn::Eq(hn::Floor(half), half), size, hn::CopySign(size, x));
  const Mask real = hn::Or(hn::Gt(x, splat(0)), hn::And(hn::Lt(x, splat(0)), hn::Eq(hn::Floor(y), y)));
  const Mask good = hn::And(real, hn::And(hn::IsFinite(x), hn::IsFinite(y)));
  return HWY_LIKELY(hn::AllTrue(kFloats, good)) ? result : redo(result, good, x, y, ::powf);
}

// Exact. The rounded quotient is at most one too large, and either remainder is a float.
Floats fmod(Floats a, Floats b) {
  const Floats x = hn::Abs(a), y = hn::Abs(b);
  const Floats quotient = hn::Floor(hn::Div(x, y));
  const Floats rest = hn::NegMulAdd(quotient, y, x);
  const Floats result = hn::CopySign(hn::IfThenElse(hn::Lt(rest, splat(0)), hn::Add(rest, y), rest), a);
  const Mask good = hn::And(hn::Lt(quotient, splat(HWY_NATIVE_FMA ? 0x1p23F : 0)), hn::IsFinite(y));
  return HWY_LIKELY(hn::AllTrue(kFloats, good)) ? result : redo(result, good, a, b, ::fmodf);
}

constexpr float kLargestAngle = 39000;

// Most vectors are far from overflow and underflow, and need none of exp's care.
Floats quick_exp(Floats x) {
  if (HWY_UNLIKELY(!hn::AllTrue(kFloats, hn::Lt(hn::Abs(x), splat(80))))) return exp(x);
  const ExpParts parts = split_exp(x);
  return hn::MulAdd(parts.power, parts.excess, parts.power);
}

Floats log(Floats x) { return within(FLT_MIN, FLT_MAX, x, hn::Log(kFloats, x), ::logf); }
Floats sin(Floats x) { return within(-kLargestAngle, kLargestAngle, x, hn::Sin(kFloats, x), ::sinf); }
Floats cos(Floats x) { return within(-kLargestAngle, kLargestAngle, x, hn::Cos(kFloats, x), ::cosf); }
Floats atan(Floats x) { return within(-FLT_MAX, FLT_MAX, x, hn::Atan(kFloats, x), ::atanf); }
Floats tan(Floats x) {
  return within(-kLargestAngle, kLargestAngle, x, hn::Div(hn::Sin(kFloats, x), hn::Cos(kFloats, x)), ::tanf);
}
Floats asin(Floats x) { return within(-1, 1, x, hn::Asin(kFloats, x), ::asinf); }
Floats acos(Floats x) { return within(-1, 1, x, hn::Acos(kFloats, x), ::acosf); }
Floats sinh(Floats x) { return within(-80, 80, x, hn::Sinh(kFloats, x), ::sinhf); }
Floats cosh(Floats x) {
  const Floats e = exp(hn::Abs(x));
  return within(-80, 80, x, hn::MulAdd(e, splat(0.5F), hn::Div(splat(0.5F), e)), ::coshf);
}
Floats asinh(Floats x) { return within(-FLT_MAX, FLT_MAX, x, hn::Asinh(kFloats, x), ::asinhf); }
Floats acosh(Floats x) { return within(1, FLT_MAX, x, hn::Acosh(kFloats, x), ::acoshf); }
Floats atanh(Floats x) {
  return within(FLT_EPSILON - 1, 1 - FLT_EPSILON, x, hn::Atanh(kFloats, x), ::atanhf);
}

Doubles exp_of_doubles(Doubles x) { return within(-700, 700, x, hn::Exp(kDoubles, x), ::exp); }
Doubles log_of_doubles(Doubles x) { return within(DBL_MIN, DBL_MAX, x, hn::Log(kDoubles, x), ::log); }
Doubles tanh_of_doubles(Doubles x) { return within(-DBL_MAX, DBL_MAX, x, hn::Tanh(kDoubles, x), ::tanh); }

Mask below_zero(Floats x) { return hn::Lt(x, splat(0)); }
Floats neg(Floats x) { return hn::Neg(x); }
Floats abs(Floats x) { return hn::Abs(x); }
Floats sign(Floats x) { return hn::IfThenElse(hn::Gt(hn::Abs(x), splat(0)), hn::CopySign(splat(1), x), x); }
Floats ceil(Floats x) { return hn::Ceil(x); }
Floats floor(Floats x) { return hn::Floor(x); }
Floats round(Floats x) { return hn::Round(x); }
Floats reciprocal(Floats x) { return hn::Div(splat(1), x); }
Floats sqrt(Floats x) { return hn::Sqrt(x); }
auto is_nan(Floats x) { return to_bools<float>(hn::IsNaN(x)); }
auto is_inf(Floats x, Floats negative, Floats positive) {
  return to_bools<float>(
      hn::And(hn::IsInf(x), hn::Ne(hn::IfThenElse(below_zero(x), negative, positive), splat(0))));
}

Floats thresholded_relu(Floats x, Floats alpha, Floats /*unused*/) {
  return hn::IfThenElseZero(hn::Gt(x, alpha), x);
}
Floats shrink(Floats x, Floats bias, Floats lambd) {
  return hn::IfThenElse(hn::Lt(x, hn::Neg(lambd)), hn::Add(x, bias),
                        hn::IfThenElseZero(hn::Gt(x, lambd), hn::Sub(x, bias)));
}
Floats swish(Floats x, Floats alpha, Floats /*unused*/) { return times_sigmoid(x, hn::Mul(alpha, x)); }
Floats elu(Floats x, Floats alpha, Floats /*unused*/) {
  return hn::IfThenElse(below_zero(x), hn::Mul(alpha, expm1_nonpositive(hn::Neg(hn::Abs(x)))), x);
}
Floats selu(Floats x, Floats alpha, Floats gamma) { return hn::Mul(gamma, elu(x, alpha, alpha)); }
Floats celu(Floats x, Floats alpha, Floats /*unused*/) {
  const Floats power = hn::Div(x, alpha);
  Floats excess = expm1_nonpositive(hn::Neg(hn::Abs(power)));
  if (hn::GetLane(alpha) < 0) excess = hn::Mul(hn::Neg(excess), exp(power));
  return hn::IfThenElse(below_zero(x), hn::Mul(alpha, excess), x);
}
Floats softplus(Floats x) {
  return hn::Add(at_least(x, splat(0)), hn::Log1p(kFloats, exp_nonpositive(hn::Neg(hn::Abs(x)))));
}
Floats softsign(Floats x) { return hn::Div(x, hn::Add(splat(1), hn::Abs(x))); }
// tanh(log(1 + e)) is n / (n + 2) with n = e (e + 2), which has rounded to 1 long before x is 20.
Floats mish(Floats x) {
  const Floats e = exp(at_most(x, splat(20)));
  const Floats n = hn::Mul(e, hn::Add(e, splat(2)));
  return hn::Mul(x, hn::Div(n, hn::Add(n, splat(2))));
}

struct Entry {
  std::string_view function;
  RowFunction row;
  DType dtype = DType::kFloat32;
};

constexpr int kSeries = 4;  // the cost of a function that sums a series

// clang-format off
constexpr Entry kEntries[] = {
    {"Neg", {unary<neg>}}, {"Abs", {unary<abs>}}, {"Sign", {unary<sign>}},
    {"Ceil", {unary<ceil>}}, {"Floor", {unary<floor>}}, {"Round", {unary<round>}},
    {"Reciprocal", {unary<reciprocal>, 2}}, {"Sqrt", {unary<sqrt>, 2}},
    {"Exp", {unary<quick_exp>, kSeries}}, {"Log", {unary<log>, kSeries}}, {"Erf", {unary<erf>, kSeries}},
    {"Sin", {unary<sin>, kSeries}}, {"Cos", {unary<cos>, kSeries}}, {"Atan", {unary<atan>, kSeries}},
    {"Tan", {unary<tan>, 2 * kSeries}}, {"Asin", {unary<asin>, kSeries}}, {"Acos", {unary<acos>, kSeries}},
    {"Sinh", {unary<sinh>, 2 * kSeries}}, {"Cosh", {unary<cosh>, kSeries}},
    {"Asinh", {unary<asinh>, 2 * kSeries}}, {"Acosh", {unary<acosh>, 2 * kSeries}},
    {"Atanh", {unary<atanh>, 2 * kSeries}},
    {"IsNaN", {unary<is_nan>}}, {"IsInf", {unary<is_inf>}},

    {"Relu", {relu}}, {"HardSwish", {hard_swish}}, {"Clip", {activation<Activation::kClip>}},
    {"LeakyRelu", {activation<Activation::kLeakyRelu>}},
    {"HardSigmoid", {activation<Activation::kHardSigmoid>}},
    {"Sigmoid", {activation<Activation::kSigmoid>, kSeries}},
    {"Tanh", {activation<Activation::kTanh>, kSeries}},
    {"Gelu", {activation<Activation::kGelu>, kSeries}},
    {"GeluTanh", {activation<Activation::kGeluTanh>, kSeries}},
    {"ThresholdedRelu", {unary<thresholded_relu>}}, {"Shrink", {unary<shrink>}},
    {"Softsign", {unary<softsign>, 2}},
    {"Swish", {unary<swish>, kSeries}}, {"Elu", {unary<elu>, kSeries}}, {"Selu", {unary<selu>, kSeries}},
    {"Softplus", {unary<softplus>, 2 * kSeries}}, {"Mish", {unary<mish>, kSeries}},
    {"Celu", {unary<celu>, kSeries}}, {"PRelu", {binary<leaky_relu>}}, {"Pow", {binary<pow>, 4 * kSeries}},
    {"FMod", {binary<fmod>, kSeries}},

    {"Exp", {unary<exp_of_doubles, double>, 3 * kSeries}, DType::kFloat64},
    {"Log", {unary<log_of_doubles, double>, 3 * kSeries}, DType::kFloat64},
    {"Tanh", {unary<tanh_of_doubles, double>, 4 * kSeries}, DType::kFloat64}};
// clang-format on

}  // namespace

RowFunction find_row(std::string_view function, DType dtype) {
  for (const Entry& entry : kEntries) {
    if (entry.function == function && entry.dtype == dtype) return entry.row;
  }
  return {};
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(find_row);

RowFunction find_function_row(std::string_view function, sdk::DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_row)(function, dtype);
}

}  // namespace keel::cpu
#endif
