// keel plugins: what is installed, or why it does not load.
#include <fmt/format.h>

#include "reports/report.hpp"
#include "target.hpp"
#include "text/json.hpp"
#include "text/terminal.hpp"

namespace keel::command {
namespace {

void print_plugin(const Json& plugin) {
  const auto field = [](const Json& object, const char* key) { return escaped(text_at(object, key)); };
  if (plugin.contains("error")) {
    return fmt::print("{} does not load: {}\n  {}\n", field(plugin, "name"), field(plugin, "error"),
                      field(plugin, "path"));
  }
  fmt::print("{} {}: {}\n  {}\n", field(plugin, "name"), field(plugin, "version"),
             field(plugin, "description"), field(plugin, "path"));
  for (const Json& device : members(plugin, "devices")) {
    fmt::print("  device {}: {}\n", field(device, "space"), field(device, "description"));
  }
  const std::vector<std::string> operators = texts_at(plugin, "operators");
  print_words(fmt::format("  {}{}", counted(operators.size(), "operator"), operators.empty() ? "" : ":"),
              operators);
}

}  // namespace

void list_plugins(const Target& target, bool json) {
  const std::string text = keel::list_plugins(options_of(target));
  if (json) return fmt::print("{}\n", printable_json(text));
  const Json report = Json::parse(text);
  for (const Json& plugin : members(report, "plugins")) {
    print_plugin(plugin);
    fmt::print("\n");
  }
  fmt::print("{} in these folders:\n", counted(members(report, "plugins").size(), "plugin"));
  for (const std::string& folder : texts_at(report, "folders")) fmt::print("  {}\n", escaped(folder));
}

}  // namespace keel::command
