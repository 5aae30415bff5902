#include "server/protocol/response.hpp"

#include <fmt/ranges.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <cmath>

#include "server/protocol/datatypes.hpp"
#include "server/refusal.hpp"
#include "text/json.hpp"
#include "values/elements.hpp"

namespace keel::server {
namespace {

namespace json = boost::json;

std::string literal_of(std::string_view text) { return json::serialize(json::string_view(text)); }

// Without its closing brace.
void open_tensor(std::string& out, std::string_view name, DType dtype, std::span<const int64_t> dims) {
  fmt::format_to(std::back_inserter(out), R"({}{{"name":{},"datatype":"{}","shape":[{}])",
                 out.ends_with('[') ? "" : ",", literal_of(name), datatype_of(dtype), fmt::join(dims, ","));
}

std::string declarations(const std::vector<IoInfo>& tensors) {
  std::string out = "[";
  for (const IoInfo& tensor : tensors) {
    // The protocol has no way to say that a rank is unknown.
    open_tensor(out, tensor.name, tensor.dtype, tensor.shape.value_or(Shape{-1}));
    out += '}';
  }
  return out + ']';
}

// Not through Boost.JSON, whose doubles would take twice the digits that a float32 needs.
void append_numbers(std::string& out, const Value& tensor) {
  const command::Elements elements(tensor);
  const bool is_float = !command::is_integer(tensor.dtype());
  for (int64_t i = 0; i < elements.number_count(); ++i) {
    if (i > 0) out += ',';
    const double number = is_float ? elements.number(i) : 1;
    if (std::isnan(number)) {
      out += "NaN";
    } else if (std::isinf(number)) {
      out += number < 0 ? "-Infinity" : "Infinity";
    } else if (number == 0) {
      out += std::signbit(number) ? "-0.0" : "0.0";  // "-0" would be read as an integer, and lose its sign
    } else {
      out += elements.text(i);
    }
  }
}

void append_strings(std::string& out, const Value& tensor, std::string_view name) {
  for (const keel_string& element : tensor.span<keel_string>()) {
    const std::string literal = literal_of(sdk::text_of(element));
    boost::system::error_code error;
    json::parse(literal, error);
    if (error) bad_request("output '{}' holds bytes that are not UTF-8; ask for it with 'binary_data'", name);
    if (!out.ends_with('[')) out += ',';
    out += literal;
  }
}

size_t binary_size(const Value& tensor) {
  if (tensor.dtype() != DType::kString) return tensor.bytes();
  size_t size = 0;
  for (const keel_string& element : tensor.span<keel_string>()) size += sizeof(uint32_t) + element.size;
  return size;
}

void append_binary(std::string& out, const Value& tensor) {
  if (tensor.dtype() != DType::kString) {
    out.append(static_cast<const char*>(tensor.data()), tensor.bytes());
    return;
  }
  for (const keel_string& element : tensor.span<keel_string>()) {
    const auto length = static_cast<uint32_t>(element.size);
    if (length != element.size) throw Refusal(500, "a string of 4 GiB or more cannot be sent");
    out.append(reinterpret_cast<const char*>(&length), sizeof length).append(sdk::text_of(element));
  }
}

}  // namespace

std::string as_utf8(std::string_view text) {
  return std::string(json::parse(command::json_string(text)).get_string());
}

Response error_response(int status, std::string_view reason) {
  return {status, fmt::format(R"({{"error":{}}})", command::json_string(reason))};
}

Response server_metadata() {
  return {.body = fmt::format(R"({{"name":"keel","version":"{}","extensions":["binary_tensor_data"]}})",
                              keel_version())};
}

Response model_metadata(std::string_view name, const std::vector<IoInfo>& inputs,
                        const std::vector<IoInfo>& outputs) {
  return {.body = fmt::format(
              R"({{"name":{},"versions":["{}"],"platform":"onnx_onnxv1","inputs":{},"outputs":{}}})",
              literal_of(name), kModelVersion, declarations(inputs), declarations(outputs))};
}

Response model_ready(std::string_view name) {
  return {.body = fmt::format(R"({{"name":{},"ready":true}})", literal_of(name))};
}

Response infer_response(std::string_view model, const Wishes& wishes, const std::vector<Value>& tensors) {
  Response response;
  std::string& out = response.body;
  fmt::format_to(std::back_inserter(out), R"({{"model_name":{},"model_version":"{}",)", literal_of(model),
                 kModelVersion);
  if (wishes.id) out += R"("id":)" + literal_of(*wishes.id) + ',';
  out += R"("outputs":[)";
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto& [name, binary] = wishes.outputs[i];
    open_tensor(out, name, tensors[i].dtype(), tensors[i].dims());
    if (binary) {
      fmt::format_to(std::back_inserter(out), R"(,"parameters":{{"binary_data_size":{}}}}})",
                     binary_size(tensors[i]));
      continue;
    }
    out += R"(,"data":[)";
    tensors[i].dtype() == DType::kString ? append_strings(out, tensors[i], name)
                                         : append_numbers(out, tensors[i]);
    out += "]}";
  }
  out += "]}";
  if (std::ranges::none_of(wishes.outputs, &Wishes::Output::binary)) return response;
  response.content_type = "application/octet-stream";
  response.json_size = out.size();
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (wishes.outputs[i].binary) append_binary(out, tensors[i]);
  }
  return response;
}

}  // namespace keel::server
