// Concat and Split.
#include "movement/parts.hpp"

#include <algorithm>

#include "movement/plane.hpp"
#include "movement/tiling.hpp"
#include "operator.hpp"

namespace keel::cpu {
namespace {

// The whole is visited in order, so that parts of a few bytes a row share its cache lines.
void copy_parts(const Parts& layout, RawTensors parts, Tensor whole, bool join, const Threads& threads) {
  if (parts.empty()) return;
  const int64_t row_bytes = layout.ends.back();
  // Long rows of many short parts are cut into tall boxes, or each call would copy only a few bytes.
  const bool tall = row_bytes > 4096 && row_bytes < 512 * std::ssize(parts);
  Tiling(1, layout.rows, row_bytes, 1, tall).for_each(threads, [&](const Tiling::Box& box) {
    size_t i = std::ranges::upper_bound(layout.ends, box.columns.begin) - layout.ends.begin();
    for (int64_t column = box.columns.begin; column < box.columns.end; column = layout.ends[i++]) {
      const int64_t first = i == 0 ? 0 : layout.ends[i - 1];
      const int64_t width = layout.ends[i] - first;
      if (!parts[i] || width == 0) continue;
      const int64_t bytes = std::min(layout.ends[i], box.columns.end) - column;
      std::byte* in_part = Tensor(parts[i]).data<std::byte>() + box.rows.begin * width + (column - first);
      std::byte* in_whole = whole.data<std::byte>() + box.rows.begin * row_bytes + column;
      join ? copy_plane(in_part, in_whole, bytes, {}, {box.rows.size(), width, row_bytes})
           : copy_plane(in_whole, in_part, bytes, {}, {box.rows.size(), row_bytes, width});
    }
  });
}

struct Concat : ConcatRule {
  explicit Concat(const Node& node) : ConcatRule(node) {}
  void run(const Parts& layout, Frame& frame) const {
    join_parts(layout, {frame.raw()->inputs, frame.input_count()}, frame.output(0), frame.threads());
  }
};

struct Split : SplitRule {
  explicit Split(Setup& node) : SplitRule(node) {}
  void run(const Parts& layout, Frame& frame) const {
    split_parts(layout, frame.input(0), {frame.raw()->outputs, frame.output_count()}, frame.threads());
  }
};

const Register<Concat> kConcat({"Concat", kWholeBytes});
const Register<Split> kSplit({"Split", kWholeBytes});

}  // namespace

void join_parts(const Parts& layout, RawTensors parts, Tensor whole, const Threads& threads) {
  copy_parts(layout, parts, whole, true, threads);
}

void split_parts(const Parts& layout, Tensor whole, RawTensors parts, const Threads& threads) {
  copy_parts(layout, parts, whole, false, threads);
}

}  // namespace keel::cpu
