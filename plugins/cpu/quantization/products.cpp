// The operators that multiply 8-bit matrices, and the fusions that lead to them.
#include <keel/sdk/patterns/activation.hpp>
#include <keel/sdk/patterns/matcher.hpp>

#include "quantization/bytes.hpp"
#include "quantization/integer_product.hpp"
#include "quantization/qdq.hpp"
#include "quantization/schema.hpp"

namespace keel::cpu {
namespace {

constexpr IntegerPorts kIntegerPorts{.a = 0, .a_zero = 2, .b = 1, .b_zero = 3};
constexpr IntegerPorts kLinearPorts{0, 1, 2, 3, 4, 5, 6, 7};
constexpr IntegerPorts kFusedPorts{0, 1, 2, 3, 4, 5, 6, 7, IntegerPorts::kNone, 8};
constexpr IntegerPorts kGemmPorts{0, 1, 2, 3, 4, 5, 7, 8, 6};
constexpr IntegerPorts kToFloatPorts{
    .a = 0, .a_scale = 2, .a_zero = 4, .b = 1, .b_scale = 3, .b_zero = 5, .bias = 6};
constexpr IntegerPorts kDynamicPorts{.a = 0, .b = 1, .b_scale = 2, .b_zero = 3, .bias = 4};

template <const IntegerPorts& kPorts>
void create(Setup& node) {
  WeightChain alone;
  node.create<IntegerProduct>(node, kPorts, node.input(kPorts.b), Activation(), alone);
}

// Scales of half precision come back widened, and 8-bit floats go to the kernel of the QLinear family.
template <const IntegerPorts& kPorts>
void check(const Node& node) {
  if (node.input(kPorts.b_scale).dtype() != DType::kFloat32) refuse("its scales are not float32");
  if (!kBytes.contains(node.input(kPorts.b).dtype()) ||
      !(kBytes | kFloat32Only).contains(node.output(0).dtype())) {
    refuse("it is not on 8-bit integers");
  }
}

void infer_product(const Node& node, DType dtype, OutputTypes& outputs) {
  const Edge b = node.input(1);
  if (b.rank() != 2) return outputs.set(0, dtype);
  infer_rows_of(node.input(0), b.dims()[1], dtype, outputs);
}

void infer_to_float(const Node& node, OutputTypes& outputs) {
  const DType a = type_among(node, kToFloatPorts.a, kBytes);
  const DType b = type_among(node, kToFloatPorts.b, kBytes);
  check_schema(node, {{"A", kRequired, a},
                      {"B", kRequired, b},
                      {"a_scale"},
                      {"b_scale"},
                      {"a_zero_point", kOptional, a},
                      {"b_zero_point", kOptional, b},
                      {"bias", kOptional}});
  infer_product(node, node.input(2).dtype(), outputs);
}

void infer_dynamic(const Node& node, OutputTypes& outputs) {
  const DType b = type_among(node, kDynamicPorts.b, kBytes);
  const DType real = check_schema(
      node, {{"A"}, {"B", kRequired, b}, {"b_scale"}, {"b_zero_point", kOptional, b}, {"bias", kOptional}});
  infer_product(node, real, outputs);
}

void infer_gemm(const Node& node, OutputTypes& outputs) {
  const DType a = type_among(node, kGemmPorts.a, kBytes);
  const DType b = type_among(node, kGemmPorts.b, kBytes);
  check_schema(node,
               {{"A", kRequired, a},
                {"a_scale", kRequired, DType::kFloat32},
                {"a_zero_point", kRequired, a},
                {"B", kRequired, b},
                {"b_scale", kRequired, DType::kFloat32},
                {"b_zero_point", kOptional, b},
                {"C", kOptional, DType::kInt32},
                {"y_scale", kOptional, DType::kFloat32},
                {"y_zero_point", kOptional, type_among(node, kGemmPorts.y_zero, kBytes)}},
               {"alpha", "transA", "transB"});
  const Edge zero = node.input(kGemmPorts.y_zero);
  require(!zero == !node.input(kGemmPorts.y_scale), "y_scale and y_zero_point must be given together");
  const ProductRule rule(node);

  outputs.set(0, zero ? zero.dtype() : DType::kFloat32,
              Dims{dim_or_unknown(node.input(kGemmPorts.a), rule.transpose_a ? 1 : 0),
                   dim_or_unknown(node.input(kGemmPorts.b), rule.transpose_b ? 0 : 1)});
}

// ONNX Runtime's dynamic quantiser writes a MatMul as
//
//   a, a_scale, a_zero = DynamicQuantizeLinear(x)
//   y = Cast(MatMulInteger(a, b, a_zero, b_zero)) * (a_scale * b_scale) + bias
//
// The first line joins the kernel unless other products share it.
void fuse_scaled_product(Builder& builder, Node product, WeightChain& chain) {
  const Matcher match(builder);
  const Edge b = product.input(1);
  const Node cast = match.after(product.output(0), "Cast");
  const Node scaling = match.after(cast.output(0), "Mul");
  const Edge scale = other_input(scaling, cast.output(0));
  if (scale.dtype() != DType::kFloat32 || b.rank() != 2) return;
  const auto is_scalar = [](Edge edge) { return edge.count() == 1 && edge.rank() <= 1; };
  const auto is_row = [&](Edge edge) {
    return edge.rank() == 1 && edge.count() > 0 && edge.count() == b.dims()[1];
  };
  const auto scales_columns = [&](Edge edge) { return is_scalar(edge) || is_row(edge); };

  std::vector<Node> nodes{product, cast, scaling};
  Edge a_scale;
  Edge b_scale = scale;
  if (const Node both = match.before(scale, "Mul")) {
    const int side = is_scalar(both.input(0)) && !both.input(0).is_constant() ? 0 : 1;
    if (is_scalar(both.input(side))) {
      a_scale = both.input(side);
      b_scale = both.input(1 - side);
      nodes.push_back(both);
    }
  }
  if (!scales_columns(b_scale)) return;

  Edge y = scaling.output(0);
  const Node add = match.after(y, "Add");
  Edge bias = other_input(add, y);
  if (bias.is_constant() && is_row(bias)) {
    nodes.push_back(add);
    y = add.output(0);
  } else {
    bias = {};
  }
  const ActivationPattern activation = match_activation(builder, y);
  nodes.insert(nodes.end(), activation.nodes.begin(), activation.nodes.end());
  if (!activation.nodes.empty()) y = nodes.back().output(0);

  const Node quantize = match.before(product.input(0), "DynamicQuantizeLinear");
  const bool is_dynamic = quantize && quantize.output(1) == a_scale && a_scale.sole_reader() &&
                          quantize.output(2) == product.input(2) && product.input(2).sole_reader();
  if (is_dynamic) nodes.push_back(quantize);
  const std::vector<Edge> inputs =
      is_dynamic
          ? std::vector{quantize.input(0), b, b_scale, product.input(3), bias}
          : std::vector{product.input(0), b, a_scale, b_scale, product.input(2), product.input(3), bias};
  Setup setup(builder, is_dynamic ? "DynamicQuantizeMatMul" : "MatMulIntegerToFloat", nodes);
  for (const Edge input : inputs) setup.add_input(input.id());
  setup.add_output(y.id());
  setup.create<IntegerProduct>(setup, is_dynamic ? kDynamicPorts : kToFloatPorts, b, activation.activation,
                               chain);
}

// A MatMul or a Gemm whose operands are both dequantised. A MatMul takes in the Add of a bias.
void fuse_dequantized_product(Builder& builder, Node product, QdqMatcher& match, WeightChain& chain) {
  const Edge real_b = product.input(1);
  const int rank = real_b.rank();
  if (rank < 2) return;
  const int column_axis = product.get_int("transB", 0) != 0 ? 0 : rank - 1;
  const int64_t columns = real_b.dims()[column_axis];
  const Coded a = match.source(product.input(0));
  const Coded b = real_b.is_constant() ? match.weights(real_b, column_axis) : match.source(real_b);
  if (!a || !b || !fits_int32(real_b.dims()[column_axis == 0 ? 1 : rank - 2])) return;

  const auto is_row = [&](Edge edge) { return edge.rank() == 1 && columns > 0 && edge.count() == columns; };
  std::vector<Node> nodes{product};
  Edge bias = product.input(2);
  if (bias && (!is_row(bias) || product.get_float("beta", 1) != 1)) return;
  const Node add = match.after(product.output(0), "Add");
  if (const Edge other = other_input(add, product.output(0)); !bias && other.is_constant() && is_row(other)) {
    bias = other;
    nodes.push_back(add);
  }
  const QdqTail tail = match.tail(nodes.back().output(0));
  nodes.insert(nodes.end(), tail.nodes.begin(), tail.nodes.end());
  match.bypass(product.input(0), nodes);
  match.bypass(real_b, nodes);
  Setup setup(builder, product.is("Gemm") ? "QGemm" : "QLinearMatMul", nodes);
  for (const Edge input :
       {a.codes, a.scale, a.zero, b.codes, b.scale, b.zero, tail.result.scale, tail.result.zero, bias}) {
    setup.add_input(input.id());
  }
  setup.add_output(tail.result.codes.id());
  setup.create<IntegerProduct>(setup, kFusedPorts, b.codes, tail.activation, chain);
}

void fuse_products(Builder& builder) {
  QdqMatcher match(builder);
  WeightChain chain;
  for (const Node node : builder.nodes()) {
    if (match.is(node, "MatMulInteger")) {
      fuse_scaled_product(builder, node, chain);
    } else if (match.is(node, "MatMul") || match.is(node, "Gemm")) {
      fuse_dequantized_product(builder, node, match, chain);
    }
  }
}

const Fusion kFusion(Fusion::kQuantization, fuse_products);
const Registration kMatMulInteger({"MatMulInteger", kBytes}, create<kIntegerPorts>);
const Registration kQLinearMatMul({"QLinearMatMul", kBytes}, create<kLinearPorts>, check<kLinearPorts>);
const Registration kQGemm({"QGemm", kBytes, kMicrosoft}, create<kGemmPorts>, nullptr, infer_gemm);
const Registration kToFloat({"MatMulIntegerToFloat", kBytes, kMicrosoft}, create<kToFloatPorts>,
                            check<kToFloatPorts>, infer_to_float);
const Registration kDynamic({"DynamicQuantizeMatMul", kFloat32Only, kMicrosoft}, create<kDynamicPorts>,
                            nullptr, infer_dynamic);

}  // namespace
}  // namespace keel::cpu
