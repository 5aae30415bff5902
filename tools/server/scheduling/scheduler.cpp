#include "server/scheduling/scheduler.hpp"

#include <sched.h>

#include <atomic>

#include "server/metrics.hpp"
#include "server/refusal.hpp"

namespace keel::server {
namespace {

// A worker that wakes would otherwise push aside the event loop that woke it, once a request. With 64 clients
// of a small MLP on two processors, this raised 50,000 requests a second to 83,000.
void never_preempt_on_waking() {
#ifdef __linux__
  const sched_param none{};
  if (sched_getscheduler(0) == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &none);
#endif
}

}  // namespace

int64_t Scheduler::Batch::rows() const {
  int64_t rows = 0;
  for (const Job& job : jobs) rows += job.rows;
  return rows;
}

Scheduler::Scheduler(Session session, const Settings& settings, ModelMetrics& metrics)
    : session_(std::move(session)), outputs_(session_.outputs()), settings_(settings), metrics_(metrics) {
  try {
    threads_.emplace_back([this] { watch_deadlines(); });
    for (int i = 0; i < settings.workers; ++i) threads_.emplace_back([this] { work(); });
  } catch (...) {
    end_threads();
    throw;
  }
}

Scheduler::~Scheduler() { end_threads(); }

void Scheduler::end_threads() {
  {
    const std::lock_guard lock(mutex_);
    ending_ = true;
  }
  has_work_.notify_all();
  has_deadline_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Scheduler::submit(Job job) {
  job.queued = Clock::now();
  std::unique_lock lock(mutex_);
  if (waiting_jobs_ >= settings_.max_queue_length) {
    lock.unlock();
    job.finish(
        {}, std::make_exception_ptr(Refusal(503, "{} requests already wait for this model (max_queue_length)",
                                            settings_.max_queue_length)));
    return;
  }
  watch_until(job.deadline);
  enqueue(std::move(job));
  add_waiting(1);
}

// Each worker that finds more than it takes wakes the next.
void Scheduler::wake_workers() {
  std::unique_lock lock(mutex_);
  if (waiting_.empty()) return;
  lock.unlock();
  has_work_.notify_one();
}

void Scheduler::stop_delaying() {
  const std::lock_guard lock(mutex_);
  delays_ = false;
  has_work_.notify_all();
}

void Scheduler::add_waiting(int64_t change) {
  waiting_jobs_ += change;
  metrics_.add_waiting(change);
}

void Scheduler::watch_until(Clock::time_point deadline) {
  if (deadline >= next_deadline_) return;
  next_deadline_ = deadline;
  has_deadline_.notify_one();
}

void Scheduler::enqueue(Job job) {
  const bool shares = job.rows > 0 && job.rows < settings_.max_rows;
  const auto takes_it = [&](const Batch& batch) { return batch.is_open && can_join(batch.jobs[0], job); };
  auto batch = shares ? std::ranges::find_if(waiting_, takes_it) : waiting_.end();
  if (batch != waiting_.end() && batch->rows() + job.rows > settings_.max_rows) {
    batch->is_open = false;
    batch = waiting_.end();
  }
  if (batch == waiting_.end()) {
    Batch fresh{.due = job.queued + settings_.max_delay, .is_open = shares};
    fresh.jobs.push_back(std::move(job));
    waiting_.push_back(std::move(fresh));
    return;
  }
  batch->jobs.push_back(std::move(job));
  batch->is_open = batch->rows() < settings_.max_rows;
}

// The oldest batch that is full or due. It goes on growing until a worker is free to take it.
Scheduler::Batches::iterator Scheduler::await_batch(std::unique_lock<std::mutex>& lock) {
  while (!ending_) {
    if (waiting_.empty()) {
      has_work_.wait(lock);
      continue;
    }
    const Clock::time_point now = Clock::now();
    const auto ready = std::ranges::find_if(
        waiting_, [&](const Batch& batch) { return !batch.is_open || !delays_ || batch.due <= now; });
    if (ready != waiting_.end()) return ready;
    has_work_.wait_until(lock, Clock::time_point(waiting_.front().due));
  }
  return waiting_.end();
}

void Scheduler::work() {
  never_preempt_on_waking();
  std::unique_lock lock(mutex_);
  for (auto batch = await_batch(lock); batch != waiting_.end(); batch = await_batch(lock)) {
    running_.splice(running_.end(), waiting_, batch);
    add_waiting(-std::ssize(batch->jobs));
    if (batch->jobs.size() > 1) {
      batch->break_up = Clock::now() + settings_.longest_shared_run;
      watch_until(batch->break_up);
    }
    if (!waiting_.empty()) has_work_.notify_one();
    run(batch, lock);
  }
}

// A size that the model declares as fixed matches the batch's only by chance.
bool Scheduler::has_row_for_each(const Batch& batch, const std::vector<Value>& outputs) const {
  const int64_t rows = batch.rows();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& declared = std::ranges::find(outputs_, batch.jobs[0].outputs[i], &IoInfo::name)->shape;
    if (outputs[i].dims().empty() || outputs[i].dims()[0] != rows) return false;
    if (declared && !declared->empty() && declared->front() == rows) return false;
  }
  return true;
}

// Without the lock, this leaves each job's `finish` alone, which is all that the watcher changes.
void Scheduler::run(Batches::iterator batch, std::unique_lock<std::mutex>& lock) {
  lock.unlock();
  const std::vector<Job>& jobs = batch->jobs;
  const bool is_joined = jobs.size() > 1;
  const Clock::time_point start = Clock::now();
  std::vector<Value> outputs;
  std::vector<std::vector<Value>> parts;
  std::exception_ptr failure;
  try {
    RunOptions options;
    options.cancel = &batch->cancel;
    outputs = session_.run(is_joined ? join(jobs) : jobs[0].inputs, jobs[0].outputs, options);
    metrics_.ran(std::max<int64_t>(batch->rows(), 1), Clock::now() - start);
    if (is_joined && has_row_for_each(*batch, outputs)) parts = split(outputs, jobs);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }

  lock.lock();
  Batches done;
  done.splice(done.end(), running_, batch);
  if (is_joined && parts.empty()) return retry_apart(*batch);
  lock.unlock();
  for (size_t i = 0; i < jobs.size(); ++i) {
    metrics_.waited(start - jobs[i].queued);
    if (jobs[i].finish) jobs[i].finish(is_joined ? parts[i] : outputs, failure);
  }
  done.clear();
  lock.lock();
}

// So that only a request that is at fault fails. They have waited longest, and go first.
void Scheduler::retry_apart(Batch& batch) {
  metrics_.took_apart();
  const auto others = waiting_.begin();
  for (Job& job : batch.jobs) {
    if (!job.finish) continue;
    waiting_.emplace(others)->jobs.push_back(std::move(job));
    add_waiting(1);
  }
  has_work_.notify_all();
}

std::vector<Scheduler::Finish> Scheduler::take_late_jobs() {
  const Clock::time_point now = Clock::now();
  std::vector<Finish> late;
  next_deadline_ = Clock::time_point::max();
  for (Batches* batches : {&waiting_, &running_}) {
    for (Batch& batch : *batches) {
      for (Job& job : batch.jobs) {
        if (job.finish && job.deadline <= now) late.push_back(std::exchange(job.finish, nullptr));
        if (job.finish) next_deadline_ = std::min(next_deadline_, job.deadline);
      }
    }
  }
  const auto is_answered = [](const Job& job) { return !job.finish; };
  for (Batch& batch : waiting_) add_waiting(-static_cast<int64_t>(std::erase_if(batch.jobs, is_answered)));
  waiting_.remove_if([](const Batch& batch) { return batch.jobs.empty(); });
  for (Batch& batch : running_) {
    if (batch.break_up <= now || std::ranges::all_of(batch.jobs, is_answered)) {
      std::atomic_ref(batch.cancel) = 1;
    } else {
      next_deadline_ = std::min(next_deadline_, batch.break_up);
    }
  }
  return late;
}

// A thread of its own, since every worker may be in a run that only this can end.
void Scheduler::watch_deadlines() {
  const auto too_late =
      std::make_exception_ptr(Refusal(503, "the request was not answered in time (request_timeout)"));
  std::unique_lock lock(mutex_);
  while (!ending_) {
    if (const Clock::time_point next = next_deadline_; Clock::now() < next) {
      // Some standard libraries overflow on the largest time point, and then do not wait at all.
      has_deadline_.wait_until(lock, std::min(next, Clock::now() + std::chrono::hours(1)));
      continue;
    }
    const std::vector<Finish> late = take_late_jobs();
    lock.unlock();
    for (const Finish& finish : late) finish({}, too_late);
    lock.lock();
  }
}

}  // namespace keel::server
