#include "quantization/integer_gemm.hpp"

namespace keel::cpu {

// Threads that share out the rows keep their activations from kernel to kernel, but each reads all of B. With
// few rows apiece, B would not arrive in time.
IntegerBlocks::IntegerBlocks(int64_t rows, int64_t columns, int threads)
    : rows_(rows), panels_(sdk::ceil_div(columns, kPanelColumns)), threads_(threads) {
  constexpr int64_t kRowsToShare = 48;
  constexpr int64_t kFewestRows = 6;
  by_rows_ = rows >= kRowsToShare * threads;
  bands_ = sdk::ceil_div(rows, IntegerBlock::kMostRows);
  bands_ = by_rows_ ? sdk::round_up(bands_, threads)
                    : std::max(bands_, std::min(sdk::ceil_div(threads, panels_), rows / kFewestRows));
}

IntegerBlock IntegerBlocks::at(int64_t index, const PackedBytes& b, const PackedBytes* next) const {
  const int64_t band = by_rows_ ? index / panels_ : index % bands_;
  const int64_t height = rows_ / bands_, taller = rows_ % bands_;
  const int64_t column = panel_of(index) * kPanelColumns;
  IntegerBlock block{band * height + std::min(band, taller), height + (band < taller ? 1 : 0), column,
                     std::min(kPanelColumns, b.columns - column)};
  const int64_t share = index * threads_ / count();
  if ((index + 1) * threads_ / count() == share) {
    block.upcoming = b.panel(panel_of(index + 1) * kPanelColumns);
  } else if (next && next->data) {
    // The next kernel most likely shares out its work in the same way.
    const int64_t panel = by_rows_ ? 0 : sdk::ceil_div(next->columns, kPanelColumns) * share / threads_;
    block.upcoming = next->panel(panel * kPanelColumns);
  }
  return block;
}

}  // namespace keel::cpu
