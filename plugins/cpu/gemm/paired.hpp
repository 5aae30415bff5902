// Products that trade a third of their multiplications for additions, for processors whose vector adders
// would otherwise idle. Of every three terms of a sum, two come from one multiplication (Winograd, 1968):
//
//   a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
//
// The last two terms are summed once for each row of A and each column of B. The rounding error follows the
// norms of that row and column, not their single terms. So each row of A is first scaled to the size of B,
// and only weights that are dense and evenly sized qualify: for those the two bounds are alike.
#pragma once

#include "gemm/gemm.hpp"

namespace keel::cpu {

// Whether this processor gains from pairing, unless the environment variable KEEL_CPU_PAIRED says on or off.
// Fails on another value.
bool pairing_pays();

// The depth of a product is cut into passes, each scaled and corrected on its own.
struct Passes {
  static constexpr int64_t kMostDepth = 384;
  // Two groups of three terms, the second with opposite signs, so that a common offset in A or B cancels.
  static constexpr int64_t kStep = 6;

  explicit Passes(int64_t total)
      : count(ceil_div(total, kMostDepth)), depth(round_up(ceil_div(total, count), kStep)), total(total) {}

  int64_t depth_of(int64_t pass) const { return pass + 1 < count ? depth : total - pass * depth; }

  int64_t count;
  int64_t depth;
  int64_t total;
};

// What pairing must know of a packed B, in floats: for each pass, its columns' corrections and then its size.
struct PairedWeights {
  static int64_t pass_floats(int64_t columns) { return round_up(columns + 1, kColumnAlignment); }
  static int64_t floats(const PackedMatrix& b) { return Passes(b.rows).count * pass_floats(b.columns); }
  // Whether the matrix is large enough to repay the scaling of A.
  static bool is_large(const PackedMatrix& b) { return b.rows >= 96 && b.columns >= 128; }
  // Fills `memory`, and returns whether the weights qualify.
  static bool measure(const PackedMatrix& b, float* memory, const sdk::Threads& threads);
  // Rearranges a packed matrix into the form that PackedMatrix::in_strips names, and only gemm() and
  // paired_gemm() read. A paired tile then reads its weights without gaps.
  static void cut_into_strips(float* packed, int64_t rows, int64_t columns, const sdk::Threads& threads);
};

// With fewer rows, a product waits for its weights and not for arithmetic.
inline constexpr int64_t kFewestPairedRows = 8;

// On one thread, this is also enough for any fewer rows.
int64_t paired_workspace_bytes(int64_t rows, int64_t depth, int threads);

// Says where rows of A are, in place of Gemm::a.
class RowFinder {
 public:
  // The result must hold until the same worker asks again.
  virtual RowPieces find(const Block& block, int worker) const = 0;

 protected:
  ~RowFinder() = default;
};

// A is copied to be scaled, and on the way it can be gathered and multiplied at little cost.
struct PairedInput {
  const RowFinder* finder = nullptr;
  const float* factors = nullptr;  // one for each column of A
};

// As gemm(). Rows of A that cannot be scaled, such as those with an infinity, are multiplied in the ordinary
// way, with their neighbours. So are fewer than kFewestPairedRows.
// It ends by prefetching the start of `next`, unless that is empty; it never reads it.
void paired_gemm(const Gemm& product, const float* paired_weights, const PackedMatrix& next, void* workspace,
                 const sdk::Threads& threads, const PairedInput& input = {});

}  // namespace keel::cpu
