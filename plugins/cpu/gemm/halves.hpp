// Weights that lie in memory as float16 or bfloat16, and are widened as they are read. The arithmetic is
// float32.
#pragma once

#include <keel/sdk/dtype.hpp>
#include <span>

#include "gemm/gemm.hpp"

namespace keel::cpu {

// The narrowest of bfloat16, float16 and float32 that holds each of the numbers exactly.
sdk::DType narrowest_type(std::span<const float> numbers);

// Laid out as a PackedMatrix is. A product reads up to kHalfPadding bytes past its end.
struct HalfMatrix {
  const uint16_t* data = nullptr;
  sdk::DType dtype = sdk::DType::kUndefined;
  int64_t rows = 0;
  int64_t columns = 0;

  // Of the panels that hold `count` columns.
  int64_t elements(int64_t count) const { return rows * round_up(count, vector_lanes()); }
};

inline constexpr int64_t kHalfPadding = 128;
// Up to this many rows, each few pass over the halves. More are better served by widening them first.
inline constexpr int64_t kMostHalfRows = 16;

// As gemm(), with `b` in place of product.b.
void half_gemm(const Gemm& product, const HalfMatrix& b, const sdk::Threads& threads);

// Widens `count` columns from `first` on, which starts a panel.
PackedMatrix widen(const HalfMatrix& b, int64_t first, int64_t count, float* memory,
                   const sdk::Threads& threads);

// Copies one column to b.rows floats.
void unpack_column(const HalfMatrix& b, int64_t column, float* to);

}  // namespace keel::cpu
