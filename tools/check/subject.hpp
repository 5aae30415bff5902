// The provider that is being checked.
#pragma once

#include <keel/keel.hpp>
#include <span>

#include "commands.hpp"

namespace keel::command {

class Subject {
 public:
  // Loads nothing. `target` has the providers that follow this one.
  Subject(const CheckRequest& request, Target target);

  const std::string& file() const { return file_; }
  const std::map<std::string, std::string>& provider_options() const { return provider_options_; }
  Options options() const { return options_with(provider_options_); }
  // With a memory_limit on each allocator that its kernels draw on; nothing if there is none to put it on.
  std::optional<Options> limited_to(int64_t bytes);

  // Started on first use and kept, so that the device stays open from session to session.
  const Runtime& runtime();
  void stop() { runtime_.reset(); }
  std::string name() { return runtime().providers()[0]; }
  Space space();
  // Its own allocator, or else its space's.
  Allocator allocator();
  // Nothing if its space has no streams.
  std::optional<Stream> stream_of(const Runtime& runtime);

 private:
  Options options_with(const std::map<std::string, std::string>& provider_options) const;

  std::string file_;
  std::map<std::string, std::string> provider_options_;
  Target target_;
  std::optional<Runtime> runtime_;
  std::optional<bool> has_allocator_;
};

using Bytes = std::vector<uint8_t>;

// A view of `size` bytes at `offset` from an address in `space`.
inline Value bytes_at(void* address, size_t offset, size_t size, const Space& space = {}) {
  return Value::wrap(static_cast<char*>(address) + offset, DType::kUint8, {static_cast<int64_t>(size)},
                     space);
}
inline Value bytes_of(Bytes& bytes) { return bytes_at(bytes.data(), 0, bytes.size()); }

}  // namespace keel::command
