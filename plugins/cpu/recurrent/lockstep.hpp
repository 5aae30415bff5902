#pragma once

#include <hwy/cache_control.h>

#include <atomic>
#include <keel/sdk/stages.hpp>
#include <thread>

namespace keel::cpu {

// Runs rounds of the same few tasks, each round after the one before it. A task stays on one thread, and so
// in one cache, and a round ends with one cache line's transfer, where a parallel_for of its own would take
// several. No thread waits for another to arrive: it does that one's tasks instead.
class Lockstep {
 public:
  static size_t bytes(int64_t tasks) { return tasks * sizeof(Progress); }

  Lockstep(void* memory, int64_t tasks) : tasks_(static_cast<Progress*>(memory), tasks) {
    for (Progress& task : tasks_) new (&task) Progress;
  }

  // Calls `body(round, task, await)`, which must not throw. It may start once its own task's previous round
  // is done, which hides the transfer, and must call await() to wait for the other tasks'.
  template <class Body>
  void run(const sdk::Frame& frame, int64_t rounds, const Body& body) const {
    const int64_t count = std::ssize(tasks_);
    const int64_t workers = std::min<int64_t>(count, frame.threads().count());
    frame.threads().parallel_for(workers, [&](int64_t worker, int) {
      const int64_t own = worker * count / workers;
      for (int64_t round = tasks_[own].state.load(std::memory_order_acquire) / 2; round < rounds; ++round) {
        if (round % 64 == 63) frame.check_cancelled();
        const auto await = [&] {
          for (const Progress& task : tasks_) task.await(round);
        };
        const auto attempt = [&](int64_t task) {
          if (!tasks_[task].claim(round)) return false;
          body(round, task, await);
          tasks_[task].state.store(2 * round + 2, std::memory_order_release);
          return true;
        };
        if (!attempt(own)) await();
        for (int64_t i = 0; i < count; ++i) attempt(own + i < count ? own + i : own + i - count);
      }
    });
  }

 private:
  struct alignas(KEEL_ALIGNMENT) Progress {
    std::atomic<int64_t> state = 0;  // twice the rounds that are done, plus one while a thread is at work

    bool claim(int64_t round) {
      int64_t idle = 2 * round;
      return state.load(std::memory_order_relaxed) == idle && state.compare_exchange_strong(idle, idle + 1);
    }

    // Until the rounds before `round` are done. Yielding keeps an oversubscribed machine moving.
    void await(int64_t round) const {
      for (uint32_t spins = 1; state.load(std::memory_order_acquire) < 2 * round; ++spins) {
        spins % 1024 == 0 ? std::this_thread::yield() : hwy::Pause();
      }
    }
  };

  std::span<Progress> tasks_;
};

}  // namespace keel::cpu
