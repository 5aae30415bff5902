#include <algorithm>
#include <cmath>
#include <keel/sdk/patterns/activation.hpp>
#include <keel/sdk/patterns/matcher.hpp>
#include <keel/sdk/schema.hpp>
#include <numbers>

namespace keel::sdk {
namespace {

Activation clip(const Matcher& match, Node node) {
  double bounds[] = {node.get_float("min", -INFINITY), node.get_float("max", INFINITY)};
  for (size_t i = 0; i < 2; ++i) {
    if (node.input(i + 1) && !match.builder().constant_scalar(node.input(i + 1), bounds[i])) return {};
    if (std::isnan(bounds[i])) return {};
  }
  return {Activation::kClip, static_cast<float>(bounds[0]), static_cast<float>(bounds[1])};
}

Activation single(const Matcher& match, Node node) {
  if (match.is(node, "Relu")) return Activation::relu();
  if (match.is(node, "Clip")) return clip(match, node);
  if (match.is(node, "LeakyRelu")) return {Activation::kLeakyRelu, node.get_float("alpha")};
  if (match.is(node, "Sigmoid")) return {Activation::kSigmoid};
  if (match.is(node, "Tanh")) return {Activation::kTanh};
  if (match.is(node, "Swish") && node.get_float("alpha") == 1) return {Activation::kSilu};
  if (match.is(node, "HardSwish")) return Activation::hard_swish();
  if (match.is(node, "HardSigmoid"))
    return {Activation::kHardSigmoid, node.get_float("alpha"), node.get_float("beta")};
  if (match.is(node, "Gelu")) {
    return {node.get_choice("approximate", {"none", "tanh"}) == 0 ? Activation::kGelu
                                                                  : Activation::kGeluTanh};
  }
  if (node.is("QuickGelu", kMicrosoft) && match.builder().is_open(node) && node.get_float("alpha", 0) == 1)
    return {Activation::kSilu};
  return node.input(1) ? Activation() : extension_gelu(match.builder(), node);
}

// x * sigmoid(x), or x * hard_sigmoid(x).
ActivationPattern gated(const Matcher& match, Edge x, Node gate) {
  Activation activation = single(match, gate);
  if (activation.kind != Activation::kSigmoid && activation.kind != Activation::kHardSigmoid) return {};
  const Node product = match.after(gate.output(0), "Mul");
  if (other_input(product, gate.output(0)) != x) return {};
  activation.kind = activation.kind == Activation::kSigmoid ? Activation::kSilu : Activation::kHardSwish;
  return {{gate, product}, activation};
}

// Follows the nodes of a spelled-out GELU, from one that reads x.
class GeluWalk {
 public:
  GeluWalk(const Matcher& match, Edge x) : match_(match), x_(x), at_(x) {}

  // x * 0.5 * (1 + erf(x / sqrt 2)).
  ActivationPattern with_erf(Node first) {
    const bool found = scales(first, x_, std::numbers::sqrt2 / 2) && take(first) && step("Erf") && finish();
    return found ? ActivationPattern{nodes_, {Activation::kGelu}} : ActivationPattern();
  }

  // x * 0.5 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))).
  ActivationPattern with_tanh(Node first) {
    const bool found = match_.is(first, "Pow") && first.input(0) == x_ &&
                       match_.equals(first.input(1), x_, 3) && take(first) && scale_by(0.044715) &&
                       combine_with_x("Add") && scale_by(std::sqrt(2 / std::numbers::pi)) && step("Tanh") &&
                       finish();
    return found ? ActivationPattern{nodes_, {Activation::kGeluTanh}} : ActivationPattern();
  }

 private:
  bool take(Node node) {
    if (!node) return false;
    nodes_.push_back(node);
    at_ = node.output(0);
    return true;
  }

  bool scales(Node node, Edge edge, double expected) const {
    double factor = 0;
    return match_.scaled(node, factor) == edge && is_literal(factor, expected, edge.dtype());
  }

  bool step(std::string_view op_type) { return take(match_.after(at_, op_type)); }
  bool scale_by(double factor) { return scales(at_.sole_reader(), at_, factor) && take(at_.sole_reader()); }
  Edge partner(std::string_view op_type) const { return other_input(match_.after(at_, op_type), at_); }
  bool combine_with_x(std::string_view op_type) { return partner(op_type) == x_ && step(op_type); }

  // Adds one, and multiplies by x and by a half in any order.
  bool finish() {
    if (!match_.equals(partner("Add"), x_, 1) || !step("Add")) return false;
    if (scale_by(0.5)) return combine_with_x("Mul");
    if (combine_with_x("Mul")) return scale_by(0.5);
    const Edge half_x = partner("Mul");
    if (!half_x.sole_reader() || !scales(half_x.producer(), x_, 0.5)) return false;
    nodes_.push_back(half_x.producer());
    return step("Mul");
  }

  const Matcher& match_;
  Edge x_, at_;
  std::vector<Node> nodes_;
};

}  // namespace

Activation extension_gelu(const Builder& builder, Node node) {
  if (!builder.is_open(node)) return {};
  if (node.is("Gelu", kMicrosoft) || node.is("BiasGelu", kMicrosoft)) return {Activation::kGelu};
  return {node.is("FastGelu", kMicrosoft) ? Activation::kGeluTanh : Activation::kNone};
}

Activation stated_activation(const Node& node) {
  const std::string_view name = node.get_string("activation", "");
  const auto parameter = [&](size_t index) {
    if (!node.is("FusedConv", kMicrosoft))
      return node.get_float(index == 0 ? "activation_alpha" : "activation_beta");
    const std::span<const float> parameters = node.get_floats("activation_params");
    require(index < parameters.size() && !std::isnan(parameters[index]),
            "activation_params lacks a number for ", name);
    return parameters[index];
  };
  if (name.empty()) return {};
  if (name == "Relu") return Activation::relu();
  if (name == "Tanh") return {Activation::kTanh};
  if (name == "Sigmoid") return {Activation::kSigmoid};
  if (name == "HardSwish") return Activation::hard_swish();
  if (name == "LeakyRelu") return {Activation::kLeakyRelu, parameter(0)};
  if (name == "Clip") return {Activation::kClip, parameter(0), parameter(1)};
  if (name == "HardSigmoid") return {Activation::kHardSigmoid, parameter(0), parameter(1)};
  refuse("the activation '", name, "' is not supported");
}

ActivationPattern match_activation(const Builder& builder, Edge input) {
  if (input.dtype() != DType::kFloat32 && !kHalves.contains(input.dtype())) return {};
  const Matcher match(builder);
  if (const Activation activation = single(match, input.sole_reader());
      activation.kind != Activation::kNone) {
    return {{input.sole_reader()}, activation};
  }
  for (size_t i = 0; i < input.reader_count(); ++i) {
    const Node first = input.reader(i);
    for (const ActivationPattern& pattern :
         {gated(match, input, first), GeluWalk(match, input).with_erf(first),
          GeluWalk(match, input).with_tanh(first)}) {
      if (!pattern.nodes.empty() && is_internal(input, pattern.nodes)) return pattern;
    }
  }
  return {};
}

}  // namespace keel::sdk
