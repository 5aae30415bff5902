// The micro-kernel of a paired product, and the scaling of A that feeds it. Included once per target.
#if defined(KEEL_CPU_GEMM_PAIRED_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef KEEL_CPU_GEMM_PAIRED_TILE_INL
#undef KEEL_CPU_GEMM_PAIRED_TILE_INL
#else
#define KEEL_CPU_GEMM_PAIRED_TILE_INL
#endif

#include <algorithm>
#include <array>
#include <bit>

#include "gemm/paired.hpp"
#include "gemm/tile-inl.hpp"
#include "simd/pin-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

inline constexpr int kPairedRows = HWY_REGISTERS >= 32 ? 12 : 4;
inline constexpr int kPairedVectors = kStripWidth / kLanes;

// One pass of one row of A. Its fixed size lets the micro-kernel reach every row from one pointer, and is an
// odd number of cache lines.
struct alignas(64) ScaledRow {
  float values[Passes::kMostDepth];
  float correction;
  float inverse_scale;
  bool pairs;
};

// The sign of a[k] a[k + 1] in the correction of a row.
alignas(64) inline constexpr auto kPairSigns = [] {
  std::array<float, Passes::kMostDepth> signs{};
  for (int64_t k = 0; k < Passes::kMostDepth; k += 3) signs[k] = k % Passes::kStep == 0 ? -1 : 1;
  return signs;
}();

// Copies `x`, times `factors` if kHasFactors, and scaled by the power of two that brings its mean square
// nearest to the weights'. A row for which there is none does not pair. `x` may be the row's own values.
template <bool kHasFactors>
HWY_INLINE void scale_row(const float* x, const float* factors, int64_t depth, float weights_mean_square,
                          ScaledRow& row) {
  const auto part = [&](int64_t k, int64_t count) HWY_ATTR {
    const Floats value = load(x + k, count);
    return kHasFactors ? hn::Mul(value, load(factors + k, count)) : value;
  };
  const auto at = [&](int64_t k) HWY_ATTR { return part(k, depth - k); };
  const auto one_on = hn::IndicesFromVec(kFloats, hn::Iota(hn::RebindToSigned<FloatTag>(), 1));
  const int64_t paired = depth - depth % Passes::kStep;
  Floats value = at(0), squares[2] = {splat(0), splat(0)}, products[2] = {splat(0), splat(0)};
  const auto add = [&](int chain, Floats following, Floats signs) HWY_ATTR {
    const Floats next = hn::TwoTablesLookupLanes(kFloats, value, following, one_on);
    squares[chain] = hn::MulAdd(value, value, squares[chain]);
    products[chain] = hn::MulAdd(hn::Mul(value, signs), next, products[chain]);
    value = following;
  };
  int64_t k = 0;
  for (; k + 3 * kLanes <= paired; k += 2 * kLanes) {
    add(0, part(k + kLanes, kLanes), load(kPairSigns.data() + k));
    add(1, part(k + 2 * kLanes, kLanes), load(kPairSigns.data() + k + kLanes));
  }
  for (; k < depth; k += kLanes) {
    add(0, k + kLanes < depth ? at(k + kLanes) : splat(0),
        load(kPairSigns.data() + k, std::max<int64_t>(paired - k, 0)));
  }
  const float square = hn::ReduceSum(kFloats, hn::Add(squares[0], squares[1]));

  float scale = 1;
  row.pairs = square > 1e-20F && square < 1e20F;
  if (HWY_LIKELY(row.pairs)) {
    // Halving the exponent takes the square root.
    const auto ratio = std::bit_cast<uint32_t>(weights_mean_square * static_cast<float>(depth) / square);
    const uint32_t exponent = ((ratio >> 23) + 128) / 2;
    scale = std::bit_cast<float>(exponent << 23);
    row.inverse_scale = std::bit_cast<float>((254 - exponent) << 23);
  } else {
    row.pairs = true;
    for (k = 0; k < depth; k += kLanes) row.pairs &= hn::AllTrue(kFloats, hn::Eq(at(k), splat(0)));
    row.inverse_scale = row.pairs ? 0 : 1;
  }
  row.correction = hn::ReduceSum(kFloats, hn::Add(products[0], products[1])) * scale * scale;
  for (k = 0; k + kLanes <= depth; k += kLanes) store(hn::Mul(part(k, kLanes), splat(scale)), row.values + k);
  if (k < depth) store(hn::Mul(at(k), splat(scale)), row.values + k);
}

