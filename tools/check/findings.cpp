#include "check/findings.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "text/terminal.hpp"

namespace keel::command {
namespace {

// Records hold no control characters.
std::string xml(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const bool special = std::string_view("&<>\"").find(letter) != std::string_view::npos;
    result += special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return result;
}

void print_operators(const std::set<std::string>& operators, std::string_view what) {
  if (operators.empty()) return;
  fmt::print("\n");
  print_words(fmt::format("{} {}:", counted(operators.size(), "operator"), what),
              {operators.begin(), operators.end()});
}

}  // namespace

Findings::Findings(const std::vector<Record>& records, const std::set<std::string>& chosen) {
  std::map<std::string, Outcomes> outcomes;
  for (const Record& record : records) {
    if (record.kind == Record::kPass) outcomes[record.check].passed.insert(record.subject);
    if (record.kind == Record::kFail) outcomes[record.check].failed.emplace(record.subject, record.message);
    if (record.kind == Record::kListed) untried_.insert(record.subject);
    if (record.kind == Record::kCompared) compared_.insert(record.subject);
    if (record.kind == Record::kRan) uncompared_.insert(record.subject);
  }
  std::erase_if(uncompared_, [&](const std::string& op) { return compared_.contains(op); });
  std::erase_if(untried_,
                [&](const std::string& op) { return compared_.contains(op) || uncompared_.contains(op); });
  for (const CheckInfo& check : kChecks) {
    Outcomes& own = outcomes[check.name];
    for (const auto& failure : own.failed) own.passed.erase(failure.first);
    failures_ += own.failed.size();
    if (chosen.contains(check.name)) checks_.emplace_back(check, std::move(own));
  }
}

void Findings::print(size_t most) const {
  for (const auto& [check, outcomes] : checks_) {
    const size_t failed = outcomes.failed.size(), all = outcomes.passed.size() + failed;
    const std::string count = failed > 0 ? fmt::format("{} of {}", failed, all) : fmt::to_string(all);
    fmt::print("{}  {:<11}  {:>12}  {}\n",
               failed > 0 ? "FAIL"
               : all > 0  ? "PASS"
                          : "NONE",
               check.name, count, check.promise);
    size_t shown = 0;
    for (const auto& [subject, message] : outcomes.failed) {
      if (shown++ < most) fmt::print("        {}: {}\n", subject, message);
    }
    if (failed > most) fmt::print("        and {} more, which --all shows\n", failed - most);
  }
  print_operators(uncompared_, "ran with no reference for the results; --cases can give one");
  print_operators(untried_, "that it lists ran in no case; --cases can add some");
  fmt::print("\n{}: {}, {} exercised\n", passed() ? "passed" : "failed", counted(failures_, "finding"),
             counted(compared_.size() + uncompared_.size(), "operator"));
}

std::string Findings::junit(const std::string& file) const {
  std::string text =
      fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>{0}<testsuites name="{1}" failures="{2}">{0})",
                  '\n', xml(escaped(file)), failures_);
  const auto add_case = [&](std::string_view check, const std::string& name, const std::string& contents) {
    text +=
        fmt::format("  <testcase classname=\"{}\" name=\"{}\">{}</testcase>\n", check, xml(name), contents);
  };
  for (const auto& [check, outcomes] : checks_) {
    const size_t skipped = std::string_view(check.name) == "claims" ? untried_.size() : 0;
    text += fmt::format(" <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" skipped=\"{}\">\n", check.name,
                        outcomes.passed.size() + outcomes.failed.size() + skipped, outcomes.failed.size(),
                        skipped);
    for (const auto& [subject, message] : outcomes.failed)
      add_case(check.name, subject, fmt::format("<failure message=\"{}\"/>", xml(message)));
    for (const std::string& subject : outcomes.passed) add_case(check.name, subject, "");
    for (const std::string& op : skipped > 0 ? untried_ : std::set<std::string>())
      add_case(check.name, op, "<skipped message=\"it is listed, but ran in no case\"/>");
    text += " </testsuite>\n";
  }
  return text + "</testsuites>\n";
}

}  // namespace keel::command
