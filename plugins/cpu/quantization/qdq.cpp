#include "quantization/qdq.hpp"

#include <keel/sdk/patterns/activation.hpp>

#include "quantization/bytes.hpp"

namespace keel::cpu {
namespace {

using namespace sdk;

// Whether `node` converts between float32 and 8-bit `codes`, with one scale or a vector of them.
bool is_plain(Node node, Edge real, Edge codes) {
  const Edge scale = node.input(1);
  return real.dtype() == DType::kFloat32 && kBytes.contains(codes.dtype()) &&
         scale.dtype() == DType::kFloat32 && scale.rank() <= 1 && scale.count() > 0 &&
         node.get_int("block_size", 0) == 0 && node.get_int("precision", 0) == 0 &&
         (!node.input(2) || node.input(2).count() == scale.count());
}

}  // namespace

Coded QdqMatcher::source(Edge real) const {
  const Node node = producer(real, "DequantizeLinear");
  return is_plain(node, real, node.input(0)) && node.input(1).count() == 1 ? Coded::at(node, 0) : Coded();
}

Coded QdqMatcher::weights(Edge real, int axis) {
  const Node node = real.producer();
  if (!real.is_constant() || !node.is("DequantizeLinear") || !is_plain(node, real, node.input(0))) return {};
  const int64_t stated = node.get_int("axis", 1), scales = node.input(1).count();
  const bool is_on_axis =
      axis < real.rank() && (stated == axis || stated == axis - real.rank()) && scales == real.dims()[axis];
  return scales == 1 || is_on_axis ? Coded::at(node, 0) : Coded();
}

QdqTail QdqMatcher::tail(Edge real) const {
  auto [nodes, activation] = match_activation(builder(), real);
  if (!nodes.empty()) real = nodes.back().output(0);
  const Node node = after(real, "QuantizeLinear");
  if (!is_plain(node, real, node.output(0)) || node.input(0) != real || node.input(1).count() != 1 ||
      (activation.kind != Activation::kNone && activation.kind != Activation::kClip)) {
    return {nodes, activation, {real}};
  }
  nodes.push_back(node);
  return {nodes, activation, {node.output(0), node.input(1), node.input(2)}};
}

bool QdqMatcher::same_coding(const Coded& a, const Coded& b) const {
  const auto equal = [&](Edge left, Edge right) {
    double x = 0, y = 0;
    return left == right || ((!left || builder().constant_scalar(left, x)) &&
                             (!right || builder().constant_scalar(right, y)) && x == y);
  };
  return a.codes.dtype() == b.codes.dtype() && equal(a.scale, b.scale) && equal(a.zero, b.zero);
}

void QdqMatcher::bypass(Edge real, std::vector<Node>& nodes) {
  if (++bypassed_[real.id()] == real.reader_count() && !real.is_graph_output() && !real.is_constant()) {
    nodes.push_back(real.producer());
  }
}

}  // namespace keel::cpu
