// What a fuzz target defines, under libFuzzer's names.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <keel/keel.hpp>

extern "C" {
KEEL_EXPORT int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
// Optional: changes `data` in place, and returns its new size.
KEEL_EXPORT size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed);
// The driver's own change of bytes.
size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);
}

namespace keel::fuzz {

inline std::string_view as_text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

inline void insist(bool holds, std::string_view finding) {
  if (holds) return;
  std::fprintf(stderr, "finding: %s\n", std::string(finding).c_str());
  std::abort();
}

// Touches every byte, for the sanitizer to see.
inline void read_all(const Value& value) {
  const auto discard = [](void*, const char*, size_t) {};
  insist(keel_value_to_proto(value.raw(), "", discard, nullptr) == KEEL_OK, keel_last_error());
}

}  // namespace keel::fuzz
