// The vector code of IntegerWinograd: some tiles of 4x4 output pixels, by one panel of filters.
#pragma once

#include "quantization/integer_gemm.hpp"

namespace keel::cpu {

struct WinogradBand {
  static constexpr int64_t kSide = 4;
  static constexpr int64_t kReach = 6;  // the side of the input under a tile
  static constexpr int64_t kPoints = kReach * kReach;
  // With 128 channels, a band and a panel then share a second-level cache of 1 MiB.
  static constexpr int64_t kMostTiles = 18;

  // A panel is int16, as [point][pair of channels][filter][2].
  static int64_t panel_bytes(int64_t inputs) {
    return kPoints * sdk::ceil_div(inputs, 2) * kPanelColumns * kQuad;
  }
  // A tile's transformed inputs at one point, in whole vectors.
  static int64_t row_bytes(int64_t inputs) { return sdk::round_up(2 * inputs, KEEL_ALIGNMENT); }
  // Points are an odd number of cache lines apart, so that they do not compete for the same sets.
  static int64_t point_bytes(int64_t tiles, int64_t bytes) { return tiles * bytes | KEEL_ALIGNMENT; }
  static int64_t scratch_bytes(int64_t inputs, int64_t tiles) {
    return kPoints *
           (point_bytes(tiles, row_bytes(inputs)) + point_bytes(tiles, kPanelColumns * sizeof(int32_t)));
  }

  struct Tile {
    const uint8_t* input;   // unsigned, and readable up to a whole vector
    int64_t pixel;          // its first row of the IntegerOutput
    int64_t rows, columns;  // those that are inside the output
  };

  std::span<const Tile> tiles;
  int64_t inputs, line_bytes;
  uint8_t zero;
  const int8_t* panel;
  int64_t column, columns;
  int64_t width;  // of the output, in pixels
  uint8_t* scratch;
};

// On the calling thread.
void convolve_band(const WinogradBand& band, const IntegerOutput& output);

// Whether the processor multiplies bytes twice as fast as int16.
bool multiplies_bytes();

}  // namespace keel::cpu
