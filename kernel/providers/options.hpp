// What a user can set for a session: which providers it has, and how they run.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace keel::host {

struct ProviderOptions {
  std::string name;  // or the path of the plugin's file
  std::map<std::string, std::string> options;
  int64_t memory_limit = -1;

  // Reads "cuda:device=1,memory_limit=8GiB".
  static ProviderOptions parse(std::string_view text);
  // `memory_limit` is the host's; every other key goes to the provider.
  void set(const std::string& key, const std::string& value);
  bool is_path() const;
};

// One run that a new session makes, on inputs of these shapes.
struct Warmup {
  std::string place;  // "deploy.yaml:7:9"
  std::map<std::string, std::vector<int64_t>> shapes;
};

struct Options {
  std::vector<std::filesystem::path> plugin_paths;
  std::vector<ProviderOptions> providers;  // in priority order
  int threads = 0;                         // 0: as many as the process may use
  bool fallback = true;
  bool fusion = true;
  std::vector<Warmup> warmups;
};

inline constexpr int kMaxThreads = 1024;

// Bytes, from "1024", "8GiB" or "1.5 GB".
int64_t parse_size(std::string_view text);

}  // namespace keel::host

struct keel_options : keel::host::Options {};
