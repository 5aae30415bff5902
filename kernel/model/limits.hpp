// Limits on a model's structure: far above real models, and low enough to refuse an exploding one at once.
// docs/reliability.md states them.
#pragma once

#include <cstdint>

namespace onnx {
class ModelProto;
}

namespace keel::host {

// Of subgraphs and function calls together.
inline constexpr int kDeepestNesting = 64;
// With every function inlined.
inline constexpr uint64_t kMostNodes = 2'000'000;
// Of the nodes that calls add, with their names and attributes.
inline constexpr uint64_t kMostInlinedBytes = uint64_t{1} << 30;
// Of a sparse tensor, once it is dense.
inline constexpr uint64_t kMostSparseBytes = uint64_t{2} << 30;

// A graph holds a node, whose attribute holds the next graph.
inline constexpr int kMessagesPerGraph = 3;
// For protobuf's parser, and well beyond the deepest graph, so that the error is the one that names nesting.
inline constexpr int kDeepestMessage = 4 * kMessagesPerGraph * kDeepestNesting;

[[noreturn]] void nested_too_deeply();

// Refuses functions that are recursive or would expand past the limits, without expanding them.
void check_expansion(const onnx::ModelProto& model);

}  // namespace keel::host
