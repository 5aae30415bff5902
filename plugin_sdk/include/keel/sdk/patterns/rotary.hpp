// Recognises a rotary embedding that a graph spells out: x * cos + concat(-second half, first half) * sin.
#pragma once

#include <keel/sdk/kernel.hpp>
#include <optional>

namespace keel::sdk {

// The halves are those of the last axis, whose even size is known at load, and the same in all three inputs.
struct RotaryPattern {
  enum Port { kX, kCos, kSin };

  // Describes a kernel that covers the nodes, with its ports in place.
  Setup setup(Builder& builder) const;

  std::vector<Node> nodes;
  Edge inputs[3];
  Edge output;
};

std::optional<RotaryPattern> match_rotary(const Builder& builder, Node add);

}  // namespace keel::sdk
