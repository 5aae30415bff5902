// What the host passes to the attention kernels.
#pragma once

#include "kernels/indexing.hpp"

namespace keel::cuda {

// Which of a mask's tiles hold one value throughout, so that attention need not read them. `output` gets
// that value for each tile, or NaN.
struct MaskSummaryParameters {
  static constexpr int kRows = 16, kColumns = kWarp;

  int64_t count;  // of tiles
  Divisor row_tiles, column_tiles;
  int64_t rows, columns;
  const void* mask;
  float* output;
};

// See sdk::AttentionShape.
struct AttentionParameters {
  // In the general kernel, a block of kWarps warps computes kRows queries, and kColumns columns of the
  // output.
  static constexpr int kWarps = 4, kRows = 16, kColumns = 64;
  // In the decoding kernel, a block takes kDecodedKeys keys at a time.
  static constexpr int kDecodedKeys = 128;
  static constexpr int kMaxSteps = 8;

  struct Matrices {
    Operand operand;  // with strides over `batch`
    int64_t row, column;
  };
  struct Step {
    enum Kind : int32_t { kAdd, kMultiply, kDivide, kFillIfTrue, kFillIfFalse, kSoftcap };

    Kind kind;
    float value;
    Matrices operand;
    // Null, or see MaskSummaryParameters. Each `elements` of the operand have row_tiles x column_tiles.
    const float* summary;
    Divisor elements;
    int32_t row_tiles, column_tiles;
  };

  int64_t count;  // of blocks' tasks
  // The decoding kernel has a row block for each query, and a column block for each `span` keys.
  Divisor column_blocks, row_blocks;
  Box batch;
  int64_t queries, keys, depth, width, past;
  Matrices q, k, v, output;
  float scale;
  bool causal, zeroes_nan;

  // For the decoding kernel. Keys and values are rows of `earlier` up to `cached`, and then of `fresh`. If
  // `appends`, it writes them to `k` and `v`.
  bool appends;
  int64_t cached, span;
  Matrices earlier[2], fresh[2];
  float* parts;  // if there are several column blocks: see part_pitch

  int32_t step_count;
  Step steps[kMaxSteps];
};

// A part of one query's attention, over some of the keys, is a row of floats: the weighted sums of the
// values, and at `padded_size` the greatest score and the total of the weights.
KEEL_PORTABLE constexpr int padded_size(int size) { return (size + 31) / 32 * 32; }
// The excess keeps a warp's writes in different banks.
KEEL_PORTABLE constexpr int part_pitch(int size, int element_bytes) {
  return padded_size(size) + 16 / element_bytes;
}

// How a block of the tensor-core kernel divides its work. Each warp takes `strips` times 16 queries, and
// `warp_keys` keys at a time.
struct AttentionTiling {
  static constexpr int kAlignment = 1024;  // of warpgroups' operands

  int row_warps, key_warps, strips, warp_keys;
  bool warpgroups = false;

  KEEL_PORTABLE constexpr int warps() const { return row_warps * key_warps; }
  KEEL_PORTABLE constexpr int rows() const { return row_warps * strips * 16; }
  KEEL_PORTABLE constexpr int keys() const { return key_warps * warp_keys; }
  // The queries, and two stages of keys and values. At the end, the warps' parts take their place.
  KEEL_PORTABLE constexpr int shared_bytes(int size, int element_bytes) const {
    const int operands = (rows() + 4 * keys()) * part_pitch(size, element_bytes) * element_bytes;
    const int parts = key_warps * rows() * part_pitch(size, element_bytes) * 4;
    return (operands > parts ? operands : parts) + (warpgroups ? kAlignment : 0);
  }
};

}  // namespace keel::cuda
