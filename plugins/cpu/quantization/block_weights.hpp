// Weights of 2, 4 or 8 bits with a scale for each block of a column, multiplied in float32.
#pragma once

#include <keel/sdk/dims.hpp>
#include <keel/sdk/dtype.hpp>

namespace keel::cpu {

// The matrix lies in panels of kColumns columns. A panel has, for each block, [words][kColumns] 32-bit words
// of consecutive codes, lowest first, and then kColumns scales; after the last block come the zero points, as
// [block][kColumns]. So a product reads one stream, and each lane of a vector is one column.
struct BlockWeights {
  static constexpr int64_t kColumns = 32;
  static constexpr int64_t kLineBytes = kColumns * 4;

  // Without zero points, they are the middle code.
  enum ZeroBytes { kMiddle = 0, kByte = 1, kFloat = 4 };

  int64_t depth = 0;
  int64_t columns = 0;
  int64_t block = 0;
  int64_t bits = 0;
  ZeroBytes zero_bytes = kMiddle;
  // Scales take 16 bits if all of them fit exactly, as those made from 16-bit weights do.
  sdk::DType scale_type = sdk::DType::kFloat32;
  bool subnormal = false;     // 4-bit codes are multiplied as subnormal floats, without a conversion
  std::byte* data = nullptr;  // 64-byte aligned

  int64_t blocks() const { return sdk::ceil_div(depth, block); }
  int64_t words() const { return block * bits / 32; }
  int64_t panels() const { return sdk::ceil_div(columns, kColumns); }
  int64_t scale_bytes() const { return scale_type == sdk::DType::kFloat32 ? 4 : 2; }
  int64_t block_bytes() const { return words() * kLineBytes + kColumns * scale_bytes(); }
  int64_t panel_bytes() const {
    return sdk::round_up(blocks() * (block_bytes() + kColumns * zero_bytes), KEEL_ALIGNMENT);
  }
  std::byte* block_at(int64_t panel, int64_t index) const {
    return data + panel * panel_bytes() + index * block_bytes();
  }
  std::byte* zeros_at(int64_t panel, int64_t index) const {
    return block_at(panel, blocks()) + index * kColumns * zero_bytes;
  }
  // Of a row of A, as condition_row writes it.
  int64_t conditioned_floats() const { return blocks() * (block + 1); }
};

// Whether this processor multiplies subnormal floats as fast as any.
bool subnormals_pay();

// Prepares a row of A for multiply_row. Returns false if that cannot take it: if it has infinity, NaN, or
// numbers so large or so small that the scaling would lose them.
bool condition_row(const BlockWeights& b, const float* a, float* conditioned);

// Writes the kColumns sums of one panel.
void multiply_row(const BlockWeights& b, int64_t panel, const float* conditioned, float* sums);

// Dequantises rows [begin, end) of a panel, rounded up to whole words. `begin` starts a word.
void expand_rows(const BlockWeights& b, int64_t panel, int64_t begin, int64_t end, float* to, int64_t stride);

}  // namespace keel::cpu
