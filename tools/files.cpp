#include "files.hpp"

#include <cctype>
#include <cerrno>
#include <fstream>
#include <random>
#include <utility>

#include "error.hpp"

namespace keel::command {
namespace fs = std::filesystem;
namespace {

std::error_code last_system_error() { return {errno, std::generic_category()}; }

void check(const char* action, const fs::path& file, std::error_code error) {
  if (error) fail("cannot {} {}: {}", action, file.string(), error.message());
}

std::error_code store(const fs::path& file, std::string_view bytes) {
  std::ofstream stream(file, std::ios::binary);
  if (stream.write(bytes.data(), static_cast<std::streamsize>(bytes.size()))) stream.close();
  return stream ? std::error_code() : last_system_error();
}

}  // namespace

std::string extension_of(const fs::path& file) {
  std::string extension = file.extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

std::string read_file(const fs::path& file) {
  // In blocks, because a pipe has no size.
  std::ifstream stream(file, std::ios::binary);
  std::string bytes;
  for (char block[1 << 16]; stream;) bytes.append(block, stream.read(block, sizeof block).gcount());
  if (!stream.eof()) check("read", file, last_system_error());
  return bytes;
}

PendingFiles::~PendingFiles() {
  std::error_code ignored;
  for (const Draft& draft : drafts_) fs::remove(draft.temporary, ignored);
}

void PendingFiles::add(const fs::path& file, std::string_view bytes) {
  std::error_code error;
  if (fs::is_directory(file, error)) check("write", file, std::make_error_code(std::errc::is_a_directory));
  const fs::file_status status = fs::symlink_status(file, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    written_in_place_.emplace_back(file, bytes);
    return;
  }
  if (file.has_parent_path()) {
    fs::create_directories(file.parent_path(), error);
    check("create the folder", file.parent_path(), error);
  }
  drafts_.push_back({file.parent_path() / fmt::format(".keel-{:08x}.tmp", std::random_device()()), file});
  check("write", file, store(drafts_.back().temporary, bytes));
}

void PendingFiles::commit() {
  for (const auto& [file, bytes] : std::exchange(written_in_place_, {}))
    check("write", file, store(file, bytes));
  for (const Draft& draft : drafts_) {
    std::error_code error;
    fs::rename(draft.temporary, draft.file, error);
    check("write", draft.file, error);
  }
  drafts_.clear();
}

void write_file(const fs::path& file, std::string_view bytes) {
  PendingFiles files;
  files.add(file, bytes);
  files.commit();
}

}  // namespace keel::command
