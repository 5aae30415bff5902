#pragma once

#include <functional>

#include "operator.hpp"

namespace keel::cuda {

// States a node's output, and gives the parameters of its kernel, short of their addresses.
using PickRule = std::function<GatherParameters(Shapes& shapes)>;

// For Gather, GatherElements or GatherND.
PickRule gather_rule(Setup& node);

}  // namespace keel::cuda
