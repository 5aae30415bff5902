// Some of ONNX's function bodies are well typed only for the usual element types.
#pragma once

#include <onnx/onnx_pb.h>

#include <span>

namespace keel::host {

// Adds the casts that the body of `op_type` lacks for these inputs.
void mend_types(const std::string& op_type, std::span<const onnx::TypeProto> inputs,
                onnx::FunctionProto& body);

}  // namespace keel::host
