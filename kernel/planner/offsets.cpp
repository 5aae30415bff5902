#include "planner/offsets.hpp"

#include <algorithm>
#include <map>
#include <memory_resource>
#include <numeric>
#include <queue>
#include <set>
#include <utility>
#include <vector>

namespace keel::host {
namespace {

// Largest-first takes quadratic time.
constexpr size_t kMostForLargestFirst = 4096;
constexpr int kMostTries = 12;

// Puts `block` in the tightest gap between those of `placed` that live at the same time, and inserts
// it there. `placed` is ordered by offset.
void place(Block& block, std::vector<Block>& placed) {
  size_t end = 0;
  size_t tightest = SIZE_MAX;
  for (const Block& other : placed) {
    if (other.last < block.first || other.first > block.last) continue;
    if (other.offset >= end + block.size && other.offset - end < tightest) {
      tightest = other.offset - end;
      block.offset = end;
    }
    end = std::max(end, other.offset + other.size);
  }
  if (tightest == SIZE_MAX) block.offset = end;
  placed.insert(std::ranges::upper_bound(placed, block.offset, {}, &Block::offset), block);
}

// The free parts of a memory without end. Each call takes logarithmic time.
class Gaps {
 public:
  // From the tightest gap, or else from the end.
  size_t take(size_t size) {
    const auto tightest = by_size_.lower_bound({size, 0});
    if (tightest == by_size_.end()) return std::exchange(end_, end_ + size);
    const auto [room, offset] = *tightest;
    remove(by_offset_.find(offset));
    if (room > size) add(offset + size, room - size);
    return offset;
  }

  void give_back(size_t begin, size_t end) {
    auto next = by_offset_.lower_bound(begin);
    if (next != by_offset_.end() && next->first == end) {
      end += next->second;
      remove(next++);
    }
    if (next != by_offset_.begin()) {
      if (const auto previous = std::prev(next); previous->first + previous->second == begin) {
        begin = previous->first;
        remove(previous);
      }
    }
    if (end == end_) {
      end_ = begin;
    } else {
      add(begin, end - begin);
    }
  }

 private:
  using Sizes = std::pmr::map<size_t, size_t>;

  void add(size_t offset, size_t size) {
    by_offset_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }
  void remove(Sizes::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    by_offset_.erase(gap);
  }

  std::pmr::monotonic_buffer_resource nodes_;
  Sizes by_offset_{&nodes_};
  std::pmr::set<std::pair<size_t, size_t>> by_size_{&nodes_};
  size_t end_ = 0;
};

ArenaSize place_in_order(std::span<Block> blocks) {
  const auto dies_later = [](const Block* a, const Block* b) { return a->last > b->last; };
  std::priority_queue<const Block*, std::vector<const Block*>, decltype(dies_later)> live;
  Gaps gaps;
  ArenaSize arena;
  size_t live_bytes = 0;
  for (Block& block : blocks) {
    block.offset = 0;
    if (block.size == 0) continue;
    for (; !live.empty() && live.top()->last < block.first; live.pop()) {
      gaps.give_back(live.top()->offset, live.top()->offset + live.top()->size);
      live_bytes -= live.top()->size;
    }
    block.offset = gaps.take(block.size);
    live.push(&block);
    arena.bytes = std::max(arena.bytes, block.offset + block.size);
    arena.peak_live_bytes = std::max(arena.peak_live_bytes, live_bytes += block.size);
  }
  return arena;
}

std::vector<uint32_t> largest_first(std::span<const Block> blocks) {
  std::vector<uint32_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](uint32_t a, uint32_t b) {
    return std::pair(blocks[b].size, a) < std::pair(blocks[a].size, b);
  });
  return order;
}

// Returns the arena's size, and moves the block that ends there to the front of `order`, for another try.
size_t place_as_listed(std::span<Block> blocks, std::vector<uint32_t>& order) {
  std::vector<Block> placed;
  placed.reserve(blocks.size());
  for (const uint32_t index : order) place(blocks[index], placed);
  const auto end_of = [&](uint32_t index) { return blocks[index].offset + blocks[index].size; };
  const auto highest = std::ranges::max_element(order, {}, end_of);
  std::rotate(order.begin(), highest, highest + 1);
  return end_of(order.front());
}

}  // namespace

ArenaSize assign_offsets(std::span<Block> blocks) {
  ArenaSize arena = place_in_order(blocks);
  if (arena.bytes == arena.peak_live_bytes || blocks.size() > kMostForLargestFirst) return arena;
  std::vector<Block> other(blocks.begin(), blocks.end());
  std::vector<uint32_t> order = largest_first(blocks);
  for (int tries = 0; tries < kMostTries; ++tries) {
    if (const size_t bytes = place_as_listed(other, order); bytes < arena.bytes) {
      std::ranges::copy(other, blocks.begin());
      arena.bytes = bytes;
    }
    // Another try takes time in the square of the blocks, which only much waste repays.
    const size_t waste = arena.bytes - arena.peak_live_bytes;
    if (waste < std::max(arena.bytes / 32, 4 * blocks.size() * blocks.size())) break;
  }
  return arena;
}

}  // namespace keel::host
