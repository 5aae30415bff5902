// Reading whole files, and writing them so that a failure leaves none behind.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace keel::command {

// In lower case, with its dot.
std::string extension_of(const std::filesystem::path& file);

std::string read_file(const std::filesystem::path& file);

// Files that appear together, at commit(), or not at all.
class PendingFiles {
 public:
  PendingFiles() = default;
  PendingFiles(const PendingFiles&) = delete;
  PendingFiles& operator=(const PendingFiles&) = delete;
  ~PendingFiles();

  // Creates the file's folder if need be.
  void add(const std::filesystem::path& file, std::string_view bytes);
  void commit();

 private:
  struct Draft {
    std::filesystem::path temporary, file;
  };
  std::vector<Draft> drafts_;
  // Renaming would replace a link, a pipe or /dev/stdout, so their bytes wait here.
  std::vector<std::pair<std::filesystem::path, std::string>> written_in_place_;
};

void write_file(const std::filesystem::path& file, std::string_view bytes);

}  // namespace keel::command
