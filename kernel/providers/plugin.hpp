// Finding plugin files, and loading them.
#pragma once

#include <algorithm>
#include <cstring>

#include "error.hpp"
#include "providers/options.hpp"

namespace keel::host {

// The host's own copy of a plugin's table: what an older plugin's lacks reads as null.
template <class Table>
Table read_table(const Table* table) {
  Table copy{};
  if (table) std::memcpy(&copy, table, std::min(table->size, sizeof copy));
  return copy;
}

// Likewise. A forgotten size would otherwise read as a table that offers nothing.
template <class Table>
Table read_table(const Table* table, const char* type) {
  if (table && table->size <= sizeof table->size)
    fail("its table's size is ", table->size, "; set it to sizeof(", type, ")");
  return read_table(table);
}

// A plugin stays loaded until the process ends: it may have started threads, or own static data.
struct Plugin {
  std::string path;
  keel_plugin table;

  static const Plugin& load(const std::filesystem::path& file);
  std::span<const keel_operator* const> operators() const;
};

// Where plugins are looked for by name, in order. The installed folder comes first.
std::vector<std::filesystem::path> plugin_folders(const Options& options);
// The file of the plugin `name` in `folder`, which need not exist.
std::filesystem::path plugin_file(const std::filesystem::path& folder, const std::string& name);
// The names and files of the plugins in those folders. The first of a name hides the others.
std::map<std::string, std::filesystem::path> installed_plugins(const Options& options);
// Fails with the places where it looked.
std::filesystem::path find_plugin(const ProviderOptions& provider, const Options& options);

std::string lower_case(std::string text);

}  // namespace keel::host
