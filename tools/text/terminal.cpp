#include "text/terminal.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace keel::command {

std::string escaped(std::string_view text) {
  // fmt knows what is printable. It also adds quotes and escapes them and backslashes, which is undone.
  const std::string literal = fmt::format("{:?}", text);
  std::string result;
  for (size_t i = 1; i + 1 < literal.size(); ++i) {
    if (literal[i] == '\\' && (literal[i + 1] == '\\' || literal[i + 1] == '"')) ++i;
    result += literal[i];
  }
  return result;
}

void tell(std::string_view message) {
  std::string text = "keel: ";
  for (size_t start = 0; start < message.size();) {
    const size_t end = std::min(message.find('\n', start), message.size());
    text += escaped(message.substr(start, end - start)) + '\n';
    start = end + 1;
  }
  std::fflush(stdout);
  std::fputs(text.c_str(), stderr);
}

std::string size_text(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double amount = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  for (; amount >= 1024; ++prefix) amount /= 1024;
  return fmt::format("{:.1f} {}iB", amount, *prefix);
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void print_words(std::string line, const std::vector<std::string>& words) {
  constexpr size_t kLineWidth = 100;
  for (const std::string& word : words) {
    if (line.size() + word.size() >= kLineWidth) fmt::print("{}\n", std::exchange(line, "   "));
    line += " " + escaped(word);
  }
  fmt::print("{}\n", line);
}

void print_table(std::string_view title, const Table& rows) {
  constexpr size_t kWidestColumn = 48;  // a longer cell shifts its own row, and not all the others
  if (rows.empty()) return;
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], std::min(escaped(row[i]).size(), kWidestColumn));
    }
  }
  fmt::print("\n{}\n", escaped(title));
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += fmt::format("  {:<{}}", escaped(row[i]), widths[i]);
    fmt::print("{}\n", line.erase(line.find_last_not_of(' ') + 1));
  }
}

}  // namespace keel::command
