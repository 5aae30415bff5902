// A convolution's constant weights, packed straight from the model's file.
#pragma once

#include <memory>
#include <vector>

#include "conv/algorithm.hpp"
#include "weights/float_reader.hpp"

namespace keel::cpu {

// The work that fills `memory`. `scale` multiplies each output channel, unless it is empty.
sdk::Packing filter_packing(const FloatReader& weights, const sdk::ConvRule& rule, const ConvShape& shape,
                            const ConvAlgorithm& algorithm, const std::vector<float>& scale,
                            const std::shared_ptr<sdk::Reserved>& memory);

}  // namespace keel::cpu
