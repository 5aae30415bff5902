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

template <const sdk::scalar::NarrowFloat& format>
std::optional<uint16_t> half(const json::value& element) {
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

// `convert` gives nothing for an element that is no T.
template <class T, std::optional<T> (*convert)(const json::value&)>
bool store(const json::value& element, void* elements, int64_t index) {
  const std::optional<T> converted = convert(element);
  if (converted) static_cast<T*>(elements)[index] = *converted;
  return converted.has_value();
}

// Null for strings.
JsonTensor::Store store_for(DType dtype) {
  if (dtype == DType::kBool) return store<bool, truth>;
  if (dtype == DType::kFloat32) return store<float, single>;
  if (dtype == DType::kFloat16) return store<uint16_t, half<sdk::scalar::kFloat16>>;
  if (dtype == DType::kBFloat16) return store<uint16_t, half<sdk::scalar::kBFloat16>>;
  JsonTensor::Store found = nullptr;
  sdk::dispatch<double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(
      dtype, [&]<class T>(T) { found = store<T, number<T>>; });
  return found;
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

JsonTensor::JsonTensor(DType dtype, Shape shape, int64_t count)
    : dtype_(dtype), shape_(std::move(shape)), store_(store_for(dtype)) {
  if (count != count_of(shape_))
    bad_request("'data' has {} elements where the shape needs {}", count, count_of(shape_));
  if (store_) {
    tensor_ = Value::zeros(dtype, shape_);
    elements_ = tensor_.data();
  } else {
    strings_.reserve(count);
  }
}

void JsonTensor::add_item(bool is_list) {
  if (lists_.empty()) return;
  List& list = lists_.back();
  if (list.size++ == 0) list.nests = is_list;
  if (list.nests != is_list) bad_request("'data' mixes lists and elements");
}

void JsonTensor::open_list() {
  add_item(true);
  if (!lists_.empty() && lists_.size() >= shape_.size()) bad_request("'data' is not nested as the shape is");
  lists_.emplace_back();
}

// Lists may stop nesting early, but those that nest must have the shape's sizes: the same numbers nested
// another way are probably transposed.
void JsonTensor::close_list() {
  const List list = lists_.back();
  lists_.pop_back();
  const Dims dims = Dims(shape_).subspan(lists_.size());
  const int64_t needed = list.nests ? dims[0] : count_of(dims);
  if (list.size != needed) {
    bad_request("'data' is not nested as the shape is: a list has {} items, and not {}", list.size, needed);
  }
}

void JsonTensor::add(const json::value& element) {
  if (element.is_string()) return add_string(element.get_string());
  add_item(false);
  if (!store_ || !store_(element, elements_, next_)) refuse_element();
  ++next_;
}

void JsonTensor::add_string(std::string_view element) {
  add_item(false);
  if (store_) refuse_element();
  text_ += element;
  strings_.push_back({nullptr, element.size()});
  ++next_;
}

void JsonTensor::refuse_element() const {
  bad_request("element {} of 'data' is not a value of {}", next_, datatype_of(dtype_));
}

Value JsonTensor::finish() {
  if (store_) return tensor_;
  const char* next = text_.data();
  for (keel_string& string : strings_) string.data = std::exchange(next, next + string.size);
  return Value::wrap(strings_.data(), dtype_, shape_);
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
