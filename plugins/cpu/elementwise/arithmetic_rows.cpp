// Arithmetic, comparison and choice on whole vectors. What ignores signs is written once for each size.
#include <keel/sdk/dtype.hpp>

#include "elementwise/row.hpp"
#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "elementwise/arithmetic_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "elementwise/rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

using sdk::DType;
using Run = decltype(RowFunction::run);

template <class T>
struct On {
  using V = Vector<T>;

  static V add(V a, V b) { return hn::Add(a, b); }
  static V sub(V a, V b) { return hn::Sub(a, b); }
  static V mul(V a, V b) { return hn::Mul(a, b); }
  static V div(V a, V b) { return hn::Div(a, b); }
  static V both(V a, V b) { return hn::And(a, b); }
  static V either(V a, V b) { return hn::Or(a, b); }
  static V differ(V a, V b) { return hn::Xor(a, b); }
  static auto equal(V a, V b) { return to_bools<T>(hn::Eq(a, b)); }
  static auto less(V a, V b) { return to_bools<T>(hn::Lt(a, b)); }
  static auto less_or_equal(V a, V b) { return to_bools<T>(hn::Le(a, b)); }

  // A NaN in either operand is kept.
  template <bool kMax>
  static V extreme(V a, V b) {
    if constexpr (std::is_integral_v<T>) {
      return kMax ? hn::Max(a, b) : hn::Min(a, b);
    } else {
      return hn::IfThenElse(hn::Or(kMax ? hn::Gt(a, b) : hn::Lt(a, b), hn::IsNaN(a)), a, b);
    }
  }

  static HWY_FLATTEN void where(const Row& row) {
    constexpr hn::ScalableTag<T> kTag;
    const Reader<hn::Rebind<uint8_t, decltype(kTag)>> condition(row.in[0]);
    const Reader<hn::ScalableTag<T>> a(row.in[1]), b(row.in[2]);
    fill(row, [&](int64_t i, int64_t count) HWY_ATTR {
      V flags;
      if constexpr (sizeof(T) == 1) {
        flags = condition(i, count);
      } else {
        flags = hn::PromoteTo(kTag, condition(i, count));
      }
      return hn::IfThenElse(hn::Eq(flags, hn::Zero(kTag)), b(i, count), a(i, count));
    });
  }

  static Run ignoring_signs(std::string_view function) {
    if (function == "Add") return binary<add, T>;
    if (function == "Sub") return binary<sub, T>;
    if (function == "Mul") return binary<mul, T>;
    if (function == "Equal") return binary<equal, T>;
    if constexpr (std::is_integral_v<T>) {
      if (function == "And" || function == "BitwiseAnd") return binary<both, T>;
      if (function == "Or" || function == "BitwiseOr") return binary<either, T>;
      if (function == "Xor" || function == "BitwiseXor") return binary<differ, T>;
      return function == "Where" ? where : nullptr;
    } else {
      return function == "Div" ? binary<div, T> : nullptr;
    }
  }

  static Run ordering(std::string_view function) {
    if (function == "Min") return binary<extreme<false>, T>;
    if (function == "Max") return binary<extreme<true>, T>;
    if (function == "Less") return binary<less, T>;
    return function == "LessOrEqual" ? binary<less_or_equal, T> : nullptr;
  }
};

void negate(const Row& row) {
  static constexpr bool kTrue = true;
  binary<On<uint8_t>::differ, uint8_t>({{row.in[0], {&kTrue, 0}}, row.out, row.count});
}

Run find_run(std::string_view function, DType dtype) {
  if (function == "Not") return negate;
  Run run = nullptr;
  sdk::dispatch<float, double, uint8_t, int32_t, int64_t>(
      dtype, [&]<class T>(T) { run = On<T>::ordering(function); });
  if (run) return run;
  if (function != "Where") {
    if (dtype == DType::kFloat32) return On<float>::ignoring_signs(function);
    if (dtype == DType::kFloat64) return On<double>::ignoring_signs(function);
    if (dtype != DType::kBool && !sdk::kIntegers.contains(dtype)) return nullptr;
  }
  switch (sdk::size_of(dtype)) {
    case 1:
      return On<uint8_t>::ignoring_signs(function);
    case 2:
      return On<uint16_t>::ignoring_signs(function);
    case 4:
      return On<uint32_t>::ignoring_signs(function);
    case 8:
      return On<uint64_t>::ignoring_signs(function);
    default:
      return nullptr;
  }
}

}  // namespace

RowFunction find_arithmetic(std::string_view function, DType dtype) {
  return {find_run(function, dtype), (function == "Div" ? 2 : 1) * (sdk::size_of(dtype) == 8 ? 2 : 1)};
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(find_arithmetic);

RowFunction find_arithmetic_row(std::string_view function, sdk::DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_arithmetic)(function, dtype);
}

}  // namespace keel::cpu
#endif
