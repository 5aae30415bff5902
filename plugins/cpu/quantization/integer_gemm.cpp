// The multiplier takes uint8 by int8, so operands are shifted into those types and zero points with them:
//   sum (a - za)(b - zb) = sum ab - zb sum a - za (sum b - depth zb)
#include "quantization/integer_gemm.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "quantization/integer_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantization/integer_gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "quantization/integer_output-inl.hpp"
#include "quantization/integer_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

template <size_t... kIndex>
constexpr auto make_tiles(std::index_sequence<kIndex...>) {
  return std::array{&multiply_tile<int8_t, kHeights[kIndex / kStrips], kIndex % kStrips + 1>...};
}

constexpr auto kTiles = make_tiles(std::make_index_sequence<kHeights.size() * kStrips>());

// All of the tile's rows. An input's upper half is zero, so a product of pairs is one of int32.
void multiply_depthwise(Tile& tile, const IntegerBlock& block) {
  for (int64_t j = 0; j < block.columns; j += kLanes) {
    Words sums[kRows];
    HWY_UNROLL(6)
    for (Words& sum : sums) sum = hn::Load(kWords, tile.start + j);
    const int8_t* b = tile.panel;
    for (const int64_t run : tile.runs) {
      const auto weights = load_columns(b, tile.strip_bytes, j / kLanes);
      b += kQuadBytes;
      HWY_UNROLL(6)
      for (int row = 0; row < kRows; ++row) {
        const Words inputs =
            hn::PromoteTo(kWords, hn::LoadU(kLaneBytes, tile.rows[row] + run + block.column + j));
        sums[row] = add_products<int16_t>(inputs, weights, sums[row]);
        keep_in_register(sums[row]);
      }
    }
    HWY_UNROLL(6)
    for (int row = 0; row < kRows; ++row) hn::Store(sums[row], kWords, tile.sums + row * kPanelColumns + j);
  }
}

// The share of the zero points and the addend in a block's sums.
class Offsets {
 public:
  // Writes the part that all rows have in common to `start`.
  Offsets(const IntegerGemm& product, const IntegerBlock& block, int32_t* start)
      : product_(product), block_(block) {
    const PackedBytes& b = product.b;
    const int8_t* const ends = b.panel(block.column).data() + b.quads() * kQuadBytes;
    const Words depth = hn::Set(kWords, static_cast<int32_t>(product.runs.size() * product.run_length));
    std::fill_n(start, kPanelColumns, 0);
    for (int64_t j = 0; j < block.columns; j += kLanes) {
      const int64_t left = block.columns - j;
      const auto codes = load_some(kLaneBytes, product.b_zero.from(block.column + j), left);
      const Words b_zero = hn::Sub(widen(codes, b.was_signed), hn::Set(kWords, b.was_signed ? 0 : 128));
      const auto is_off = hn::And(hn::Ne(b_zero, hn::Zero(kWords)), hn::FirstN(kWords, left));
      is_symmetric_ = is_symmetric_ && hn::AllFalse(kWords, is_off);
      const Words sums = hn::BitCast(kWords, load_columns(ends, b.strip_bytes(), j / kLanes));
      hn::Store(b_zero, kWords, b_zero_ + j);
      hn::Store(hn::NegMulAdd(b_zero, depth, sums), kWords, centred_ + j);
      if (!varies()) hn::Store(of_row(0, j), kWords, start + j);
    }
  }

  bool is_all_in_start() const { return is_symmetric_ && !varies(); }

  // Adds the rest to the sums of the row that starts at `a`.
  void add_rest(int64_t row, const uint8_t* a, int32_t* sums) const {
    const Words row_sum = hn::Set(kWords, is_symmetric_ ? 0 : sum_of_row(a));
    for (int64_t j = 0; j < block_.columns; j += kLanes) {
      const Words sum = hn::NegMulAdd(row_sum, hn::Load(kWords, b_zero_ + j), hn::Load(kWords, sums + j));
      hn::Store(varies() ? hn::Add(sum, of_row(row, j)) : sum, kWords, sums + j);
    }
  }

 private:
  bool varies() const { return product_.a_zero.step != 0 || product_.output.addend_stride != 0; }

  Words of_row(int64_t row, int64_t j) const {
    const IntegerOutput& output = product_.output;
    const Each<int32_t> addends{output.addend.data + row * output.addend_stride, output.addend.step};
    const int32_t a_zero = product_.a_zero[row] ^ (product_.a_was_signed ? 128 : 0);
    return hn::NegMulAdd(hn::Set(kWords, a_zero), hn::Load(kWords, centred_ + j),
                         load_some(kWords, addends.from(block_.column + j), block_.columns - j));
  }

  int32_t sum_of_row(const uint8_t* a) const {
    const hn::Repartition<uint64_t, WordTag> wide;
    const int64_t length = product_.run_length;
    auto sums = hn::Zero(wide);
    for (const int64_t run : product_.runs) {
      for (int64_t i = 0; i < length; i += kByteLanes) {
        sums = hn::Add(sums, hn::SumsOf8(load_some(kUnsignedBytes, a + run + i, length - i)));
      }
    }
    return static_cast<int32_t>(hn::ReduceSum(wide, sums));
  }

  HWY_ALIGN int32_t b_zero_[kPanelColumns];
  HWY_ALIGN int32_t centred_[kPanelColumns];  // sum b - depth zb
  const IntegerGemm& product_;
  const IntegerBlock& block_;
  bool is_symmetric_ = true;
};

}  // namespace

