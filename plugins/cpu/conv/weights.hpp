// Chooses a convolution's algorithm, and packs constant weights for it.
#pragma once

#include <keel/sdk/patterns/convolution.hpp>
#include <memory>

#include "conv/algorithm.hpp"
#include "operator.hpp"

namespace keel::cpu {

// Transforming or measuring the weights only pays if it happens once, so `may_transform` is for constants.
const ConvAlgorithm& algorithm_for(const ConvRule& rule, const ConvShape& shape, bool may_transform);

// The shape that an algorithm is chosen for. Unknown sizes are guessed from the channels, which networks
// double as they halve the resolution: 56 pixels a side at 64 channels, and 7 at 512.
ConvShape expected_shape(ConvShape shape, Edge output);

// Constant weights, as their algorithm wants them. They are there from the first `prepare` on.
struct PackedWeights {
  PackedWeights(Builder& builder, const ConvRule& rule, const ConvPattern& pattern);

  Dims dims;
  const ConvAlgorithm* algorithm;
  std::shared_ptr<Reserved> memory;
  float* folded_bias = nullptr;  // replaces the node's own
};

}  // namespace keel::cpu
