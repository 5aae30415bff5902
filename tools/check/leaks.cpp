#include "check/leaks.hpp"

#include "check/log.hpp"
#include "error.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace keel::command {
namespace {

size_t heap_in_use() {
#if __GLIBC__ == 2 && __GLIBC_MINOR__ >= 33
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
#else
  throw NotApplicable();
#endif
}

}  // namespace

void expect_no_leak(std::string_view what, int batch, const std::function<void()>& action) {
  // Caches fill and then stop, or are swept. The product of these two is more than the freed blocks that
  // malloc keeps for a thread, and counts as in use.
  constexpr size_t kRounds = 256, kLeastPerRound = 1024;
  action();
  const size_t start = heap_in_use();
  for (size_t round = 1; round <= kRounds; ++round) {
    for (int i = 0; i < batch; ++i) action();
    if (heap_in_use() < start + round * kLeastPerRound) return;
  }
  fail("the heap grows by about {} bytes with each {}", (heap_in_use() - start) / kRounds / batch, what);
}

}  // namespace keel::command