void pack_one_strip(const ByteMatrix& b, int64_t strip, int8_t* to) {
  const hn::FixedTag<uint8_t, kStripColumns> row_tag;
  const uint8_t shift = b.is_signed ? 0 : 128;
  const int64_t columns = std::min(kStripColumns, b.columns - strip * kStripColumns);
  Words sums[kStripColumns / kLanes];
  for (Words& sum : sums) sum = hn::Zero(kWords);
  for (int64_t first = 0; first < b.rows; first += kQuad, to += kQuadBytes) {
    const uint8_t* from = b.data + first * b.row_stride + strip * kStripColumns * b.column_stride;
    auto* const quad = reinterpret_cast<uint8_t*>(to);
    const bool is_whole = columns == kStripColumns && first + kQuad <= b.rows;
    if (is_whole && b.column_stride == 1) {
      const auto row = [&](int i) HWY_ATTR {
        return hn::Xor(hn::LoadU(row_tag, from + i * b.row_stride), hn::Set(row_tag, shift));
      };
      hn::StoreInterleaved4(row(0), row(1), row(2), row(3), row_tag, quad);
    } else if (is_whole && b.row_stride == 1) {
      for (int64_t j = 0; j < kStripColumns; ++j) {
        uint32_t four = 0;
        std::memcpy(&four, from + j * b.column_stride, kQuad);
        four ^= shift * 0x01010101U;
        std::memcpy(quad + j * kQuad, &four, kQuad);
      }
    } else {
      std::memset(quad, 0, kQuadBytes);
      for (int64_t i = 0; i < std::min(kQuad, b.rows - first); ++i) {
        for (int64_t j = 0; j < columns; ++j) {
          quad[j * kQuad + i] = from[i * b.row_stride + j * b.column_stride] ^ shift;
        }
      }
    }
    for (int v = 0; v < kStripColumns / kLanes; ++v) {
      const auto weights = hn::Load(kSignedBytes, to + v * kLanes * kQuad);
      sums[v] = hn::SumOfMulQuadAccumulate(kWords, hn::Set(kUnsignedBytes, 1), weights, sums[v]);
    }
  }
  for (int v = 0; v < kStripColumns / kLanes; ++v) {
    hn::Store(hn::BitCast(kSignedBytes, sums[v]), kSignedBytes, to + v * kLanes * kQuad);
  }
}

void multiply_one_block(const IntegerGemm& product, const IntegerBlock& block) {
  const int64_t strips = sdk::ceil_div(block.columns, kStripColumns);
  const int64_t steps = sdk::ceil_div(block.rows, kRows) * sdk::ceil_div(strips, kStrips) * product.b.quads();
  HWY_ALIGN int32_t sums[kRows * kPanelColumns];
  HWY_ALIGN int32_t start[kPanelColumns];
  Tile tile;
  tile.sums = sums;
  tile.start = start;
  tile.runs = product.runs;
  tile.run_length = product.run_length;
  tile.panel = product.b.panel(block.column).data();
  tile.strip_bytes = product.b.strip_bytes();
  tile.upcoming = block.upcoming.empty() ? tile.panel : block.upcoming.data();
  tile.upcoming_step = std::min(kQuadBytes, sdk::ceil_div(std::ssize(block.upcoming), steps + 1));
  const Offsets offsets(product, block, start);
  // The epilogue may read a whole panel.
  if (block.columns < kPanelColumns)
    std::fill_n(tile.sums, std::min<int64_t>(kRows, block.rows) * kPanelColumns, 0);
  Epilogue epilogue(product.output, block);

  for (int64_t done = 0, rows = 0; done < block.rows; done += rows) {
    const size_t kind = tile_for(block.rows - done);
    const int64_t first = block.row + done;
    rows = product.is_depthwise ? std::min<int64_t>(kRows, block.rows - done) : kHeights[kind];
    HWY_UNROLL(6)
    for (int64_t i = 0; i < kRows; ++i) {
      const int64_t row = done + std::min(i, rows - 1);
      tile.rows[i] =
          product.a + (block.row_offsets ? block.row_offsets[row] : (block.row + row) * product.a_stride);
    }
    epilogue.prefetch(first, rows);
    if (product.is_depthwise) {
      multiply_depthwise(tile, block);
    } else if (steps == 0) {
      for (int64_t i = 0; i < rows; ++i)
        std::copy_n(tile.start, kPanelColumns, tile.sums + i * kPanelColumns);
    } else {
      for (int64_t strip = 0; strip < strips; strip += kStrips) {
        kTiles[kind * kStrips + std::min<int64_t>(kStrips, strips - strip) - 1](tile, strip);
      }
    }
    for (int64_t i = 0; i < rows && !offsets.is_all_in_start(); ++i) {
      offsets.add_rest(first + i, tile.rows[i], tile.sums + i * kPanelColumns);
    }
    epilogue.write(first, rows, tile.sums);
  }
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(pack_one_strip);
HWY_EXPORT(multiply_one_block);

void pack_strip(const ByteMatrix& b, int64_t strip, int8_t* to) {
  HWY_DYNAMIC_DISPATCH(pack_one_strip)(b, strip, to);
}

void multiply_block(const IntegerGemm& product, const IntegerBlock& block) {
  HWY_DYNAMIC_DISPATCH(multiply_one_block)(product, block);
}

}  // namespace keel::cpu
#endif
