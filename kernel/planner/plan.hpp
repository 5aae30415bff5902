// A plan: one segment prepared for one set of shapes. It is immutable, and shared between runs.
#pragma once

#include <memory_resource>

#include "planner/offsets.hpp"
#include "planner/segment.hpp"

namespace keel::host {

struct Plan {
  static constexpr int8_t kAnyAxis = -1, kNoAxis = -2;

  // Where a slot's bytes are: `offset` into the memory of slot `root`, or into the arena.
  struct Place {
    const int64_t* dims = nullptr;
    int32_t rank = 0;
    SlotId root = kNoSlot;
    bool whole = false;  // it is its buffer's `whole`
    bool is_view = false;
    int8_t room_axis = kAnyAxis;  // along which its memory may have room
    int8_t extend_axis = 0;
    uint32_t may_overwrite = 0;  // as its kernel stated
    SlotId extends = kNoSlot;    // likewise
    SlotId shares = kNoSlot;     // the input that it is a view of, or overwrites
    size_t offset = 0;
    size_t bytes = 0;
    void* data = nullptr;  // of a formula's result, which the plan itself holds

    Ints shape() const { return {dims, static_cast<size_t>(rank)}; }
  };
  static constexpr SlotId kArena = kNoSlot - 1;

  // Memory that outlives the segment, and so is a value of its own.
  struct Buffer {
    SlotId root;
    const Export* whole = nullptr;  // an export that is exactly this memory, if there is one
    bool may_grow = false;          // it may lie in a room, with the import that it extends
  };

  // A step that has something to do.
  struct Call {
    keel_code (*run)(const void* self, const void* prepared, const keel_frame* frame);
    const void* self;
    const void* prepared;
    uint32_t step;
    size_t workspace;  // its offset in the arena
    size_t workspace_size;
  };

  Plan() = default;
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  ~Plan();

  std::shared_ptr<const Plan> base;  // of a revision, which shares its dims and prepared states
  PlanKey key;
  std::vector<Place> places;
  std::vector<Buffer> buffers;
  std::vector<SlotId> views;  // slots in memory other than the arena's and their own
  std::vector<Call> calls;
  ArenaSize arena;
  uint32_t unrevised = 0;  // plans in a row, up to this one, that had a base and were not revisions

  std::pmr::monotonic_buffer_resource memory;
  std::vector<std::pair<void (*)(void*), void*>> releases;
};

// In both, `tensors` has one entry for each slot, of which only the imports are read.
void write_key(const Segment& segment, std::span<const keel_tensor> tensors, PlanKey& key);
// From the segment's cache, or else by preparing its kernels: if there is a `recent` plan, perhaps only some.
std::shared_ptr<const Plan> find_plan(const Segment& segment, std::span<const keel_tensor> tensors,
                                      const PlanKey& key, const std::shared_ptr<const Plan>& recent = {});

// For keel_host.
void* plan_memory(keel_shapes& shapes, size_t bytes);

}  // namespace keel::host
