// Products of 8-bit matrices. The sum of (a - a_zero) * (b - b_zero) is exact on every instruction set, and
// wraps around if int32 cannot hold it.
#pragma once

#include <algorithm>
#include <keel/sdk/activation.hpp>
#include <keel/sdk/dims.hpp>
#include <memory>

#include "quantization/each.hpp"

namespace keel::cpu {

// The multiplier takes four elements of a row of A, and of a column of B, at once.
inline constexpr int64_t kQuad = 4;
inline constexpr int64_t kStripColumns = 16;
inline constexpr int64_t kPanelColumns = 4 * kStripColumns;

// int8 or uint8 in any layout: element (i, j) is data[i * row_stride + j * column_stride].
struct ByteMatrix {
  const uint8_t* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
  bool is_signed = false;
};

// B as int8, in strips of [quad][kStripColumns][kQuad], each followed by its columns' int32 sums. A uint8
// matrix is shifted down by 128. The layout is the same for every instruction set.
struct PackedBytes {
  const int8_t* data = nullptr;
  int64_t depth = 0;
  int64_t columns = 0;
  bool was_signed = true;

  int64_t quads() const { return sdk::ceil_div(depth, kQuad); }
  int64_t strips() const { return sdk::ceil_div(columns, kStripColumns); }
  int64_t strip_bytes() const { return (quads() + 1) * kStripColumns * kQuad; }
  int64_t bytes() const { return strips() * strip_bytes(); }
  // The strips of the panel that starts at `column`.
  std::span<const int8_t> panel(int64_t column) const {
    const int64_t count = sdk::ceil_div(std::min(kPanelColumns, columns - column), kStripColumns);
    return {data + column / kStripColumns * strip_bytes(), static_cast<size_t>(count * strip_bytes())};
  }
};

// Tells each kernel which weights the one after it reads, so that it can end by prefetching them.
class WeightChain {
 public:
  // The result is empty until the next call.
  std::shared_ptr<const PackedBytes> append(const PackedBytes& weights) {
    if (next_) *next_ = weights;
    next_ = std::make_shared<PackedBytes>();
    return next_;
  }

 private:
  std::shared_ptr<PackedBytes> next_;
};

// Writes one strip of `b` at `to`, which is 64-byte aligned.
void pack_strip(const ByteMatrix& b, int64_t strip, int8_t* to);

// A code stands for (code - zero) * scale.
struct ByteCoding {
  float scale = 1;
  uint8_t zero = 0;
};

// What becomes of the sums. int32 gets sum + addend; float32 gets activation(that * scales + bias); an 8-bit
// type gets that quantised by `coding`, and allows no activation but a clip.
struct IntegerOutput {
  sdk::DType dtype = sdk::DType::kInt32;
  void* data = nullptr;
  int64_t stride = 0;  // in elements
  Each<int32_t> addend;
  int64_t addend_stride = 0;  // between rows
  float alpha = 1;            // one of the scales
  Each<float> row_scale = Each<float>::ones();
  Each<float> column_scale = Each<float>::ones();
  Each<float> bias;
  sdk::Activation activation;
  ByteCoding coding;
  // Codes of the output's type and layout, which may be the output's memory. They are added to the quantised
  // product before the activation, and the sum is quantised in turn.
  const uint8_t* residual = nullptr;
  ByteCoding residual_coding, sum_coding;
};

// A is uint8, and is read where it lies: a row is made of runs, each `run_length` long and readable up to a
// whole quad. B has zeros for that excess. Zero points are codes of the operands' own types.
struct IntegerGemm {
  static constexpr int64_t kOneRun[] = {0};

  const uint8_t* a = nullptr;
  int64_t a_stride = 0;
  sdk::Ints runs = kOneRun;  // their offsets from the start of a row
  int64_t run_length = 0;
  // Column j then takes only element j of each run, which is readable up to a whole strip. In B, an int32
  // stands in place of each quad, and has its zero point subtracted.
  bool is_depthwise = false;
  bool a_was_signed = false;  // and has been shifted up by 128
  Each<uint8_t> a_zero;
  PackedBytes b;
  Each<uint8_t> b_zero;
  IntegerOutput output;
};

// Some rows of one panel of the result.
struct IntegerBlock {
  static constexpr int64_t kMostRows = 192;

  int64_t row = 0;
  int64_t rows = 0;
  int64_t column = 0;
  int64_t columns = 0;
  std::span<const int8_t> upcoming;      // prefetched meanwhile, and never read
  const int64_t* row_offsets = nullptr;  // where each of these rows starts in A, if not at its stride
};

// Cuts a result into blocks, in the order in which threads should share them out.
class IntegerBlocks {
 public:
  // Multiplications that repay a second thread: a few microseconds' worth.
  static constexpr int64_t kParallelWork = 1 << 17;

  IntegerBlocks() = default;
  IntegerBlocks(int64_t rows, int64_t columns, int threads);

  int64_t count() const { return bands_ * panels_; }
  // `next` is the B of the following kernel, or null.
  IntegerBlock at(int64_t index, const PackedBytes& b, const PackedBytes* next) const;

 private:
  int64_t panel_of(int64_t index) const { return by_rows_ ? index % panels_ : index / bands_; }

  int64_t rows_ = 0, bands_ = 0, panels_ = 0, threads_ = 1;
  bool by_rows_ = false;
};

// On the calling thread.
void multiply_block(const IntegerGemm& product, const IntegerBlock& block);

}  // namespace keel::cpu
