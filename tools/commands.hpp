// Each command, and what its command line asks of it.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace keel::command {

// What to load and how. Whatever is set here overrides a YAML file.
struct Target {
  std::string file;   // a model or a YAML file
  std::string model;  // which of that file's models
  std::vector<std::string> providers;
  std::vector<std::string> plugin_paths;
  std::optional<int> threads;
  bool no_fallback = false;
  bool no_fusion = false;
};

struct RunRequest {
  std::vector<std::string> inputs;
  std::string output_folder;
  std::string stats_file;
  std::string compare;  // a provider
  std::optional<double> tolerance;
  std::optional<double> timeout;  // in seconds
};
void run(const Target& target, const RunRequest& request);

struct InspectRequest {
  std::vector<std::string> shapes;
  std::string dot_file;
  bool json = false;
};
void inspect(const Target& target, const InspectRequest& request);

struct BenchRequest {
  std::vector<std::string> inputs;
  std::vector<std::string> shapes;
  std::string trace_file;
  double seconds = 2;
  std::optional<int> warmup;
  bool json = false;
};
void bench(const Target& target, const BenchRequest& request);

struct TestRequest {
  std::vector<std::string> folders;
  std::optional<double> rtol;
  std::optional<double> atol;
  std::optional<double> max_relative_error;
  bool json = false;
};
// Returns whether every folder passed.
bool test(const Target& target, const TestRequest& request);

struct CheckRequest {
  std::string file;
  std::vector<std::string> options;       // the provider's
  std::vector<std::string> case_sources;  // tables and test folders
  std::vector<std::string> checks, cases, types;
  std::optional<double> tolerance;
  double timeout = 60;
  int jobs = 0;
  bool show_all = false;
  std::string junit_file;
};
// Returns whether the plugin passed.
bool check_plugin(const Target& target, const CheckRequest& request);

struct ServeRequest {
  std::optional<std::string> host;
  std::optional<int> port;
  bool check = false;
};
void serve(const Target& target, const ServeRequest& request);

void list_plugins(const Target& target, bool json);

}  // namespace keel::command
