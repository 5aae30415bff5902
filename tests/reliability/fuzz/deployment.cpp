// A file loads, or its error names it. Nothing that it names is opened.
#include <sys/mman.h>
#include <unistd.h>

#include "target.hpp"

using namespace keel;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const int file = memfd_create("deployment", 0);
  static const std::string path = "/proc/self/fd/" + std::to_string(file);
  fuzz::insist(ftruncate(file, 0) == 0 && pwrite(file, data, size, 0) == size, "cannot write the input");
  try {
    const Deployment deployment(path);
  } catch (const Error& error) {
    fuzz::insist(std::string_view(error.what()).starts_with(path), error.what());
  }
  return 0;
}
