#include "session/executable.hpp"

#include "session/growth.hpp"
#include "values/room.hpp"

namespace keel::host {
namespace {

bool overlap(const keel_value& a, const keel_value& b) {
  if (!a.is_tensor())
    return std::ranges::any_of(a.items, [&](const ValueRef& item) { return overlap(*item, b); });
  if (a.space() != b.space()) return false;
  const auto first = reinterpret_cast<uintptr_t>(a.raw.data);
  const auto second = reinterpret_cast<uintptr_t>(b.raw.data);
  return first <= second ? second - first < a.tensor().bytes() && b.tensor().bytes() > 0
                         : first - second < b.tensor().bytes() && a.tensor().bytes() > 0;
}

ValueRef clone(Context& context, keel_value& value) {
  const sdk::Tensor tensor = value.tensor();
  ValueRef copy = context.make_tensor(value.space(), tensor.dtype(), tensor.dims());
  context.copy(*copy, value, tensor.bytes());
  copy->seal();
  return copy;
}

// The same contents in `space`. A container is rebuilt, because its items may be shared.
ValueRef bring(Context& context, keel_value& value, Space space) {
  if (value.is_tensor()) {
    const bool stays = !space || space == value.space() || value.tensor().dtype() == DType::kString;
    return ValueRef::share(stays ? &value : &context.resident(value, space));
  }
  std::vector<ValueRef> items;
  items.reserve(value.items.size());
  for (const ValueRef& item : value.items) items.push_back(bring(context, *item, space));
  return make_container(value.raw.kind, std::move(items));
}

void drop_replicas(keel_value& value) {
  value.replica.reset();
  for (const ValueRef& item : value.items) drop_replicas(*item);
}

// Copies a result that shares memory with an input, a constant or another result, or that is a small
// view which would keep a large buffer alive.
void make_exclusive(Context& context, ValueRef& value) {
  for (ValueRef& item : value->items) make_exclusive(context, item);
  if (!value->is_tensor()) return;
  if (value->raw.strides) {
    // Nothing changes a tensor in a room, and each view of it gives a program a copy of its own.
    if (!is_unique(*value)) value = context.borrow(*value);
    return;
  }
  keel_value& owner = owner_of(*value);
  const bool exclusive = is_unique(*value) && is_unique(owner) && owner.home && owner.capacity > 0;
  if (exclusive && (&owner == value.get() || 2 * value->tensor().bytes() >= owner.capacity))
    return owner.replica.reset();
  value = clone(context, *value);
}

bool is_delivered(const Request& request) {
  return request.result->raw.data == request.target->raw.data &&
         request.result->space() == request.target->space();
}

void deliver(Context& context, std::span<Request> requests, bool targets_overlap_inputs) {
  for (Request& request : requests) {
    if (!request.target) {
      make_exclusive(context, request.result);
    } else if (targets_overlap_inputs && !is_delivered(request)) {
      // It may be an input passed through, which another output is about to overwrite.
      const auto threatens = [&](const Request& other) {
        return other.target && overlap(*request.result, *other.target);
      };
      if (std::ranges::any_of(requests, threatens)) request.result = clone(context, *request.result);
    }
  }
  for (Request& request : requests) {
    if (!request.target) continue;
    if (!is_delivered(request)) {
      // Another space's stream may still have to copy the input that this overwrites.
      if (targets_overlap_inputs) context.synchronize_except(request.target->space());
      context.copy(*request.target, *request.result, request.target->tensor().bytes());
    }
    request.result.reset();
  }
}

// The value to deliver for one output: a replica that is already in the right space, if there is one.
ValueRef result_for(Context& context, const Request& request, keel_value& value) {
  if (!request.target) return bring(context, value, request.space);
  if (!value.is_tensor() || !sdk::same(value.tensor().dims(), request.target->tensor().dims())) {
    fail("output '", request.name, "' is ", name_of(value.raw), ", but the tensor given for it is ",
         name_of(request.target->raw));
  }
  for (keel_value* replica = &value; replica; replica = replica->replica.get()) {
    if (replica->space() == request.target->space() && !replica->raw.strides) return ValueRef::share(replica);
  }
  return ValueRef::share(&context.dense(value));
}

}  // namespace

void Executable::run(Context& context, std::span<keel_value* const> inputs,
                     std::span<Request> requests) const {
  const auto state = borrow_state();
  Activation& activation = state->activation;
  const auto clear = [&] {
    activation.clear();
    for (const Request& request : requests) state->targets[program_->outputs[request.output]] = nullptr;
  };
  try {
    // Kernels write straight into a caller's tensor, unless they may still have to read it.
    bool targets_overlap_inputs = false;
    for (const Request& request : requests) {
      if (!request.target) continue;
      const bool is_input = std::ranges::any_of(
          inputs, [&](keel_value* input) { return overlap(current(*input), *request.target); });
      if (!is_input) state->targets[program_->outputs[request.output]] = request.target;
      targets_overlap_inputs |= is_input;
      for (const Request& other : requests.first(&request - requests.data())) {
        require(!other.target || !overlap(*other.target, *request.target), "outputs '", other.name, "' and '",
                request.name, "' would be written to the same memory");
      }
    }
    for (size_t i = 0; i < inputs.size(); ++i) activation.input(i) = context.borrow(current(*inputs[i]));
    activation.run(context, state->targets);
    for (Request& request : requests)
      request.result = result_for(context, request, *activation.output(request.output));
    clear();
    for (const Request& request : requests) drop_replicas(*request.result);
    deliver(context, requests, targets_overlap_inputs);
  } catch (...) {
    clear();
    for (Request& request : requests) request.result.reset();
    throw;
  }
}

}  // namespace keel::host
