// A model with inputs to try it on, made from a row of a table or read from a folder.
#pragma once

#include <filesystem>
#include <functional>

#include "check/table.hpp"
#include "values/compare.hpp"

namespace keel::command {

struct Sample {
  std::string label;
  NamedValues inputs;
  std::vector<Value> expected;  // empty until a reference has run, and if there is none
};

struct Case {
  std::string name;
  std::string model, reference_model;  // the second is empty if the samples bring what is expected
  // Those of equal shapes are neighbours, so that no shape comes back before the check that is about that.
  std::function<std::vector<Sample>(const Session&)> samples;
  Tolerance tolerance;
  bool random = false;   // only the types and shapes of its outputs can be foreseen
  bool guessed = false;  // it may be no valid use of its operator
};

struct CaseOptions {
  bool fixed_shapes = false;
  bool large = false;               // adds a sample that is worth several threads
  std::optional<double> tolerance;  // the least
};

Case case_from(const Row& row, DType type, const CaseOptions& options);
Case case_from(const std::filesystem::path& folder, const CaseOptions& options);

}  // namespace keel::command
