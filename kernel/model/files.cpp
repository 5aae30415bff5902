#include "model/files.hpp"

#include <algorithm>
#include <cstring>

#include "providers/system.hpp"

namespace keel::host {
namespace {

namespace fs = std::filesystem;

// Read rather than mapped: a file that is truncated meanwhile gives an error and not a signal, and
// weights that have been packed do not stay in the process's resident memory.
class FileSource final : public Source {
 public:
  explicit FileSource(const fs::path& path) : name_(text_of(path)) {
    std::error_code error;
    size_ = fs::file_size(path, error);
    if (!error) file_ = open_for_reading(path);
    if (!error && !file_) error.assign(errno, std::generic_category());
    if (error) raise(KEEL_NOT_FOUND, {"cannot read the file: ", error.message()});
  }

  uint64_t size() const override { return size_; }

  void read(uint64_t offset, void* to, size_t bytes) const override {
    for (size_t done = 0; done < bytes;) {
      const int64_t got = read_at(*file_, offset + done, static_cast<char*>(to) + done, bytes - done);
      if (got == 0) invalid_model(name_, " became shorter while it was being read");
      if (got < 0) raise(KEEL_FAILED, {"cannot read ", name_, ": ", std::generic_category().message(errno)});
      done += got;
    }
  }

 private:
  std::string name_;
  uint64_t size_;
  std::shared_ptr<std::FILE> file_;
};

class MemorySource final : public Source {
 public:
  explicit MemorySource(std::string_view bytes) : bytes_(bytes) {}
  uint64_t size() const override { return bytes_.size(); }
  void read(uint64_t offset, void* to, size_t bytes) const override {
    bytes_.copy(static_cast<char*>(to), bytes, offset);
  }

 private:
  std::string_view bytes_;
};

}  // namespace

std::shared_ptr<const Source> open_file(const fs::path& path) { return std::make_shared<FileSource>(path); }
std::shared_ptr<const Source> open_memory(std::string_view bytes) {
  return std::make_shared<MemorySource>(bytes);
}

std::vector<std::string> ModelFiles::locations() const {
  std::vector<std::string> external;
  for (const auto& [location, source] : open_) {
    if (location != kOwnFile) external.push_back(location);
  }
  return external;
}

std::shared_ptr<const Source> ModelFiles::open(const std::string& location) {
  if (const auto known = open_.find(location); known != open_.end()) return known->second;
  if (!folder_)
    invalid_model("its data is in the file '", location, "', so the model must be loaded from a path");
  // The check is on the name, not on where links lead: a Hugging Face cache is made of links.
  const fs::path relative = path_from(location);
  if (relative.has_root_path() || std::ranges::count(relative, fs::path("..")) > 0 ||
      location.find('\0') != location.npos) {
    invalid_model("its data is in '", location, "', which is outside the model's folder");
  }
  const fs::path path = *folder_ / relative;
  return open_[location] = explained([&] { return text("its data is in ", text_of(path)); },
                                     [&] { return open_file(path); });
}

}  // namespace keel::host
