// ONNX's operators as oneDNN's primitives. All sizes are fixed at load, except the batch: the first of each
// tensor, which every layer keeps.
#pragma once

#include <functional>
#include <keel/sdk/kernel.hpp>

#include "plan.hpp"

namespace onednn {

// One node, or a convolution with the nodes that it absorbs. It owns its packed weights.
struct Layer {
  // Appends steps to the plan, and returns a result with the output's elements, in any layout and shape.
  using Record = std::function<Array(Plan& plan, const std::vector<Array>& inputs, const Dims& output)>;

  std::vector<uint32_t> inputs;  // edges
  uint32_t output;
  Dims output_dims;
  Record record;
};

// Refuses a node that no layer is for.
void check_node(const sdk::Graph& graph, const sdk::Node& node);

// The layers for the builder's nodes, producers first.
std::vector<Layer> make_layers(const sdk::Builder& builder, const dnnl::engine& engine);

// With a batch of 1, if that is not known at load.
Dims nominal_dims(sdk::Edge edge);

}  // namespace onednn
