// The micro-kernel: one tile of a product, held in registers. Included once per target.
#if defined(KEEL_CPU_GEMM_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef KEEL_CPU_GEMM_TILE_INL
#undef KEEL_CPU_GEMM_TILE_INL
#else
#define KEEL_CPU_GEMM_TILE_INL
#endif

#include <hwy/cache_control.h>

#include <algorithm>
#include <cmath>

#include "gemm/gemm.hpp"
#include "simd/prefetch.hpp"
#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

// The sums, one row of B and a broadcast from A must fit in the registers.
inline constexpr int kTileVectors = HWY_REGISTERS >= 32 ? 4 : 2;
inline constexpr int64_t kPanelWidth = kTileVectors * kLanes;
// The columns of a paired product's tile.
inline constexpr int64_t kStripWidth = 2 * kLanes;
// Cache lines that one step along the depth may prefetch.
inline constexpr int kPrefetches = kPanelWidth > 16 ? 2 : 1;

struct Panel {
  const float* data;
  int64_t stride;
};

HWY_INLINE int64_t panel_columns(const PackedMatrix& b) { return b.in_strips ? kStripWidth : kPanelWidth; }

HWY_INLINE Panel panel_at(const PackedMatrix& b, int64_t row, int64_t column) {
  if (b.row_stride != 0) return {b.data + row * b.row_stride + column, b.row_stride};
  const int64_t width =
      column < b.columns ? std::min(panel_columns(b), round_up(b.columns - column, kLanes)) : 0;
  return {b.data + std::min(column, round_up(b.columns, kLanes)) * b.rows + row * width, width};
}

// A residual was written long ago, and would otherwise stall the end of its tile.
HWY_INLINE void prefetch_rows(const float* first, int64_t stride, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += 16) hwy::Prefetch(first + row * stride + column);
  }
}

HWY_INLINE void prefetch_output(const float* first, int64_t stride, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += 16) prefetch_to_write(first + row * stride + column);
  }
}

struct Tile {
  // Piece s of row r is the `length` floats at pieces[s * piece_stride + r] + offset.
  const float* const* pieces;
  int64_t piece_stride;
  int64_t piece_count;
  int64_t offset;
  int64_t length;

  const float* b;
  int64_t b_stride;
  // Walks over the part of B that is needed next, so that weights arrive from memory during arithmetic.
  const char* ahead;
  int64_t ahead_step;

  // c = clip(alpha * sum + bias + addend); the last vector of a row has `last_lanes` columns.
  float* c;
  int64_t c_stride;
  int64_t last_lanes;
  float alpha;
  const float* column_scales;
  const float* bias;
  const float* addend;
  int64_t addend_stride;
  const Activation* clip;
};

template <int kRows, int kVectors>
HWY_INLINE void store_tile(const Tile& tile, Floats (&sums)[kRows][kVectors]) {
  const int64_t last_lanes = tile.last_lanes;
  const auto lanes = [=](int v) { return v == kVectors - 1 ? last_lanes : kLanes; };
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    const Floats alpha = tile.column_scales ? load(tile.column_scales + v * kLanes) : splat(tile.alpha);
    const Floats bias = tile.bias ? load(tile.bias + v * kLanes, lanes(v)) : splat(0);
    HWY_UNROLL(12)
    for (int r = 0; r < kRows; ++r) sums[r][v] = hn::MulAdd(sums[r][v], alpha, bias);
  }
  if (const float* addend = tile.addend) {
    HWY_UNROLL(12)
    for (int r = 0; r < kRows; ++r, addend += tile.addend_stride) {
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = hn::Add(sums[r][v], load(addend + v * kLanes, lanes(v)));
    }
  }
  if (tile.clip) {
    const auto bound = [&](const auto& function, float limit) HWY_ATTR {
      HWY_UNROLL(12)
      for (int r = 0; r < kRows; ++r) {
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) sums[r][v] = function(sums[r][v], splat(limit));
      }
    };
    bound(at_least, tile.clip->alpha);
    if (tile.clip->beta != INFINITY) bound(at_most, tile.clip->beta);
  }
  float* c = tile.c;
  const int64_t c_stride = tile.c_stride;
  HWY_UNROLL(12)
  for (int r = 0; r < kRows; ++r, c += c_stride) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) store(sums[r][v], c + v * kLanes, lanes(v));
  }
}

template <int kRows, int kVectors>
HWY_FLATTEN void multiply_tile(Tile& tile) {
  // So few sums would wait on their own latency, so two sets take turns.
  constexpr bool kAlternates = kRows * kVectors <= 4;
  Floats sums[kRows][kVectors];
  Floats resting[kRows][kVectors];
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) sums[r][v] = resting[r][v] = splat(0);
  }
  const float* b = tile.b;
  const char* ahead = tile.ahead;
  const int64_t b_stride = tile.b_stride;
  const int64_t ahead_step = tile.ahead_step;
  for (int64_t piece = 0; piece < tile.piece_count; ++piece) {
    const float* a[kRows];
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) a[r] = tile.pieces[piece * tile.piece_stride + r];
    int64_t k = tile.offset;
    const int64_t end = k + tile.length;
    do {
      Floats row[kVectors];
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) row[v] = load(b + v * kLanes);
      b += b_stride;
      HWY_UNROLL(2)
      for (int i = 0; i < kPrefetches; ++i, ahead += ahead_step) __builtin_prefetch(ahead, 0, 2);
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) {
        const Floats x = splat(a[r][k]);
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) {
          const Floats sum = hn::MulAdd(x, row[v], sums[r][v]);
          sums[r][v] = kAlternates ? resting[r][v] : sum;
          resting[r][v] = sum;
        }
      }
    } while (++k != end);
  }
  tile.ahead = ahead;
  if constexpr (kAlternates) {
    HWY_UNROLL(4)
    for (int i = 0; i < kRows * kVectors; ++i) {
      Floats& sum = sums[i / kVectors][i % kVectors];
      sum = hn::Add(sum, resting[i / kVectors][i % kVectors]);
    }
  }
  store_tile(tile, sums);
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
