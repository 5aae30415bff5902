// The host's errors: the SDK's exception inside, a code and a per-thread text at the C boundaries.
#pragma once

#include <filesystem>
#include <keel/sdk/tensor.hpp>
#include <vector>

namespace keel::host {

using sdk::Dims;
using sdk::DType;
using sdk::Error;
using sdk::fail;
using sdk::Ints;
using sdk::raise;
using sdk::refuse;
using sdk::require;
using sdk::text;

keel_code set_last_error(keel_code code, const char* text) noexcept;
const char* last_error() noexcept;
// The text that came with `code`, which a plugin has just returned. Each text is given once, so a plugin
// that forgets host->fail is not explained by an earlier failure.
const char* take_error(keel_code code) noexcept;

// Throws the failure that a plugin returned.
inline void check(keel_code code) {
  if (code != KEEL_OK) [[unlikely]] {
    raise(code, {take_error(code)});
  }
}

// Runs `body` where a program or a plugin has called in, and no exception may leave.
template <class Body>
keel_code guard(Body&& body) noexcept {
  try {
    body();
    return KEEL_OK;
  } catch (...) {
    return sdk::report_exception(set_last_error);
  }
}

// Runs `body`, and puts `where()` in front of any error's text.
template <class Where, class Body>
decltype(auto) explained(const Where& where, Body&& body) {
  try {
    return body();
  } catch (const Error& error) {
    raise(error.code(), {where(), ": ", error.what()});
  }
}

template <class... Pieces>
[[noreturn]] void invalid_model(const Pieces&... pieces) {
  raise(KEEL_INVALID_MODEL, {sdk::Piece(pieces)...});
}

// An argument of the C API that must be there.
template <class T>
T* given(T* pointer, const char* what) {
  require(pointer != nullptr, what, " is null");
  return pointer;
}

// "; did you mean 'memory_limit'?", or else "; expected one of: a, b, c".
std::string suggest(std::string_view wrong, const std::vector<std::string>& choices);

// Text is UTF-8 on every system.
inline std::filesystem::path path_from(std::string_view utf8) {
  return std::u8string(utf8.begin(), utf8.end());
}
inline std::string text_of(const std::filesystem::path& path) {
  const std::u8string utf8 = path.u8string();
  return {utf8.begin(), utf8.end()};
}

}  // namespace keel::host
