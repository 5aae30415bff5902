// Values: reference-counted tensors and containers, in any memory space.
#pragma once

#include <atomic>
#include <memory>

#include "values/type.hpp"

namespace keel::host {

class Allocator;
class Recycler;
struct Room;

inline void retain(keel_value* value);
inline void release(keel_value* value) noexcept;

class ValueRef {
 public:
  ValueRef() = default;
  static ValueRef adopt(keel_value* owned) { return ValueRef(owned); }
  static ValueRef share(keel_value* borrowed) {
    retain(borrowed);
    return ValueRef(borrowed);
  }
  ValueRef(const ValueRef& other) : value_(other.value_) { retain(value_); }
  ValueRef(ValueRef&& other) noexcept : value_(other.detach()) {}
  ValueRef& operator=(ValueRef other) noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~ValueRef() { release(value_); }

  explicit operator bool() const { return value_ != nullptr; }
  keel_value* get() const { return value_; }
  keel_value* operator->() const { return value_; }
  keel_value& operator*() const { return *value_; }
  void reset() { release(detach()); }
  // Hands the reference to the caller.
  keel_value* detach() { return std::exchange(value_, nullptr); }

 private:
  explicit ValueRef(keel_value* value) : value_(value) {}
  keel_value* value_ = nullptr;
};

}  // namespace keel::host

// Once other threads can reach a value, only its count, `grown` and `exposed` change.
struct keel_value {
  using ValueRef = keel::host::ValueRef;

  keel_value() : raw{.dims = dims, .space = keel::host::kHost, .handle = this} {}
  keel_value(const keel_value&) = delete;
  keel_value& operator=(const keel_value&) = delete;
  ~keel_value();

  keel::sdk::Tensor tensor() const { return &raw; }
  bool is_tensor() const { return raw.kind == KEEL_TENSOR; }
  keel::host::Space space() const { return raw.space; }
  void describe(keel::host::DType dtype, keel::host::Ints shape) {
    raw.dtype = static_cast<keel_dtype>(dtype);
    raw.rank = static_cast<int32_t>(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) dims[axis] = shape[axis];
  }
  // Gives a string tensor its own copy of the text that its elements point to, if it has none yet.
  void seal() {
    if (borrows_text) copy_text();
  }
  void copy_text();

  std::atomic<int32_t> references = 1;
  bool borrows_text = false;
  keel_tensor raw;

  // The memory belongs to `base`, or is `capacity` bytes of `allocator`'s, or is freed by `finalizer`.
  ValueRef base;
  size_t capacity = 0;
  std::shared_ptr<keel::host::Allocator> allocator;
  void (*finalizer)(void*) = nullptr;
  void* finalizer_argument = nullptr;

  // Or it lies in a room, of which it has claimed what follows `claimed_from`. It then has strides, as its
  // views do, and `exposed` owns the dense copy that a program has asked for.
  std::shared_ptr<keel::host::Room> room;
  int64_t claimed_from = 0;
  std::atomic<keel_value*> exposed = nullptr;
  // Whether this dense tensor extends another, and no program has asked for its elements.
  std::atomic<bool> grown = false;

  // The same contents, dense, in further spaces. Only a run's own values have them: see Context::resident.
  ValueRef replica;

  // A value with a home goes back there for reuse, memory and all.
  std::shared_ptr<keel::host::Recycler> home;
  keel_value* next_idle = nullptr;
  uint64_t last_run = 0;

  std::vector<ValueRef> items;
  std::vector<char> text;
  int64_t dims[KEEL_MAX_RANK] = {};
};

namespace keel::host {

void dispose(keel_value* value) noexcept;

inline void retain(keel_value* value) {
  if (value) value->references.fetch_add(1, std::memory_order_relaxed);
}

inline bool is_unique(const keel_value& value) {
  return value.references.load(std::memory_order_acquire) == 1;
}

inline void release(keel_value* value) noexcept {
  if (value && (is_unique(*value) || value->references.fetch_sub(1, std::memory_order_acq_rel) == 1)) {
    dispose(value);
  }
}

// The size of a tensor whose type and shape come from outside; fails if there can be no such tensor.
size_t checked_bytes(DType dtype, Ints dims);

// An uninitialised tensor on the heap, outside every allocator's statistics.
ValueRef make_heap_tensor(DType dtype, Ints dims);
// Likewise with a copy of `data`, and of the text of strings.
ValueRef copy_to_heap(DType dtype, Ints dims, const void* data);
ValueRef make_container(keel_kind kind, std::vector<ValueRef> items);

std::vector<ValueRef> share_all(std::span<keel_value* const> values);

// Dims as a C caller gives them.
inline Ints dims_from(const int64_t* dims, int32_t rank) {
  require(rank >= 0 && (rank == 0 || dims), "a shape needs a rank and its dims");
  return {dims, static_cast<size_t>(rank)};
}
// Checks a tensor that a program or a plugin describes, and returns its dims.
Ints validate(const keel_tensor& tensor);

}  // namespace keel::host
