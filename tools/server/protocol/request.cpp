#include "server/protocol/request.hpp"

#include <fmt/ranges.h>

#include <charconv>
#include <ranges>

#include "server/http/exchange.hpp"
#include "server/protocol/datatypes.hpp"
#include "server/protocol/document.hpp"
#include "server/refusal.hpp"

namespace keel::server {
namespace {

namespace json = boost::json;

// These bound the work that a wrong request causes, and the size of its error.
constexpr size_t kLongestName = 1024;
constexpr size_t kHighestRank = 64;

// Null counts as absent, since clients write that for what they have not set.
const json::value* find(const json::object& object, std::string_view key) {
  const json::value* value = object.if_contains(key);
  return value && !value->is_null() ? value : nullptr;
}

const json::value& required(const json::object& object, std::string_view key) {
  const json::value* value = find(object, key);
  if (!value) bad_request("'{}' is missing", key);
  return *value;
}

const json::object& as_object(const json::value& value, std::string_view what) {
  if (!value.is_object()) bad_request("{} must be an object", what);
  return value.get_object();
}

const json::array& as_list(const json::value& value, std::string_view key) {
  if (!value.is_array()) bad_request("'{}' must be a list", key);
  return value.get_array();
}

std::string as_name(const json::value& value, std::string_view key) {
  const json::string* name = value.if_string();
  if (!name || name->size() > kLongestName || name->find('\0') != name->npos) {
    bad_request("'{}' must be a string of at most {} bytes, none of them zero", key, kLongestName);
  }
  return std::string(*name);
}

int64_t as_size(const json::value& value, std::string_view what) {
  boost::system::error_code error;
  const auto size = value.to_number<int64_t>(error);
  if (error || size < 0) bad_request("{} must be a whole number of 0 or more", what);
  return size;
}

const json::value* parameter(const json::object& owner, std::string_view key) {
  const json::value* parameters = find(owner, "parameters");
  return parameters ? find(as_object(*parameters, "'parameters'"), key) : nullptr;
}

bool flag(const json::object& owner, std::string_view key, bool otherwise) {
  const json::value* value = parameter(owner, key);
  if (value && !value->is_bool()) bad_request("'{}' must be true or false", key);
  return value ? value->get_bool() : otherwise;
}

// Other parameters are ignored, as the protocol allows, but to ignore these would give a wrong answer.
void refuse_extensions(const json::object& tensor) {
  for (const char* key : {"classification", "shared_memory_region"}) {
    if (parameter(tensor, key)) bad_request("the extension for '{}' is not offered", key);
  }
}

DType read_datatype(const json::object& input) {
  const std::string written = as_name(required(input, "datatype"), "datatype");
  for (const auto& [dtype, name] : kDatatypes) {
    if (name == written) return dtype;
  }
  bad_request("unknown datatype '{}'; expected one of {}", written,
              fmt::join(std::views::values(kDatatypes), ", "));
}

Shape read_shape(const json::object& input) {
  const json::array& dims = as_list(required(input, "shape"), "shape");
  if (dims.size() > kHighestRank) bad_request("'shape' has more than {} dimensions", kHighestRank);
  Shape shape;
  shape.reserve(dims.size());
  for (const json::value& dim : dims) shape.push_back(as_size(dim, "each size in 'shape'"));
  return shape;
}

Value read_scalar(const json::value& data, DType dtype, const Shape& shape) {
  if (!shape.empty()) bad_request("'data' must be a list");
  JsonTensor tensor(dtype, shape, 1);
  tensor.add(data);
  return tensor.finish();
}

// Takes its bytes from the front of `binary`.
Value read_binary(const json::value& given, DType dtype, const Shape& shape, std::string_view& binary) {
  const auto size = static_cast<size_t>(as_size(given, "'binary_data_size'"));
  if (size > binary.size()) {
    bad_request("'binary_data_size' is {}, but only {} bytes are left after the JSON, whose size is in {}",
                size, binary.size(), kJsonSizeHeader);
  }
  const std::string_view bytes = binary.substr(0, size);
  binary.remove_prefix(size);
  return tensor_from_bytes(bytes, dtype, shape);
}

NamedValues read_inputs(const Document& document, std::string_view binary) {
  NamedValues inputs;
  Document::Targets lists;
  for (const json::value& item : as_list(required(document.root().get_object(), "inputs"), "inputs")) {
    const json::object& input = as_object(item, "each input");
    const std::string name = as_name(required(input, "name"), "name");
    try {
      refuse_extensions(input);
      const DType dtype = read_datatype(input);
      const Shape shape = read_shape(input);
      if (const json::value* size = parameter(input, "binary_data_size")) {
        if (find(input, "data")) bad_request("it has both 'data' and 'binary_data_size'");
        inputs.emplace_back(name, read_binary(*size, dtype, shape, binary));
      } else if (const json::value& data = required(input, "data"); data.is_array()) {
        const Document::Stub stub(data.get_array());
        lists.emplace(stub.id, Document::Target{name, {dtype, shape, stub.count}});
      } else {
        inputs.emplace_back(name, read_scalar(data, dtype, shape));
      }
    } catch (const std::runtime_error& error) {
      bad_request("input '{}': {}", name, error.what());
    }
  }
  if (!binary.empty()) bad_request("{} bytes of binary data belong to no input", binary.size());
  document.fill(lists);
  for (auto& [id, list] : lists) inputs.emplace_back(list.name, list.tensor.finish());
  const auto name = &NamedValues::value_type::first;
  std::ranges::sort(inputs, {}, name);
  const auto twice = std::ranges::adjacent_find(inputs, {}, name);
  if (twice != inputs.end()) bad_request("input '{}' is given twice", twice->first);
  return inputs;
}

Wishes read_wishes(const json::object& request) {
  Wishes wishes{.binary = flag(request, "binary_data_output", false)};
  if (const json::value* id = find(request, "id")) wishes.id = as_name(*id, "id");
  const json::value* outputs = find(request, "outputs");
  if (!outputs) return wishes;
  for (const json::value& item : as_list(*outputs, "outputs")) {
    const json::object& output = as_object(item, "each output");
    refuse_extensions(output);
    wishes.outputs.push_back(
        {as_name(required(output, "name"), "name"), flag(output, "binary_data", wishes.binary)});
  }
  return wishes;
}

size_t read_json_size(std::string_view header, size_t body_size) {
  size_t size = 0;
  const auto [after, error] = std::from_chars(header.data(), header.data() + header.size(), size);
  if (error != std::errc() || after != header.data() + header.size() || size == 0 || size > body_size) {
    bad_request("{} must be the size of the JSON, from 1 to the body's {} bytes", kJsonSizeHeader, body_size);
  }
  return size;
}

}  // namespace

InferRequest parse_infer_request(std::string_view body, std::optional<std::string_view> json_size,
                                 size_t max_depth) {
  const size_t split = json_size ? read_json_size(*json_size, body.size()) : body.size();
  const Document document(body.substr(0, split), max_depth);
  const json::object& request = as_object(document.root(), "the request");
  return {read_inputs(document, body.substr(split)), read_wishes(request)};
}

}  // namespace keel::server
