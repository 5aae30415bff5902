#include "error.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

namespace keel::host {
namespace {

thread_local std::string error_text;
thread_local keel_code untaken_code = KEEL_OK;

// Levenshtein's, without regard to letter case.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const bool differs = std::tolower(letter) != std::tolower(static_cast<unsigned char>(b[j - 1]));
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + differs}));
    }
  }
  return row.back();
}

}  // namespace

keel_code set_last_error(keel_code code, const char* text) noexcept {
  untaken_code = code;
  try {
    error_text = text ? text : "";
  } catch (const std::bad_alloc&) {
    error_text = "out of memory";  // short enough to need no allocation
  }
  return code;
}

const char* last_error() noexcept { return error_text.c_str(); }

const char* take_error(keel_code code) noexcept {
  const bool has_text = std::exchange(untaken_code, KEEL_OK) == code && !error_text.empty();
  return has_text ? last_error() : "no reason was given (a plugin gives one with host->fail)";
}

std::string suggest(std::string_view wrong, const std::vector<std::string>& choices) {
  constexpr size_t kMostListed = 12;
  if (choices.empty()) return "; there are none";
  const auto distance = [&](const std::string& choice) { return edit_distance(wrong, choice); };
  const std::string& nearest = *std::ranges::min_element(choices, {}, distance);
  if (distance(nearest) <= (wrong.size() + 1) / 3) return text("; did you mean '", nearest, "'?");
  std::string listed = choices.size() == 1 ? "; expected " : "; expected one of ";
  for (size_t i = 0; i < std::min(choices.size(), kMostListed); ++i)
    listed += text(i > 0 ? ", '" : "'", choices[i], "'");
  return choices.size() > kMostListed ? listed + ", ..." : listed;
}

}  // namespace keel::host
