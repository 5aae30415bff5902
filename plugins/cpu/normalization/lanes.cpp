#include "normalization/lanes.hpp"

#include <algorithm>

#include "movement/short_rows.hpp"

namespace keel::cpu {
namespace {

// Elements that repay handing a task to another thread.
constexpr int64_t kTaskElements = 8192;
// Strided lanes go to a task in groups of this many: whole cache lines, and whole vectors.
constexpr int64_t kTaskColumns = 64;

void run_short_rows(const LaneLoops& loops, const float* x, float* y, int64_t rows, int64_t length) {
  ShortRows block(length);
  for (int64_t row = 0; row < rows; row += ShortRows::kMostRows) {
    const int64_t count = std::min(rows - row, ShortRows::kMostRows);
    block.read(x + row * length, count, length);
    loops.columns(block.columns, block.columns, count, length, ShortRows::kStride);
    block.write(y + row * length, count);
  }
}

}  // namespace

void run_lanes(const LaneLoops& loops, const Lanes& lanes, const Frame& frame) {
  const auto* x = frame.input(0).data<float>();
  auto* y = frame.output(0).data<float>();
  const int64_t length = lanes.length;
  const int64_t groups = ceil_div(lanes.inner, kTaskColumns);
  const int64_t grain = kTaskElements / (length * std::min(lanes.inner, kTaskColumns));
  frame.threads().parallel_ranges(lanes.outer * groups, grain, [&](int64_t begin, int64_t end) {
    if (lanes.inner == 1) {
      const int64_t start = begin * length;
      if (ShortRows::pay(lanes.outer, length))
        return run_short_rows(loops, x + start, y + start, end - begin, length);
      return loops.rows(x + start, y + start, end - begin, length);
    }
    for (int64_t group = begin; group < end; ++group) {
      const int64_t column = group % groups * kTaskColumns;
      const int64_t start = group / groups * length * lanes.inner + column;
      loops.columns(x + start, y + start, std::min(kTaskColumns, lanes.inner - column), length, lanes.inner);
    }
  });
}

}  // namespace keel::cpu
