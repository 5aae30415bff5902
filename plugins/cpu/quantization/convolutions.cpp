// ConvInteger and QLinearConv, and the fusion of a Conv whose input and weights are dequantised.
#include <keel/sdk/patterns/activation.hpp>
#include <keel/sdk/patterns/matcher.hpp>
#include <map>

#include "quantization/bytes.hpp"
#include "quantization/integer_conv.hpp"

namespace keel::cpu {
namespace {

constexpr IntegerPorts kIntegerPorts{.a = 0, .a_zero = 2, .b = 1, .b_zero = 3};
constexpr IntegerPorts kLinearPorts{0, 1, 2, 3, 4, 5, 6, 7, 8};
constexpr IntegerPorts kFusedPorts{0, 1, 2, 3, 4, 5, 6, 7, IntegerPorts::kNone, 8};

template <const IntegerPorts& kPorts>
void create(Setup& node) {
  node.create<IntegerConv>(node, kPorts, node.input(kPorts.b), node.input(kPorts.b_zero),
                           node.output(0).dtype());
}

// Whether a QuantizeLinear or a DequantizeLinear, with `codes` on its 8-bit side, has one float32 scale, or
// if `may_vary` one for each index of the first axis.
bool is_plain(Node node, Edge codes, bool may_vary = false) {
  const Edge scale = node.input(1);
  if (!kBytes.contains(codes.dtype()) || scale.dtype() != DType::kFloat32 || scale.rank() > 1 ||
      node.get_int("block_size", 0) != 0 || node.get_int("precision", 0) != 0 ||
      (node.input(2) && node.input(2).count() != scale.count())) {
    return false;
  }
  return scale.count() == 1 || (may_vary && node.get_int("axis", 1) == 0);
}

// Whether a filter may be so long that its sum does not fit in int32.
bool may_overflow(Edge w) {
  return w.rank() < 3 || w.count() <= 0 || w.count() / w.dims()[0] > INT32_MAX / (255 * 255);
}

// Grouped convolutions stay in float32, whose kernels suit them better. `bypassed` counts, for each
// dequantised edge, the readers that no longer need it.
void fuse_dequantized_conv(Builder& builder, Node conv, std::map<uint32_t, size_t>& bypassed) {
  const Matcher match(builder);
  const Node x = match.producer(conv.input(0), "DequantizeLinear");
  const Node w = conv.input(1).producer();
  if (!x || !w.is("DequantizeLinear") || !conv.input(1).is_constant() || conv.get_int("group", 1) != 1 ||
      conv.output(0).dtype() != DType::kFloat32 || !is_plain(x, x.input(0)) ||
      !is_plain(w, w.input(0), true) || may_overflow(w.input(0)) ||
      (conv.input(2) && conv.input(2).count() != w.input(0).dims()[0])) {
    return;
  }
  std::vector<Node> nodes{conv};
  Edge y = conv.output(0);
  Node quantize = match.after(y, "QuantizeLinear");
  ActivationPattern activation;
  if (is_plain(quantize, quantize.output(0)) && quantize.input(0) == y) {
    nodes.push_back(quantize);
  } else {
    quantize = {};
    activation = match_activation(builder, y);
    nodes.insert(nodes.end(), activation.nodes.begin(), activation.nodes.end());
  }
  y = nodes.back().output(0);
  const Edge real = conv.input(0);
  if (++bypassed[real.id()] == real.reader_count() && !real.is_graph_output()) nodes.push_back(x);

  Setup setup(builder, "QLinearConv", nodes);
  for (const Edge input : {x.input(0), x.input(1), x.input(2), w.input(0), w.input(1), w.input(2),
                           quantize.input(1), quantize.input(2), conv.input(2)}) {
    setup.add_input(input.id());
  }
  setup.add_output(y.id());
  setup.create<IntegerConv>(setup, kFusedPorts, w.input(0), w.input(2), y.dtype(), activation.activation);
}

void fuse_dequantized_convs(Builder& builder) {
  std::map<uint32_t, size_t> bypassed;
  for (const Node node : builder.nodes()) {
    if (node.is("Conv") && builder.is_open(node)) fuse_dequantized_conv(builder, node, bypassed);
  }
}

const Fusion kFusion(Fusion::kQuantization, fuse_dequantized_convs);
const Registration kConvInteger({"ConvInteger", kBytes}, create<kIntegerPorts>);
const Registration kQLinearConv({"QLinearConv", kBytes}, create<kLinearPorts>);

}  // namespace
}  // namespace keel::cpu
