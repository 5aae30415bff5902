// Text for people. Names come from files, so whatever could drive a terminal is escaped.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace keel::command {

// One line, in which control characters and bytes that are not UTF-8 read like \x1b.
std::string escaped(std::string_view text);

// Writes an error or a note to standard error.
void tell(std::string_view message);

// "512 B", "1.5 MiB".
std::string size_text(int64_t bytes);

// "1 node", "2 nodes".
std::string counted(size_t count, std::string_view noun);

// Prints the words after `line`, escaped, going on to indented lines as need be.
void print_words(std::string line, const std::vector<std::string>& words);

// Prints a title and indented columns, escaping every cell; with no rows, prints nothing.
using Table = std::vector<std::vector<std::string>>;
void print_table(std::string_view title, const Table& rows);

}  // namespace keel::command
