#include "test_folders.hpp"

#include <set>

#include "error.hpp"
#include "files.hpp"
#include "text/json.hpp"
#include "text/terminal.hpp"
#include "values/inputs.hpp"

namespace keel::command {
namespace {

namespace fs = std::filesystem;

// By name, but with test_data_set_2 before test_data_set_10.
std::vector<fs::path> entries(const fs::path& folder, std::string_view prefix = "") {
  std::error_code error;
  std::set<std::pair<size_t, fs::path>> ordered;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(prefix) && !name.starts_with('.'))
      ordered.emplace(prefix.empty() ? 0 : name.size(), entry);
  }
  if (error) fail("cannot read the folder {}: {}", folder.string(), error.message());
  std::vector<fs::path> paths;
  paths.reserve(ordered.size());
  for (const auto& entry : ordered) paths.push_back(entry.second);
  return paths;
}

// A folder that has only half of what a test needs is still a test, so that it fails and is not overlooked.
void search(const fs::path& folder, std::set<fs::path>& seen, std::vector<fs::path>& tests) {
  const std::vector<fs::path> children = entries(folder);
  if (!seen.insert(fs::canonical(folder)).second) return;  // links may form a cycle
  if (fs::exists(folder / "model.onnx") || !data_sets(folder).empty()) return tests.push_back(folder);
  for (const fs::path& child : children) {
    if (fs::is_directory(child)) search(child, seen, tests);
  }
}

}  // namespace

std::vector<fs::path> find_tests(const fs::path& folder) {
  std::set<fs::path> seen;
  std::vector<fs::path> tests;
  search(folder, seen, tests);
  if (tests.empty())
    fail("there are no tests in {}; a test is a folder with model.onnx and test_data_set_0", folder.string());
  return tests;
}

std::vector<fs::path> data_sets(const fs::path& folder) {
  std::vector<fs::path> sets = entries(folder, "test_data_set");
  std::erase_if(sets, [](const fs::path& set) { return !fs::is_directory(set); });
  return sets;
}

// The model zoo names the file after the model.
fs::path model_in(const fs::path& folder) {
  std::vector<fs::path> models = entries(folder);
  std::erase_if(models, [](const fs::path& file) { return extension_of(file) != ".onnx"; });
  return models.size() == 1 ? models[0] : folder / "model.onnx";
}

Tolerance stated_tolerance(const fs::path& folder) {
  const fs::path file = folder / "data.json";
  auto stated = fs::exists(file) ? read_json_numbers(file.string()) : std::map<std::string, double>();
  stated.insert({{"rtol", Tolerance().rtol}, {"atol", Tolerance().atol}});
  return {stated["rtol"], stated["atol"]};
}

NamedValues read_numbered(const fs::path& set, const std::string& role, const std::vector<IoInfo>& declared) {
  std::vector<fs::path> unread = entries(set, role + "_");
  std::erase_if(unread, [](const fs::path& file) { return file.extension() != ".pb"; });
  NamedValues values;
  for (size_t i = 0; i < declared.size(); ++i) {
    const fs::path file = set / fmt::format("{}_{}.pb", role, i);
    if (std::erase(unread, file) > 0) values.emplace_back(declared[i].name, read_value(file, declared[i]));
  }
  if (!unread.empty()) {
    fail("there is a file {}, but the model has {}", unread[0].filename().string(),
         counted(declared.size(), role));
  }
  return values;
}

}  // namespace keel::command
