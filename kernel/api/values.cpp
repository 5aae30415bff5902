// The C API: errors, types and values.
#include <keel/keel.h>

#include <charconv>

#include "model/model.hpp"
#include "providers/plugin.hpp"
#include "session/growth.hpp"

using namespace keel;
using namespace keel::host;

const char* keel_version() { return KEEL_VERSION; }
const char* keel_last_error() { return last_error(); }
const char* keel_dtype_name(keel_dtype dtype) { return sdk::name_of(static_cast<DType>(dtype)); }
int32_t keel_dtype_bits(keel_dtype dtype) { return sdk::bits_of(static_cast<DType>(dtype)); }

keel_code keel_space_parse(const char* text, keel_space* space) {
  return guard([&] {
    const std::string name = lower_case(given(text, "text"));
    const size_t colon = name.find(':');
    int device = 0;
    if (colon != name.npos) {
      const char* end = name.data() + name.size();
      const auto [stop, error] = std::from_chars(name.data() + colon + 1, end, device);
      require(error == std::errc() && stop == end && device >= 0, "'", text,
              "' is not a memory space, like 'cpu' or 'cuda:0'");
    }
    *given(space, "space") = sdk::make_space(name.substr(0, colon), device);
  });
}

keel_code keel_value_create(keel_dtype dtype, const int64_t* dims, int32_t rank, keel_value** value) {
  return guard([&] {
    given(value, "value");
    ValueRef made = make_heap_tensor(static_cast<DType>(dtype), dims_from(dims, rank));
    std::memset(made->raw.data, 0, made->tensor().bytes());
    *value = made.detach();
  });
}

keel_code keel_value_wrap(const keel_tensor* tensor, void (*release)(void*), void* user, keel_value** value) {
  return guard([&] {
    given(value, "value");
    const Ints dims = validate(*given(tensor, "tensor"));
    if (tensor->dtype == KEEL_STRING) {
      *value = copy_to_heap(DType::kString, dims, tensor->data).detach();
      if (release) release(user);
      return;
    }
    const Space space = intern(tensor->space);
    auto* made = *value = new keel_value;
    made->describe(static_cast<DType>(tensor->dtype), dims);
    made->raw.data = tensor->data;
    made->raw.space = space;
    made->finalizer = release;
    made->finalizer_argument = user;
  });
}

keel_code keel_value_create_container(keel_kind kind, keel_value* const* items, size_t count,
                                      keel_value** value) {
  return guard([&] {
    given(value, "value");
    std::vector<ValueRef> shared = share_all({count > 0 ? given(items, "items") : items, count});
    for (ValueRef& item : shared) item = ValueRef::share(&expose(*given(item.get(), "an item")));
    *value = make_container(kind, std::move(shared)).detach();
  });
}

keel_code keel_value_from_proto(const void* bytes, size_t size, keel_kind kind, keel_value** value) {
  return guard([&] {
    given(value, "value");
    *value =
        value_from_proto({static_cast<const char*>(size > 0 ? given(bytes, "bytes") : bytes), size}, kind)
            .detach();
  });
}

keel_code keel_value_to_proto(const keel_value* value, const char* name, keel_write_fn write, void* user) {
  return guard([&] {
    const std::string bytes = value_to_proto(expose(*given(value, "value")), name ? name : "");
    given(write, "write")(user, bytes.data(), bytes.size());
  });
}

void keel_value_retain(keel_value* value) { retain(value); }
void keel_value_release(keel_value* value) { release(value); }

const keel_tensor* keel_value_view(const keel_value* value) {
  const keel_tensor* view = nullptr;
  if (value) guard([&] { view = &expose(*value).raw; });
  return view;
}

const keel_tensor* keel_value_outline(const keel_value* value) { return value ? &value->raw : nullptr; }
size_t keel_value_item_count(const keel_value* container) { return container ? container->items.size() : 0; }
keel_value* keel_value_item(const keel_value* container, size_t index) {
  return index < keel_value_item_count(container) ? container->items[index].get() : nullptr;
}
