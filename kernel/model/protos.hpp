// Conversions between ONNX's messages and the host's types. For model/ alone.
#pragma once

#include <onnx/onnx_pb.h>

#include "model/files.hpp"
#include "model/model.hpp"

namespace keel::host {

// Null if the message leaves the type open.
Type type_from(const onnx::TypeProto& proto);
void write_type(Type type, onnx::TypeProto& proto);

// Without `files`, external data is an error.
std::shared_ptr<Weight> weight_from(const onnx::TensorProto& proto, ModelFiles* files);
std::shared_ptr<Weight> weight_from(const onnx::SparseTensorProto& proto, ModelFiles* files);
void write_tensor(sdk::Tensor tensor, onnx::TensorProto& proto);

// For every type of attribute but graphs.
void add_attribute(Attributes& attributes, const std::string& name, const onnx::AttributeProto& proto,
                   ModelFiles* files);
onnx::AttributeProto attribute_proto(const keel_attribute& attribute);
// Inputs and outputs get the names i0, i1... and o0, o1..., and subgraphs are left out. Lists are cut short.
onnx::NodeProto node_proto(const Node& node, size_t most_entries = SIZE_MAX);

// The function body that ONNX gives the node's operator, for inputs that are these edges of `graph`.
onnx::FunctionProto definition_of(const onnx::NodeProto& node, int opset, const Graph& graph,
                                  const std::vector<EdgeId>& inputs);

using Opsets = std::map<std::string, int>;
Opsets opsets_from(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports);

// Local functions are inlined, and Constant nodes become weights. `initializers` receives the edge of
// each of the main graph's.
Graph import_graph(const onnx::ModelProto& model, ModelFiles& files,
                   std::map<std::string, EdgeId>& initializers);
// The graph of one call of `function`. Its inputs and outputs match the call's.
Graph import_call(const onnx::NodeProto& call, const onnx::FunctionProto& function, const Opsets& opsets);

}  // namespace keel::host
