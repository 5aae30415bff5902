#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <boost/test/unit_test.hpp>
#include <fstream>
#include <map>
#include <thread>

#include "error.hpp"
#include "providers/system.hpp"
#include "providers/thread_pool.hpp"

using namespace keel::host;

namespace {

template <class Body>
keel_code for_each(int threads, int64_t count, Body body) {
  const keel_task_fn task = [](void* user, int64_t index, int32_t worker) {
    return guard([&] { (*static_cast<Body*>(user))(index, worker); });
  };
  return parallel_for(threads, count, task, &body);
}

// Whether each task ran once, and no worker number was in use twice at a time.
bool covers(int threads, int64_t count) {
  std::vector<std::atomic<int>> visits(count);
  std::vector<std::atomic<bool>> working(threads);
  const keel_code code = for_each(threads, count, [&](int64_t index, int worker) {
    require(!working.at(worker).exchange(true), "a worker number is shared");
    ++visits[index];
    working[worker] = false;
  });
  return code == KEEL_OK && std::ranges::all_of(visits, [](const auto& visited) { return visited == 1; });
}

// Each of two tasks waits for the other, which only a second thread can end.
bool uses_two_threads() {
  std::atomic<int> arrived = 0;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  const keel_code code = for_each(2, 2, [&](int64_t, int) {
    for (++arrived; arrived < 2; std::this_thread::yield())
      require(std::chrono::steady_clock::now() < deadline, "alone");
  });
  return code == KEEL_OK;
}

std::optional<int> quota_with(const std::map<std::string, std::string>& files) {
  const auto root = std::filesystem::temp_directory_path() / text("keel-cgroup-", getpid());
  for (const auto& [path, content] : files) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << content;
  }
  const auto quota = cgroup_quota(root);
  std::filesystem::remove_all(root);
  return quota;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(threads)

BOOST_AUTO_TEST_CASE(every_task_runs_once) {
  for (const int threads : {1, 2, 5, 70}) {
    for (const int64_t count : {0, 1, 2, 7, 1000}) BOOST_CHECK(covers(threads, count));
  }
}

BOOST_AUTO_TEST_CASE(calls_may_nest_and_overlap) {
  std::atomic<int> failures = 0;
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int round = 0; round < 50; ++round)
        for_each(3, 6, [&](int64_t, int) { failures += !covers(3, 20); });
    });
  }
  callers.clear();
  BOOST_CHECK_EQUAL(failures, 0);
}

BOOST_AUTO_TEST_CASE(a_failure_reaches_the_caller) {
  BOOST_CHECK_EQUAL(for_each(3, 99, [](int64_t index, int) { require(index != 98, "task ", index); }),
                    KEEL_INVALID_ARGUMENT);
  BOOST_CHECK_EQUAL(last_error(), "task 98");
}

BOOST_AUTO_TEST_CASE(workers_wake_from_sleep_and_restart_after_fork) {
  BOOST_CHECK(uses_two_threads());
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  BOOST_CHECK(uses_two_threads());
  const pid_t child = fork();
  if (child == 0) _exit(uses_two_threads() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  BOOST_CHECK_EQUAL(status, 0);
}

BOOST_AUTO_TEST_CASE(waking_leaves_every_affinity_as_it_was) {
  for (int round = 0; round < 3; ++round) {
    BOOST_CHECK(uses_two_threads());
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  cpu_set_t own, other;
  BOOST_REQUIRE_EQUAL(sched_getaffinity(0, sizeof own, &own), 0);
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    // A thread of an earlier test may be just ending.
    if (sched_getaffinity(std::stoi(task.path().filename()), sizeof other, &other) == 0)
      BOOST_CHECK(CPU_EQUAL(&own, &other));
  }
}

BOOST_AUTO_TEST_CASE(affinity_limits_the_thread_count) {
  int count = 0;
  std::jthread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) == 0) count = usable_processors();
  }).join();
  BOOST_CHECK_EQUAL(count, 1);
}

BOOST_AUTO_TEST_CASE(cgroup_quotas_are_read) {
  const std::pair<std::string, std::string> nested{"proc/self/cgroup", "0::/pod/box\n"};
  BOOST_CHECK(!quota_with({nested, {"sys/fs/cgroup/pod/box/cpu.max", "max 100000\n"}}));
  BOOST_CHECK(quota_with({nested, {"sys/fs/cgroup/pod/box/cpu.max", "250000 100000\n"}}) == 3);
  BOOST_CHECK(quota_with({nested, {"sys/fs/cgroup/cpu.max", "50000 100000\n"}}) == 1);
  BOOST_CHECK(quota_with({nested,
                          {"sys/fs/cgroup/pod/box/cpu.max", "800000 100000\n"},
                          {"sys/fs/cgroup/pod/cpu.max", "200000 100000\n"}}) == 2);
  BOOST_CHECK(quota_with({{"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/1\n"},
                          {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "400000\n"},
                          {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}}) == 4);
}

BOOST_AUTO_TEST_SUITE_END()
