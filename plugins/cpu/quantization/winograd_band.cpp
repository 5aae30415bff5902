#include "quantization/winograd_band.hpp"

#include "quantization/integer_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantization/winograd_band.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "quantization/integer_output-inl.hpp"
#include "quantization/integer_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

using HalfWords = hn::Vec<decltype(kHalfWords)>;
constexpr int kSide = WinogradBand::kSide;
constexpr int kReach = WinogradBand::kReach;

// Calls put(i, point i) for a line whose element i is get(i). Values grow by at most ten times.
template <class Get, class Put>
HWY_INLINE void to_points(const Get& get, const Put& put) {
  const HalfWords x0 = get(0), x1 = get(1), x2 = get(2), x3 = get(3), x4 = get(4), x5 = get(5);
  const HalfWords even = hn::Sub(x4, x2), odd = hn::Sub(x3, x1);
  const HalfWords far_even = hn::Sub(x4, hn::ShiftLeft<2>(x2)), far_odd = hn::Sub(x3, hn::ShiftLeft<2>(x1));
  const HalfWords twice_odd = hn::Add(odd, odd);
  put(0, hn::Add(hn::ShiftLeft<2>(hn::Sub(x0, x2)), even));
  put(1, hn::Add(far_even, far_odd));
  put(2, hn::Sub(far_even, far_odd));
  put(3, hn::Add(even, twice_odd));
  put(4, hn::Sub(even, twice_odd));
  put(5, hn::Sub(hn::Sub(x5, x3), hn::ShiftLeft<2>(odd)));
}

// Result i of `from_points` is 3 << kShifts[i] times too large.
constexpr int kShifts[kSide] = {3, 2, 1, 1};

template <class Get, class Put>
HWY_INLINE void from_points(const Get& get, const Put& put) {
  const Words m1 = get(1), m2 = get(2), m3 = get(3), m4 = get(4);
  const Words near_sum = hn::Add(m1, m2), near = hn::Sub(m1, m2);
  const Words far_sum = hn::Add(m3, m4), far = hn::Sub(m3, m4);
  put(0, hn::Sub(hn::Add(get(0), far_sum), hn::ShiftLeft<2>(near_sum)));
  put(1, hn::Sub(far, hn::Add(near, near)));
  put(2, hn::Sub(far_sum, near_sum));
  put(3, hn::Add(hn::Sub(hn::Add(far, far), near), get(5)));
}

HWY_NOINLINE HWY_FLATTEN void transform_input(const WinogradBand& band, const uint8_t* from, uint8_t* to,
                                              int64_t point_bytes) {
  const hn::Rebind<uint8_t, decltype(kHalfWords)> bytes;
  const int64_t inputs = band.inputs, line_bytes = band.line_bytes;
  // Only the point at 1 sees a constant, and sees it 36 times.
  const HalfWords centre = hn::Set(kHalfWords, static_cast<int16_t>(36 * band.zero));
  for (int64_t c = 0; c < inputs; c += 2 * kLanes) {
    HalfWords half[kReach][kReach];
    for (int j = 0; j < kReach; ++j) {
      const uint8_t* column = from + j * inputs + c;
      to_points([&](int i)
                    HWY_ATTR { return hn::PromoteTo(kHalfWords, hn::LoadU(bytes, column + i * line_bytes)); },
                [&](int i, HalfWords x) HWY_ATTR { half[i][j] = x; });
    }
    for (int i = 0; i < kReach; ++i) {
      uint8_t* const line = to + i * kReach * point_bytes + 2 * c;
      to_points([&](int j) HWY_ATTR { return half[i][j]; },
                [&](int j, HalfWords x) HWY_ATTR {
                  if (j == 1 && i == 1) x = hn::Sub(x, centre);
                  hn::Store(hn::BitCast(kUnsignedBytes, x), kUnsignedBytes, line + j * point_bytes);
                });
    }
  }
}

