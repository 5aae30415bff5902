#include "gemm/pack.hpp"

#include <algorithm>

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/pack.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/tile-inl.hpp"
#include "simd/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

int64_t target_panel_width() { return kPanelWidth; }
int64_t target_lanes() { return kLanes; }

// Packs columns [begin, end) into panels of `rows` rows, from their row `row` on.
void pack_columns(const StridedMatrix& b, int64_t begin, int64_t end, int64_t row, int64_t rows,
                  float* memory) {
  for (int64_t first = begin; first < end; first += kPanelWidth) {
    const int64_t columns = std::min(kPanelWidth, b.columns - first);
    const int64_t width = round_up(columns, kLanes);
    const float* from = b.data + first * b.column_stride;
    float* to = memory + first * rows + row * width;
    if (b.column_stride == 1) {
      for (int64_t i = 0; i < b.rows; ++i, from += b.row_stride, to += width) {
        for (int64_t j = 0; j < width; j += kLanes) store(load(from + j, columns - j), to + j);
      }
      continue;
    }
    if (columns < width) std::fill_n(to, b.rows * width, 0.0F);
    if (b.row_stride == 1) {
      transpose(from, b.column_stride, columns, b.rows, to, width);
      continue;
    }
    for (int64_t i = 0; i < b.rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) to[i * width + j] = from[i * b.row_stride + j * b.column_stride];
    }
  }
}

void copy_column(const PackedMatrix& b, int64_t column, float* to) {
  const Panel panel = panel_at(b, 0, column / kPanelWidth * kPanelWidth);
  for (int64_t i = 0; i < b.rows; ++i) to[i] = panel.data[i * panel.stride + column % kPanelWidth];
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(target_panel_width);
HWY_EXPORT(target_lanes);
HWY_EXPORT(pack_columns);
HWY_EXPORT(copy_column);

int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(target_panel_width)(); }
int64_t vector_lanes() { return HWY_DYNAMIC_DISPATCH(target_lanes)(); }

void pack_part(const StridedMatrix& part, int64_t row, int64_t column, int64_t rows, float* memory) {
  HWY_DYNAMIC_DISPATCH(pack_columns)(part, 0, part.columns, row, rows, memory + column * rows);
}

void unpack_column(const PackedMatrix& b, int64_t column, float* to) {
  HWY_DYNAMIC_DISPATCH(copy_column)(b, column, to);
}

PackedMatrix pack(const StridedMatrix& b, float* memory) {
  pack_part(b, 0, 0, b.rows, memory);
  return {memory, b.rows, b.columns};
}

PackedMatrix pack(const StridedMatrix& b, float* memory, const sdk::Threads& threads) {
  constexpr int64_t kFloatsPerTask = 8192;
  const int64_t step = round_up(ceil_div(kFloatsPerTask, std::max<int64_t>(b.rows, 1)), panel_width());
  threads.parallel_for(ceil_div(b.columns, step), [&](int64_t task, int) {
    HWY_DYNAMIC_DISPATCH(pack_columns)(b, task * step, std::min(b.columns, (task + 1) * step), 0, b.rows,
                                       memory);
  });
  return {memory, b.rows, b.columns};
}

}  // namespace keel::cpu
#endif
