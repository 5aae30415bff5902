#include "gemm/balanced.hpp"

#include <cmath>

#include "gemm/panels.hpp"

namespace keel::cpu {
namespace {

// Offsets in the notes.
struct Notes {
  Notes(int64_t rows, int64_t columns)
      : row_scales(kColumnScales + round_up(columns, kColumnAlignment)),
        corrections(row_scales + round_up(rows, kColumnAlignment)) {}

  static constexpr int64_t kQualify = 0, kScalesRows = 1, kColumnScales = kColumnAlignment;
  int64_t row_scales, corrections;
};

// The power of two nearest to a root, or one if that is out of range.
float root_size(float square) { return std::isnormal(square) ? std::ldexp(1.0F, std::ilogb(square) / 2) : 1; }

// Calls visit(weight, row, column within the panel).
template <class Visit>
void for_each_weight(const PanelPart& panel, int64_t rows, const Visit& visit) {
  // A fixed width, which every panel's is a multiple of, lets the compiler use vectors.
  constexpr int64_t kWidth = 4;
  for (int64_t i = 0; i < rows; ++i) {
    float* row = panel.data + i * panel.width;
    for (int64_t j = 0; j < panel.width; j += kWidth) {
      for (int64_t k = 0; k < kWidth; ++k) visit(row[j + k], i, j + k);
    }
  }
}

void equalize_columns(const PanelPart& panel, int64_t rows, float* scales) {
  constexpr int64_t kWidest = 64;
  float squares[kWidest] = {};
  float factors[kWidest];
  for_each_weight(panel, rows, [&](float weight, int64_t, int64_t j) { squares[j] += weight * weight; });
  for (int64_t j = 0; j < panel.width; ++j) {
    scales[panel.first + j] = root_size(squares[j]);
    factors[j] = 1 / scales[panel.first + j];
  }
  for_each_weight(panel, rows, [&](float& weight, int64_t, int64_t j) { weight *= factors[j]; });
}

// Calls visit(part of a row, its scale) for each panel's.
template <class Visit>
void for_each_row(float* packed, int64_t rows, int64_t columns, float* scales, const Visit& visit) {
  for_each_panel(1, rows, columns, packed, sdk::Threads(), [&](const PanelPart& panel) {
    for (int64_t i = 0; i < rows; ++i) visit(std::span(panel.data + i * panel.width, panel.width), scales[i]);
  });
}

// The columns have been equalized, so a typical weight's square is one over `rows`.
void equalize_rows(float* packed, int64_t rows, int64_t columns, float* scales) {
  std::fill_n(scales, rows, 0.0F);
  for_each_row(packed, rows, columns, scales, [](std::span<float> row, float& square) {
    float sums[4] = {};
    for (size_t j = 0; j < row.size(); j += 4) {
      for (size_t k = 0; k < 4; ++k) sums[k] += row[j + k] * row[j + k];
    }
    square += sums[0] + sums[1] + sums[2] + sums[3];
  });
  for (float& scale : std::span(scales, rows))
    scale = root_size(scale * static_cast<float>(rows) / static_cast<float>(columns));
  for_each_row(packed, rows, columns, scales, [](std::span<float> row, float scale) {
    if (scale != 1) std::ranges::for_each(row, [factor = 1 / scale](float& weight) { weight *= factor; });
  });
}

}  // namespace

int64_t BalancedWeights::note_floats(int64_t rows, int64_t columns) {
  return Notes(rows, columns).corrections + PairedWeights::floats({nullptr, rows, columns});
}

void BalancedWeights::balance_columns(float* packed, int64_t rows, int64_t first, int64_t count,
                                      float* notes) {
  for_each_panel(1, rows, count, packed + first * rows, sdk::Threads(), [&](const PanelPart& panel) {
    equalize_columns(panel, rows, notes + Notes::kColumnScales + first);
  });
}

void BalancedWeights::finish(float* packed, int64_t rows, int64_t columns, float* notes) {
  const Notes at(rows, columns);
  const auto measure = [&] {
    return PairedWeights::measure({packed, rows, columns}, notes + at.corrections, sdk::Threads());
  };
  const bool scales_rows = !measure();
  if (scales_rows) equalize_rows(packed, rows, columns, notes + at.row_scales);
  const bool qualify = !scales_rows || measure();
  notes[Notes::kScalesRows] = qualify && scales_rows ? 1 : 0;
  notes[Notes::kQualify] = qualify ? 1 : 0;
  if (qualify) return;
  for_each_panel(1, rows, columns, packed, sdk::Threads(), [&](const PanelPart& panel) {
    const float* scales = notes + Notes::kColumnScales + panel.first;
    for_each_weight(panel, rows, [&](float& weight, int64_t i, int64_t j) {
      weight = weight * notes[at.row_scales + i] * scales[j];
    });
  });
}

bool BalancedWeights::qualify() const { return notes_[Notes::kQualify] != 0; }

const float* BalancedWeights::factors() const {
  return notes_[Notes::kScalesRows] != 0 ? notes_ + Notes(b_.rows, b_.columns).row_scales : nullptr;
}

const float* BalancedWeights::column_scales() const {
  return qualify() ? notes_ + Notes::kColumnScales : nullptr;
}

void BalancedWeights::multiply(Gemm product, const PairedInput& input, void* workspace,
                               const sdk::Threads& threads) const {
  product.b = b_;
  product.epilogue.column_scales = notes_ + Notes::kColumnScales;
  paired_gemm(product, notes_ + Notes(b_.rows, b_.columns).corrections, {}, workspace, threads, input);
}

}  // namespace keel::cpu
