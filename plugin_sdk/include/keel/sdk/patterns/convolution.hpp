// Recognises a convolution together with the nodes after it that its kernel can absorb.
#pragma once

#include <keel/sdk/activation.hpp>
#include <keel/sdk/kernel.hpp>
#include <map>

namespace keel::sdk {

// output = activation(scale * convolution + shift + residual).
struct ConvPattern {
  // Conv, ConvTranspose or com.microsoft's FusedConv alone.
  explicit ConvPattern(Node convolution);

  // The bias that goes with scaled weights: scale * the node's own + shift.
  std::vector<float> folded_bias(const Graph& graph) const;

  // The convolution comes first. No value between these has another reader, or is a graph output.
  std::vector<Node> nodes;
  // From batch normalisation and per-channel constants: both empty, or a value for each output channel. They
  // are only there for constant float32 weights and bias, to be folded into those.
  std::vector<float> scale, shift;
  Edge residual;  // of the output's shape
  Activation activation;
  Edge output;

  // Only a provider's own ChannelsLastKernels::merge changes what follows, and adds to `nodes` for it.
  Edge input;
  Edge gate;  // multiplies the input first: a value for each image and channel
  Edge mean;  // a further result: the output's global average
  // Convolutions in a row, each feeding only the next, and the last only this one.
  std::vector<ConvPattern> earlier;
};

// By the id of the node that gives each one's output.
using ConvPatterns = std::map<uint32_t, ConvPattern>;

// `taken` says, by node id, which open nodes other patterns are about to cover.
ConvPattern match_convolution(const Builder& builder, Node convolution, const std::vector<bool>& taken);

}  // namespace keel::sdk
