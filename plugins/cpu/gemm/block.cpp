// The loops that walk the micro-kernel over one block of a product.
#include <algorithm>
#include <array>
#include <utility>

#include "gemm/shallow.hpp"
#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/block.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

// The depth of one pass: a block's rows of A and two panels of B this deep share the second-level cache.
// On Zen 4, depths from 256 to 1024 are within 2% of each other.
constexpr int64_t kPassDepth = 512;
// How many bytes ahead a single tile prefetches B. With AVX2 on Zen 4, half of this is 30% slower.
constexpr int64_t kStreamingDistance = 8192;

template <size_t... kIndex>
constexpr auto make_kernels(std::index_sequence<kIndex...>) {
  return std::array{&multiply_tile<kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>...};
}

constexpr auto kKernels = make_kernels(std::make_index_sequence<kTileRows * kTileVectors>());

// Adds the contribution of rows [begin, end) of B to the block. `tile` says where A is.
void multiply_pass(const Gemm& product, const Block& block, int64_t begin, int64_t end, Tile& tile) {
  const Epilogue& epilogue = product.epilogue;
  const bool first = begin == 0;
  const bool last = end == product.b.rows;
  const bool clips = epilogue.activation.kind == Activation::kClip;
  const bool activates = last && !clips && epilogue.activation.kind != Activation::kNone;
  const float* addend = first ? epilogue.residual : product.c;
  tile.addend_stride = first ? epilogue.residual_stride : product.c_stride;
  tile.clip = last && clips ? &epilogue.activation : nullptr;

  // Tiles of nearly equal height, since a short one would wait for B.
  const int64_t rows = block.row_end - block.row_begin;
  const int64_t tiles = ceil_div(rows, kTileRows);
  const int64_t short_height = rows / tiles;
  const int64_t tall_tiles = rows % tiles;
  const int64_t ahead_step =
      std::min<int64_t>(64, ceil_div(kPanelWidth * sizeof(float), tiles * kPrefetches));
  tile.ahead_step = product.b.row_stride == 0 ? ahead_step : 0;
  const float* const* pieces = tile.pieces;

  const int64_t width = panel_columns(product.b);
  for (int64_t column = block.column_begin; column < block.column_end; column += width) {
    const int64_t columns = std::min(width, block.column_end - column);
    const int64_t vectors = ceil_div(columns, kLanes);
    const Panel panel = panel_at(product.b, begin, column);
    const int64_t next_column = column + width;
    const Panel next = next_column < block.column_end ? panel_at(product.b, begin, next_column)
                       : last                         ? panel_at(product.b, 0, next_column)
                                                      : panel_at(product.b, end, block.column_begin);
    tile.b = panel.data;
    tile.b_stride = panel.stride;
    tile.ahead = reinterpret_cast<const char*>(next.data);
    // A single tile runs at the speed of memory, and needs its own panel sooner than the next.
    if (tiles == 1 && product.b.row_stride == 0 && end > begin) {
      tile.ahead = reinterpret_cast<const char*>(panel.data) + kStreamingDistance;
      tile.ahead_step = panel.stride * sizeof(float) / kPrefetches;
    }
    tile.last_lanes = columns - (vectors - 1) * kLanes;
    tile.column_scales = epilogue.column_scales ? epilogue.column_scales + column : nullptr;
    tile.bias = first && epilogue.bias ? epilogue.bias + column : nullptr;
    int64_t row = block.row_begin;
    for (int64_t i = 0; i < tiles; ++i) {
      const int64_t height = short_height + (i < tall_tiles ? 1 : 0);
      tile.pieces = pieces + (row - block.row_begin);
      tile.c = product.c + row * product.c_stride + column;
      tile.addend = addend ? addend + row * tile.addend_stride + column : nullptr;
      if (first && addend) prefetch_rows(tile.addend, tile.addend_stride, height, columns);
      kKernels[(height - 1) * kTileVectors + vectors - 1](tile);
      if (activates) activate(epilogue.activation, tile.c, tile.c, columns, height, product.c_stride);
      row += height;
    }
  }
}

}  // namespace

void multiply_block(const Gemm& product, const Block& block, const RowPieces& a) {
  const int64_t rows = block.row_end - block.row_begin;
  if (rows == 0) return;
  Tile tile{};
  tile.piece_stride = rows;
  tile.c_stride = product.c_stride;
  tile.alpha = product.epilogue.alpha;
  const int64_t depth = product.b.rows;
  if (depth == 0) {
    tile.pieces = a.pointers;
    return multiply_pass(product, block, 0, 0, tile);
  }

  // A pass takes several whole pieces, or part of a long one. A single tile reuses nothing, so it takes all.
  const int64_t length = depth / a.count;
  const int64_t pass_depth = rows <= kTileRows ? depth : ceil_div(depth, ceil_div(depth, kPassDepth));
  const int64_t pass_pieces = ceil_div(pass_depth, length);
  const int64_t pass_length =
      length <= kPassDepth || rows <= kTileRows
          ? length
          : round_up(ceil_div(length, ceil_div(length, kPassDepth)), kColumnAlignment);
  for (int64_t piece = 0; piece < a.count; piece += pass_pieces) {
    for (int64_t k = 0; k < length; k += pass_length) {
      tile.pieces = a.pointers + piece * rows;
      tile.piece_count = std::min(pass_pieces, a.count - piece);
      tile.offset = a.offset + k;
      tile.length = std::min(pass_length, length - k);
      const int64_t begin = piece * length + k;
      multiply_pass(product, block, begin, begin + tile.piece_count * tile.length, tile);
    }
  }
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(multiply_block);

void gemm_block(const Gemm& product, const Block& block, const RowPieces& a) {
  if (!is_shallow(product, block, a)) return HWY_DYNAMIC_DISPATCH(multiply_block)(product, block, a);
  // A very short last tile would wait for B, so it shares the rows of the one before it.
  const int64_t all = block.row_end - block.row_begin, extra = all % kTileRows;
  const int64_t rows = all - extra - (extra == 1 || extra == 2 ? kTileRows : 0);
  Block whole = block, rest = block;
  whole.row_end = rest.row_begin = block.row_begin + rows;
  shallow_block(product, whole, a);
  HWY_DYNAMIC_DISPATCH(multiply_block)(product, rest, {a.pointers + rows, 1, a.offset});
}

}  // namespace keel::cpu
#endif
