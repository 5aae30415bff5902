// Under AddressSanitizer, lets each kernel touch only its own inputs, outputs and workspace in the arena.
#pragma once

#include "planner/plan.hpp"
#include "values/poison.hpp"

namespace keel::host {

class ArenaPoison {
 public:
  // A null arena is left alone.
  ArenaPoison(const Segment& segment, const Plan& plan, const char* arena)
      : segment_(segment), plan_(plan), arena_(kPoisons ? arena : nullptr) {
    if (arena_) poison(arena_, plan_.arena.bytes);
  }
  ArenaPoison(const ArenaPoison&) = delete;
  ArenaPoison& operator=(const ArenaPoison&) = delete;
  ~ArenaPoison() {
    if (arena_) unpoison(arena_, plan_.arena.bytes);
  }

  void admit(const Plan::Call& call) {
    if (!arena_) return;
    if (admitted_) mark(*admitted_, poison);
    mark(call, unpoison);
    admitted_ = &call;
  }

 private:
  void mark(const Plan::Call& call, void (*change)(const void*, size_t)) const {
    const Step& step = segment_.steps[call.step];
    for (const auto slots : {segment_.inputs(step), segment_.outputs(step)}) {
      for (const SlotId slot : slots) {
        if (slot != kNoSlot && plan_.places[slot].root == Plan::kArena)
          change(arena_ + plan_.places[slot].offset, plan_.places[slot].bytes);
      }
    }
    change(arena_ + call.workspace, call.workspace_size);
  }

  const Segment& segment_;
  const Plan& plan_;
  const char* arena_;
  const Plan::Call* admitted_ = nullptr;
};

}  // namespace keel::host
