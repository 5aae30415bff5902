#include "movement/strided_copy.hpp"

#include <algorithm>

namespace keel::cpu {
namespace {

// Longer runs stay a loop, so that threads can share one.
constexpr int64_t kLongestUnit = 4096;
// With units of a cache line or more, the order of reading no longer matters.
constexpr int64_t kCacheLine = 64;

}  // namespace

StridedCopy::StridedCopy(sdk::Shapes& shapes, const sdk::Walk& walk, int64_t element_size)
    : unit_(element_size), offset_(walk.offset() * element_size) {
  if (walk.empty() || walk.in_order()) return;
  std::span<CopyLoop> loops = shapes.allocate<CopyLoop>(walk.loops().size());
  int64_t bytes = element_size;
  for (size_t i = 0; i < loops.size(); ++i) {
    const auto [count, stride] = walk.loops()[loops.size() - 1 - i];
    loops[i] = {count, stride * element_size, bytes};
    bytes *= count;
  }
  const auto take_innermost = [&] {
    if (loops.empty()) return CopyLoop();
    return std::exchange(loops, loops.subspan(1))[0];
  };
  if (loops[0].from == unit_ && loops[0].count * unit_ <= kLongestUnit) unit_ *= take_innermost().count;
  columns_ = take_innermost();

  // If the columns lie far apart, the plane's rows are the loop that reads adjacent units.
  const auto adjacent = std::ranges::find(loops, unit_, &CopyLoop::from);
  const bool transposed =
      unit_ < kCacheLine && columns_.from > unit_ && adjacent != loops.end() &&
      columns_.from >= adjacent->count * unit_ &&
      (adjacent == loops.begin() || columns_.from >= kCacheLine || adjacent->count * unit_ >= 16);
  if (transposed) std::rotate(loops.begin(), adjacent, adjacent + 1);
  rows_ = take_innermost();
  outer_ = loops;
  int64_t planes = 1;
  for (const CopyLoop& loop : outer_) planes *= loop.count;
  tiling_ = Tiling(planes, rows_.count, columns_.count, unit_, transposed);
}

void StridedCopy::run(const std::byte* from, std::byte* to, const sdk::Threads& threads) const {
  tiling_.for_each(threads, [&](const Tiling::Box& box) { copy_box(from + offset_, to, box); });
}

void StridedCopy::copy_box(const std::byte* from, std::byte* to, const Tiling::Box& box) const {
  int64_t source = box.rows.begin * rows_.from + box.columns.begin * columns_.from;
  int64_t target = box.rows.begin * rows_.to + box.columns.begin * columns_.to;
  int64_t counters[sdk::Walk::kMaxLoops];
  int64_t rest = box.planes.begin;
  for (size_t i = 0; i < outer_.size(); ++i) {
    counters[i] = rest % outer_[i].count;
    rest /= outer_[i].count;
    source += counters[i] * outer_[i].from;
    target += counters[i] * outer_[i].to;
  }
  // Many tiny planes are faster a row of each at a time.
  if (outer_.size() == 1 && box.rows.size() * box.columns.size() <= 32 &&
      box.planes.size() > 4 * box.rows.size()) {
    for (int64_t row = 0; row < box.rows.size(); ++row, source += rows_.from, target += rows_.to) {
      copy_plane(from + source, to + target, unit_, {box.planes.size(), outer_[0].from, outer_[0].to},
                 {box.columns.size(), columns_.from, columns_.to});
    }
    return;
  }
  for (int64_t plane = box.planes.begin; plane < box.planes.end; ++plane) {
    copy_plane(from + source, to + target, unit_, {box.rows.size(), rows_.from, rows_.to},
               {box.columns.size(), columns_.from, columns_.to});
    for (size_t i = 0; i < outer_.size(); ++i) {
      source += outer_[i].from;
      target += outer_[i].to;
      if (++counters[i] < outer_[i].count) break;
      counters[i] = 0;
      source -= outer_[i].count * outer_[i].from;
      target -= outer_[i].count * outer_[i].to;
    }
  }
}

}  // namespace keel::cpu
