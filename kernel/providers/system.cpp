#include "providers/system.hpp"

#include <algorithm>
#include <fstream>
#include <thread>

#include "error.hpp"

#ifndef _WIN32
#include <pthread.h>
#include <sched.h>
#include <unistd.h>
#endif

namespace keel::host {
namespace {

namespace fs = std::filesystem;

// An unlimited group says "max" (version 2) or -1 (version 1).
std::optional<int> quota_of(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>((quota + period - 1) / period);
}

}  // namespace

std::optional<int> cgroup_quota(const fs::path& root) {
  std::optional<int> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH, with no controllers under version 2.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    // In a container the mount's top is often the group itself, so every level is tried.
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      const auto quota = quota_of(root / "sys/fs/cgroup" / controllers / group);
      if (quota && (!tightest || quota < tightest)) tightest = quota;
      if (group.empty()) break;
    }
  }
  return tightest;
}

int usable_processors() {
  int count = static_cast<int>(std::thread::hardware_concurrency());
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
  count = std::min(count, cgroup_quota("/").value_or(count));
#endif
  return std::max(count, 1);
}

std::shared_ptr<std::FILE> open_for_reading(const fs::path& path) {
#ifdef _WIN32
  std::FILE* file = _wfopen(path.c_str(), L"rbN");
#else
  std::FILE* file = std::fopen(path.c_str(), "rbe");
#endif
  if (!file) return nullptr;
  return {file, [](std::FILE* open) { std::fclose(open); }};
}

int64_t read_at(std::FILE& file, uint64_t offset, void* to, size_t bytes) {
#ifdef _WIN32
  _lock_file(&file);
  const bool found = _fseeki64(&file, offset, SEEK_SET) == 0;
  const int64_t got = found ? std::fread(to, 1, bytes, &file) : -1;
  _unlock_file(&file);
  return got;
#else
  constexpr size_t kMost = size_t{1} << 30;  // some systems refuse 2 GiB at once
  for (;;) {
    const int64_t got = pread(fileno(&file), to, std::min(bytes, kMost), static_cast<off_t>(offset));
    if (got >= 0 || errno != EINTR) return got;
  }
#endif
}

void wake_elsewhere([[maybe_unused]] std::thread& sleeper, std::condition_variable& signal) {
#ifdef __linux__
  const pthread_t thread = sleeper.native_handle();
  cpu_set_t allowed;
  if (pthread_getaffinity_np(thread, sizeof allowed, &allowed) == 0) {
    cpu_set_t others = allowed;
    CPU_CLR(sched_getcpu(), &others);
    pthread_setaffinity_np(thread, sizeof others, &others);  // refused if there are none
    signal.notify_one();
    pthread_setaffinity_np(thread, sizeof allowed, &allowed);
    return;
  }
#endif
  signal.notify_one();
}

std::optional<std::string> environment_variable(const std::string& name) {
#ifdef _WIN32
  if (const wchar_t* value = _wgetenv(path_from(name).c_str())) return text_of(value);
#else
  if (const char* value = std::getenv(name.c_str())) return value;
#endif
  return std::nullopt;
}

std::string why_not_loaded(const std::system_error& error) {
#ifdef _WIN32
  constexpr int kModuleNotFound = 126, kBadFormat = 193;
  const int code = error.code().value();
  if (code == kModuleNotFound) return "a DLL that it needs is missing";  // Windows does not say which
  if (code == kBadFormat) return "it, or a file that it needs, is not a DLL for this processor";
  return text(error.code().message(), " (error ", code, ")");
#else
  constexpr std::string_view kLead = "(dlerror system message: ";
  std::string whole = error.what();
  const size_t lead = whole.find(kLead);
  if (lead == whole.npos) return whole;
  const size_t start = lead + kLead.size();
  return whole.substr(start, whole.rfind(')') - start);
#endif
}

void after_fork([[maybe_unused]] void (*handler)()) {
#ifndef _WIN32
  pthread_atfork(nullptr, nullptr, handler);
#endif
}

}  // namespace keel::host
