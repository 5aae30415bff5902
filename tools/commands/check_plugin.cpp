// keel check-plugin: the conformance kit. This process loads no plugin; its children do.
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <thread>

#include "check/children.hpp"
#include "check/claims.hpp"
#include "check/findings.hpp"
#include "check/provider_checks.hpp"
#include "error.hpp"
#include "files.hpp"
#include "test_folders.hpp"

namespace keel::command {
namespace {

constexpr size_t kMostShown = 5;

std::set<std::string> chosen_checks(const std::vector<std::string>& named) {
  std::vector<std::string> all;
  for (const CheckInfo& check : kChecks) all.emplace_back(check.name);
  if (named.empty()) return {all.begin(), all.end()};
  std::set<std::string> chosen{"loading", "claims"};  // the others build on these
  for (const std::string& name : named) {
    if (std::ranges::count(all, name) == 0)
      fail<UsageError>("there is no check '{}'; there are {}", name, fmt::join(all, ", "));
    chosen.insert(name);
    // One run serves these three.
    if (name == "guards" || name == "inputs" || name == "poison")
      chosen.insert({"guards", "inputs", "poison"});
  }
  return chosen;
}

bool matches(const std::vector<std::string>& patterns, const std::string& name) {
  return patterns.empty() || std::ranges::any_of(patterns, [&](const std::string& pattern) {
           return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
         });
}

bool has(const std::vector<Record>& records, Record::Kind kind, std::string_view check) {
  return std::ranges::any_of(records, [&](const Record& r) { return r.kind == kind && r.check == check; });
}

class Kit {
 public:
  Kit(const Target& target, const CheckRequest& request)
      : request_(request), subject_(request, target), checks_(chosen_checks(request.checks)) {
    for (const std::string& source : request.case_sources) {
      if (std::filesystem::is_directory(source)) {
        std::ranges::copy(find_tests(source), std::back_inserter(folders_));
      } else {
        add_rows(read_table(read_file(source), source));
      }
    }
    add_rows(bundled_table());
  }

  Findings run() {
    supervise({task(check_loading)});
    if (has(records_, Record::kFail, "loading")) return {records_, {"loading"}};
    for (const Record& record : records_) {
      if (record.kind == Record::kSchema && !has_row_for(record.subject))
        add_rows(guessed_table(record.subject, record.message));
    }
    // In a child of its own, so that nothing of the host that it plays is left for the other checks.
    if (checks_.contains("versions")) supervise({task(check_versions)});
    supervise(other_tasks());
    if (!has(records_, Record::kPass, "claims") && !has(records_, Record::kFail, "claims")) {
      records_.push_back({Record::kFail, "claims", "every case",
                          "it claims nothing. 'keel inspect' shows its reasons, and --cases adds cases"});
    }
    return {records_, checks_};
  }

 private:
  Task task(void (*check)(Subject&, const Log&)) {
    return [this, check](const Log& log) { check(subject_, log); };
  }

  void add_rows(std::vector<Row> rows) { std::ranges::move(rows, std::back_inserter(rows_)); }

  bool has_row_for(const std::string& op) const {
    return std::ranges::any_of(rows_,
                               [&](const Row& row) { return row.name.substr(0, row.name.find('/')) == op; });
  }

  std::vector<Task> other_tasks() {
    std::vector<Task> tasks{task(check_transfers), task(check_streams), task(check_allocator)};
    const size_t without_cases = tasks.size();
    for (Row& row : rows_) {
      const auto unwanted = [&](DType type) { return !matches(request_.types, sdk::name_of(type)); };
      if (std::erase_if(row.types, unwanted) > 0) row.flags.insert("narrowed");
      if (row.types.empty() || !matches(request_.cases, row.name)) continue;
      tasks.emplace_back([this, &row](const Log& log) { check_row(row, request_.tolerance, subject_, log); });
    }
    for (const auto& folder : folders_) {
      if (!matches(request_.cases, folder.filename().string())) continue;
      tasks.emplace_back(
          [this, &folder](const Log& log) { check_folder(folder, request_.tolerance, subject_, log); });
    }
    if (tasks.size() == without_cases) fail<UsageError>("no case is left by --case and --type");
    return tasks;
  }

  void supervise(const std::vector<Task>& tasks) {
    // Each child opens the device, and a device's memory holds only so many contexts.
    const int jobs =
        request_.jobs > 0 ? request_.jobs : std::clamp<int>(std::thread::hardware_concurrency(), 1, 8);
    const Task stop = [&](const Log& log) { log.check("loading", "stop", [&] { subject_.stop(); }); };
    std::ranges::move(run_in_children(tasks, stop, {checks_, jobs, request_.timeout}),
                      std::back_inserter(records_));
  }

  const CheckRequest& request_;
  Subject subject_;
  std::set<std::string> checks_;
  std::vector<Row> rows_;
  std::vector<std::filesystem::path> folders_;
  std::vector<Record> records_;
};

}  // namespace

bool check_plugin(const Target& target, const CheckRequest& request) {
  const Findings findings = Kit(target, request).run();
  findings.print(request.show_all ? SIZE_MAX : kMostShown);
  if (!request.junit_file.empty()) write_file(request.junit_file, findings.junit(request.file));
  return findings.passed();
}

}  // namespace keel::command
