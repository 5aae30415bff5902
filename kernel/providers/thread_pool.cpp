#include "providers/thread_pool.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "error.hpp"
#include "providers/options.hpp"
#include "providers/system.hpp"

namespace keel::host {
namespace {

// Long enough to bridge the serial steps between a model's kernels; waking a sleeper takes about 50 us.
constexpr std::chrono::microseconds kSpinTime{500};
// More workers than this begin on a share together.
constexpr int kMaxShares = 64;

class Job {
 public:
  Job(int threads, int64_t count, keel_task_fn task, void* user)
      : task_(task), user_(user), share_count_(std::min(threads, kMaxShares)) {
    const int64_t each = count / share_count_;
    const int64_t extra = count % share_count_;
    for (int64_t i = 0, begin = 0; i < share_count_; ++i) {
      shares_[i].next = begin;
      shares_[i].end = begin += each + (i < extra);
    }
  }

  void work(int worker) noexcept {
    for (int i = 0; i < share_count_; ++i) {
      Share& share = shares_[(worker + i) % share_count_];
      const std::atomic_ref next(share.next);
      while (next.load(std::memory_order_relaxed) < share.end &&
             code_.load(std::memory_order_relaxed) == KEEL_OK) {
        const int64_t index = next.fetch_add(1, std::memory_order_relaxed);
        if (index >= share.end) break;
        const keel_code code = task_(user_, index, worker);
        keel_code none = KEEL_OK;
        if (code != KEEL_OK && code_.compare_exchange_strong(none, code))
          guard([&] { error_ = take_error(code); });
      }
    }
  }

  keel_code result() const { return code_ == KEEL_OK ? KEEL_OK : set_last_error(code_, error_.c_str()); }

  // Workers that were offered the job, and have neither finished nor been called off.
  std::atomic<int> pending = 0;

 private:
  struct alignas(64) Share {
    int64_t next, end;
  };

  keel_task_fn task_;
  void* user_;
  int share_count_;
  std::atomic<keel_code> code_ = KEEL_OK;
  std::string error_;
  Share shares_[kMaxShares];
};

// Spins until `done()`, or for kSpinTime. Yielding now and then keeps an oversubscribed machine moving.
template <class Done>
bool spin_until(const Done& done) {
  std::chrono::steady_clock::time_point deadline;
  for (int round = 0;; ++round) {
    for (int i = 0; i < 256; ++i) {
      if (done()) return true;
      spin_pause();
    }
    const auto now = std::chrono::steady_clock::now();
    if (round == 0) deadline = now + kSpinTime;
    if (now > deadline) return false;
    if (round > 1) std::this_thread::yield();
  }
}

class alignas(64) Worker {
 public:
  // False if the worker has other work.
  bool offer(Job& job, int number) {
    Job* idle = nullptr;
    if (mailbox_.load(std::memory_order_relaxed) || !mailbox_.compare_exchange_strong(idle, busy()))
      return false;
    number_ = number;
    job.pending.fetch_add(1, std::memory_order_relaxed);
    mailbox_.store(&job);
    if (asleep_.load()) {
      const std::lock_guard lock(mutex_);
      wake_elsewhere(thread_, wake_);
    }
    return true;
  }

  // Takes the job back if the worker has not begun it, so that nobody waits for a thread to wake.
  void call_off(Job& job) {
    Job* offered = &job;
    if (mailbox_.load(std::memory_order_relaxed) == &job &&
        mailbox_.compare_exchange_strong(offered, nullptr)) {
      job.pending.fetch_sub(1, std::memory_order_relaxed);
    }
  }

 private:
  Job* busy() { return reinterpret_cast<Job*>(this); }

  [[noreturn]] void serve() {
    for (;;) {
      Job* job = nullptr;
      const auto has_mail = [&] { return (job = mailbox_.load()) && job != busy(); };
      if (!spin_until(has_mail)) {
        // One wake-up is enough to spin again, even if that offer has been called off since.
        std::unique_lock lock(mutex_);
        asleep_.store(true);
        if (!has_mail()) wake_.wait(lock);
        asleep_.store(false);
      } else if (mailbox_.compare_exchange_strong(job, busy())) {
        job->work(number_);
        mailbox_.store(nullptr, std::memory_order_release);
        job->pending.fetch_sub(1, std::memory_order_release);
      }
    }
  }

  std::atomic<Job*> mailbox_ = nullptr;
  int number_ = 0;
  std::atomic<bool> asleep_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::thread thread_{[this] { serve(); }};  // last, as it uses the others at once
};

// Never destroyed, because its threads never end. A forked child has none of them, and starts anew.
struct Pool {
  static Pool& instance() {
    static Pool* current = [] {
      after_fork([] { current = new Pool; });
      return new Pool;
    }();
    return *current;
  }

  std::span<Worker* const> at_least(int wanted) {
    if (count.load(std::memory_order_acquire) < wanted) {
      // With fewer threads than were asked for, the work still gets done.
      guard([&] {
        const std::lock_guard lock(mutex);
        for (; count < wanted; ++count) workers[count] = new Worker;
      });
    }
    return {workers.data(), static_cast<size_t>(count.load(std::memory_order_acquire))};
  }

  std::mutex mutex;
  std::atomic<int> count = 0;
  std::array<Worker*, kMaxThreads> workers{};
};

}  // namespace

keel_code parallel_for(int threads, int64_t count, keel_task_fn task, void* user) noexcept {
  if (count <= 0) return KEEL_OK;
  threads = static_cast<int>(std::min<int64_t>(threads, count));
  Job job(threads, count, task, user);
  const auto workers = Pool::instance().at_least(threads - 1);
  size_t asked = 0;
  for (int number = 1; number < threads && asked < workers.size();)
    number += workers[asked++]->offer(job, number);
  job.work(0);
  for (Worker* worker : workers.first(asked)) worker->call_off(job);
  while (!spin_until([&] { return job.pending.load(std::memory_order_acquire) == 0; })) {
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  return job.result();
}

}  // namespace keel::host
