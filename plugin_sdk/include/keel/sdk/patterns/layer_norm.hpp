// Recognises layer and RMS normalisation, as an operator or spelled out, with the Add that feeds it.
#pragma once

#include <keel/sdk/kernel.hpp>
#include <keel/sdk/rules/normalization.hpp>
#include <optional>

namespace keel::sdk {

// output = normalize(x + residual) * scale + bias. Any of residual, scale and bias may be missing.
struct LayerNormPattern {
  std::vector<Node> nodes;
  LayerNormRule rule;
  Edge x, residual, scale, bias, output;
};

// `anchor` is the operator, or else the ReduceMean of the squares. A lone operator is no match.
std::optional<LayerNormPattern> match_layer_norm(const Builder& builder, Node anchor);

// Whether the pattern could be an instance normalisation over one spatial axis, spelled out.
inline bool may_be_instance_norm(const LayerNormPattern& pattern) {
  return pattern.output.rank() == 3 && pattern.rule.axis == -1 && pattern.rule.centered && !pattern.scale &&
         !pattern.bias;
}

// Covers each match of these types with the kernel that `create` makes, if it makes one. Its ports are
// LayerNormRule's.
void cover_layer_norms(Builder& builder, DTypes dtypes,
                       void (*create)(Setup& setup, const LayerNormPattern& pattern));

}  // namespace keel::sdk
