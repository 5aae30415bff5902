// Convolution and pooling in ONNX's own layout, for a node with no channels-last neighbour.
#pragma once

#include <keel/sdk/layout/channels_last.hpp>

#include "operator.hpp"

namespace keel::cpu {

// Whether an output is known to have so many channels, of so few pixels, that a planar kernel's work for each
// would outweigh two changes of layout.
bool has_many_small_planes(Ints dims);

// Each creates a kernel and returns true, unless two changes of layout should be faster.
bool add_planar_convolution(ChannelsLast& layout, const ConvPattern& pattern);
// For float32 nodes that PoolRule::suits_channels_last.
bool create_planar_pooling(Setup& node);

}  // namespace keel::cpu
