#include "check/subject.hpp"

#include <filesystem>

#include "error.hpp"
#include "target.hpp"

namespace keel::command {

Subject::Subject(const CheckRequest& request, Target target)
    : file_(std::filesystem::absolute(request.file).string()), target_(std::move(target)) {
  if (!std::filesystem::is_regular_file(file_))
    fail("there is no file {}; 'keel plugins' shows where the installed plugins are", request.file);
  for (const std::string& option : request.options) {
    const size_t equals = option.find('=');
    if (equals == option.npos) fail<UsageError>("--option takes KEY=VALUE, not '{}'", option);
    provider_options_[option.substr(0, equals)] = option.substr(equals + 1);
  }
  // Enough to divide work, and few enough for many children at once.
  target_.threads = target_.threads.value_or(2);
  options();  // wrong usage shows here, and not in a child
}

Options Subject::options_with(const std::map<std::string, std::string>& provider_options) const {
  Target alone = target_;
  alone.providers.clear();
  Options options = options_of(alone).provider(file_, provider_options);
  for (const std::string& provider : target_.providers) options.provider(provider);
  return options;
}

std::optional<Options> Subject::limited_to(int64_t bytes) {
  auto limited = provider_options_;
  if (!has_allocator_) {
    limited["memory_limit"] = "1TiB";
    try {
      const Runtime trial(options_with(limited));
      has_allocator_ = true;
    } catch (const Error&) {
      has_allocator_ = false;
    }
  }
  limited["memory_limit"] = std::to_string(bytes);
  Options options = options_with(*has_allocator_ ? limited : provider_options_);
  // Tensors in host memory are always cpu's.
  if (space().is_host() && name() != "cpu")
    return options.provider("cpu", {{"memory_limit", std::to_string(bytes)}});
  return *has_allocator_ ? std::optional(options) : std::nullopt;
}

const Runtime& Subject::runtime() { return runtime_ ? *runtime_ : runtime_.emplace(options()); }

Space Subject::space() {
  const std::string provider = name();
  return provider.find(':') == provider.npos ? Space() : Space(provider.substr(provider.find('@') + 1));
}

Allocator Subject::allocator() {
  const bool has_own = std::ranges::count(runtime().allocator_names(), name()) > 0;
  return runtime().allocator(has_own ? name() : space().name());
}

std::optional<Stream> Subject::stream_of(const Runtime& runtime) {
  try {
    return Stream(runtime, space());
  } catch (const Error& error) {
    if (error.code() != KEEL_INVALID_ARGUMENT) throw;
    return std::nullopt;
  }
}

}  // namespace keel::command
