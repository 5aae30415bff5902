#include "device/memory.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <list>

namespace keel::cuda {
namespace {

using namespace sdk;

// Large enough to hide the cost of a call, and small enough that filling one overlaps sending the last.
constexpr size_t kChunkBytes = size_t{1} << 20;

// Borrows a chunk of pinned memory, through which ordinary host memory reaches the copy engine.
class Staging {
 public:
  explicit Staging(Gpu& gpu) : gpu_(gpu) {
    constexpr size_t kMostIdle = 32;
    {
      const std::scoped_lock lock(mutex());
      std::list<Chunk>& idle = pools()[&gpu];
      auto found = std::ranges::find_if(
          idle, [](const Chunk& chunk) { return driver().cuEventQuery(chunk.passed) == CUDA_SUCCESS; });
      if (idle.size() >= kMostIdle && found == idle.end()) found = idle.begin();
      if (found != idle.end()) held_.splice(held_.end(), idle, found);
    }
    if (!held_.empty()) {
      wait();
      return;
    }
    Chunk& chunk = held_.emplace_back(gpu.pinned(kChunkBytes));
    check_cuda(driver().cuEventCreate(&chunk.passed, CU_EVENT_DISABLE_TIMING), "create an event");
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() {
    const std::scoped_lock lock(mutex());
    std::list<Chunk>& idle = pools()[&gpu_];
    idle.splice(idle.end(), held_);
  }

  void* data() const { return held_.front().memory; }
  // The chunk is in use until `stream` has passed this point.
  void mark(CUstream stream) const {
    check_cuda(driver().cuEventRecord(held_.front().passed, stream), "record an event");
  }
  void wait() const { check_cuda(driver().cuEventSynchronize(held_.front().passed), "finish a copy"); }

 private:
  struct Chunk {
    void* memory;
    CUevent passed = nullptr;
  };

  static std::mutex& mutex() {
    static std::mutex only;
    return only;
  }
  static std::map<Gpu*, std::list<Chunk>>& pools() {
    static auto& by_gpu = *new std::map<Gpu*, std::list<Chunk>>;  // lasts as long as each Gpu
    return by_gpu;
  }

  Gpu& gpu_;
  std::list<Chunk> held_;
};

bool is_pinned(const void* memory) {
  CUpointer_attribute name = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;  // stays zero for memory that the driver does not know
  void* into = &type;
  check_cuda(driver().cuPointerGetAttributes(1, &name, &into, address_of(memory)), "look up an address");
  return type != 0;
}

void queue_copy(void* to, const void* from, size_t bytes, CUstream stream) {
  check_cuda(driver().cuMemcpyAsync(address_of(to), address_of(from), bytes, stream), "copy");
}

// The source has been read on return. The destination is written in the stream's order.
void stage_up(Gpu& gpu, char* to, const char* from, size_t bytes, CUstream stream) {
  for (size_t done = 0; done < bytes; done += kChunkBytes) {
    const size_t size = std::min(kChunkBytes, bytes - done);
    const Staging chunk(gpu);
    std::memcpy(chunk.data(), from + done, size);
    queue_copy(to + done, chunk.data(), size, stream);
    chunk.mark(stream);
  }
}

// Only this thread can write ordinary host memory, so it waits. One chunk arrives while another is emptied.
void stage_down(Gpu& gpu, char* to, const char* from, size_t bytes, CUstream stream) {
  const Staging chunks[] = {Staging(gpu), Staging(gpu)};
  const size_t count = (bytes + kChunkBytes - 1) / kChunkBytes;
  const auto size_of_part = [&](size_t part) { return std::min(kChunkBytes, bytes - part * kChunkBytes); };
  for (size_t part = 0; part <= count; ++part) {
    if (part < count) {
      queue_copy(chunks[part % 2].data(), from + part * kChunkBytes, size_of_part(part), stream);
      chunks[part % 2].mark(stream);
    }
    if (part == 0) continue;
    const size_t arrived = part - 1;
    chunks[arrived % 2].wait();
    std::memcpy(to + arrived * kChunkBytes, chunks[arrived % 2].data(), size_of_part(arrived));
  }
}

// To the driver, a null stream is the default one. A caller may have queued work there, so a copy that is
// wanted at once goes behind that.
void finish_at_once() { check_cuda(driver().cuStreamSynchronize(nullptr), "finish a copy"); }

}  // namespace

void* DeviceMemory::allocate(size_t bytes) {
  const Gpu::Current current(*device_.gpu);
  CUdeviceptr memory = 0;
  check_cuda(driver().cuMemAlloc(&memory, std::max<size_t>(bytes, 1)), "allocate device memory");
  return std::bit_cast<void*>(memory);
}

void DeviceMemory::free(void* memory, size_t /*bytes*/) noexcept {
  device_.gpu->release([&] { driver().cuMemFree(address_of(memory)); });
}

void DeviceMemory::get_stats(const ReportStat& report) const {
  if (!device_.gpu) return;
  const Gpu::Current current(*device_.gpu);
  size_t free = 0, total = 0;
  check_cuda(driver().cuMemGetInfo(&free, &total), "query the device's memory");
  report("DeviceFree", static_cast<int64_t>(free));
  report("DeviceTotal", static_cast<int64_t>(total));
  queues_.get_stats(report);
}

bool Transfer::can_copy(const keel_space& from, const keel_space& to) const noexcept {
  const auto reachable = [&](const keel_space& other) {
    return same(other, kHostSpace) || std::string_view(other.kind) == space_.kind;
  };
  return (same(from, space_) && reachable(to)) || (same(to, space_) && reachable(from));
}

void Transfer::copy(const keel_copy& copy, void* stream) {
  Gpu& gpu = *device_.gpu;
  const Gpu::Current current(gpu);
  auto* const queue = static_cast<CUstream>(stream);
  auto* to = static_cast<char*>(copy.to);
  const auto* from = static_cast<const char*>(copy.from);
  // One thread moves host memory at a fraction of the bus's speed.
  const auto in_pieces = [&](auto stage) {
    constexpr size_t kMostPieces = 8;
    const size_t most = std::min<size_t>(threads_.count(), kMostPieces);
    const size_t pieces = std::clamp<size_t>(copy.bytes / (kChunkBytes / 2), 1, most);
    const size_t step = round_up(copy.bytes / pieces + 1, 4096);
    threads_.parallel_for(static_cast<int64_t>(pieces), [&](int64_t piece, int /*worker*/) {
      const Gpu::Current on_worker(gpu);
      const size_t first = piece * step;
      stage(gpu, to + first, from + first, std::min(step, copy.bytes - first), queue);
    });
  };
  if (same(*copy.from_space, kHostSpace) && !is_pinned(from)) {
    in_pieces(stage_up);
  } else if (same(*copy.to_space, kHostSpace) && !is_pinned(to)) {
    in_pieces(stage_down);
  } else {
    queue_copy(to, from, copy.bytes, queue);
  }
  if (!stream) finish_at_once();
}

void upload(Gpu& gpu, void* to, const void* from, size_t bytes) {
  const Gpu::Current current(gpu);
  stage_up(gpu, static_cast<char*>(to), static_cast<const char*>(from), bytes, nullptr);
  finish_at_once();
}

}  // namespace keel::cuda
