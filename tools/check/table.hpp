// Tables of cases, in the syntax that docs/check-plugin.md describes.
#pragma once

#include <keel/keel.hpp>
#include <set>

namespace keel::command {

// An input or a weight.
struct Operand {
  std::string name;
  DType dtype;  // undefined for T
  std::vector<std::string> dims;
  bool constant = false;
  std::vector<double>
      numbers;  // repeated to fill it; or the two ends of a range; or none for the default range
  bool is_range = false;
};

// One small model, for each of several types.
struct Row {
  std::string name;
  std::vector<DType> types;
  std::set<std::string> flags;
  int opset = 0;  // 0 for the default
  std::vector<Operand> operands;
  std::string nodes;
  std::string same_as;  // nodes that the reference runs instead, or empty
};

// `source` goes in front of errors.
std::vector<Row> read_table(const std::string& text, const std::string& source);
std::vector<Row> bundled_table();
// Ways in which a custom operator may want to be called. Its schema accepts or rejects each.
std::vector<Row> guessed_table(const std::string& op, const std::string& version);

}  // namespace keel::command
