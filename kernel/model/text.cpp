#include "model/text.hpp"

#include <onnx/defs/parser.h>

#include "error.hpp"

namespace keel::host {

std::string model_from_text(const char* text) {
  onnx::ModelProto model;
  if (const auto status = onnx::OnnxParser::Parse(model, text); !status.IsOK())
    invalid_model(status.ErrorMessage());
  return model.SerializeAsString();
}

}  // namespace keel::host
