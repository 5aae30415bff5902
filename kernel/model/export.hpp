// Part of an analysed graph, as an ONNX model.
#pragma once

#include <functional>

#include "graph/graph.hpp"

namespace keel::host {

struct Excerpt {
  std::vector<NodeId> nodes;  // producers first; none has subgraphs
  std::vector<EdgeId> inputs, constants, outputs;
  std::function<ValueRef(EdgeId)> constant;
};

// Values keep their names, where those are unique, and state what analysis knows of their types and shapes.
std::string export_model(const Graph& graph, const Excerpt& excerpt);

}  // namespace keel::host
