// Some of ONNX's function bodies are well typed only for the usual element types.
#pragma once

#include <onnx/onnx_pb.h>

#include <span>

namespace keel::host {

// Adds the casts that the body of `op_type` lacks for these inputs.
void mend_types(const std::string& op_type, std::span<const onnx::TypeProto> inputs,
                onnx::FunctionProto& body);

// SequenceMap is expanded before its inputs' types are known. So its body is built as if all were sequences,
// and then reads the further ones with kItemOrWhole, which takes a tensor too.
void assume_sequences(std::span<onnx::TypeProto> inputs);
void admit_tensors(onnx::FunctionProto& sequence_map);

}  // namespace keel::host
