// Nodes that regroup a tensor's pixels, and do so alike in either layout.
#pragma once

#include <keel/sdk/layout/channels_last.hpp>

namespace keel::sdk {

// Whether `node` is a Reshape, Squeeze or Unsqueeze of the spatial axes alone, which leaves at least one.
bool regroups_pixels(const Graph& graph, Node node);
// Covers such a node, whose input is channels-last, with a view.
void add_pixel_regrouping(ChannelsLast& layout, Node node);

// Creates the usual kernel of the Setup's node, which sees `replacement` among its attributes.
void create_with(Setup& setup, const keel_attribute& replacement);

}  // namespace keel::sdk
