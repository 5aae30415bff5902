// ONNX's schemas, each built when a model first needs it. ONNX's own registry builds all of them at its first
// use, which takes 8 ms and 6 MiB: more than all else in loading a small model.
#pragma once

#include <onnx/defs/schema.h>

namespace keel::host {

// The newest schema of the operator up to `opset`, or null. It lives as long as the process.
const onnx::OpSchema* find_schema(std::string_view op_type, int opset, std::string_view domain);

}  // namespace keel::host
