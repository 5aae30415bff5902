// One model's queue, and the threads that run it.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "server/scheduling/batch.hpp"

namespace keel::server {

class ModelMetrics;

class Scheduler {
 public:
  struct Settings {
    int workers = 1;
    int64_t max_queue_length = 1;
    int64_t max_rows = 0;  // of a batch
    Clock::duration max_delay{};
    // A run of several jobs is cancelled after this, since one of them may be holding up the rest.
    Clock::duration longest_shared_run{};
  };

  Scheduler(Session session, const Settings& settings, ModelMetrics& metrics);
  // Every job must have been finished.
  ~Scheduler();

  // Finishes the job exactly once, on any thread: at once if the queue is full, and at its deadline at the
  // latest.
  void submit(Job job);
  // Must follow submit(). One call serves for any number of jobs.
  void wake_workers();
  // From now on, no job waits for others to join it.
  void stop_delaying();

 private:
  using Finish = decltype(Job::finish);

  struct Batch {
    std::vector<Job> jobs;
    Clock::time_point due;  // when it stops waiting for more
    Clock::time_point break_up = Clock::time_point::max();
    bool is_open = false;
    int32_t cancel = 0;

    int64_t rows() const;
  };
  using Batches = std::list<Batch>;

  // These want the lock held.
  void enqueue(Job job);
  Batches::iterator await_batch(std::unique_lock<std::mutex>& lock);
  void retry_apart(Batch& batch);
  std::vector<Finish> take_late_jobs();
  void add_waiting(int64_t change);
  void watch_until(Clock::time_point deadline);

  void work();
  bool has_row_for_each(const Batch& batch, const std::vector<Value>& outputs) const;
  void run(Batches::iterator batch, std::unique_lock<std::mutex>& lock);
  void watch_deadlines();
  void end_threads();

  const Session session_;
  const std::vector<IoInfo> outputs_;
  const Settings settings_;
  ModelMetrics& metrics_;

  std::mutex mutex_;
  std::condition_variable has_work_, has_deadline_;
  Batches waiting_, running_;
  int64_t waiting_jobs_ = 0;
  Clock::time_point next_deadline_ = Clock::time_point::max();
  bool delays_ = true;
  bool ending_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace keel::server
