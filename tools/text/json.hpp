// The little JSON that most commands need, without the cost of compiling the library in each.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace keel::command {

// The same JSON, with \u escapes for what JSON allows and a terminal would act on, such as U+009B.
std::string printable_json(std::string_view json);

// A string literal. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

// The members of a file's top-level object that are numbers.
std::map<std::string, double> read_json_numbers(const std::string& file);

}  // namespace keel::command
