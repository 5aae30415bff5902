#include "planner/preparer.hpp"

#include "providers/runtime.hpp"

namespace keel::host {
namespace {

// Up to this size, a table is part of the plan like any other, which no limit counts.
constexpr size_t kSmallTable = 1 << 20;

struct PrepareCall : keel_shapes {
  Plan* plan;
  int64_t limit;       // of host memory, or -1
  size_t refused = 0;  // bytes asked for past it
};

}  // namespace

void Preparer::take_import(const Import& import) {
  const keel_tensor& tensor = given_[import.slot];
  require(tensor.kind == KEEL_TENSOR || is_container(segment_.slots[import.slot].type), "a ",
          name_of_kind(tensor.kind), " arrived where a tensor is needed");
  set_shape(import.slot, sdk::Tensor(&tensor).dims());
  plan_.places[import.slot].root = import.slot;
}

void Preparer::set_shape(SlotId slot, Ints dims) {
  auto* kept = static_cast<int64_t*>(plan_.memory.allocate(dims.size_bytes() + 1, alignof(int64_t)));
  std::ranges::copy(dims, kept);
  const Slot& about = segment_.slots[slot];
  const DType dtype =
      about.origin == Slot::Origin::kImport ? static_cast<DType>(given_[slot].dtype) : dtype_of(about.type);
  Plan::Place& place = plan_.places[slot];
  place.dims = kept;
  place.rank = static_cast<int32_t>(dims.size());
  place.bytes = sdk::bytes_of(dtype, sdk::checked_product(dims));
}

void Preparer::describe_inputs(uint32_t step) {
  step_ = &segment_.steps[step];
  const auto inputs = segment_.inputs(*step_);
  if (tensors_.size() < inputs.size()) tensors_.resize(inputs.size());
  ports_.assign(inputs.size(), nullptr);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == kNoSlot) continue;
    const Slot& slot = segment_.slots[inputs[i]];
    ports_[i] = slot.constant ? &slot.constant->raw : &tensors_[i];
    if (slot.constant) continue;
    const Plan::Place& place = plan_.places[inputs[i]];
    tensors_[i] = sdk::describe(dtype_of(slot.type), place.shape(), place.data, slot.space);
    if (slot.origin != Slot::Origin::kImport) continue;
    const keel_tensor& given = given_[inputs[i]];
    tensors_[i].kind = given.kind;
    tensors_[i].dtype = given.dtype;
    if ((step_->kernel->inputs[i].flags & KEEL_PORT_VALUE) != 0) tensors_[i].data = given.data;
  }
}

void Preparer::evaluate(uint32_t step) {
  describe_inputs(step);
  const Formula& formula = *step_->kernel->formula;
  const SlotId slot = segment_.outputs(*step_)[0];
  set_shape(slot, formula.dims);
  const size_t count = formula.elements.size();
  auto* values = static_cast<int64_t*>(plan_.memory.allocate(count * sizeof(int64_t), alignof(int64_t)));
  formula.evaluate(inputs(), values);
  for (size_t i = 0; i < count && dtype_of(segment_.slots[slot].type) == DType::kInt32; ++i) {
    const auto narrow = static_cast<int32_t>(values[i]);
    std::memcpy(reinterpret_cast<char*>(values) + i * sizeof narrow, &narrow, sizeof narrow);
  }
  plan_.places[slot].root = slot;
  plan_.places[slot].data = values;
}

