#include "check/table.hpp"

#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>
#include <sstream>

#include "error.hpp"

namespace keel::command {
namespace {

using Words = std::vector<std::string>;

// The pieces between separators, without the spaces around them. Empty ones are dropped.
Words split(std::string_view text, std::string_view separator) {
  Words pieces;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    const size_t first = text.find_first_not_of(' ', start);
    if (first < end) pieces.emplace_back(text.substr(first, text.find_last_not_of(' ', end - 1) + 1 - first));
    start = end + separator.size();
  }
  return pieces;
}

double number_from(const std::string& word) {
  char* end = nullptr;
  const double number = std::strtod(word.c_str(), &end);
  if (*end != '\0') fail("'{}' is not a number", word);
  return number;
}

DType dtype_named(const std::string& word) {
  const auto* facts = std::ranges::find(sdk::kDTypes, word, &sdk::DTypeFacts::name);
  if (facts == std::end(sdk::kDTypes)) fail("'{}' is neither a type nor a flag", word);
  return static_cast<DType>(facts - sdk::kDTypes);
}

void read_types_and_flags(const std::string& text, Row& row) {
  static const std::map<std::string, std::string> kGroups{
      {"floats", "float32 float16 bfloat16 float64"},
      {"integers", "int32 int64 int8 uint8 int16 uint16 uint32 uint64"},
      {"numbers", "floats integers"},
      {"any", "numbers bool string"}};
  static const std::set<std::string> kFlags{"finite", "rounded", "random", "guessed"};
  for (const std::string& word : split(text, " ")) {
    if (kGroups.contains(word)) {
      read_types_and_flags(kGroups.at(word), row);
    } else if (kFlags.contains(word)) {
      row.flags.insert(word);
    } else if (word.starts_with("opset=")) {
      row.opset = static_cast<int>(number_from(word.substr(6)));
    } else {
      row.types.push_back(dtype_named(word));
    }
  }
}

// [const] TYPE[DIMS] NAME [= LOW..HIGH | = NUMBER,...]
Operand read_operand(const std::string& text) {
  const Words sides = split(text, "=");
  Words words = sides.empty() ? Words() : split(sides[0], " ");
  const bool constant = !words.empty() && words[0] == "const";
  if (constant) words.erase(words.begin());
  const size_t bracket = words.size() == 2 && words[0].ends_with(']') ? words[0].find('[') : text.npos;
  if (bracket == text.npos || sides.size() > 2) fail("'{}' is not of the form TYPE[DIMS] NAME", text);
  const std::string type = words[0].substr(0, bracket);
  Operand operand{words[1], type == "T" ? DType::kUndefined : dtype_named(type),
                  split(words[0].substr(bracket + 1, words[0].size() - bracket - 2), ","), constant};
  for (const std::string& dim : operand.dims) {
    const bool is_free = !constant && (dim == "n" || dim == "m" || dim == "k");
    if (!is_free && dim.find_first_not_of("0123456789") != dim.npos)
      fail("the dimension '{}' of '{}' must be a number{}", dim, operand.name, constant ? "" : ", n, m or k");
  }
  if (sides.size() == 1) return operand;
  operand.is_range = split(sides[1], "..").size() == 2;
  for (const std::string& word : split(sides[1], operand.is_range ? ".." : ","))
    operand.numbers.push_back(number_from(word));
  return operand;
}

void read_rows(const std::string& entry, std::vector<Row>& rows) {
  const Words fields = split(entry, " | ");
  if (fields.size() != 4 && fields.size() != 5) fail("expected NAMES | TYPES | VALUES | NODES");
  for (const std::string& name : split(fields[0], " ")) {
    const size_t slash = std::min(name.find('/'), name.size());
    const auto field = [&](size_t index) {
      std::string text = index < fields.size() ? fields[index] : "";
      boost::replace_all(text, "$", name.substr(0, slash));
      boost::replace_all(text, "%", name.substr(std::min(slash + 1, name.size())));
      return text;
    };
    Row row{.name = name, .nodes = field(3), .same_as = field(4)};
    read_types_and_flags(field(1), row);
    if (row.types.empty()) fail("it names no type");
    for (const std::string& operand : split(field(2), ";")) row.operands.push_back(read_operand(operand));
    rows.push_back(std::move(row));
  }
}

}  // namespace

std::vector<Row> read_table(const std::string& text, const std::string& source) {
  std::vector<std::pair<int, std::string>> entries;
  std::istringstream lines(text);
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    std::ranges::replace_if(line, [](char letter) { return letter == '\t' || letter == '\r'; }, ' ');
    if (line.starts_with('#') || line.find_first_not_of(' ') == line.npos) continue;
    (line.starts_with(' ') && !entries.empty() ? entries.back() : entries.emplace_back(number, "")).second +=
        line;
  }
  std::vector<Row> rows;
  for (const auto& [first_line, entry] : entries) {
    try {
      read_rows(entry, rows);
    } catch (const std::runtime_error& error) {
      fail("{}:{}: {}", source, first_line, error.what());
    }
  }
  return rows;
}

std::vector<Row> bundled_table() {
  return read_table(
#include "cases.inc"
      , "the kit's table");
}

std::vector<Row> guessed_table(const std::string& op, const std::string& version) {
  std::string text;
  for (const char* dims : {"m", "n,m", "n,m,k", "n,3,k,m"}) {
    Words operands, inputs;
    for (const char* input : {"a", "b", "c", "d"}) {
      operands.push_back(fmt::format("T[{}] {} = 0..2", dims, input));
      inputs.emplace_back(input);
      for (const char* outputs : {"y", "y,y2"}) {
        text += fmt::format("{0}/{1}=({2})[{3}] | any guessed opset={4} | {5} | {1} = $({2})\n", op, outputs,
                            fmt::join(inputs, ","), dims, version, fmt::join(operands, ";"));
      }
    }
  }
  return read_table(text, op);
}

}  // namespace keel::command
