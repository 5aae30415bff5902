#pragma once

#include "gemm/pack.hpp"
#include "movement/tiling.hpp"

namespace keel::cpu {

// c += a B for a single row, over part of B's depth and columns. The columns begin at a multiple of
// panel_width(). It is made for a B in the second-level cache, where prefetches would only take loads'
// places.
void add_row_product(const float* a, const PackedMatrix& b, Interval depth, Interval columns, float* c);

}  // namespace keel::cpu
