// Packs lifetimes into one block of memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace keel::host {

// Alive from step `first` to step `last`, both included.
struct Block {
  size_t size;
  uint32_t first, last;
  size_t offset = 0;
};

struct ArenaSize {
  size_t bytes = 0;
  size_t peak_live_bytes = 0;  // what no packing could go below
};

// Gives offsets to blocks that are ordered by `first`: the best of placing them in that order, largest first,
// and a few variations on that.
ArenaSize assign_offsets(std::span<Block> blocks);

}  // namespace keel::host
