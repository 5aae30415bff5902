// Recognises group normalisation as PyTorch exports it: an InstanceNormalization between two Reshapes.
#pragma once

#include <array>
#include <keel/sdk/kernel.hpp>
#include <optional>

namespace keel::sdk {

// The scale and the bias of `norm` have a value for each group, as GroupNormalization's had in opset 18.
struct GroupNormPattern {
  Edge x() const { return nodes[0].input(0); }
  Node norm() const { return nodes[1]; }

  std::array<Node, 3> nodes;
  int64_t groups;
};

// `last` is the Reshape that restores the input's shape.
std::optional<GroupNormPattern> match_group_norm(const Builder& builder, Node last);

}  // namespace keel::sdk
