// Recognises attention that a graph spells out: two MatMuls around a Softmax.
#pragma once

#include <array>
#include <keel/sdk/kernel.hpp>
#include <keel/sdk/rules/attention.hpp>
#include <optional>

namespace keel::sdk {

// What a kernel keeps of a match. Its inputs are Q, K, V and then the steps' operands.
struct SpelledAttention {
  enum Port { kQ, kK, kV };

  // Checks the inputs as the nodes would, and states the output.
  AttentionShape prepare(Shapes& shapes) const;
  // Likewise, where Q, K and V are not the first three inputs as they are, but lie in memory as given.
  AttentionShape prepare(Shapes& shapes, const std::array<Heads, 3>& operands) const;

  // Transposes that the kernel reads and writes through. Those of Q and the output keep the last axis.
  Dims permutations[3];
  Dims output_permutation;
  // How often each head of K and V is repeated. If more than once, the shape's batch ends in [heads,
  // repeats].
  int64_t repeats = 1;
  float scale = 1;
  std::vector<ScoreStep> steps;
  bool zeroes_nan = false;
};

struct AttentionPattern {
  // Describes a kernel that covers the nodes, with its ports in place.
  Setup setup(Builder& builder) const;

  std::vector<Node> nodes;
  std::vector<Edge> inputs;
  Edge output;
  SpelledAttention attention;
};

std::optional<AttentionPattern> match_attention(const Builder& builder, Node softmax);

}  // namespace keel::sdk
