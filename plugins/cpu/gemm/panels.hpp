// Packing for weights whose rows or columns are permuted, which a StridedMatrix cannot describe.
#pragma once

#include <algorithm>

#include "gemm/pack.hpp"

namespace keel::cpu {

// Element (i, first + j) of a matrix belongs at data[i * width + j], for j < columns.
struct PanelPart {
  int64_t matrix;
  int64_t first;
  int64_t columns;
  int64_t width;
  float* data;
};

// Calls visit(PanelPart) for each panel of `count` matrices, which lie packed_floats() apart in `memory`.
template <class Visit>
void for_each_panel(int64_t count, int64_t rows, int64_t columns, float* memory, const sdk::Threads& threads,
                    const Visit& visit) {
  const int64_t panels = rows == 0 ? 0 : ceil_div(columns, panel_width());
  threads.parallel_for(count * panels, [&](int64_t task, int) {
    PanelPart panel{.matrix = task / panels, .first = task % panels * panel_width()};
    panel.columns = std::min(panel_width(), columns - panel.first);
    panel.width = round_up(panel.columns, vector_lanes());
    panel.data = memory + panel.matrix * packed_floats(rows, columns) + panel.first * rows;
    visit(panel);
  });
}

// Likewise, for a `fill` that writes the panel. The columns of padding become zero.
template <class Fill>
void pack_panels(int64_t count, int64_t rows, int64_t columns, float* memory, const sdk::Threads& threads,
                 const Fill& fill) {
  for_each_panel(count, rows, columns, memory, threads, [&](const PanelPart& panel) {
    if (panel.columns < panel.width) std::fill_n(panel.data, rows * panel.width, 0.0F);
    fill(panel);
  });
}

}  // namespace keel::cpu
