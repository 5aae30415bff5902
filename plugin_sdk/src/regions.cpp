#include <keel/sdk/regions.hpp>

namespace keel::sdk {

std::string_view Region::to_onnx() const {
  keel_string bytes{};
  check(host(), region_->to_onnx(region_, &bytes));
  return {bytes.data, bytes.size};
}

Setup Region::kernel(std::string name) {
  const std::vector<Node> covered(nodes().begin(), nodes().end());
  Setup setup(*this, std::move(name), covered);
  for (const Edge input : inputs()) setup.add_input(input.id());
  for (const Edge output : outputs()) setup.add_output(output.id());
  return setup;
}

}  // namespace keel::sdk
