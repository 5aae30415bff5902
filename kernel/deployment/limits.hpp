// Limits on a YAML file's structure, which docs/reliability.md states.
#pragma once

#include <yaml-cpp/mark.h>

#include <optional>
#include <string>

namespace keel::host {

struct Excess {
  YAML::Mark mark;
  std::string what;
};

// Where the first document gets too deep, or too large with its aliases written out. It expands nothing.
// Throws yaml-cpp's exception for text that is not YAML.
std::optional<Excess> find_excess(const std::string& yaml);

}  // namespace keel::host
