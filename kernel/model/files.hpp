// Where a model's bytes come from.
#pragma once

#include "graph/graph.hpp"

namespace keel::host {

std::shared_ptr<const Source> open_file(const std::filesystem::path& path);
std::shared_ptr<const Source> open_memory(std::string_view bytes);

// The location that stands for the model's own file. No file has this name.
constexpr std::string_view kOwnFile("\0", 1);

// The model's file, and the files of external weights beside it.
class ModelFiles {
 public:
  // Without a folder, there are no external weights.
  ModelFiles(std::shared_ptr<const Source> model, std::optional<std::filesystem::path> folder)
      : folder_(std::move(folder)), open_{{std::string(kOwnFile), std::move(model)}} {}

  std::shared_ptr<const Source> open(const std::string& location);
  // The external ones that have been opened.
  std::vector<std::string> locations() const;

 private:
  std::optional<std::filesystem::path> folder_;
  std::map<std::string, std::shared_ptr<const Source>> open_;
};

// The bytes of a ModelProto that equals the one in `source`, except that each large tensor is external
// data at kOwnFile. The weights are stepped over, not read, so a file may exceed 2 GiB.
std::string read_without_weights(const Source& source);

}  // namespace keel::host
