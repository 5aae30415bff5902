// A float32 constant, read in pieces.
#pragma once

#include <keel/sdk/weights.hpp>

namespace keel::cpu {

// It looks behind reshapes and a Cast from 16 bits, so that those never make a whole copy.
class FloatReader {
 public:
  FloatReader(const sdk::Graph& graph, sdk::Edge edge);

  sdk::Ints dims() const { return dims_; }
  int64_t count() const { return sdk::product(dims_); }
  // See sdk::WeightReader for these.
  uint64_t identity() const { return stored_.identity(); }
  static uint64_t identify(const sdk::Graph& graph, sdk::Edge edge);
  void schedule(sdk::Packing packing) const { stored_.schedule(std::move(packing)); }

  // Any thread may call.
  void read(int64_t first, int64_t count, float* to) const;

 private:
  sdk::WeightReader stored_;
  sdk::Dims dims_;
};

}  // namespace keel::cpu
