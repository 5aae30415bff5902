// Plain loops over the SDK's functors, for whatever has no vectorised form.
#include <array>
#include <keel/sdk/error.hpp>
#include <keel/sdk/scalar/activations.hpp>
#include <keel/sdk/scalar/binary.hpp>

#include "cast/convert.hpp"
#include "elementwise/row.hpp"

namespace keel::cpu {
namespace {

using namespace sdk;
using namespace sdk::scalar;

template <class T>
T element(const Operand& operand, int64_t index) {
  return static_cast<const T*>(operand.data)[index * operand.step];
}

template <class Functor>
Functor make_functor(const Row& row) {
  if constexpr (std::is_empty_v<Functor>) {
    return {};
  } else if constexpr (sizeof(Functor) == sizeof(float)) {
    return {row.parameters[0]};
  } else {
    return {row.parameters[0], row.parameters[1]};
  }
}

template <class Functor, class T>
void apply(const Row& shared) {
  const Row row = shared;  // a copy, which the stores cannot alias
  const auto functor = make_functor<Functor>(row);
  for (int64_t i = 0; i < row.count; ++i) {
    const T a = element<T>(row.in[0], i);
    if constexpr (std::is_invocable_v<Functor, T>) {
      static_cast<decltype(functor(a))*>(row.out)[i] = functor(a);
    } else {
      const T b = element<T>(row.in[1], i);
      if constexpr (requires { Functor::divides_by_zero(a, b); }) {
        require(!Functor::divides_by_zero(a, b), "integer division by zero");
      }
      static_cast<decltype(functor(a, b))*>(row.out)[i] = functor(a, b);
    }
  }
}

constexpr size_t kWidest = 16;  // strings and complex128

void select(const Row& shared) {
  using Element = std::array<char, kWidest>;
  const Row row = shared;
  for (int64_t i = 0; i < row.count; ++i) {
    static_cast<Element*>(row.out)[i] = element<Element>(row.in[element<bool>(row.in[0], i) ? 1 : 2], i);
  }
}

struct SameText {
  bool operator()(keel_string a, keel_string b) const { return text_of(a) == text_of(b); }
};

using Run = decltype(RowFunction::run);

template <class Functor, class... Ts>
Run on(DType dtype) {
  Run run = nullptr;
  dispatch<Ts...>(dtype, [&]<class T>(T) { run = apply<Functor, T>; });
  return run;
}

template <class Functor, class... More>
constexpr auto kOnUnsigned = on<Functor, uint8_t, uint16_t, uint32_t, uint64_t, More...>;
// float32 is named only where it has no vectorised form.
template <class Functor, class... More>
constexpr auto kOnNumbers = kOnUnsigned<Functor, int8_t, int16_t, int32_t, int64_t, double, More...>;

// For functions that give the same bits whether integers are signed or not.
template <class Functor, class... More>
Run on_bits(DType dtype) {
  for (const DType same_size : {DType::kUint8, DType::kUint16, DType::kUint32, DType::kUint64}) {
    if (kSigned.contains(dtype) && bits_of(dtype) == bits_of(same_size)) dtype = same_size;
  }
  return kOnUnsigned<Functor, More...>(dtype);
}

Run select_wide(DType dtype) { return size_of(dtype) == kWidest ? select : nullptr; }

Run cast(DType /*dtype*/) {
  return [](const Row& row) { convert_vectorised(row.from, row.in[0].data, row.to, row.out, row.count); };
}

struct Entry {
  std::string_view function;
  Run (*find)(DType dtype);
  int cost = 4;
};

constexpr int kSlow = 64;  // a division, or a call of the C library

// clang-format off
constexpr Entry kEntries[] = {
    {"Cast", cast, 2}, {"Where", select_wide},
    {"Neg", on_bits<Neg, double>}, {"Abs", kOnNumbers<Abs>}, {"Sign", kOnNumbers<Sign>},
    {"Ceil", on<Ceil, double>}, {"Floor", on<Floor, double>}, {"Round", on<Round, double>},
    {"Reciprocal", on<Reciprocal, double>}, {"Sqrt", on<Sqrt, double>, kSlow},
    {"Erf", on<Erf, double>, kSlow},
    {"Sin", on<Sin, double>, kSlow}, {"Cos", on<Cos, double>, kSlow}, {"Tan", on<Tan, double>, kSlow},
    {"Asin", on<Asin, double>, kSlow}, {"Acos", on<Acos, double>, kSlow},
    {"Atan", on<Atan, double>, kSlow},
    {"Sinh", on<Sinh, double>, kSlow}, {"Cosh", on<Cosh, double>, kSlow},
    {"Asinh", on<Asinh, double>, kSlow}, {"Acosh", on<Acosh, double>, kSlow},
    {"Atanh", on<Atanh, double>, kSlow},
    {"BitwiseNot", on_bits<BitwiseNot>}, {"IsNaN", on<IsNaN, double>}, {"IsInf", on<IsInf, double>},

    {"Relu", on<Relu, int8_t, int16_t, int32_t, int64_t, double>}, {"Clip", on<Clip, double>},
    {"LeakyRelu", on<LeakyRelu, double>}, {"ThresholdedRelu", on<ThresholdedRelu, double>},
    {"Shrink", on<Shrink, double>}, {"Softsign", on<Softsign, double>},
    {"HardSigmoid", on<HardSigmoid, double>}, {"HardSwish", on<HardSwish, double>},
    {"Sigmoid", on<Sigmoid, double>, kSlow}, {"Swish", on<Swish, double>, kSlow},
    {"Elu", on<Elu, double>, kSlow}, {"Selu", on<Selu, double>, kSlow},
    {"Celu", on<Celu, double>, kSlow},
    {"Softplus", on<Softplus, double>, kSlow}, {"Mish", on<Mish, double>, kSlow},
    {"Gelu", on<Gelu, double>, kSlow}, {"GeluTanh", on<GeluTanh, double>, kSlow},
    {"PRelu", on<PRelu, int32_t, int64_t, uint32_t, uint64_t, double>},

    {"Div", kOnNumbers<Div>, kSlow}, {"Mod", kOnNumbers<Mod, float>, kSlow},
    {"FMod", kOnNumbers<FMod, float>, kSlow}, {"Pow", on<Pow, int64_t, double>, kSlow},
    {"Min", kOnNumbers<Min>}, {"Max", kOnNumbers<Max>},
    {"Equal", on<SameText, keel_string>, kSlow},
    {"Less", kOnNumbers<Less>}, {"LessOrEqual", kOnNumbers<LessOrEqual>},
    {"ShiftLeft", kOnUnsigned<ShiftLeft>}, {"ShiftRight", kOnUnsigned<ShiftRight>}};
// clang-format on

}  // namespace

RowFunction find_scalar_row(std::string_view function, DType dtype) {
  for (const Entry& entry : kEntries) {
    if (const Run run = entry.function == function ? entry.find(dtype) : nullptr) return {run, entry.cost};
  }
  return {};
}

}  // namespace keel::cpu
