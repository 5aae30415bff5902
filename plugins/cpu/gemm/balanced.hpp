// Weights made fit for a paired product (gemm/paired.hpp), which needs evenly sized rows and columns.
//
// A folded batch normalisation leaves a convolution's channels many orders of magnitude apart, and training
// leaves some all but dead. So columns and rows are brought to size by powers of two, which the product takes
// out again: the columns' in its epilogue, and the rows' as it copies A.
#pragma once

#include "gemm/paired.hpp"

namespace keel::cpu {

// A view of a packed matrix, and of the notes that go with it.
class BalancedWeights {
 public:
  static int64_t note_floats(int64_t rows, int64_t columns);
  // Begins on `count` columns of the packed matrix at `packed`, from a panel that starts at `first`.
  static void balance_columns(float* packed, int64_t rows, int64_t first, int64_t count, float* notes);
  // Follows that, once it has seen all columns. Weights that do not qualify become what they were.
  static void finish(float* packed, int64_t rows, int64_t columns, float* notes);

  BalancedWeights(const PackedMatrix& b, const float* notes) : b_(b), notes_(notes) {}

  bool qualify() const;
  // What the columns of A must be multiplied by, or null.
  const float* factors() const;
  // What the columns of the product must be multiplied by, or null.
  const float* column_scales() const;
  // As paired_gemm(), on these weights. `input.factors` must include factors().
  void multiply(Gemm product, const PairedInput& input, void* workspace, const sdk::Threads& threads) const;

 private:
  PackedMatrix b_;
  const float* notes_;
};

}  // namespace keel::cpu
