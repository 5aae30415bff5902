#include "check/claims.hpp"

#include <boost/algorithm/string/replace.hpp>

#include "check/trial.hpp"
#include "error.hpp"
#include "reports/report.hpp"

namespace keel::command {
namespace {

void collect(const Json& graph, const std::string& provider, Operators& operators) {
  for (const Json& node : members(graph, "nodes")) {
    if (text_at(node, "provider") == provider)
      operators.insert(boost::replace_all_copy(operator_of(node), "::", "."));
    for (const Json& subgraph : members(node, "graphs")) collect(subgraph, provider, operators);
  }
}

// The operators that the provider takes. Why the model is invalid, if it is, goes to `invalid`.
Operators claimed_in(const Case& tried, Subject& subject, std::string& invalid) {
  Operators operators;
  try {
    const Json report = Json::parse(detail::written(keel_inspect_claims, tried.model.data(),
                                                    tried.model.size(), subject.options().raw()));
    collect(report.at("graph"), subject.name(), operators);
  } catch (const Error& error) {
    if (error.code() == KEEL_INVALID_MODEL || error.code() == KEEL_INVALID_ARGUMENT) {
      invalid = error.what();
    } else if (error.code() != KEEL_UNSUPPORTED) {
      throw;
    }
  }
  return operators;
}

}  // namespace

void check_row(const Row& row, std::optional<double> tolerance, Subject& subject, const Log& log) {
  // The checks that need sessions of their own are made for one type.
  bool thorough = true, valid = false;
  std::string invalid;
  for (const DType type : row.types) {
    Case tried;
    Operators operators;
    log.check("claims", fmt::format("{} {}", row.name, sdk::name_of(type)), [&] {
      // A compiler may take only what has fixed shapes.
      for (const bool fixed : {false, true}) {
        invalid.clear();
        tried = case_from(row, type, {fixed, thorough, tolerance});
        operators = claimed_in(tried, subject, invalid);
        if (!operators.empty() || !invalid.empty()) break;
      }
      valid |= invalid.empty() || tried.guessed;
      if (!valid && type == row.types.back() && !row.flags.contains("narrowed"))
        fail("the case is valid for none of its types: {}", invalid);
      throw NotApplicable();
    });
    if (operators.empty()) continue;
    try_case(tried, operators, std::exchange(thorough, false), subject, log);
  }
}

void check_folder(const std::filesystem::path& folder, std::optional<double> tolerance, Subject& subject,
                  const Log& log) {
  Case tried;
  Operators operators;
  log.check("claims", folder.string(), [&] {
    std::string invalid;
    tried = case_from(folder, {.tolerance = tolerance});
    operators = claimed_in(tried, subject, invalid);
    if (!invalid.empty()) fail("{}", invalid);
    throw NotApplicable();
  });
  if (!operators.empty()) try_case(tried, operators, true, subject, log);
}

}  // namespace keel::command
