// All that is specific to an operating system.
#pragma once

#include <condition_variable>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <thread>

namespace keel::host {

#ifdef _WIN32
inline constexpr char kPathListSeparator = ';';
inline constexpr const char* kPluginSuffix = ".dll";
#else
inline constexpr char kPathListSeparator = ':';
inline constexpr const char* kPluginSuffix = ".so";
#endif

// The processors that affinity and cgroup quotas leave this process.
int usable_processors();

// The tightest processor quota, rounded up, on this process's cgroup or one above it. `root` holds
// `proc` and `sys`.
std::optional<int> cgroup_quota(const std::filesystem::path& root);

// Null, with errno set, if the file cannot be opened.
std::shared_ptr<std::FILE> open_for_reading(const std::filesystem::path& path);
// Reads up to `bytes`, and returns how many: 0 at the end, or -1 with errno set. Any threads may call at
// once.
int64_t read_at(std::FILE& file, uint64_t offset, void* to, size_t bytes);

// As UTF-8; nothing if it is not set.
std::optional<std::string> environment_variable(const std::string& name);

// The cause, out of what Boost.DLL throws for a file that exists but does not load.
std::string why_not_loaded(const std::system_error& error);

// Calls `handler` in the child after each fork.
void after_fork(void (*handler)());

// Wakes `sleeper`, which waits on `signal`, on another processor than the caller's if it may use one. In a
// virtual machine Linux counts a processor that has idled for long as taken, and would leave the two threads
// on one for milliseconds. Calls for one thread must not overlap.
void wake_elsewhere(std::thread& sleeper, std::condition_variable& signal);

// Asks the processor to bring memory into its caches. No object need be there.
inline void prefetch([[maybe_unused]] const void* start, [[maybe_unused]] size_t bytes) {
#ifdef __GNUC__
  for (size_t at = 0; at < bytes; at += 64) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(start) + at));
  }
#endif
}

// Tells the processor that this thread is spinning.
inline void spin_pause() {
#if defined(__GNUC__) && defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__GNUC__) && defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace keel::host
