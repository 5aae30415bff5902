#include <cstring>
#include <keel/sdk/host_memory.hpp>

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace keel::sdk {
namespace {

constexpr size_t kMapFrom = size_t{32} << 10;

#ifdef _WIN32
void* map_pages(size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}
void unmap_pages(void* memory, size_t /*bytes*/) { VirtualFree(memory, 0, MEM_RELEASE); }
#else
constexpr size_t kHugePage = size_t{2} << 20;

size_t whole_pages(size_t bytes) { return round_up(bytes, sysconf(_SC_PAGESIZE)); }

// Blocks that can hold a huge page start on one: fewer faults at load, and fewer TLB misses after.
void* map_pages(size_t bytes) {
  const size_t length = whole_pages(bytes);
  const size_t slack = length >= kHugePage ? kHugePage : 0;
  void* mapped = mmap(nullptr, length + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  if (slack == 0) return mapped;
  const size_t head = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  char* memory = static_cast<char*>(mapped) + head;
  if (head > 0) munmap(mapped, head);
  munmap(memory + length, slack - head);
#ifdef MADV_HUGEPAGE
  madvise(memory, length, MADV_HUGEPAGE);
#endif
  return memory;
}

void unmap_pages(void* memory, size_t bytes) { munmap(memory, whole_pages(bytes)); }
#endif

}  // namespace

// Blocks share huge pages, once there are enough of them: small pages take eight times as long to fill, and
// weights stream from them a tenth slower. Each is still unmapped alone, which Windows does not allow.
void* HostAllocator::map_in_slab(size_t bytes) {
#ifndef _WIN32
  constexpr size_t kSlab = 32 * kHugePage;
  if (const size_t length = whole_pages(bytes); length < kSlab / 2 && mapped_bytes_ + length >= kHugePage) {
    const std::lock_guard lock(slab_mutex_);
    if (slab_.size() < length) {
      auto* fresh = static_cast<char*>(map_pages(kSlab));
      if (!fresh) return map_pages(bytes);
      if (!slab_.empty()) unmap_pages(slab_.data(), slab_.size());
      slab_ = {fresh, kSlab};
    }
    return std::exchange(slab_, slab_.subspan(length)).data();
  }
#endif
  return map_pages(bytes);
}

void HostAllocator::trim() noexcept {
  const std::lock_guard lock(slab_mutex_);
  if (!slab_.empty()) unmap_pages(slab_.data(), slab_.size());
  slab_ = {};
}

void* HostAllocator::allocate(size_t bytes) {
  if (bytes < kMapFrom) return operator new(bytes, std::align_val_t{KEEL_ALIGNMENT});
  void* memory = map_in_slab(bytes);
  if (!memory) raise(KEEL_OUT_OF_MEMORY, {"the system has no room for ", bytes, " bytes"});
  mapped_bytes_ += bytes;
  return memory;
}

void HostAllocator::free(void* memory, size_t bytes) noexcept {
  if (bytes < kMapFrom) return operator delete(memory, std::align_val_t{KEEL_ALIGNMENT});
  unmap_pages(memory, bytes);
  mapped_bytes_ -= bytes;
}

void HostAllocator::get_stats(const ReportStat& report) const { report("MappedBytes", mapped_bytes_); }

bool HostTransfer::can_copy(const keel_space& from, const keel_space& to) const noexcept {
  return same(from, kHostSpace) && same(to, kHostSpace);
}

void HostTransfer::copy(const keel_copy& copy, void* /*stream*/) {
  std::memmove(copy.to, copy.from, copy.bytes);
}

}  // namespace keel::sdk
