#include "values/value.hpp"

#include <cstring>

#include "values/allocator.hpp"
#include "values/recycler.hpp"
#include "values/room.hpp"

keel_value::~keel_value() {
  if (allocator && capacity > 0) allocator->free(raw.data);
  if (finalizer) finalizer(finalizer_argument);
}

void keel_value::copy_text() {
  const auto strings = tensor().span<keel_string>();
  size_t total = 0;
  for (const keel_string& string : strings) total += string.size;
  std::vector<char> copied(total + 1);
  char* next = copied.data();
  for (keel_string& string : strings) {
    if (string.size > 0) std::memcpy(next, string.data, string.size);
    string.data = std::exchange(next, next + string.size);
  }
  text = std::move(copied);
  borrows_text = false;
}

namespace keel::host {

void dispose(keel_value* value) noexcept {
  if (value->raw.strides) {
    if (value->room) value->room->give_back(value->claimed_from, value->dims[value->room->axis]);
    value->room.reset();
    value->raw.strides = nullptr;
    release(value->exposed.exchange(nullptr));
  }
  if (value->home) {
    value->grown.store(false, std::memory_order_relaxed);
    value->base.reset();
    value->replica.reset();
    if (value->home->take_back(value)) return;
  }
  delete value;
}

size_t checked_bytes(DType dtype, Ints dims) {
  tensor_type(dtype);
  require(dims.size() <= KEEL_MAX_RANK, "a tensor has at most ", KEEL_MAX_RANK, " dimensions, not ",
          dims.size());
  return sdk::bytes_of(dtype, sdk::checked_product(dims));
}

ValueRef make_heap_tensor(DType dtype, Ints dims) {
  const size_t bytes = checked_bytes(dtype, dims);
  ValueRef value = ValueRef::adopt(new keel_value);
  value->describe(dtype, dims);
  value->raw.data = value->finalizer_argument = operator new(bytes, std::align_val_t{KEEL_ALIGNMENT});
  value->finalizer = [](void* memory) { operator delete(memory, std::align_val_t{KEEL_ALIGNMENT}); };
  return value;
}

ValueRef copy_to_heap(DType dtype, Ints dims, const void* data) {
  ValueRef value = make_heap_tensor(dtype, dims);
  if (const size_t bytes = value->tensor().bytes()) std::memcpy(value->raw.data, data, bytes);
  if (dtype == DType::kString) value->copy_text();
  return value;
}

ValueRef make_container(keel_kind kind, std::vector<ValueRef> items) {
  require(kind == KEEL_SEQUENCE || kind == KEEL_MAP || kind == KEEL_OPTIONAL, kind,
          " is not a kind of container");
  for (const ValueRef& item : items) given(item.get(), "an item")->seal();
  require(kind != KEEL_OPTIONAL || items.size() <= 1, "an optional holds at most one item");
  if (kind == KEEL_MAP) {
    require(items.size() == 2 && items[0]->is_tensor() && items[1]->is_tensor() &&
                items[0]->tensor().count() == items[1]->tensor().count(),
            "a map holds two tensors of equal length: its keys and its values");
  }
  ValueRef container = ValueRef::adopt(new keel_value);
  container->raw.kind = kind;
  container->items = std::move(items);
  return container;
}

std::vector<ValueRef> share_all(std::span<keel_value* const> values) {
  std::vector<ValueRef> shared(values.size());
  for (size_t i = 0; i < values.size(); ++i) shared[i] = ValueRef::share(values[i]);
  return shared;
}

Ints validate(const keel_tensor& tensor) {
  require(tensor.kind == KEEL_TENSOR, "expected a tensor");
  dims_from(tensor.dims, tensor.rank);
  const sdk::Tensor view(&tensor);
  require(checked_bytes(view.dtype(), view.dims()) == 0 || tensor.data, "a tensor's data is null");
  require(view.dtype() != DType::kString || intern(tensor.space) == kHost, "strings must be in host memory");
  if (tensor.strides && view.count() > 0) {
    const Dims dense = sdk::strides_of(view.dims());
    for (int axis = 0; axis < tensor.rank; ++axis) {
      require(tensor.dims[axis] == 1 || tensor.strides[axis] == dense[axis],
              "the tensor is strided, but must be dense and row-major");
    }
  }
  return view.dims();
}

}  // namespace keel::host
