// From the bytes of an inference request to tensors. It needs no socket and no model.
#pragma once

#include <keel/keel.hpp>
#include <optional>

namespace keel::server {

// What a request says about its answer.
struct Wishes {
  struct Output {
    std::string name;
    bool binary = false;
  };

  std::optional<std::string> id;
  std::vector<Output> outputs;  // none means all
  bool binary = false;          // for those, when none are listed
};

struct InferRequest {
  NamedValues inputs;  // sorted by name
  Wishes wishes;
};

// `json_size` is the text of the header that splits JSON from binary tensors, if it was sent. Whatever the
// bytes, this returns or throws Refusal, and allocates in proportion to `body`, whatever shapes it claims.
InferRequest parse_infer_request(std::string_view body, std::optional<std::string_view> json_size,
                                 size_t max_depth);

}  // namespace keel::server
