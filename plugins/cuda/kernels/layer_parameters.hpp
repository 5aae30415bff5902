// What the host passes to the kernels that multiply by constant weights. See layers/layer.hpp.
#pragma once

#include "kernels/parameters.hpp"

namespace keel::cuda {

// Where a layer's sums go: output = activation(alpha * sum + bias + residual), in rows of `width` elements.
struct LayerResults {
  static constexpr int kMostParts = 3;

  struct Part {
    const void *bias, *residual;  // either may be null
    void* output;
  };

  int32_t rows, width;
  float alpha;
  ActivationParameters activation;
  Part parts[kMostParts];
};

// A team of threads takes each column, and each of them has kLoads pieces in flight.
struct VectorParameters {
  static constexpr int kMostRows = 4, kLoads = 3;

  int32_t pieces;   // of 16 bytes, in a row of the input or of the weights
  int32_t columns;  // of all parts
  Divisor width;
  const void *input, *weights;
  LayerResults results;
};

// A CUtensorMap.
struct alignas(64) TensorMap {
  uint64_t opaque[16];
};

// A slice is 128 bytes of each row of both operands. A stage is the shared memory for one slice of a tile.
struct TileParameters {
  static constexpr int kSliceBytes = 128, kMostStages = 16;
  // The sums pass through the stages' memory, in rows that are this many floats longer than the tile's.
  static constexpr int kRowPadding = 8;
  // Before the stages: two barriers for each, some more, and room to align the stages.
  static constexpr int kBarrierBytes = 16 * kMostStages + 8 * 40, kSlackBytes = kBarrierBytes + 1024;

  struct Axis {
    Divisor output;
    int32_t stride, pad, dilation;
  };

  // Where a block's share of `count` things begins.
  KEEL_PORTABLE int portion(int count, int share) const { return count * share >> shares.shift; }

  TensorMap input, weights;
  Divisor shares;  // the blocks of a cluster, which divide one tile's slices: a power of two
  Divisor column_tiles, part_tiles, tap_slices, kernel_width;
  int32_t slices, stages;
  bool windowed;  // or else the input is a plain matrix
  bool vectors;   // rows of the results start on multiples of four elements
  bool prefetches;
  Axis height, width;
  LayerResults results;
};

// Only a layer of one part may have a residual.
struct TileStreamParameters {
  static constexpr int kPatchRows = 16, kPatchBytes = kPatchRows * TileParameters::kSliceBytes;

  TileParameters tiles;
  TensorMap residual, outputs[LayerResults::kMostParts];  // in patches
  int32_t count;                                          // of tiles
};

// Gathers the values under each window into a pixel of `pieces` times 16 bytes, which zeros fill up.
struct UnfoldParameters {
  int64_t count;  // of pieces
  Divisor pieces, channels, kernel_width;
  int64_t values;  // in a pixel
  Slide height, width;
  int64_t image_stride, pixel_stride, channel_stride;
  const void* input;
  void* output;
};

}  // namespace keel::cuda
