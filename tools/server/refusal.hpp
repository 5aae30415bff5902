// Why a request gets an error, and with which HTTP status.
#pragma once

#include <fmt/format.h>

#include <stdexcept>

namespace keel::server {

class Refusal : public std::runtime_error {
 public:
  template <class... Arguments>
  Refusal(int status, fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...)), status_(status) {}

  int status() const { return status_; }

 private:
  int status_;
};

template <class... Arguments>
[[noreturn]] void bad_request(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Refusal(400, format, std::forward<Arguments>(arguments)...);
}

}  // namespace keel::server
