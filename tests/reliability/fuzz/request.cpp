// The input is a body. If it starts with a digit, its first line is the header that gives the JSON's size.
#include "server/protocol/request.hpp"

#include "server/refusal.hpp"
#include "target.hpp"

using namespace keel;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr size_t kDeepest = 32;
  std::string_view body = fuzz::as_text(data, size);
  std::optional<std::string_view> json_size;
  if (const size_t end = body.find('\n'); end != body.npos && std::isdigit(data[0])) {
    json_size = body.substr(0, end);
    body.remove_prefix(end + 1);
  }
  try {
    for (const auto& input : server::parse_infer_request(body, json_size, kDeepest).inputs)
      fuzz::read_all(input.second);
  } catch (const server::Refusal& refusal) {
    fuzz::insist(refusal.status() == 400, refusal.what());
  }
  return 0;
}
