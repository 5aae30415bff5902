// A file is refused with a reason, or else reads the same once it has been written again.
#include "values/npy.hpp"

#include "target.hpp"

using namespace keel;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Value value;
  try {
    value = command::from_npy(fuzz::as_text(data, size));
  } catch (const std::runtime_error&) {
    return 0;
  }
  fuzz::read_all(value);
  if (const auto written = command::to_npy(value))
    fuzz::insist(command::to_npy(command::from_npy(*written)) == written, "the round trip changed the array");
  return 0;
}
