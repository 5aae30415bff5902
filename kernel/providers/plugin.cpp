#include "providers/plugin.hpp"

#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>
#include <mutex>
#include <sstream>

#include "providers/system.hpp"

namespace keel::host {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "libkeel_";

// Found while the library loads: its path may be relative to a working directory that later changes.
const fs::path kInstalledFolder = [] {
  std::error_code error;
  const fs::path library = fs::weakly_canonical(boost::dll::this_line_location(error), error);
  return library.empty() ? library : library.parent_path() / "keel";
}();

keel_plugin read_entry(const boost::dll::shared_library& library) {
  require(library.has("keel_plugin_entry"), "it is not a Keel plugin: it does not export keel_plugin_entry");
  const keel_plugin* offered =
      library.get<decltype(keel_plugin_entry)>("keel_plugin_entry")(KEEL_ABI_VERSION);
  if (!offered)
    refuse("keel_plugin_entry gave no table for version ", KEEL_ABI_MAJOR, ".", KEEL_ABI_MINOR,
           " of the plugin ABI");
  const keel_plugin table = read_table(offered, "keel_plugin");
  if (table.abi_version >> 16 != KEEL_ABI_MAJOR) {
    refuse("it was built for version ", table.abi_version >> 16,
           " of the plugin ABI, but this host has version ", KEEL_ABI_MAJOR);
  }
  require(table.name && table.create_provider, "its table lacks a name or create_provider");
  return table;
}

}  // namespace

const Plugin& Plugin::load(const fs::path& file) {
  struct Loaded {
    boost::dll::shared_library library;
    Plugin plugin;
  };
  static auto& mutex = *new std::mutex;
  static auto& loaded = *new std::map<fs::path, Loaded>;
  const fs::path path = fs::absolute(file).lexically_normal();
  const std::lock_guard lock(mutex);
  if (const auto known = loaded.find(path); known != loaded.end()) return known->second.plugin;
  const auto where = [&] { return text("cannot load the plugin ", text_of(path)); };
  return explained(where, [&]() -> const Plugin& {
    boost::dll::shared_library library;
    try {
      // On Windows, the last finds the DLLs that lie beside the plugin.
      namespace mode = boost::dll::load_mode;
      library.load(path, mode::rtld_now | mode::rtld_local | mode::load_with_altered_search_path);
    } catch (const std::system_error& error) {
      raise(KEEL_FAILED, {why_not_loaded(error)});
    }
    const keel_plugin table = read_entry(library);
    return loaded.emplace(path, Loaded{std::move(library), {text_of(path), table}}).first->second.plugin;
  });
}

std::span<const keel_operator* const> Plugin::operators() const {
  const keel_operator* const* list = table.get_operators ? table.get_operators() : nullptr;
  size_t count = 0;
  while (list && list[count]) ++count;
  return {list, count};
}

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

std::vector<fs::path> plugin_folders(const Options& options) {
  std::vector<fs::path> folders{kInstalledFolder};
  folders.insert(folders.end(), options.plugin_paths.begin(), options.plugin_paths.end());
  std::istringstream list(environment_variable("KEEL_PLUGIN_PATH").value_or(""));
  for (std::string folder; std::getline(list, folder, kPathListSeparator);)
    folders.push_back(path_from(folder));
  // An empty entry would mean the working directory.
  std::erase(folders, fs::path());
  return folders;
}

fs::path plugin_file(const fs::path& folder, const std::string& name) {
  return folder / path_from(text(kPrefix, name, kPluginSuffix));
}

std::map<std::string, fs::path> installed_plugins(const Options& options) {
  std::map<std::string, fs::path> plugins;
  for (const fs::path& folder : plugin_folders(options)) {
    std::error_code missing;
    for (const fs::path& file : fs::directory_iterator(folder, missing)) {
      const std::string stem = text_of(file.stem());
      if (stem.starts_with(kPrefix) && file.extension() == kPluginSuffix) {
        plugins.emplace(lower_case(stem.substr(kPrefix.size())), file);
      }
    }
  }
  return plugins;
}

fs::path find_plugin(const ProviderOptions& provider, const Options& options) {
  if (provider.is_path()) {
    const fs::path file = path_from(provider.name);
    if (!fs::is_regular_file(file)) raise(KEEL_NOT_FOUND, {"there is no plugin file ", provider.name});
    return file;
  }
  const std::string name = lower_case(provider.name);
  const auto plugins = installed_plugins(options);
  if (plugins.contains(name)) return plugins.at(name);
  std::string places;
  for (const fs::path& folder : plugin_folders(options))
    places += text(places.empty() ? "" : ", ", text_of(folder));
  std::string others;
  for (const auto& [other, file] : plugins) others += text(others.empty() ? " Installed: " : ", ", other);
  raise(KEEL_NOT_FOUND,
        {"provider '", provider.name, "' is missing: there is no ", text_of(plugin_file({}, name)), " in ",
         places, ". Add its folder to plugin_paths or KEEL_PLUGIN_PATH.", others});
}

}  // namespace keel::host
