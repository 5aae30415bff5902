// Scratch memory that stays with a thread, and so in its core's cache.
//
// A worker's part of the workspace lies elsewhere in the arena for each kernel, often where another core has
// just written. Taking those lines over costs a short kernel up to half of its time if the cores share no
// cache.
#pragma once

#include <keel/sdk/threads.hpp>

namespace keel::cpu {

// Null if that is more than a core would keep.
void* thread_scratch(size_t bytes);

// For a task of a parallel_for on `threads`: the thread's own memory, or else its `planned` part of the
// workspace. Every task of the same worker gets the same, which holds until the loop ends. A loop inside a
// task must run on one thread.
template <class T>
T* own_scratch(const sdk::Threads& threads, T* planned, size_t count) {
  void* own = threads.count() > 1 ? thread_scratch(count * sizeof(T)) : nullptr;
  return own ? static_cast<T*>(own) : planned;
}

}  // namespace keel::cpu
