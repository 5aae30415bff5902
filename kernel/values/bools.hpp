#pragma once

#include <cstdint>
#include <span>

namespace keel::host {

// A file may hold any nonzero byte for true, but kernels take only 1.
inline void make_bools(void* bytes, size_t count) {
  for (uint8_t& byte : std::span(static_cast<uint8_t*>(bytes), count)) byte = byte != 0 ? 1 : 0;
}

}  // namespace keel::host
