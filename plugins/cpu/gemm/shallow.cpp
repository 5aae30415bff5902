// One call runs down a column of tiles. A call for each tile would stall on saving registers, since a tile's
// results fill the store queue.
#include "gemm/shallow.hpp"

#include <array>
#include <utility>

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/shallow.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

// Networks often have 24 or 40 channels. Two rows then share the vector that holds their last eight.
constexpr bool kHasHalves = kLanes == 16;

// The tile stays in memory. From a copy, GCC would keep so much in registers that the sums spill.
template <int kVectors, bool kEndsInHalf>
HWY_FLATTEN void multiply_tiles(Tile& tile, int64_t count) {
  constexpr int kWhole = kVectors - (kEndsInHalf ? 1 : 0);
  const auto each_row = [](const auto& body) HWY_ATTR {
    HWY_UNROLL(6)
    for (int r = 0; r < kTileRows; ++r) body(r);
  };
  for (; count > 0; --count) {
    Floats sums[kTileRows][kVectors];
    Floats halves[kTileRows / 2];
    const float* a[kTileRows];
    each_row([&](int r) HWY_ATTR {
      a[r] = tile.pieces[r] + tile.offset;
      halves[r / 2] = splat(0);
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = splat(0);
        if (v * kLanes % 16 == 0) prefetch_to_write(tile.c + r * tile.c_stride + v * kLanes);
      }
    });
    if (tile.addend) prefetch_rows(tile.addend, tile.addend_stride, kTileRows, kVectors * kLanes);
    const float* b = tile.b;
    const char* ahead = tile.ahead;
    int64_t k = 0;
    do {
      Floats row[kVectors];
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) row[v] = load(b + v * kLanes);
      if constexpr (kEndsInHalf) row[kWhole] = hn::ConcatLowerLower(kFloats, row[kWhole], row[kWhole]);
      b += tile.b_stride;
      Floats above = splat(0);
      __builtin_prefetch(ahead, 0, 2);
      ahead += tile.ahead_step;
      each_row([&](int r) HWY_ATTR {
        const Floats x = splat(a[r][k]);
        HWY_UNROLL(4)
        for (int v = 0; v < kWhole; ++v) sums[r][v] = hn::MulAdd(x, row[v], sums[r][v]);
        if (kEndsInHalf && r % 2 == 1)
          halves[r / 2] = hn::MulAdd(hn::ConcatUpperLower(kFloats, x, above), row[kWhole], halves[r / 2]);
        above = x;
      });
    } while (++k != tile.length);
    if constexpr (kEndsInHalf)
      each_row([&](int r) HWY_ATTR {
        sums[r][kWhole] =
            r % 2 == 0 ? halves[r / 2] : hn::ConcatUpperUpper(kFloats, halves[r / 2], halves[r / 2]);
      });
    tile.ahead = ahead;
    store_tile(tile, sums);
    tile.pieces += kTileRows;
    tile.c += kTileRows * tile.c_stride;
    if (tile.addend) tile.addend += kTileRows * tile.addend_stride;
  }
}

template <size_t... kIndex>
constexpr auto make_kernels(std::index_sequence<kIndex...>) {
  return std::array{&multiply_tiles < kIndex / 2 + 1, kHasHalves && kIndex % 2 == 1 > ...};
}

constexpr auto kKernels = make_kernels(std::make_index_sequence<2 * kTileVectors>());

}  // namespace

void multiply_shallow(const Gemm& product, const Block& block, const RowPieces& a) {
  // An activation that is not a clip follows this many tiles, while they are in the first-level cache.
  constexpr int64_t kActivatedTiles = 8;
  const Epilogue& epilogue = product.epilogue;
  const bool clips = epilogue.activation.kind == Activation::kClip;
  const bool activates = !clips && epilogue.activation.kind != Activation::kNone;
  const int64_t tiles = (block.row_end - block.row_begin) / kTileRows;
  for (int64_t column = block.column_begin; column < block.column_end; column += kPanelWidth) {
    const int64_t columns = std::min(kPanelWidth, block.column_end - column);
    const int64_t vectors = ceil_div(columns, kLanes);
    const Panel panel = panel_at(product.b, 0, column);
    Tile tile{.pieces = a.pointers,
              .offset = a.offset,
              .length = product.b.rows,
              .b = panel.data,
              .b_stride = panel.stride,
              .ahead = reinterpret_cast<const char*>(panel.data + product.b.rows * panel.stride),
              .ahead_step = ceil_div(kPanelWidth * sizeof(float), tiles),
              .c = product.c + block.row_begin * product.c_stride + column,
              .c_stride = product.c_stride,
              .last_lanes = columns - (vectors - 1) * kLanes,
              .alpha = epilogue.alpha,
              .column_scales = epilogue.column_scales ? epilogue.column_scales + column : nullptr,
              .bias = epilogue.bias ? epilogue.bias + column : nullptr,
              .addend = epilogue.residual
                            ? epilogue.residual + block.row_begin * epilogue.residual_stride + column
                            : nullptr,
              .addend_stride = epilogue.residual_stride,
              .clip = clips ? &epilogue.activation : nullptr};
    auto* const kernel = kKernels[2 * (vectors - 1) + (tile.last_lanes <= kLanes / 2 ? 1 : 0)];
    for (int64_t left = tiles; left > 0;) {
      const int64_t count = activates ? std::min(left, kActivatedTiles) : left;
      float* const c = tile.c;
      kernel(tile, count);
      if (activates) activate(epilogue.activation, c, c, columns, count * kTileRows, product.c_stride);
      left -= count;
    }
  }
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(multiply_shallow);

void shallow_block(const Gemm& product, const Block& block, const RowPieces& a) {
  HWY_DYNAMIC_DISPATCH(multiply_shallow)(product, block, a);
}

}  // namespace keel::cpu
#endif
