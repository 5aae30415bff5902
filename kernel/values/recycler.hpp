// One run context's values in one space. A value that is released, by any thread, comes back here with
// its memory, so a warm run needs neither the allocator nor a lock. Only this context reuses that
// memory, which keeps the reuse in its stream's order.
#pragma once

#include <array>

#include "values/allocator.hpp"

namespace keel::host {

class Recycler : public std::enable_shared_from_this<Recycler> {
 public:
  explicit Recycler(std::shared_ptr<Allocator> allocator) : allocator_(std::move(allocator)) {}

  // Any thread may call. False once the recycler is closed.
  bool take_back(keel_value* value) noexcept;

  // The rest is for the context's thread.
  // An undescribed tensor with at least `bytes` of memory.
  ValueRef acquire(size_t bytes);
  // One with no memory of its own.
  ValueRef acquire_view() { return acquire_class(0); }
  // Makes the same requests get the same addresses again, whatever order the values came back in.
  void put_in_order();

  // These free memory, so the stream must be idle.
  // After a run that had to allocate, frees what recent runs have not used.
  void end_run() noexcept;
  void trim() noexcept { free_older_than(UINT64_MAX); }
  void close() noexcept;

 private:
  // Eight sizes in each doubling, so that at most an eighth is wasted.
  static constexpr int kSteps = 8;
  static size_t class_of(size_t bytes);
  static size_t size_of_class(size_t size_class);

  ValueRef acquire_class(size_t size_class);
  void sort(keel_value* returned) noexcept;
  void free_older_than(uint64_t run) noexcept;

  std::shared_ptr<Allocator> allocator_;
  std::atomic<keel_value*> returned_ = nullptr;
  std::array<keel_value*, kSteps * 56> idle_{};
  std::vector<keel_value*> ordered_;  // kept for its capacity
  uint64_t run_ = 0;
  bool grew_ = false;
};

}  // namespace keel::host
