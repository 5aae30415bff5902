// Packs a constant piece by piece, straight from the model's file. See keel/ext/weights.h.
//
//   const WeightReader weights(builder, edge);
//   const auto packed = std::make_shared<Reserved>(builder.host(), bytes);
//   weights.schedule({.tasks = pieces, .bytes = bytes, .scratch_bytes = piece,
//                     .task = [=](int64_t i, void* scratch) {
//                       weights.read(i * piece, scratch, piece);
//                       pack_piece(scratch, packed->data<char>() + i * piece);
//                     }});
#pragma once

#include <functional>
#include <keel/sdk/node.hpp>

struct keel_weights;

namespace keel::sdk {

// A piece of about this size stays in a core's cache between being read and being packed.
inline constexpr int64_t kPieceBytes = 256 << 10;

// The functions may outlive the code that made them, and even the kernel, so they must own what they use.
struct Packing {
  int64_t tasks = 0;
  size_t bytes = 0;  // about how many all the tasks write
  size_t scratch_bytes = 0;
  std::function<void(int64_t task, void* scratch)> task;
  std::function<void()> finish;  // optional; follows the last task, if there is any
};

// A constant tensor of numbers. Copies are cheap; none may be used once the kernels have been created and
// packed.
class WeightReader {
 public:
  // A constant that the model does not state is computed here, whole.
  WeightReader(const Graph& graph, Edge edge);

  DType dtype() const { return edge_.dtype(); }
  Ints dims() const { return computed_ ? computed_.tensor().dims() : edge_.dims(); }
  // Equal for equal contents, in any graph; or zero, which equals nothing.
  uint64_t identity() const { return identity_; }
  // The identity that a reader of `edge` would have. It computes nothing.
  static uint64_t identify(const Graph& graph, Edge edge);

  // Any thread may call.
  void read(size_t offset, void* to, size_t bytes) const;

  // Has the work done before any kernel is prepared: with that of all other weights, or at once for a
  // computed constant, which would otherwise stay in memory until then.
  void schedule(Packing packing) const;

 private:
  Graph graph_;
  Edge edge_;
  const keel_weights* table_;
  uint64_t identity_;
  Value computed_;
};

}  // namespace keel::sdk
