// The windows of a convolution as rows of a matrix, which a product reads through pointers.
#pragma once

#include "conv/algorithm.hpp"

namespace keel::cpu {

// Whether some window reaches into the padding.
inline bool touches_padding(const sdk::WindowAxis& axis) {
  return axis.pad_begin > 0 || axis.origin(axis.output - 1) + axis.extent() > axis.input;
}

// Whether the input already is the matrix of windows.
inline bool is_pointwise(const ConvShape& shape) {
  return std::ranges::all_of(shape.window.axes, [](const sdk::WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.output == axis.input;
  });
}

// Finds the pixels under each window. Those in the padding are a run of zeros.
class Gather {
 public:
  explicit Gather(const ConvShape& shape);

  int64_t scratch_floats(int threads) const { return zero_floats_ + threads * table_floats_; }
  // Prepares the scratch memory for find().
  void start(float* scratch) const { std::fill_n(scratch, zero_floats_, 0.0F); }
  // The windows of the block's pixels, in a table that holds until the same worker asks again.
  RowPieces find(const float* input, const Block& block, float* scratch, int worker) const;

 private:
  const ConvShape& shape_;
  sdk::WindowAxis width_;
  int64_t pieces_, zero_floats_, table_floats_;
};

}  // namespace keel::cpu
