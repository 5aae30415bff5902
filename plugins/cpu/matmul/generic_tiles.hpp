// The inner loops of products on float64 and integers.
#pragma once

#include <keel/sdk/dtype.hpp>

namespace keel::cpu {

// Y = A B, where B and Y are dense, and element (i, k) of A is a[i * row_step + k * depth_step].
struct GenericMatrices {
  const void* a;
  const void* b;
  void* y;
  int64_t rows, depth, columns;
  int64_t row_step, depth_step;
};

// For float64, and integers of 32 and 64 bits, which wrap.
void multiply_generic(sdk::DType dtype, const GenericMatrices& matrices);

}  // namespace keel::cpu
