#pragma once

#include "operator.hpp"

namespace keel::cpu {

// The fusion of normalisations leaves open what the layout pass may run channels-last. This covers the rest.
void fuse_remaining_layer_norms(Builder& builder);

}  // namespace keel::cpu
