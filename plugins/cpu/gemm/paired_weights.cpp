// Decides whether a matrix of weights may be paired, and sums its corrections.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <memory>

#include "gemm/paired.hpp"
#include "gemm/panels.hpp"
#include "simd/core.hpp"
#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/paired_weights.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

// No row or column may be this many times larger or smaller than the average, since its error would be too.
constexpr float kMostImbalance = 16;
// The mean magnitude over the root mean square: 0.8 for a normal distribution, and less as a few dominate.
constexpr float kLeastDensity = 0.4F;
// A zero promises that an input has no effect at all, as in a mask or a bank of filters.
constexpr float kMostZeros = 0.01F;

HWY_FLATTEN bool measure_pass(const PackedMatrix& b, int64_t begin, int64_t depth, float* corrections) {
  Floats row_squares[Passes::kMostDepth];
  std::fill_n(row_squares, depth, splat(0));
  double squares = 0, magnitudes = 0, nonzero = 0;
  // Whole numbers count or select, and only plain sums of them are exact.
  bool has_fractions = false;
  float least_column = INFINITY, most_column = 0;
  const auto measure_vectors = [&]<int kVectors>(int64_t column) HWY_ATTR {
    const Panel panel = panel_at(b, begin, column / kPanelWidth * kPanelWidth);
    const auto at = [&](int64_t k, int v) HWY_ATTR {
      return load(panel.data + k * panel.stride + column % kPanelWidth + v * kLanes);
    };
    Floats square[kVectors], magnitude[kVectors], count[kVectors], correction[kVectors];
    for (int v = 0; v < kVectors; ++v) square[v] = magnitude[v] = count[v] = correction[v] = splat(0);
    for (int64_t k = 0; k < depth; ++k) {
      Floats row = row_squares[k];
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        const Floats x = at(k, v);
        has_fractions = has_fractions || !hn::AllTrue(kFloats, hn::Eq(x, hn::Trunc(x)));
        row = hn::MulAdd(x, x, row);
        square[v] = hn::MulAdd(x, x, square[v]);
        magnitude[v] = hn::Add(magnitude[v], hn::Abs(x));
        count[v] = hn::MaskedAddOr(count[v], hn::Ne(x, splat(0)), count[v], splat(1));
      }
      row_squares[k] = row;
      if (k % Passes::kStep != Passes::kStep - 1) continue;
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        const Floats subtracted = hn::Mul(at(k - 5, v), at(k - 4, v));
        correction[v] = hn::Add(correction[v], hn::MulSub(at(k - 2, v), at(k - 1, v), subtracted));
      }
    }
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v, column += kLanes) {
      store(correction[v], corrections + column);
      squares += hn::ReduceSum(kFloats, square[v]);
      magnitudes += hn::ReduceSum(kFloats, magnitude[v]);
      nonzero += hn::ReduceSum(kFloats, count[v]);
      const auto real = hn::FirstN(kFloats, b.columns - column);
      least_column =
          std::min(least_column, hn::ReduceMin(kFloats, hn::IfThenElse(real, square[v], splat(INFINITY))));
      most_column = std::max(most_column, hn::ReduceMax(kFloats, square[v]));
    }
  };
  // Whole panels are read in the order in which they lie.
  int64_t column = 0;
  for (; column + kPanelWidth <= b.columns; column += kPanelWidth)
    measure_vectors.operator()<kTileVectors>(column);
  for (; column < b.columns; column += kLanes) measure_vectors.operator()<1>(column);

  const auto elements = static_cast<double>(depth * b.columns);
  const double mean_square = squares / elements;
  corrections[PairedWeights::pass_floats(b.columns) - 1] = static_cast<float>(mean_square);
  const auto is_typical = [&](double sum, int64_t terms) {
    const double ratio = sum / static_cast<double>(terms) / mean_square;
    return ratio < kMostImbalance * kMostImbalance && ratio * kMostImbalance * kMostImbalance > 1;
  };
  for (int64_t k = 0; k < depth; ++k) {
    if (!is_typical(hn::ReduceSum(kFloats, row_squares[k]), b.columns)) return false;
  }
  return has_fractions && mean_square > 1e-12 && mean_square < 1e12 && is_typical(least_column, depth) &&
         is_typical(most_column, depth) && magnitudes > kLeastDensity * std::sqrt(mean_square) * elements &&
         nonzero >= (1 - kMostZeros) * elements;
}

void cut_panel(const PanelPart& panel, int64_t rows) {
  const int64_t rest = panel.width - kStripWidth;
  if (rest <= 0) return;
  const auto second = std::make_unique_for_overwrite<float[]>(rows * rest);
  for (int64_t i = 0; i < rows; ++i) {
    const float* row = panel.data + i * panel.width;
    for (int64_t j = 0; j < rest; j += kLanes) store(load(row + kStripWidth + j), &second[i * rest + j]);
    for (int64_t j = 0; j < kStripWidth; j += kLanes) store(load(row + j), panel.data + i * kStripWidth + j);
  }
  std::copy_n(second.get(), rows * rest, panel.data + rows * kStripWidth);
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(measure_pass);
HWY_EXPORT(cut_panel);

bool pairing_pays() {
  if (const char* choice = std::getenv("KEEL_CPU_PAIRED")) {
    const std::string_view value = choice;
    sdk::require(value == "on" || value == "off", "KEEL_CPU_PAIRED is '", value, "', but must be on or off");
    return value == "on";
  }
  // Zen adds beside its multipliers, and Intel's cores in the same ports. AVX2 has too few registers to gain.
  return core() != Core::kOther;
}

bool PairedWeights::measure(const PackedMatrix& b, float* memory, const sdk::Threads& threads) {
  const Passes passes(b.rows);
  std::atomic<bool> qualifies = true;
  threads.parallel_for(passes.count, [&](int64_t pass, int) {
    float* corrections = memory + pass * pass_floats(b.columns);
    if (!HWY_DYNAMIC_DISPATCH(measure_pass)(b, pass * passes.depth, passes.depth_of(pass), corrections)) {
      qualifies = false;
    }
  });
  return qualifies;
}

void PairedWeights::cut_into_strips(float* packed, int64_t rows, int64_t columns,
                                    const sdk::Threads& threads) {
  for_each_panel(1, rows, columns, packed, threads,
                 [=](const PanelPart& panel) { HWY_DYNAMIC_DISPATCH(cut_panel)(panel, rows); });
}

}  // namespace keel::cpu
#endif
