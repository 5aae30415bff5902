#include "server/protocol/tensors.hpp"

#include <fmt/ranges.h>

#include <boost/json/value.hpp>
#include <cmath>
#include <keel/sdk/scalar/narrow.hpp>

#include "server/protocol/datatypes.hpp"
#include "server/refusal.hpp"

namespace keel::server {
namespace {

namespace json = boost::json;
using Dims = std::span<const int64_t>;
// Runs of elements, in order.
using Rows = std::vector<std::span<const json::value>>;

// Leaves room to multiply by any element's size.
constexpr int64_t kMostElements = int64_t{1} << 56;

int64_t count_of(Dims dims) {
  int64_t count = 1;
  bool empty = false;
  for (const int64_t dim : dims) {
    empty |= dim == 0;
    if (dim > kMostElements / count) bad_request("the shape [{}] is too large", fmt::join(dims, ","));
    count *= std::max<int64_t>(dim, 1);
  }
  return empty ? 0 : count;
}

// Lists may stop nesting early, but those that nest must have the shape's sizes: the same numbers nested
// another way are probably transposed.
void gather_rows(const json::array& list, Dims dims, Rows& rows) {
  const auto size = static_cast<int64_t>(list.size());
  if (list.empty() || !list[0].is_array()) {
    if (size != count_of(dims)) {
      bad_request("'data' has a list of {} elements where the shape needs {}", size, count_of(dims));
    }
    rows.emplace_back(list.data(), list.size());
    return;
  }
  if (dims.size() < 2 || size != dims[0]) bad_request("'data' is not nested as the shape is");
  for (const json::value& item : list) {
    if (!item.is_array()) bad_request("'data' mixes lists and elements");
    gather_rows(item.get_array(), dims.subspan(1), rows);
  }
}

// `convert` gives nothing for an element that is no T.
template <class T, class Convert>
void fill(T* elements, const Rows& rows, DType dtype, const Convert& convert) {
  size_t index = 0;
  for (const auto row : rows) {
    for (const json::value& element : row) {
      const std::optional<T> converted = convert(element);
      if (!converted) bad_request("element {} of 'data' is not a value of {}", index, datatype_of(dtype));
      elements[index++] = *converted;
    }
  }
}

// An integer must be exact.
template <class T>
std::optional<T> number(const json::value& element) {
  boost::system::error_code error;
  const T value = element.to_number<T>(error);
  return error ? std::nullopt : std::optional(value);
}

std::optional<float> single(const json::value& element) {
  const auto wide = number<double>(element);
  if (!wide || std::isinf(static_cast<float>(*wide)) != std::isinf(*wide)) return std::nullopt;
  return static_cast<float>(*wide);
}

std::optional<uint16_t> half(const json::value& element, const sdk::scalar::NarrowFloat& format) {
  const auto wide = number<double>(element);
  if (!wide) return std::nullopt;
  const auto bits = static_cast<uint16_t>(format.encode(*wide));
  return std::isinf(format.decode(bits)) == std::isinf(*wide) ? std::optional(bits) : std::nullopt;
}

std::optional<bool> truth(const json::value& element) {
  if (element.is_bool()) return element.get_bool();
  const auto digit = number<uint8_t>(element);
  return digit && *digit <= 1 ? std::optional(*digit == 1) : std::nullopt;
}

std::optional<keel_string> text(const json::value& element) {
  const json::string* string = element.if_string();
  return string ? std::optional(keel_string{string->data(), string->size()}) : std::nullopt;
}

// Each has its length in front, in four bytes.
Value strings_from_bytes(std::string_view bytes, const Shape& shape) {
  const int64_t count = count_of(shape);
  std::vector<keel_string> strings;
  for (int64_t i = 0; i < count; ++i) {
    uint32_t length = 0;
    const size_t prefix = bytes.copy(reinterpret_cast<char*>(&length), sizeof length);
    bytes.remove_prefix(prefix);
    if (prefix < sizeof length || length > bytes.size()) {
      bad_request("the binary data ends within element {} of {}", i, count);
    }
    const std::string_view element = bytes.substr(0, length);
    strings.push_back({element.data(), element.size()});
    bytes.remove_prefix(length);
  }
  if (!bytes.empty()) bad_request("{} bytes follow the last of the shape's {} elements", bytes.size(), count);
  return Value::wrap(strings.data(), DType::kString, shape);
}

}  // namespace

Value tensor_from_json(const json::value& data, DType dtype, const Shape& shape) {
  const int64_t count = count_of(shape);
  Rows rows;
  if (data.is_array()) {
    gather_rows(data.get_array(), shape, rows);
  } else if (shape.empty()) {
    rows.emplace_back(&data, 1);
  } else {
    bad_request("'data' must be a list");
  }
  if (dtype == DType::kString) {
    std::vector<keel_string> strings(count);
    fill(strings.data(), rows, dtype, text);
    return Value::wrap(strings.data(), dtype, shape);
  }
  Value tensor = Value::zeros(dtype, shape);
  if (dtype == DType::kBool) {
    fill(static_cast<bool*>(tensor.data()), rows, dtype, truth);
  } else if (dtype == DType::kFloat32) {
    fill(static_cast<float*>(tensor.data()), rows, dtype, single);
  } else if (sdk::kHalves.contains(dtype)) {
    const auto& format = dtype == DType::kFloat16 ? sdk::scalar::kFloat16 : sdk::scalar::kBFloat16;
    fill(static_cast<uint16_t*>(tensor.data()), rows, dtype,
         [&](const json::value& element) { return half(element, format); });
  } else {
    sdk::dispatch<double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(
        dtype, [&]<class T>(T) { fill(static_cast<T*>(tensor.data()), rows, dtype, number<T>); });
  }
  return tensor;
}

Value tensor_from_bytes(std::string_view bytes, DType dtype, const Shape& shape) {
  if (dtype == DType::kString) return strings_from_bytes(bytes, shape);
  const size_t needed = sdk::bytes_of(dtype, count_of(shape));
  if (bytes.size() != needed) {
    bad_request("'binary_data_size' is {}, but {}[{}] takes {} bytes", bytes.size(), datatype_of(dtype),
                fmt::join(shape, ","), needed);
  }
  if (dtype == DType::kBool && std::ranges::any_of(bytes, [](uint8_t byte) { return byte > 1; })) {
    bad_request("each byte of a BOOL tensor must be 0 or 1");
  }
  // A copy, since the bytes lie at any alignment.
  Value tensor = Value::zeros(dtype, shape);
  bytes.copy(static_cast<char*>(tensor.data()), needed);
  return tensor;
}

}  // namespace keel::server
