// The stages of Winograd convolution that work on single tiles.
#pragma once

#include "conv/algorithm.hpp"
#include "conv/winograd_points.hpp"
#include "gemm/balanced.hpp"

namespace keel::cpu::winograd {

// How many points transform the height and the width.
struct Form {
  int rows;
  int columns;
  constexpr int positions() const { return rows * columns; }
};

// Ten points on one axis round less than eight on two.
inline constexpr std::array kForms{Form{4, 4}, Form{6, 6}, Form{8, 8}, Form{1, 6}, Form{1, 8}, Form{1, 10}};

// Weights are transformed this many output channels at a time, a multiple of every panel width.
inline constexpr int64_t kGroup = 64;

// Output channels are multiplied and transformed back in blocks. A paired product needs wider ones, to repay
// the scaling of its rows.
constexpr int64_t block_size(bool paired) { return paired ? 2 * kGroup : kGroup; }

// The most taps that a kernel may have, before folding.
inline constexpr int64_t kMaxTaps = 128;

// A convolution of stride 1, cut into tiles. Under dilation, a tile's pixels are that far apart.
//
// A long kernel on one axis is cut into parts, each of which counts as further input channels. Packed weights
// are ordered by block. Each has a packed [depth, block] matrix for each position, and then their notes.
struct Tiling {
  Tiling(const ConvShape& original, int form_index, bool paired);

  // Where a tap of a part is among the taps of `original`, or -1 if folding or cutting has made it up.
  int64_t original_tap(int64_t y, int64_t x, int64_t channel) const;
  int64_t count() const { return shape.batch * tiles_y * tiles_x; }
  int64_t block_columns(int64_t first) const { return std::min(block, shape.outputs - first); }

  // These are offsets for one position, in the block that starts at output channel `first`.
  int64_t weights_at(int64_t first, int position) const {
    return first / block * block_floats(block) + position * packed_floats(depth, block_columns(first));
  }
  int64_t notes_at(int64_t first, int position) const {
    return weights_at(first, form.positions()) + position * note_floats(block_columns(first));
  }
  int64_t note_floats(int64_t columns) const {
    return paired ? BalancedWeights::note_floats(depth, columns) : 0;
  }
  int64_t block_floats(int64_t columns) const {
    return form.positions() * (packed_floats(depth, columns) + note_floats(columns));
  }

  const ConvShape& original;
  ConvShape shape;  // on the staged copy, for a thin input
  int form_index;
  Form form;
  bool paired;
  int64_t block;
  int64_t parts, part_taps;
  int64_t depth;          // of the products
  int64_t height, width;  // of a tile's outputs
  int64_t tiles_y, tiles_x;
};

// For each position, a matrix with a row for each tile.
struct Planes {
  float* data;
  int64_t row_stride;
  int64_t plane_stride;
};

// Fills the packed weights of the block that starts at output channel `first`.
void transform_weights(const Tiling& tiling, const float* weights, int64_t first, float* packed);

// `zeros` stands in for a pixel of padding.
void transform_inputs(const Tiling& tiling, const float* input, const float* zeros, int64_t first_tile,
                      int64_t tiles, const Planes& to);

// Finishes the block of output channels that starts at `first`.
void transform_outputs(const Tiling& tiling, const ConvCall& call, const Planes& from, int64_t first_tile,
                       int64_t tiles, int64_t first);

}  // namespace keel::cpu::winograd
