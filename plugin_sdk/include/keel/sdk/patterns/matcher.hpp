// The steps that recognisers take through a graph.
#pragma once

#include <keel/sdk/kernel.hpp>

namespace keel::sdk {

// Finds only nodes that a fusion may cover. Each function takes a missing node or edge, and then finds
// nothing.
class Matcher {
 public:
  explicit Matcher(const Builder& builder) : builder_(builder) {}

  // Whether `node` is open, is this operator of ONNX's, and broadcasts by NumPy's rule if at all.
  bool is(Node node, std::string_view op_type) const;
  Node producer(Edge edge, std::string_view op_type) const;
  // These two find nothing if the edge has another use, so a fusion may swallow it.
  Node after(Edge edge, std::string_view op_type) const;
  Node before(Edge edge, std::string_view op_type) const;

  // Whether `constant` holds one number, and broadcasting it against `beside` adds no dimension.
  bool scalar(Edge constant, Edge beside, double& value) const;
  // Whether it is such a scalar, and `expected` to within the rounding of a literal.
  bool equals(Edge constant, Edge beside, double expected) const;
  // If `node` multiplies or divides a value by such a scalar: that value, with the factor in `factor`.
  Edge scaled(Node node, double& factor) const;

  const Builder& builder() const { return builder_; }

 private:
  const Builder& builder_;
};

// Whether `value` is `expected`, to within the rounding of a literal of this type.
bool is_literal(double value, double expected, DType dtype);

// The input of a binary node that is not `edge`, or nothing if neither or both are.
Edge other_input(Node node, Edge edge);

// Whether every use of `edge` is by one of `nodes`.
bool is_internal(Edge edge, std::span<const Node> nodes);

}  // namespace keel::sdk
