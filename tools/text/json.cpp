#include "text/json.hpp"

#include <nlohmann/json.hpp>

#include "error.hpp"
#include "files.hpp"
#include "text/terminal.hpp"

namespace keel::command {

using Json = nlohmann::json;

std::string printable_json(std::string_view json) {
  std::string result;
  for (size_t start = 0, end = 0; start < json.size(); start = end) {
    // One character of UTF-8.
    for (++end; end < json.size() && (json[end] & 0xC0) == 0x80;) ++end;
    const std::string_view character = json.substr(start, end - start);
    if (static_cast<unsigned char>(character[0]) < 0x7F || escaped(character) == character) {
      result += character;
    } else {
      const std::string literal = Json(character).dump(-1, ' ', true, Json::error_handler_t::replace);
      result.append(literal, 1, literal.size() - 2);
    }
  }
  return result;
}

std::string json_string(std::string_view text) {
  return printable_json(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
}

std::map<std::string, double> read_json_numbers(const std::string& file) {
  const Json object = Json::parse(read_file(file), nullptr, false);
  if (!object.is_object()) fail("{} does not hold a JSON object", file);
  std::map<std::string, double> numbers;
  for (const auto& member : object.items()) {
    if (member.value().is_number()) numbers[member.key()] = member.value();
  }
  return numbers;
}

}  // namespace keel::command
