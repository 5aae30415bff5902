// The windows of a convolution as rows of a matrix, which a product reads through pointers.
#pragma once

#include "conv/algorithm.hpp"

namespace keel::cpu {

// Whether some window reaches into the padding.
inline bool touches_padding(const sdk::WindowAxis& axis) {
  return axis.pad_begin > 0 || axis.origin(axis.output - 1) + axis.extent() > axis.input;
}

// Finds the pixels under each window. Those in the padding are a run of zeros.
class Gather {
 public:
  explicit Gather(const ConvShape& shape) : shape_(shape), width_(shape.window.width()) {
    // Neighbours in a row are neighbours in memory, and make one long piece.
    if (shape.groups == 1 && width_.dilation == 1 && !touches_padding(width_)) width_.kernel = 1;
  }

  int64_t pieces() const {
    return shape_.window.depth().kernel * shape_.window.height().kernel * width_.kernel;
  }
  int64_t zero_floats() const {
    return round_up(shape_.window.taps() / pieces() * shape_.inputs, kColumnAlignment);
  }
  int64_t table_floats() const {
    const int64_t pointers = pieces() * std::min(Blocking::kMaxRows, shape_.output_pixels());
    return round_up(pointers * sizeof(void*) / sizeof(float), kColumnAlignment);
  }

  // Writes the table of RowPieces for the block's pixels, a run within one output row at a time.
  void fill(const float* input, const float* zeros, const Block& block, const float** table) const;

 private:
  const ConvShape& shape_;
  sdk::WindowAxis width_;
};

}  // namespace keel::cpu
