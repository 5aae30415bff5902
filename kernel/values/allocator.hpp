// The host's one arena: it wraps a provider's raw memory, reuses freed blocks, and keeps the statistics.
#pragma once

#include <map>
#include <mutex>
#include <unordered_map>

#include "values/value.hpp"

namespace keel::host {

class Allocator {
 public:
  // A `limit` of -1 is none.
  Allocator(std::string name, Space space, const keel_raw_allocator& raw, int64_t limit);
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  // Frees whatever is still allocated.
  ~Allocator();

  const std::string& name() const { return name_; }
  Space space() const { return space_; }
  int64_t limit() const { return limit_; }

  void* allocate(size_t bytes) { return take(bytes, false); }
  // For what lives as long as a session: exactly sized, and never kept for reuse.
  void* reserve(size_t bytes) { return take(bytes, true); }
  // False if `memory` is not one of this allocator's live blocks.
  bool free(void* memory) noexcept;

  void trim() noexcept;
  void reset_peak() noexcept;
  int64_t reserved_bytes() const;
  std::vector<std::pair<std::string, int64_t>> stats() const;

 private:
  struct Block {
    int64_t size;
    bool reserved;
  };

  void* take(size_t bytes, bool reserved);
  void* extend(int64_t size);
  void shrink_to(int64_t total) noexcept;
  void give_back(void* memory, int64_t size) noexcept;
  size_t red_zone() const;

  std::string name_;
  Space space_;
  keel_raw_allocator raw_;
  int64_t limit_;

  mutable std::mutex mutex_;
  std::unordered_map<void*, Block> live_;
  std::multimap<int64_t, void*> idle_;
  int64_t in_use_ = 0, total_ = 0, reserved_ = 0, max_in_use_ = 0, max_size_ = 0;
  int64_t allocations_ = 0, reserves_ = 0, extensions_ = 0, shrinkages_ = 0;
};

// Calls `allocate`; if that runs out of memory, calls `make_room` and tries once more.
template <class Allocate, class MakeRoom>
auto retry_after(const Allocate& allocate, const MakeRoom& make_room) {
  try {
    return allocate();
  } catch (const Error& error) {
    if (error.code() != KEEL_OUT_OF_MEMORY) throw;
  }
  make_room();
  return allocate();
}

// An uninitialised tensor, which keeps `allocator` alive. Strings start empty.
ValueRef allocate_tensor(const std::shared_ptr<Allocator>& allocator, DType dtype, Ints dims,
                         bool reserve = false);

}  // namespace keel::host