Plan::Call Preparer::prepare(uint32_t step) {
  describe_inputs(step);
  const keel_kernel& kernel = step_->kernel->table;
  const size_t outputs = step_->kernel->outputs.size();
  if (stated_.size() < outputs) stated_.resize(outputs);
  for (keel_output_shape& shape : std::span(stated_).first(outputs)) {
    shape.rank = shape.view_of = shape.extends = -1;
    shape.view_offset = shape.may_overwrite = 0;
  }
  const Provider* provider = step_->kernel->provider;
  PrepareCall call{{.inputs = inputs(),
                    .outputs = stated_.data(),
                    .input_count = static_cast<uint32_t>(ports_.size()),
                    .output_count = static_cast<uint32_t>(outputs)},
                   &plan_,
                   provider ? provider->runtime().cpu().allocator().limit() : -1};
  const keel_code code = kernel.prepare(kernel.self, &call);
  if (code != KEEL_OK && call.refused > 0) {
    raise(KEEL_OUT_OF_MEMORY,
          {"it needs a table of ", call.refused, " bytes, but cpu's memory_limit is ", call.limit});
  }
  check(code);
  try {
    if (call.release) plan_.releases.emplace_back(call.release, call.prepared);
  } catch (...) {
    call.release(call.prepared);
    throw;
  }
  return {kernel.run, kernel.self, call.prepared, step, SIZE_MAX, call.workspace_size};
}

SlotId Preparer::accept(size_t output) {
  const keel_output_shape& stated = stated_[output];
  const SlotId slot = segment_.outputs(*step_)[output];
  if (stated.rank < 0 || stated.rank > KEEL_MAX_RANK)
    raise(KEEL_FAILED, {"prepare left an output without a shape"});
  set_shape(slot, {stated.dims, static_cast<size_t>(stated.rank)});
  Plan::Place& place = plan_.places[slot];
  place.is_view = stated.view_of >= 0 && place.bytes > 0;
  place.may_overwrite = stated.may_overwrite;
  place.extends = stated.extends >= 0 ? extended(slot, stated) : kNoSlot;
  place.extend_axis = static_cast<int8_t>(stated.extends >= 0 ? stated.extend_axis : 0);
  return place.is_view ? viewed(slot, stated) : kNoSlot;
}

SlotId Preparer::viewed(SlotId slot, const keel_output_shape& stated) const {
  const auto inputs = segment_.inputs(*step_);
  const SlotId input = stated.view_of < std::ssize(inputs) ? inputs[stated.view_of] : kNoSlot;
  if (input == kNoSlot || segment_.slots[input].space != segment_.slots[slot].space ||
      stated.view_offset > plan_.places[input].bytes ||
      plan_.places[slot].bytes > plan_.places[input].bytes - stated.view_offset) {
    raise(KEEL_FAILED, {"prepare stated a view that does not lie within an input in the output's space"});
  }
  return input;
}

// The input counts only if it accepts strides, since that is how a kernel says that its output does.
SlotId Preparer::extended(SlotId slot, const keel_output_shape& stated) const {
  const sdk::Tensor past = stated.extends < std::ssize(ports_) ? ports_[stated.extends] : nullptr;
  const int axis = stated.extend_axis;
  bool fits = past && axis >= 0 && axis < stated.rank && past.rank() == stated.rank &&
              past.dtype() == dtype_of(segment_.slots[slot].type);
  for (int i = 0; fits && i < stated.rank; ++i)
    fits = i == axis ? past.dims()[i] <= stated.dims[i] : past.dims()[i] == stated.dims[i];
  if (!fits) raise(KEEL_FAILED, {"prepare stated that an output extends an input that it cannot start with"});
  const bool strided = (step_->kernel->inputs[stated.extends].flags & KEEL_PORT_STRIDED) != 0;
  return strided ? segment_.inputs(*step_)[stated.extends] : kNoSlot;
}

void* plan_memory(keel_shapes& shapes, size_t bytes) {
  auto& call = static_cast<PrepareCall&>(shapes);
  // A kernel fills its tables before its outputs are allocated, and so before those can be refused.
  if (call.limit >= 0 && bytes > std::max<size_t>(call.limit, kSmallTable)) {
    call.refused = bytes;
    return nullptr;
  }
  return call.plan->memory.allocate(std::max<size_t>(bytes, 1), 16);
}

}  // namespace keel::host
