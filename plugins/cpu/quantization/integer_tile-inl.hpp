// The integer micro-kernel: a few rows by a few strips, held in registers. Included once per target.
#if defined(KEEL_CPU_QUANTIZATION_INTEGER_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef KEEL_CPU_QUANTIZATION_INTEGER_TILE_INL
#undef KEEL_CPU_QUANTIZATION_INTEGER_TILE_INL
#else
#define KEEL_CPU_QUANTIZATION_INTEGER_TILE_INL
#endif

#include <hwy/cache_control.h>

#include <array>
#include <cstring>

#include "quantization/bytes-inl.hpp"
#include "quantization/integer_gemm.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

inline constexpr hn::Repartition<int8_t, WordTag> kSignedBytes;
inline constexpr hn::Repartition<int16_t, WordTag> kHalfWords;
inline constexpr int64_t kQuadBytes = kStripColumns * kQuad;

// Without VNNI, Highway widens bytes to 16 bits, which takes registers from the sums.
inline constexpr bool kMultipliesBytes = HWY_TARGET == HWY_AVX3_DL;
inline constexpr int kRows = kMultipliesBytes ? 6 : (kLanes == 4 ? 2 : 4);
inline constexpr int kStrips = kLanes == kStripColumns ? 4 : 1;

// Tiles that are one row lower take up a block's remainder. Two small ones serve blocks too low for that.
inline constexpr std::array kHeights{kRows, kRows - 1, std::min(2, kRows - 1), 1};

// Which of those heights comes next, when `rows` are left.
HWY_INLINE size_t tile_for(int64_t rows) {
  if (rows >= kRows) return rows < kRows * (kRows - 1) && rows % (kRows - 1) == 0 ? 1 : 0;
  return rows == kRows - 1 ? 1 : (rows >= 2 ? 2 : 3);
}

// Vector `v` of the columns in the strips at `b`.
HWY_INLINE auto load_columns(const int8_t* b, int64_t strip_bytes, int64_t v) {
  constexpr int kPerStrip = kStripColumns / kLanes;
  return hn::Load(kSignedBytes, b + v / kPerStrip * strip_bytes + v % kPerStrip * kByteLanes);
}

// Left alone, GCC 12 keeps a second copy of each sum in another vector type, and spills them all.
HWY_INLINE void keep_in_register([[maybe_unused]] Words& sum) {
#if HWY_COMPILER_GCC_ACTUAL && HWY_ARCH_X86
  asm("" : "+v"(sum.raw));
#endif
}

// Adds to each lane the products of its four bytes, or of its two int16.
template <class Weight>
HWY_INLINE Words add_products(Words inputs, hn::Vec<decltype(kSignedBytes)> weights, Words sum) {
  if constexpr (sizeof(Weight) == 1) {
    return hn::SumOfMulQuadAccumulate(kWords, hn::BitCast(kUnsignedBytes, inputs), weights, sum);
  } else if constexpr (HWY_ARCH_X86) {
    Words unused = hn::Zero(kWords);  // x86 has both products in one sum, and VNNI in one instruction
    return hn::ReorderWidenMulAccumulate(kWords, hn::BitCast(kHalfWords, inputs),
                                         hn::BitCast(kHalfWords, weights), sum, unused);
  } else {
    return hn::Add(sum, hn::WidenMulPairwiseAdd(kWords, hn::BitCast(kHalfWords, inputs),
                                                hn::BitCast(kHalfWords, weights)));
  }
}

// A few rows of a block, on their way through the multiplier. Lengths are in bytes, and not zero.
struct Tile {
  int32_t* sums;         // rows of kPanelColumns
  const int32_t* start;  // what every row's sums start from
  const uint8_t* rows[kRows];
  sdk::Ints runs;
  int64_t run_length;
  const int8_t* panel;
  int64_t strip_bytes;
  // Each step prefetches a little, so that the next panel arrives at an even pace.
  const int8_t* upcoming;
  int64_t upcoming_step;
};

// Strips of int8 lie one after another, and those of int16 side by side.
template <class Weight, int kTileRows, int kTileStrips>
void multiply_tile(Tile& tile, int64_t strip) {
  constexpr int kVectors = kTileStrips * kStripColumns / kLanes;
  constexpr int64_t kStep = sizeof(Weight) == 1 ? kQuadBytes : kPanelColumns * kQuad;
  const int64_t strip_bytes = tile.strip_bytes, column = strip * kStripColumns;
  const int8_t* b = tile.panel + strip * strip_bytes;
  const int8_t* upcoming = tile.upcoming;
  Words sums[kTileRows * kVectors];
  HWY_UNROLL(24)
  for (int i = 0; i < kTileRows * kVectors; ++i) {
    sums[i] = hn::Load(kWords, tile.start + column + i % kVectors * kLanes);
  }
  const int64_t* run = tile.runs.data();
  for (int64_t at = *run, end = at + tile.run_length;; b += kStep) {
    HWY_UNROLL(2)
    for (size_t i = 0; i < sizeof(Weight); ++i, upcoming += tile.upcoming_step) hwy::Prefetch(upcoming);
    hn::Vec<decltype(kSignedBytes)> weights[kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) weights[v] = load_columns(b, strip_bytes, v);
    HWY_UNROLL(6)
    for (int row = 0; row < kTileRows; ++row) {
      int32_t inputs = 0;
      std::memcpy(&inputs, tile.rows[row] + at, kQuad);
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        Words& sum = sums[row * kVectors + v];
        sum = add_products<Weight>(hn::Set(kWords, inputs), weights[v], sum);
        keep_in_register(sum);
      }
    }
    at += kQuad;
    if (HWY_LIKELY(at < end)) continue;
    if (++run == std::to_address(tile.runs.end())) break;
    at = *run;
    end = at + tile.run_length;
  }
  tile.upcoming = upcoming;
  int32_t* const to = tile.sums + column;
  HWY_UNROLL(24)
  for (int i = 0; i < kTileRows * kVectors; ++i) {
    hn::Store(sums[i], kWords, to + i / kVectors * kPanelColumns + i % kVectors * kLanes);
  }
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
