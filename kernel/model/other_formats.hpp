// The files that people take for an ONNX model, or for its weights.
#pragma once

#include "graph/graph.hpp"

namespace keel::host {

// By its first bytes: what it is and what to do, or null.
const char* recognise_other_format(const Source& source);

// Such a file is long enough to pass for a small weight.
bool is_lfs_pointer(const Source& source);

}  // namespace keel::host