// Gives the sums of a tile's pixels, in rows of kPanelColumns.
HWY_NOINLINE HWY_FLATTEN void transform_output(const int32_t* from, int64_t point_words,
                                               const int32_t* addend, int32_t* to) {
  const Words ninth = hn::Set(kWords, 0x38E38E39);  // modulo 2^32
  for (int64_t c = 0; c < kPanelColumns; c += kLanes) {
    Words half[kSide][kReach];
    HWY_UNROLL(6)
    for (int j = 0; j < kReach; ++j) {
      from_points([&](int i) HWY_ATTR { return hn::Load(kWords, from + (i * kReach + j) * point_words + c); },
                  [&](int i, Words x) HWY_ATTR { half[i][j] = x; });
    }
    HWY_UNROLL(4)
    for (int i = 0; i < kSide; ++i) {
      from_points([&](int j) HWY_ATTR { return half[i][j]; },
                  [&](int j, Words x) HWY_ATTR {
                    const Words sum = hn::ShiftRightSame(hn::Mul(x, ninth), kShifts[i] + kShifts[j]);
                    hn::Store(hn::Add(sum, hn::Load(kWords, addend + c)), kWords,
                              to + (i * kSide + j) * kPanelColumns + c);
                  });
    }
  }
}

constexpr std::array kTiles{
    &multiply_tile<int16_t, kHeights[0], kStrips>, &multiply_tile<int16_t, kHeights[1], kStrips>,
    &multiply_tile<int16_t, kHeights[2], kStrips>, &multiply_tile<int16_t, kHeights[3], kStrips>};

}  // namespace

void convolve_one_band(const WinogradBand& band, const IntegerOutput& output) {
  const int64_t count = std::ssize(band.tiles), row_bytes = WinogradBand::row_bytes(band.inputs);
  const int64_t point_bytes = WinogradBand::point_bytes(count, row_bytes);
  const int64_t point_words = WinogradBand::point_bytes(count, kPanelColumns * kQuad) / kQuad;
  uint8_t* const inputs = band.scratch;
  auto* const products = reinterpret_cast<int32_t*>(inputs + WinogradBand::kPoints * point_bytes);
  for (int64_t i = 0; i < count; ++i)
    transform_input(band, band.tiles[i].input, inputs + i * row_bytes, point_bytes);

  HWY_ALIGN int32_t start[kPanelColumns] = {};
  const int64_t weight_bytes = WinogradBand::panel_bytes(band.inputs) / WinogradBand::kPoints;
  const int64_t passes = sdk::ceil_div(count, kRows) * (kPanelColumns / kStripColumns / kStrips);
  Tile tile{.start = start,
            .runs = IntegerGemm::kOneRun,
            .run_length = 2 * band.inputs,
            .strip_bytes = kQuadBytes,
            .upcoming_step = std::min(kQuadBytes, sdk::ceil_div(kPanelColumns * kQuad / 2, passes))};
  for (int64_t point = 0; point < WinogradBand::kPoints; ++point) {
    tile.panel = band.panel + point * weight_bytes;
    tile.upcoming = band.panel + (point + 1) % WinogradBand::kPoints * weight_bytes;
    for (int64_t done = 0, kind = 0; done < count; done += kHeights[kind]) {
      kind = tile_for(count - done);
      tile.sums = products + point * point_words + done * kPanelColumns;
      HWY_UNROLL(6)
      for (int64_t i = 0; i < kRows; ++i)
        tile.rows[i] = inputs + point * point_bytes + (done + i) * row_bytes;
      for (int64_t strip = 0; strip < kPanelColumns / kStripColumns; strip += kStrips)
        kTiles[kind](tile, strip);
    }
  }

  for (int64_t j = 0; j < band.columns; ++j) start[j] = output.addend[band.column + j];
  Epilogue epilogue(output, {.column = band.column, .columns = band.columns});
  HWY_ALIGN int32_t sums[kSide * kSide * kPanelColumns];
  for (int64_t i = 0; i < count; ++i) {
    const auto [input, pixel, rows, columns] = band.tiles[i];
    for (int64_t row = 0; row < rows; ++row) epilogue.prefetch(pixel + row * band.width, columns);
    transform_output(products + i * kPanelColumns, point_words, start, sums);
    for (int64_t row = 0; row < rows; ++row) {
      epilogue.write(pixel + row * band.width, columns, sums + row * kSide * kPanelColumns);
    }
  }
}

bool has_byte_products() { return kMultipliesBytes; }

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(convolve_one_band);
HWY_EXPORT(has_byte_products);

void convolve_band(const WinogradBand& band, const IntegerOutput& output) {
  HWY_DYNAMIC_DISPATCH(convolve_one_band)(band, output);
}

bool multiplies_bytes() { return HWY_DYNAMIC_DISPATCH(has_byte_products)(); }

}  // namespace keel::cpu
#endif
