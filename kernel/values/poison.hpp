// Shows AddressSanitizer which bytes of the memory that the host reuses are in use. Without it, these do
// nothing.
#pragma once

#include <cstddef>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace keel::host {

#ifdef __SANITIZE_ADDRESS__
inline constexpr bool kPoisons = true;
inline void poison(const void* memory, size_t bytes) { __asan_poison_memory_region(memory, bytes); }
inline void unpoison(const void* memory, size_t bytes) { __asan_unpoison_memory_region(memory, bytes); }
#else
inline constexpr bool kPoisons = false;
inline void poison(const void* /*memory*/, size_t /*bytes*/) {}
inline void unpoison(const void* /*memory*/, size_t /*bytes*/) {}
#endif

// Leaves only the first `used` bytes of a block accessible.
inline void poison_past(const void* block, size_t used, size_t size) {
  unpoison(block, used);
  poison(static_cast<const char*>(block) + used, size - used);
}

}  // namespace keel::host
