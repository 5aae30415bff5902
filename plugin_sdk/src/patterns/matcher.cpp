#include <algorithm>
#include <cmath>
#include <keel/sdk/patterns/matcher.hpp>

namespace keel::sdk {

bool Matcher::is(Node node, std::string_view op_type) const {
  if (!node.is(op_type) || !builder_.is_open(node)) return false;
  // Before opset 7, arithmetic could broadcast from a chosen axis.
  return !node.has("broadcast") || node.is("Gemm");
}

Node Matcher::producer(Edge edge, std::string_view op_type) const {
  return is(edge.producer(), op_type) ? edge.producer() : Node();
}

Node Matcher::after(Edge edge, std::string_view op_type) const {
  return is(edge.sole_reader(), op_type) ? edge.sole_reader() : Node();
}

Node Matcher::before(Edge edge, std::string_view op_type) const {
  return edge.sole_reader() ? producer(edge, op_type) : Node();
}

bool Matcher::scalar(Edge constant, Edge beside, double& value) const {
  return constant && beside && constant.rank() <= std::max(beside.rank(), 0) &&
         builder_.constant_scalar(constant, value);
}

bool Matcher::equals(Edge constant, Edge beside, double expected) const {
  double value = 0;
  return scalar(constant, beside, value) && is_literal(value, expected, constant.dtype());
}

Edge Matcher::scaled(Node node, double& factor) const {
  const bool divides = is(node, "Div");
  if (!divides && !is(node, "Mul")) return {};
  for (int side = 0; side < (divides ? 1 : 2); ++side) {
    double value = 0;
    if (!scalar(node.input(1 - side), node.input(side), value) || !std::isnormal(value)) continue;
    factor = divides ? 1 / value : value;
    return node.input(side);
  }
  return {};
}

bool is_literal(double value, double expected, DType dtype) {
  const double rounding = dtype == DType::kFloat16 ? 0x1p-11 : (dtype == DType::kBFloat16 ? 0x1p-8 : 1e-6);
  return value == expected || std::abs(value - expected) < rounding * std::abs(expected);
}

Edge other_input(Node node, Edge edge) {
  if (!node || (node.input(0) == edge) == (node.input(1) == edge)) return {};
  return node.input(node.input(0) == edge ? 1 : 0);
}

bool is_internal(Edge edge, std::span<const Node> nodes) {
  for (size_t i = 0; i < edge.reader_count(); ++i) {
    if (std::ranges::find(nodes, edge.reader(i)) == nodes.end()) return false;
  }
  return !edge.is_graph_output();
}

}  // namespace keel::sdk
