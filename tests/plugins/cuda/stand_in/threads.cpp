// Runs a block's threads as coroutines, each until it ends or reaches a barrier.
#include <ucontext.h>

#include <memory>
#include <vector>

#include "stand_in.hpp"

namespace stand_in {
namespace {

constexpr unsigned kWarp = 32, kMostThreads = 1024;
constexpr size_t kStackBytes = 64 << 10;

struct Barrier {
  unsigned arrived = 0, generation = 0;
};

struct Fiber {
  ucontext_t context;
  std::unique_ptr<char[]> stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
  const Barrier* waits_at = nullptr;
  unsigned generation = 0;
};

// The stand-in's lock lets only one block run at a time.
struct {
  StandInMachine machine;
  const StandInKernel* kernel;
  const void* parameters;
  unsigned size, started, ended, pauses;
  Barrier whole, warps[kMostThreads / kWarp];
  StandInSlot slots[2][kMostThreads];
  ucontext_t scheduler;
  Fiber* current;
} block;

unsigned thread_number() {
  return block.machine.thread.y * block.machine.block_size.x + block.machine.thread.x;
}

void await(const Barrier& at, unsigned generation) {
  const StandInIndex self = block.machine.thread;
  block.current->waits_at = &at;
  block.current->generation = generation;
  swapcontext(&block.current->context, &block.scheduler);
  block.machine.thread = self;
}

void barrier(bool warp_only) {
  Barrier& at = warp_only ? block.warps[thread_number() / kWarp] : block.whole;
  if (++at.arrived == (warp_only ? kWarp : block.size)) {
    at = {0, at.generation + 1};
    return;
  }
  await(at, at.generation);
}

void pause() {
  static const Barrier kOpen;
  expect(++block.pauses < 1U << 26, "a thread waits for something that never comes");
  await(kOpen, kOpen.generation + 1);
}

const StandInSlot* exchange(const StandInSlot& own) {
  const unsigned self = thread_number();
  auto& slots = block.slots[block.warps[self / kWarp].generation % 2];
  slots[self] = own;
  barrier(true);
  return &slots[self / kWarp * kWarp];
}

// A fiber takes one thread after another, so a kernel without barriers needs only one.
void take_threads() {
  for (; block.started < block.size; ++block.ended) {
    const unsigned number = block.started++, width = block.machine.block_size.x;
    block.machine.thread = {number % width, number / width};
    block.kernel->run(&block.machine, block.parameters);
  }
}

void resume(Fiber& fiber) {
  fiber.waits_at = nullptr;
  block.current = &fiber;
  swapcontext(&block.scheduler, &fiber.context);
}

void run_block() {
  static std::vector<Fiber> fibers(kMostThreads);
  size_t used = 0;
  for (block.started = block.ended = block.pauses = 0; block.started < block.size;) {
    Fiber& fiber = fibers[used++];
    getcontext(&fiber.context);
    fiber.context.uc_stack = {.ss_sp = fiber.stack.get(), .ss_size = kStackBytes};
    fiber.context.uc_link = &block.scheduler;
    makecontext(&fiber.context, take_threads, 0);
    resume(fiber);
  }
  while (block.ended < block.size) {
    bool moved = false;
    for (Fiber& fiber : std::span(fibers).first(used)) {
      if (!fiber.waits_at || fiber.waits_at->generation == fiber.generation) continue;
      resume(fiber);
      moved = true;
    }
    expect(moved, "every thread must reach a barrier or a shuffle");
  }
}

}  // namespace

void run_grid(const StandInKernel& kernel, unsigned blocks, StandInIndex block_size, unsigned shared_bytes,
              unsigned cluster, const void* parameters) {
  block.kernel = &kernel;
  block.parameters = parameters;
  block.size = block_size.x * block_size.y;
  expect(block.size <= kMostThreads, "a block has at most 1024 threads");
  expect(blocks % cluster == 0, "clusters must be whole");
  std::vector<char> shared;
  std::vector<std::vector<char>> kept(cluster, std::vector<char>(shared_bytes));
  std::vector<char*> neighbours(cluster);
  for (unsigned rank = 0; rank < cluster; ++rank) neighbours[rank] = kept[rank].data();
  for (unsigned first = 0; first < blocks; first += cluster) {
    for (unsigned turn = 0; turn < (cluster > 1 ? 2 * cluster : 1); ++turn) {
      shared.assign(shared_bytes, -1);  // NaN in every float type
      block.machine = {{},
                       {first + turn % cluster, 0},
                       block_size,
                       {blocks, 1},
                       barrier,
                       exchange,
                       shared.data(),
                       pause,
                       neighbours.data()};
      run_block();
      std::ranges::copy(shared, neighbours[turn % cluster]);
    }
  }
}

}  // namespace stand_in
