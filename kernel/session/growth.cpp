#include "session/growth.hpp"

#include "values/room.hpp"

namespace keel::host {
namespace {

// Making a tensor dense takes a copy for each index of the axes before the growing one.
constexpr int64_t kMostRows = 4096;
// Spare bytes in each row of a short tensor: 64 tokens of a usual head.
constexpr int64_t kLeastSpare = 16384;

// Null if there is no memory to spare.
std::shared_ptr<Room> make_room(Context& context, const keel_value& past, int axis, Ints dims) {
  const DType dtype = past.tensor().dtype();
  const int64_t step = sdk::product(dims.subspan(axis + 1)) * sdk::size_of(dtype);
  Dims roomy(dims);
  roomy[axis] += std::max(dims[axis] / 4, kLeastSpare / step);
  auto room = std::make_shared<Room>();
  try {
    room->memory = context.make_tensor(past.space(), dtype, roomy);
  } catch (const Error& error) {
    if (error.code() != KEEL_OUT_OF_MEMORY) throw;
    return nullptr;
  }
  room->runtime = context.runtime().shared_from_this();
  room->axis = axis;
  room->capacity = roomy[axis];
  room->strides = sdk::strides_of(roomy);
  room->claimed = dims[axis];
  return room;
}

}  // namespace

ValueRef extend(Context& context, keel_value& past, int axis, Ints dims) {
  const keel_value& owner = owner_of(past);
  // A program may ask for an address while its own stream still has the run to do, and no copy could wait.
  if (context.device(past.space()).on_callers_stream() || sdk::product(dims.first(axis)) > kMostRows)
    return {};
  if (dims[axis] == past.dims[axis] || (!owner.room && !owner.grown.load(std::memory_order_relaxed)))
    return {};

  ValueRef value = context.make_view({nullptr, past.space()}, past.tensor().dtype(), dims);
  const bool in_place = past.raw.strides && owner.room->claim(past.dims[axis], dims[axis]);
  value->room = in_place ? owner.room : make_room(context, past, axis, dims);
  if (!value->room) return {};
  value->claimed_from = in_place ? past.dims[axis] : dims[axis];
  value->raw.data = value->room->memory->raw.data;
  value->raw.strides = value->room->strides.data();
  return value;
}

keel_value& expose(const keel_value& shown) {
  auto& value = const_cast<keel_value&>(shown);
  if (!value.raw.strides) {
    if (value.grown.load(std::memory_order_relaxed)) value.grown.store(false, std::memory_order_relaxed);
    return value;
  }
  keel_value* first = value.exposed.load(std::memory_order_acquire);
  if (first) return *first;
  ValueRef dense;
  with_context(*owner_of(value).room->runtime, nullptr,
               [&](Context& context) { dense = context.gather(value); });
  return value.exposed.compare_exchange_strong(first, dense.get()) ? *dense.detach() : *first;
}

}  // namespace keel::host
