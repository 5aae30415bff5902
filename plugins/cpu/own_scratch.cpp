#include "own_scratch.hpp"

#include <memory>

namespace keel::cpu {

void* thread_scratch(size_t bytes) {
  // Only the pages that kernels touch become resident.
  struct alignas(KEEL_ALIGNMENT) Memory {
    char bytes[2 << 20];
  };
  if (bytes > sizeof(Memory)) return nullptr;
  thread_local const auto kMemory = std::make_unique_for_overwrite<Memory>();
  return kMemory.get();
}

}  // namespace keel::cpu
