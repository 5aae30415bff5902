// Checks of a provider's allocator, data transfer and streams.
#include <keel/plugin.h>

#include <random>

#include "check/provider_checks.hpp"
#include "error.hpp"

namespace keel::command {
namespace {

// Around the widths of words, pages and staging buffers.
constexpr size_t kSizes[] = {1, 3, 64, 255, 4097, 65537, (size_t{1} << 21) + 5};

Bytes noise(size_t size, unsigned seed) {
  std::minstd_rand random(seed);
  Bytes bytes(size);
  for (uint8_t& byte : bytes) byte = random() >> 8;
  return bytes;
}

void expect_same(const Bytes& actual, const Bytes& expected, std::string_view what) {
  const auto wrong = std::ranges::mismatch(actual, expected).in1;
  if (wrong != actual.end()) fail("{}, byte {} of {} is wrong", what, wrong - actual.begin(), actual.size());
}

// Device memory.
struct Block {
  Block(const Allocator& allocator, size_t size)
      : all(allocator.create_value(DType::kUint8, {static_cast<int64_t>(size)})) {}
  Value part(size_t offset, size_t size) const { return bytes_at(all.data(), offset, size, all.space()); }

  Value all;
};

void check_copies_of(size_t size, Subject& subject) {
  constexpr size_t kBefore = 3, kAround = 67;
  const Runtime& runtime = subject.runtime();
  const Block first(subject.allocator(), size + kAround), second(subject.allocator(), size + kAround);
  Bytes background = noise(size + kAround, 1), data = noise(size, 2), seen(size + kAround);
  Bytes expected = background;
  std::ranges::copy(data, expected.begin() + kBefore);
  const auto expect_in = [&](const Block& block, std::string_view what) {
    runtime.copy(block.all, bytes_of(seen));
    expect_same(seen, expected, what);
  };

  for (const Block* block : {&first, &second}) runtime.copy(bytes_of(background), block->all);
  runtime.copy(bytes_of(data), first.part(kBefore, size));
  expect_in(first, "after a copy from the host into the middle of a block, and of the block back");
  runtime.copy(first.part(kBefore, size), second.part(kBefore, size));
  expect_in(second, "after a copy within the device");
  seen = background;
  runtime.copy(second.part(kBefore, size), bytes_at(seen.data(), kBefore, size));
  expect_same(seen, expected, "after a copy into the middle of a buffer on the host");
}

// Each round overwrites what the one before is still to read, and nothing waits until the end.
void check_order_of(size_t size, Subject& subject) {
  constexpr unsigned kRounds = 4;
  const Runtime& runtime = subject.runtime();
  const Block first(subject.allocator(), size), second(subject.allocator(), size);
  std::vector<Bytes> sent, received(kRounds, Bytes(size));
  for (unsigned round = 1; round <= kRounds; ++round) sent.push_back(noise(size, round));
  const std::optional<Stream> stream = subject.stream_of(runtime);
  if (!stream) throw NotApplicable();
  for (unsigned round = 0; round < kRounds; ++round) {
    runtime.copy(bytes_of(sent[round]), first.all, stream->raw());
    runtime.copy(first.all, second.all, stream->raw());
    runtime.copy(second.all, bytes_of(received[round]), stream->raw());
  }
  stream->synchronize();
  for (unsigned round = 0; round < kRounds; ++round)
    expect_same(received[round], sent[round], "after copies to the device, within it and back on one stream");
}

int64_t in_use(const Allocator& allocator) {
  auto stats = allocator.stats();
  if (stats["InUse"] < 0 || stats["InUse"] > stats["MaxInUse"] || stats["InUse"] > stats["TotalAllocated"]) {
    fail("InUse is {}, which does not go with MaxInUse of {} and TotalAllocated of {}", stats["InUse"],
         stats["MaxInUse"], stats["TotalAllocated"]);
  }
  return stats["InUse"];
}

void check_balance(const Allocator& allocator) {
  const int64_t before = in_use(allocator), count = allocator.stats()["NumAllocs"];
  std::map<uintptr_t, std::pair<void*, size_t>> blocks;
  int64_t asked = 0;
  for (const size_t size : kSizes) {
    void* memory = allocator.allocate(size);
    const auto address = reinterpret_cast<uintptr_t>(memory);
    if (address % KEEL_ALIGNMENT != 0) fail("a block of {} bytes is not aligned to {}", size, KEEL_ALIGNMENT);
    for (const auto& [start, other] : blocks) {
      if (address < start + other.second && start < address + size) fail("two live blocks overlap");
    }
    blocks[address] = {memory, size};
    asked += size;
    if (const int64_t growth = in_use(allocator) - before; growth < asked)
      fail("InUse grew by {} when {} bytes were allocated", growth, asked);
  }
  if (const int64_t growth = allocator.stats()["NumAllocs"] - count; growth != std::ssize(kSizes))
    fail("NumAllocs grew by {} in {} allocations", growth, std::size(kSizes));
  for (const auto& [start, block] : blocks) allocator.free(block.first);
  allocator.trim();
  if (const int64_t after = in_use(allocator); after != before)
    fail("InUse was {}, and is {} after all new blocks were freed", before, after);
}

}  // namespace

void check_transfers(Subject& subject, const Log& log) {
  for (const size_t size : kSizes) {
    log.check("transfers", fmt::format("{} bytes", size), [&] {
      // Within host memory, only cpu's transfer is ever used.
      if (subject.space().is_host() && subject.name() != "cpu") throw NotApplicable();
      check_copies_of(size, subject);
    });
  }
}

void check_streams(Subject& subject, const Log& log) {
  for (const size_t size : kSizes)
    log.check("streams", fmt::format("copies of {} bytes", size), [&] { check_order_of(size, subject); });
}

void check_allocator(Subject& subject, const Log& log) {
  log.check("statistics", "allocating and freeing", [&] { check_balance(subject.allocator()); });
  log.check("allocations", "more than any device has", [&] {
    const Allocator allocator = subject.allocator();
    const int64_t before = in_use(allocator);
    void* memory = nullptr;
    const keel_code code = keel_allocator_allocate(allocator.raw(), size_t{1} << 58, &memory);
    if (code == KEEL_OK) fail("allocating 256 PiB reports success");
    if (code != KEEL_OUT_OF_MEMORY) fail("the code is not KEEL_OUT_OF_MEMORY: {}", keel_last_error());
    if (in_use(allocator) != before) fail("the failed allocation changed InUse");
    allocator.free(allocator.allocate(1));
  });
}

}  // namespace keel::command
