// What ONNX's own schemas say about a node. Nothing outside model/ sees onnx or protobuf.
#pragma once

#include "graph/graph.hpp"

namespace keel::host {

// The newest opset of `domain` that ONNX defines, or 0 if the domain is not ONNX's.
int newest_opset(const std::string& domain);

// Checks the node against its schema, fills in default attributes, and sets its version, `pure` and
// `has_function`. False if ONNX has no such operator.
bool apply_schema(Node& node);

// For a node that has no schema: fails if ONNX has its operator in a later opset, whose kernels would run it
// unchecked.
void check_not_premature(const Node& node);

// Checks the types of the node's inputs and sets those of its outputs. Returns the outputs' ranks, or -1.
std::vector<int> infer_types(Graph& graph, const Node& node);

// The node's definition, for its inputs' types. The result's inputs and outputs match the node's,
// with kNoEdge for those left out.
Graph function_body(const Graph& graph, const Node& node);

}  // namespace keel::host
