// Errors, memory spaces and values. Include keel/keel.hpp.
#pragma once

#include <keel/keel.h>

#include <algorithm>
#include <keel/sdk/dtype.hpp>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace keel {

using sdk::DType;
using Shape = std::vector<int64_t>;

class Error : public std::runtime_error {
 public:
  Error(keel_code code, const std::string& text) : std::runtime_error(text), code_(code) {}
  keel_code code() const { return code_; }

 private:
  keel_code code_;
};

namespace detail {

inline void check(keel_code code) {
  if (code != KEEL_OK) throw Error(code, keel_last_error());
}

// Calls a C function whose last argument receives an object.
template <class T, class Create, class... Arguments>
T* make(Create create, Arguments... arguments) {
  T* made = nullptr;
  check(create(arguments..., &made));
  return made;
}

// Calls a C function whose last arguments are a keel_write_fn and its user.
template <class Write, class... Arguments>
std::string written(Write write, Arguments... arguments) {
  std::string text;
  const keel_write_fn append = [](void* user, const char* data, size_t size) {
    static_cast<std::string*>(user)->append(data, size);
  };
  check(write(arguments..., append, &text));
  return text;
}

}  // namespace detail

// Where memory is: "cpu", "sim:1", "cuda:0".
class Space {
 public:
  Space() = default;
  Space(const keel_space& raw) : raw_(raw) {}
  Space(const char* text) { detail::check(keel_space_parse(text, &raw_)); }
  Space(const std::string& text) : Space(text.c_str()) {}

  std::string_view kind() const { return raw_.kind; }
  int device() const { return raw_.device; }
  bool is_host() const { return kind() == "cpu"; }
  std::string name() const {
    return is_host() ? "cpu" : std::string(kind()) + ":" + std::to_string(device());
  }
  bool operator==(const Space& other) const { return kind() == other.kind() && device() == other.device(); }
  const keel_space* raw() const { return &raw_; }

 private:
  keel_space raw_{"cpu", 0};
};

// A tensor, sequence, map or optional. False if it holds nothing.
class Value {
 public:
  Value() = default;
  static Value adopt(keel_value* owned) {
    Value value;
    value.raw_ = owned;
    return value;
  }
  static Value share(keel_value* borrowed) {
    keel_value_retain(borrowed);
    return adopt(borrowed);
  }
  Value(const Value& other) : raw_(other.raw_) { keel_value_retain(raw_); }
  Value(Value&& other) noexcept : raw_(std::exchange(other.raw_, nullptr)) {}
  Value& operator=(Value other) noexcept {
    std::swap(raw_, other.raw_);
    return *this;
  }
  ~Value() { keel_value_release(raw_); }
  explicit operator bool() const { return raw_ != nullptr; }

  static Value zeros(DType dtype, const Shape& shape) {
    return adopt(detail::make<keel_value>(keel_value_create, static_cast<keel_dtype>(dtype), shape.data(),
                                          static_cast<int32_t>(shape.size())));
  }
  // Over the caller's memory, which must outlive the value. No copy is made.
  static Value wrap(void* data, DType dtype, const Shape& shape, const Space& space = {}) {
    const keel_tensor tensor{.data = data,
                             .dims = shape.data(),
                             .strides = nullptr,
                             .rank = static_cast<int32_t>(shape.size()),
                             .dtype = static_cast<keel_dtype>(dtype),
                             .space = space.raw(),
                             .handle = nullptr,
                             .kind = KEEL_TENSOR,
                             .reserved = {}};
    return adopt(detail::make<keel_value>(keel_value_wrap, &tensor, nullptr, nullptr));
  }
  template <class T>
  static Value wrap(std::span<T> elements, const Shape& shape) {
    return wrap(elements.data(), sdk::kDTypeOf<T>, shape).holding(elements.size());
  }
  template <class T>
  static Value copy_of(const std::vector<T>& elements, const Shape& shape) {
    Value value = zeros(sdk::kDTypeOf<T>, shape).holding(elements.size());
    std::copy(elements.begin(), elements.end(), value.span<T>().begin());
    return value;
  }
  static Value strings(const std::vector<std::string>& elements, const Shape& shape) {
    zeros(DType::kString, shape).holding(elements.size());
    std::vector<keel_string> views;
    views.reserve(elements.size());
    for (const std::string& element : elements) views.push_back({element.data(), element.size()});
    return wrap(views.data(), DType::kString, shape);
  }
  static Value container(keel_kind kind, const std::vector<Value>& items) {
    std::vector<keel_value*> raw;
    raw.reserve(items.size());
    for (const Value& item : items) raw.push_back(item.raw_);
    return adopt(detail::make<keel_value>(keel_value_create_container, kind, raw.data(), raw.size()));
  }
  static Value from_proto(std::string_view bytes, keel_kind kind = KEEL_TENSOR) {
    return adopt(detail::make<keel_value>(keel_value_from_proto, bytes.data(), bytes.size(), kind));
  }
  std::string to_proto(const std::string& name = "") const {
    return detail::written(keel_value_to_proto, raw_, name.c_str());
  }

  keel_kind kind() const { return outline().kind; }
  DType dtype() const { return static_cast<DType>(outline().dtype); }
  std::span<const int64_t> dims() const { return {outline().dims, static_cast<size_t>(outline().rank)}; }
  Shape shape() const { return {dims().begin(), dims().end()}; }
  int64_t count() const {
    int64_t count = 1;
    for (const int64_t dim : dims()) count *= dim;
    return count;
  }
  size_t bytes() const { return sdk::bytes_of(dtype(), count()); }
  Space space() const { return *outline().space; }
  // An address in space().
  void* data() const { return view().data; }
  // Fails unless the value is in host memory and holds `T`. Strings are keel_string.
  template <class T>
  std::span<T> span() const {
    if (kind() != KEEL_TENSOR || dtype() != sdk::kDTypeOf<std::remove_const_t<T>>) {
      throw Error(KEEL_INVALID_ARGUMENT, std::string("the value holds ") + sdk::name_of(dtype()) + ", not " +
                                             sdk::name_of(sdk::kDTypeOf<std::remove_const_t<T>>));
    }
    if (!space().is_host()) {
      throw Error(KEEL_INVALID_ARGUMENT, "the value is on " + space().name() + "; copy it to the host first");
    }
    return {static_cast<T*>(data()), static_cast<size_t>(count())};
  }
  template <class T>
  std::vector<T> to_vector() const {
    const auto elements = span<T>();
    return {elements.begin(), elements.end()};
  }
  std::vector<Value> items() const {
    std::vector<Value> items(keel_value_item_count(raw_));
    for (size_t i = 0; i < items.size(); ++i) items[i] = share(keel_value_item(raw_, i));
    return items;
  }

  const keel_tensor& view() const {
    const keel_tensor* dense = keel_value_view(filled());
    if (!dense) throw Error(KEEL_FAILED, keel_last_error());
    return *dense;
  }
  keel_value* raw() const { return raw_; }

 private:
  const keel_value* filled() const {
    if (!raw_) throw Error(KEEL_INVALID_ARGUMENT, "the value is empty");
    return raw_;
  }
  const keel_tensor& outline() const { return *keel_value_outline(filled()); }
  const Value& holding(size_t elements) const {
    if (static_cast<int64_t>(elements) == count()) return *this;
    throw Error(KEEL_INVALID_ARGUMENT, "the shape holds " + std::to_string(count()) + " elements, but " +
                                           std::to_string(elements) + " were given");
  }

  keel_value* raw_ = nullptr;
};

}  // namespace keel
