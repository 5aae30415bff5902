// The Open Inference Protocol's answers.
#pragma once

#include "server/http/exchange.hpp"
#include "server/protocol/request.hpp"

namespace keel::server {

// A deployment has one version of each model.
inline constexpr char kModelVersion[] = "1";

// Bytes that are not UTF-8 become U+FFFD. It is too slow for every request.
std::string as_utf8(std::string_view text);

Response error_response(int status, std::string_view reason);

// Names must be UTF-8, here and below.
Response server_metadata();
Response model_metadata(std::string_view name, const std::vector<IoInfo>& inputs,
                        const std::vector<IoInfo>& outputs);
Response model_ready(std::string_view name);

// `tensors` are in the order of `wishes.outputs`.
Response infer_response(std::string_view model, const Wishes& wishes, const std::vector<Value>& tensors);

}  // namespace keel::server
