// A value in a YAML file, which knows its place: every mistake is reported as FILE:LINE:COLUMN.
#pragma once

#include <yaml-cpp/yaml.h>

#include <chrono>
#include <filesystem>
#include <map>

#include "error.hpp"

namespace keel::host {

class Setting {
 public:
  using Members = std::map<std::string, Setting>;

  // The file's one document.
  static Setting load(const std::string& file);

  // Assigning a YAML::Node would rewrite the document.
  Setting(const Setting&) = default;
  Setting& operator=(const Setting&) = delete;

  bool is_empty() const { return node_.IsNull(); }
  bool is_mapping() const { return node_.IsMap(); }

  // Scalars, with ${VAR} and ${VAR:-default} expanded.
  std::string text() const;
  bool flag() const;
  int64_t integer(int64_t least, int64_t most) const;
  std::chrono::nanoseconds duration() const;
  // [1, 3, 224, 224], or 1x3x224x224 as on the command line.
  std::vector<int64_t> shape() const;

  // An empty value serves as an empty list or mapping.
  std::vector<Setting> items() const;
  // With merge keys resolved.
  Members members() const;
  // Likewise, but other keys are errors. Those that start with "x-" are free, to hold anchors.
  Members members(const std::vector<std::string>& known) const;

  // "FILE:LINE:COLUMN".
  std::string place() const { return place(mark()); }

  // Runs `body`, and puts this value's place in front of any error.
  template <class Body>
  decltype(auto) located(Body&& body) const {
    return explained([this] { return place(); }, body);
  }

  template <class... Pieces>
  [[noreturn]] void fail(const Pieces&... pieces) const {
    host::fail(place(), ": ", pieces...);
  }

 private:
  Setting(std::string file, const YAML::Node& node, std::string title, const YAML::Mark& key_mark)
      : file_(std::move(file)), node_(node), title_(std::move(title)), key_mark_(key_mark) {}

  // An empty value has no place of its own.
  YAML::Mark mark() const { return is_empty() ? key_mark_ : node_.Mark(); }
  std::string place(const YAML::Mark& mark) const;
  std::string scalar(std::string_view wanted) const;
  [[noreturn]] void must_be(std::string_view wanted) const;
  Members own_members() const;

  std::string file_;
  YAML::Node node_;
  std::string title_;  // for messages: "'threads'", "an item of 'models'"
  YAML::Mark key_mark_;
};

}  // namespace keel::host
