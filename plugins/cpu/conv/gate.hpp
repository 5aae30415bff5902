// Ways to apply ConvCall::gate, each for one image. They write to ConvCall::gate_scratch.
#pragma once

#include "conv/algorithm.hpp"

namespace keel::cpu {

int64_t gate_scratch_floats(const ConvShape& shape, int threads);

// The gate times `factors`, which may be null, for an algorithm that multiplies its input as it reads it.
const float* gated_factors(const ConvShape& shape, const ConvCall& call, const float* factors);

// The same call without a gate, on a scaled copy of the input or of the directly packed weights.
ConvCall ungated(const ConvShape& shape, ConvCall call, const sdk::Threads& threads);

}  // namespace keel::cpu