// Beside what Tile says of B and C. Its `length` is the depth of the pass.
struct PairedTile : Tile {
  // The same rows twice, so that a compiler cannot share broadcasts unless it is told to.
  const ScaledRow* a[kPairedVectors];
  const float* corrections;
  bool pairs;
  int64_t ahead_lines;  // to prefetch in each step
  const char* next_a;
};

// With kShares, each element of A is broadcast once, into a register. On Zen 4 that takes an arithmetic port,
// where an instruction's memory operand takes none. Zen 5 would need three such operands a cycle, and loads
// two.
template <int kRows, int kVectors, bool kShares>
HWY_FLATTEN void multiply_paired_tile(PairedTile& tile) {
  Floats sums[kRows][kVectors];
  const auto each = [&](const auto& body) HWY_ATTR {
    HWY_UNROLL(12)
    for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(2)
      for (int v = 0; v < kVectors; ++v) {
        body(r, v);
        pin(sums[r][v]);
      }
    }
  };
  const ScaledRow* const rows = tile.a[0];
  each([&](int r, int v) HWY_ATTR {
    sums[r][v] = hn::Add(load(tile.corrections + v * kLanes), splat(rows[r].correction));
  });
  if (HWY_UNLIKELY(!tile.pairs)) each([&](int r, int v) HWY_ATTR { sums[r][v] = splat(0); });

  const float* a[] = {rows->values, tile.a[kShares ? 0 : 1]->values};
  const auto a_at = [&](int r, int v, int k)
                        HWY_ATTR { return splat(a[v][r * (sizeof(ScaledRow) / sizeof(float)) + k]); };
  const float* b = tile.b;
  const int64_t b_stride = tile.b_stride;
  const auto load_row = [&](Floats(&row)[kVectors]) HWY_ATTR {
    HWY_UNROLL(2)
    for (int v = 0; v < kVectors; ++v) row[v] = load(b + v * kLanes);
    b += b_stride;
  };
  const auto add = [](auto subtracts, Floats& sum, Floats x, Floats y) HWY_ATTR {
    if constexpr (kShares) return accumulate<subtracts>(sum, x, y);
    sum = subtracts ? hn::NegMulAdd(x, y, sum) : hn::MulAdd(x, y, sum);
  };
  const auto add_single = [&](int k) HWY_ATTR {
    Floats row[kVectors];
    load_row(row);
    each([&](int r, int v) HWY_ATTR { add(std::false_type(), sums[r][v], row[v], a_at(r, v, k)); });
  };

  const char* ahead = tile.ahead;
  // Over two tiles, these prefetches cover the next rows of A. On Zen 5 they cost 4% and gain nothing.
  constexpr int64_t kNextStep = kRows * sizeof(ScaledRow) * Passes::kStep / Passes::kMostDepth / 6;
  const char* next_a = tile.next_a;
  const int64_t ahead_lines = tile.ahead_lines;
  int64_t left = tile.length;
  const int64_t fewest = tile.pairs ? Passes::kStep : left + 1;
  for (; left >= fewest; left -= Passes::kStep, a[0] += Passes::kStep, a[1] += Passes::kStep) {
    Floats b0[kVectors], b1[kVectors];
    __builtin_prefetch(ahead, 0, 2);
    for (int64_t i = 1; i < ahead_lines; ++i) __builtin_prefetch(ahead + i * 64, 0, 2);
    ahead += ahead_lines * 64;
    HWY_UNROLL(3)
    for (int i = 0; i < (kShares ? 0 : 3); ++i, next_a += kNextStep) __builtin_prefetch(next_a, 0, 2);
    load_row(b0);
    load_row(b1);
    each([&](int r, int v) HWY_ATTR {
      add(std::false_type(), sums[r][v], hn::Add(b1[v], a_at(r, v, 0)), hn::Add(b0[v], a_at(r, v, 1)));
    });
    add_single(2);
    load_row(b0);
    load_row(b1);
    each([&](int r, int v) HWY_ATTR {
      add(std::true_type(), sums[r][v], hn::Sub(b1[v], a_at(r, v, 3)), hn::Sub(b0[v], a_at(r, v, 4)));
    });
    add_single(5);
  }
  for (; left > 0; --left, ++a[0], ++a[1]) add_single(0);
  tile.ahead = ahead;
  tile.next_a = next_a;
  each([&](int r, int v) HWY_ATTR { sums[r][v] = hn::Mul(sums[r][v], splat(rows[r].inverse_scale)); });
  store_tile(tile, sums);
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
