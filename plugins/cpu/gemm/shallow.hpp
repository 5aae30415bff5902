// Products of many rows by a shallow B, whose tiles take little longer to compute than to store.
#pragma once

#include "gemm/gemm.hpp"

namespace keel::cpu {

inline bool is_shallow(const Gemm& product, const Block& block, const RowPieces& a) {
  constexpr int64_t kMostDepth = 256;
  return a.count == 1 && product.b.rows > 0 && product.b.rows <= kMostDepth && product.b.row_stride == 0 &&
         !product.b.in_strips && block.row_end - block.row_begin >= 4 * kTileRows;
}

// As gemm_block(), for a block of whole tiles.
void shallow_block(const Gemm& product, const Block& block, const RowPieces& a);

}  // namespace keel::cpu
