#include "memory.hpp"

#include <sys/mman.h>

#include <cstring>
#include <map>
#include <mutex>

namespace keel::sim {
namespace {

// A multiple of every page size in use.
constexpr size_t kPage = size_t{64} << 10;

struct Block {
  keel_space space;
  size_t bytes;

  // Of each mapping. The contents follow the addresses.
  size_t length() const { return round_up(bytes, kPage); }
};

struct Blocks {
  std::mutex mutex;
  std::map<const char*, Block, std::greater<>> by_address;
};

// Never destroyed, because a static object of the program may hold a block until the very end.
Blocks& blocks() {
  static auto* all = new Blocks;
  return *all;
}

}  // namespace

void* map_block(const keel_space& space, size_t bytes) {
  const Block block{space, bytes};
  void* address = mmap(nullptr, 2 * block.length(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) raise(KEEL_OUT_OF_MEMORY, {"the system has no room for ", bytes, " bytes"});
  char* contents = static_cast<char*>(address) + block.length();
  if (mprotect(contents, block.length(), PROT_READ | PROT_WRITE) != 0) {
    munmap(address, 2 * block.length());
    raise(KEEL_OUT_OF_MEMORY, {"the system has no room for ", bytes, " bytes"});
  }
  // NaNs, so that reading what nothing has written shows in the result.
  std::memset(contents, 0xff, std::min(bytes, kPage));
  const std::lock_guard lock(blocks().mutex);
  try {
    blocks().by_address.emplace(static_cast<char*>(address), block);
  } catch (...) {
    munmap(address, 2 * block.length());
    throw;
  }
  return address;
}

void unmap_block(void* address) noexcept {
  const std::lock_guard lock(blocks().mutex);
  const auto entry = blocks().by_address.extract(static_cast<char*>(address));
  if (entry) munmap(address, 2 * entry.mapped().length());
}

void* reach(const Range& range) {
  auto* address = static_cast<char*>(const_cast<void*>(range.address));
  if (range.bytes == 0 || same(range.space, kHostSpace)) return address;
  const std::lock_guard lock(blocks().mutex);
  if (const auto below = blocks().by_address.lower_bound(address); below != blocks().by_address.end()) {
    const auto& [start, block] = *below;
    const size_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start);
    if (same(block.space, range.space) && offset <= block.bytes && range.bytes <= block.bytes - offset) {
      return address + block.length();
    }
  }
  raise(KEEL_DEVICE_ERROR,
        {"illegal address: ", range.bytes, " bytes are not within a live block of ", name_of(range.space)});
}

}  // namespace keel::sim
