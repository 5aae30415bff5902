#include "session/segment_run.hpp"

#include "planner/blame.hpp"
#include "session/arena_poison.hpp"
#include "session/growth.hpp"
#include "values/room.hpp"

namespace keel::host {

using Origin = Slot::Origin;

namespace {

// An empty tensor in host memory has an address too, because kernels add to it and pass it to memcpy.
char* or_nowhere(void* data, Space space) {
  alignas(KEEL_ALIGNMENT) static char nowhere;
  return data || space != kHost ? static_cast<char*>(data) : &nowhere;
}

}  // namespace

SegmentRun::SegmentRun(const Segment& segment)
    : segment_(segment),
      tensors_(segment.blank_tensors()),
      ports_(segment.port_tensors(tensors_)),
      owned_(segment.slots.size()),
      replayer_(Replayer::of(segment)) {
  for (const Step& step : segment.steps) {
    const auto input_count = static_cast<uint32_t>(step.kernel->inputs.size());
    frames_.push_back({{.inputs = ports_.data() + step.first_port,
                        .outputs = ports_.data() + step.first_port + input_count,
                        .input_count = input_count,
                        .output_count = static_cast<uint32_t>(step.kernel->outputs.size())},
                       this});
  }
  for (SlotId slot = 0; slot < segment.slots.size(); ++slot) {
    if (segment.slots[slot].origin == Origin::kDynamic) dynamic_.push_back(slot);
  }
}

void SegmentRun::run(Context& context, std::span<ValueRef> registers, std::span<keel_value* const> targets) {
  for (const SlotId slot : strided_) tensors_[slot].strides = nullptr;
  strided_.clear();
  for (const Import& import : segment_.imports) {
    keel_value& value = *registers[import.from];
    const Slot& slot = segment_.slots[import.slot];
    const Space space = slot.space ? slot.space : value.space();
    const bool as_it_is = !value.is_tensor() || (!slot.needs_dense && space == value.space());
    tensors_[import.slot] = (as_it_is ? value : context.resident(value, space)).raw;
    if (value.is_tensor()) tensors_[import.slot].data = or_nowhere(tensors_[import.slot].data, slot.space);
    if (tensors_[import.slot].strides) strided_.push_back(import.slot);
  }
  write_key(segment_, tensors_, key_);
  const auto found = plan_ && plan_->key == key_ ? nullptr : find_plan(segment_, tensors_, key_, plan_);
  const std::shared_ptr<const Plan>& plan = found ? found : plan_;
  Device& device = context_ == &context ? *device_ : context.device(segment_.space);
  fit_strides(context, *plan);
  // Buffers come first: until the arena is in use, one that earlier runs grew can make way for them.
  acquire_buffers(context, *plan, targets);
  try {
    run_in_arena(context, device, plan, registers);
    return;
  } catch (const Error& error) {
    if (error.code() != KEEL_OUT_OF_MEMORY) throw;
    device.synchronize();
    if (device.release_arenas() <= plan->arena.bytes) throw;
  }
  // What a kernel allocated while it ran may fit beside a smaller arena. No kernel changes an import.
  run_in_arena(context, device, plan, registers);
}

void SegmentRun::run_in_arena(Context& context, Device& device, const std::shared_ptr<const Plan>& plan,
                              std::span<ValueRef> registers) {
  const Context::Nesting nesting(context);
  const auto blame = [&] { return name_largest_in_arena(segment_, *plan); };
  char* const arena = explained(blame, [&] { return nesting.arena(device, plan->arena.bytes); });
  bind(context, plan, or_nowhere(arena, segment_.space));
  if (replayer_ && replayer_->launch(context, plan_, tensors_, arena_, [&] { execute(context); })) {
    point_views();
  } else {
    execute(context);
  }

  for (const Export& out : segment_.exports) registers[out.to] = take_export(context, out);
  for (const Plan::Buffer& buffer : plan_->buffers) {
    ValueRef value = std::move(owned_[buffer.root]);
    value->seal();
    // Another run may write where this one does as soon as the value is dropped.
    if (value->room) context.device(value->space()).hold(value);
    if (buffer.whole) registers[buffer.whole->to] = std::move(value);
  }
  for (const SlotId slot : dynamic_) owned_[slot].reset();
}

void SegmentRun::clear() {
  for (ValueRef& value : owned_) value.reset();
}

void SegmentRun::bind(Context& context, const std::shared_ptr<const Plan>& plan, char* arena) {
  if (context_ != &context) {
    context_ = nullptr;
    for (size_t i = 0; i < frames_.size(); ++i) {
      if (Provider* provider = segment_.steps[i].kernel->provider) frames_[i].lane = &context.lane(*provider);
    }
    device_ = &context.device(segment_.space);
    context_ = &context;
  }
  if (plan == plan_ && arena == arena_) return;
  plan_ = plan;
  arena_ = arena;
  for (SlotId slot = 0; slot < tensors_.size(); ++slot) {
    const Plan::Place& place = plan->places[slot];
    if (place.root == kNoSlot) continue;
    tensors_[slot].dims = place.dims;
    tensors_[slot].rank = place.rank;
    if (place.root == Plan::kArena) tensors_[slot].data = arena + place.offset;
    if (place.data) tensors_[slot].data = place.data;
  }
  for (const Plan::Call& call : plan->calls) frames_[call.step].workspace = arena + call.workspace;
}

void SegmentRun::fit_strides(Context& context, const Plan& plan) {
  for (const SlotId slot : strided_) {
    keel_value& value = *tensors_[slot].handle;
    const int allowed = plan.places[slot].room_axis;
    if (allowed != Plan::kAnyAxis && allowed != owner_of(value).room->axis)
      tensors_[slot] = context.dense(value).raw;
  }
}

void SegmentRun::acquire_buffers(Context& context, const Plan& plan, std::span<keel_value* const> targets) {
  for (const Plan::Buffer& buffer : plan.buffers) {
    const SlotId slot = buffer.whole ? buffer.whole->slot : buffer.root;
    const auto dtype = static_cast<DType>(tensors_[slot].dtype);
    const Ints dims = plan.places[slot].shape();
    const Space space = segment_.slots[slot].space;
    keel_value* target = buffer.whole && !targets.empty() ? targets[buffer.whole->to] : nullptr;
    const bool direct = target && target->space() == space && sdk::same(target->tensor().dims(), dims);
    const bool grows = buffer.may_grow && !target;
    const Plan::Place& place = plan.places[slot];
    const auto blame = [&] { return name_result(segment_, plan, buffer.root); };
    ValueRef value = explained(blame, [&] {
      ValueRef made =
          grows ? extend(context, *tensors_[place.extends].handle, place.extend_axis, dims) : ValueRef();
      if (made) {
        strided_.push_back(slot);
        tensors_[slot].strides = made->raw.strides;
      } else {
        made = direct ? context.borrow(*target) : context.make_tensor(space, dtype, dims);
        made->grown.store(grows, std::memory_order_relaxed);
      }
      return made;
    });
    tensors_[buffer.root].data = value->raw.data;
    owned_[buffer.root] = std::move(value);
  }
}

void SegmentRun::point_views() {
  const Plan& plan = *plan_;
  for (const SlotId slot : plan.views) {
    tensors_[slot].data =
        static_cast<char*>(tensors_[plan.places[slot].root].data) + plan.places[slot].offset;
  }
}

void SegmentRun::execute(Context& context) {
  point_views();
  ArenaPoison poison(segment_, *plan_, segment_.space == kHost ? arena_ : nullptr);
  for (const Plan::Call& next : plan_->calls) {
    poison.admit(next);
    device_->touch();  // each time, because a kernel's own copies may have waited for the stream
    if (!context.tracing()) [[likely]] {
      call(next);
    } else {
      const Kernel& kernel = *segment_.steps[next.step].kernel;
      context.trace(kernel.name, kernel.label, kernel.provider->name(),
                    [&] { context.options().intercept ? intercept(next) : call(next); });
    }
  }
  if (device_->has_streams()) {
    device_->touch();
    device_->hold(plan_);
  }
}

void SegmentRun::call(const Plan::Call& call) {
  const Frame& frame = frames_[call.step];
  const keel_code code = context_->cancelled() ? KEEL_CANCELLED : call.run(call.self, call.prepared, &frame);
  if (code != KEEL_OK) [[unlikely]] {
    const std::string failure = code == KEEL_CANCELLED ? context_->cancellation() : take_error(code);
    // Earlier kernels may still be queued, and need their plan.
    device_->touch();
    guard([&] { device_->synchronize(); });
    kernel_failed(*segment_.steps[call.step].kernel, frame.inputs, code, failure.c_str());
  }
}

// Null for an export that is a whole buffer: that is handed over last, after any views of it.
ValueRef SegmentRun::take_export(Context& context, const Export& out) {
  const sdk::Tensor tensor(&tensors_[out.slot]);
  if (segment_.slots[out.slot].origin == Origin::kDynamic) {
    if (!owned_[out.slot]) {
      const auto writes = [&](const Step& step) {
        return std::ranges::count(segment_.outputs(step), out.slot) > 0;
      };
      const Step& step = *std::ranges::find_if(segment_.steps, writes);
      kernel_failed(*step.kernel, &ports_[step.first_port], KEEL_FAILED,
                    "it did not supply a dynamic output");
    }
    owned_[out.slot]->seal();
    return std::move(owned_[out.slot]);
  }
  const Plan::Place& place = plan_->places[out.slot];
  if (place.whole) return {};
  if (segment_.slots[place.root].origin == Origin::kFormula) {
    ValueRef copy = context.make_tensor(kHost, tensor.dtype(), tensor.dims());
    context.copy(*copy, {tensor.data(), kHost}, place.bytes);
    return copy;
  }
  keel_value* owner = owned_[place.root] ? owned_[place.root].get() : tensors_[place.root].handle;
  return context.make_view({tensor.data(), segment_.slots[out.slot].space, owner}, tensor.dtype(),
                           tensor.dims());
}

SlotId SegmentRun::dynamic_slot(const keel_frame& frame, uint32_t index) const {
  require(index < frame.output_count, "there is no output ", index);
  const SlotId slot = segment_.ports[frame.outputs - ports_.data() + index];
  require(slot == kNoSlot || segment_.slots[slot].origin == Origin::kDynamic, "output ", index,
          " is not dynamic");
  return slot;
}

void SegmentRun::allocate_output(const keel_frame& frame, uint32_t index, Ints dims) {
  const SegmentRun& self = *static_cast<const Frame&>(frame).run;
  const SlotId slot = self.dynamic_slot(frame, index);
  if (slot == kNoSlot) return;
  const DType dtype = dtype_of(self.segment_.slots[slot].type);
  checked_bytes(dtype, dims);
  set_output(frame, index, self.context_->make_tensor(self.segment_.slots[slot].space, dtype, dims));
}

void SegmentRun::set_output(const keel_frame& frame, uint32_t index, ValueRef value) {
  SegmentRun& self = *static_cast<const Frame&>(frame).run;
  const SlotId slot = self.dynamic_slot(frame, index);
  if (slot == kNoSlot) return;
  const Type type = self.segment_.slots[slot].type;
  if (!is_container(type) && value->raw.dtype != type->dtype) {
    fail("output ", index, " must be ", name_of(type), ", not ", name_of(value->raw));
  }
  self.tensors_[slot] = value->raw;
  self.owned_[slot] = std::move(value);
}

}  // namespace keel::host
