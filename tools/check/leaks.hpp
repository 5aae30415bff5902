// Leaks of the process's heap, which no allocator's statistics show.
#pragma once

#include <functional>
#include <string_view>

namespace keel::command {

// Fails if the heap keeps growing by 1 KiB or more with each `batch` calls of `action`. It needs glibc.
void expect_no_leak(std::string_view what, int batch, const std::function<void()>& action);

}  // namespace keel::command
