#pragma once

namespace keel::cpu {

// Fetches a cache line as its only owner, so that a store need not ask other cores again.
inline void prefetch_to_write(const void* address) {
#if defined(__x86_64__) && defined(__GNUC__)
  // The built-in gives an ordinary prefetch unless the target names this instruction, which Highway's do not.
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace keel::cpu
