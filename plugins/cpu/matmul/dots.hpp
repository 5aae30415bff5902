// Products whose B lies column by column, and is used too few times to repay packing.
#pragma once

#include "gemm/gemm.hpp"

namespace keel::cpu {

// Whether dot_gemm beats packing `b` for this many rows of A.
constexpr bool suits_dots(int64_t rows, const StridedMatrix& b) {
  return b.row_stride == 1 && b.rows >= kColumnAlignment && (rows <= 3 || b.columns <= 3);
}

// As gemm, with `b` in place of product.b. The epilogue has no column scales.
void dot_gemm(const Gemm& product, const StridedMatrix& b, const sdk::Threads& threads);

}  // namespace keel::cpu
