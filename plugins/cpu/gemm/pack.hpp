// The right-hand matrix of a float32 product, laid out for the micro-kernel.
#pragma once

#include <cstdint>
#include <keel/sdk/threads.hpp>

namespace keel::cpu {

// A matrix in any layout: element (i, j) is data[i * row_stride + j * column_stride].
struct StridedMatrix {
  const float* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  StridedMatrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
};

// The lanes of the widest vector. Packed rows are padded with zeros to a multiple of this.
inline constexpr int64_t kColumnAlignment = 16;

using sdk::ceil_div;
using sdk::round_up;

// A view of panels of panel_width() columns, one after another, each row-major. The last may be narrower.
struct PackedMatrix {
  const float* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;  // not zero for a row-major matrix that is read where it lies
  bool in_strips = false;  // its panels are only as wide as a paired tile; see PairedWeights::cut_into_strips
};

// The columns of a panel under the instruction set in use: 8, 16 or 64.
int64_t panel_width();
// The last panel's width is a multiple of this.
int64_t vector_lanes();

// The floats that pack() writes.
constexpr int64_t packed_floats(int64_t rows, int64_t columns) {
  return rows * round_up(columns, kColumnAlignment);
}

// Packs `b` into `memory`, which holds packed_floats() and is 64-byte aligned. Fast when either stride is 1.
PackedMatrix pack(const StridedMatrix& b, float* memory);
PackedMatrix pack(const StridedMatrix& b, float* memory, const sdk::Threads& threads);

// Packs the part of a matrix of `rows` rows that starts at (row, column). The part's columns are whole
// panels, or reach to the end.
void pack_part(const StridedMatrix& part, int64_t row, int64_t column, int64_t rows, float* memory);
// Copies one column of a packed matrix to b.rows floats.
void unpack_column(const PackedMatrix& b, int64_t column, float* to);

// Whether a product can read `b` where it lies, which beats packing when few rows will multiply it.
constexpr bool usable_in_place(const StridedMatrix& b) {
  return b.column_stride == 1 && b.row_stride != 0 && b.columns % kColumnAlignment == 0;
}

constexpr PackedMatrix in_place(const StridedMatrix& b) { return {b.data, b.rows, b.columns, b.row_stride}; }

}  // namespace keel::cpu
