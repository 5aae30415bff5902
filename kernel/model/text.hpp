// Models in ONNX's text syntax.
#pragma once

#include <string>

namespace keel::host {

// The bytes of the model's file.
std::string model_from_text(const char* text);

}  // namespace keel::host
