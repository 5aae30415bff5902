// Chooses a convolution's algorithm, and packs constant weights for it.
#pragma once

#include <keel/sdk/patterns/convolution.hpp>
#include <memory>

#include "conv/algorithm.hpp"
#include "operator.hpp"

namespace keel::cpu {

// Transforming or measuring the weights only pays if it happens once, so `may_transform` is for constants.
// `in_bands` asks for an algorithm that suits conv/bands.hpp.
const ConvAlgorithm& algorithm_for(const ConvRule& rule, const ConvShape& shape, bool may_transform,
                                   bool in_bands = false);

// The shape that an algorithm is chosen for: the sizes of `output`, or guesses where it has none.
ConvShape expected_shape(ConvShape shape, Edge output);

// Constant weights, as their algorithm wants them. They are there from the first `prepare` on.
struct PackedWeights {
  PackedWeights(Builder& builder, const ConvRule& rule, const ConvPattern& pattern, bool in_bands = false);

  Dims dims;
  const ConvAlgorithm* algorithm;
  std::shared_ptr<Reserved> memory;
  float* folded_bias = nullptr;  // replaces the node's own
};

}  // namespace keel::cpu
