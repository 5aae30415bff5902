#include "check/children.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <list>

#include "error.hpp"

namespace keel::command {
namespace {

using Clock = std::chrono::steady_clock;

// A plugin that hangs or crashes on every case must not take hours to say so.
constexpr int kMostHangs = 3;
constexpr int kMostCrashes = 50;
constexpr int kPollMilliseconds = 100;

struct Child {
  pid_t pid;
  int pipe;
  size_t task;
  Record current{Record::kBegin, "loading", "start"};
  bool finished = false;  // it is about to exit by design
  std::string unread;
  double silent = 0;  // seconds
};

class Supervisor {
 public:
  Supervisor(const std::vector<Task>& tasks, const Task& finish, const Supervision& supervision)
      : tasks_(tasks), finish_(finish), supervision_(supervision) {}

  std::vector<Record> run() {
    for (int job = 0; job < supervision_.jobs; ++job) start(job);
    while (!children_.empty()) {
      std::vector<pollfd> pipes;
      pipes.reserve(children_.size());
      for (const Child& child : children_) pipes.push_back({child.pipe, POLLIN});
      const Clock::time_point before = Clock::now();
      poll(pipes.data(), pipes.size(), kPollMilliseconds);
      // Time in which the whole command was suspended makes no hang.
      const double waited =
          std::min(std::chrono::duration<double>(Clock::now() - before).count(), kPollMilliseconds / 1e3);
      for (Child& child : children_) child.silent += waited;
      auto child = children_.begin();
      for (const pollfd& pipe : pipes)
        child = attend(*child, pipe) ? std::next(child) : children_.erase(child);
    }
    if (gave_up_) {
      records_.push_back({Record::kFail, "claims", "the remaining cases",
                          "they were not run, after so many crashes or hangs"});
    }
    return std::move(records_);
  }

 private:
  void start(size_t first) {
    if (first >= tasks_.size()) return;
    gave_up_ = hangs_ >= kMostHangs || crashes_ >= kMostCrashes;
    if (gave_up_) return;
    std::array<int, 2> ends{};
    std::fflush(nullptr);
    const pid_t pid = pipe(ends.data()) == 0 ? fork() : -1;
    if (pid < 0) fail("cannot start a child process: {}", std::strerror(errno));
    if (pid == 0) {
      close(ends[0]);
      for (const Child& other : children_) close(other.pipe);
      work(first, ends[1]);
    }
    close(ends[1]);
    children_.push_back({pid, ends[0], first});
  }

  [[noreturn]] void work(size_t first, int pipe) const noexcept {
    fcntl(pipe, F_SETFD, FD_CLOEXEC);
    dup2(STDERR_FILENO, STDOUT_FILENO);  // what a plugin prints stays out of the report
    const Log log(pipe, supervision_.checks);
    for (size_t task = first; task < tasks_.size(); task += supervision_.jobs) {
      log.send({Record::kTask, "", std::to_string(task)});
      tasks_[task](log);
      if (!log.has_findings()) continue;
      // Memory or the device may be damaged, and other cases must not be blamed for that.
      log.send({Record::kEnd});
      std::_Exit(EXIT_SUCCESS);
    }
    finish_(log);
    log.send({Record::kEnd});
    std::exit(EXIT_SUCCESS);  // with the plugin's static destructors, which may crash too
  }

  // Returns whether the child lives on.
  bool attend(Child& child, const pollfd& pipe) {
    if (pipe.revents != 0 && listen(child)) return true;
    int status = 0;
    if (pipe.revents != 0 && waitpid(child.pid, &status, WNOHANG) == child.pid) {
      if (WIFSIGNALED(status)) {
        blame(child, crashes_, fmt::format("it crashed: {}", strsignal(WTERMSIG(status))));
      } else if (WEXITSTATUS(status) != 0 || !child.finished) {
        blame(child, crashes_, fmt::format("it ended the process, with status {}", WEXITSTATUS(status)));
      }
      start(child.task + supervision_.jobs);
    } else if (child.silent > supervision_.timeout) {
      kill(child.pid, SIGKILL);
      waitpid(child.pid, nullptr, 0);
      blame(child, hangs_, fmt::format("it hung: there was no answer in {:g} s", supervision_.timeout));
      start(child.task + supervision_.jobs);
    } else {
      if (pipe.revents != 0) {
        // The pipe has closed, and the process is about to end.
        poll(nullptr, 0, 1);
        child.silent += 1e-3;
      }
      return true;
    }
    close(child.pipe);
    return false;
  }

  // False once the pipe has closed.
  bool listen(Child& child) {
    std::array<char, 4096> buffer{};
    const ssize_t size = read(child.pipe, buffer.data(), buffer.size());
    if (size <= 0) return false;
    child.silent = 0;
    child.unread.append(buffer.data(), size);
    for (size_t end = child.unread.find('\n'); end != std::string::npos; end = child.unread.find('\n')) {
      Record record = Record::parse(child.unread.substr(0, end));
      child.unread.erase(0, end + 1);
      if (record.kind == Record::kTask) {
        child.task = std::stoul(record.subject);
      } else if (record.kind == Record::kEnd) {
        child.finished = true;
      } else {
        (record.kind == Record::kBegin ? child.current : records_.emplace_back()) = std::move(record);
      }
    }
    return true;
  }

  void blame(const Child& child, int& count, const std::string& what) {
    ++count;
    records_.push_back({Record::kFail, child.current.check, child.current.subject, what});
  }

  const std::vector<Task>& tasks_;
  const Task& finish_;
  const Supervision& supervision_;
  std::list<Child> children_;
  std::vector<Record> records_;
  int hangs_ = 0, crashes_ = 0;
  bool gave_up_ = false;
};

}  // namespace

std::vector<Record> run_in_children(const std::vector<Task>& tasks, const Task& finish,
                                    const Supervision& supervision) {
  return Supervisor(tasks, finish, supervision).run();
}

}  // namespace keel::command
