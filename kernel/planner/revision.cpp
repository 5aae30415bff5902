#include "planner/revision.hpp"

#include "planner/preparer.hpp"

namespace keel::host {
namespace {

// How far the arena may grow past the base's, and by how much a block may shrink unnoticed: enough for the
// masks of a few thousand tokens.
constexpr size_t kSlack = 64 << 10;

size_t block_size(size_t bytes) { return sdk::round_up(bytes, KEEL_ALIGNMENT); }

class Reviser {
 public:
  Reviser(const Segment& segment, std::span<const keel_tensor> given, const Plan& base, Plan& plan)
      : segment_(segment),
        given_(given),
        base_(base),
        plan_(plan),
        preparer_(segment, given, plan),
        changed_(segment.slots.size()) {
    plan.places = base.places;
    plan.buffers = base.buffers;
    plan.views = base.views;
    plan.calls = base.calls;
    plan.arena = base.arena;
  }

  bool run() {
    for (const Import& import : segment_.imports) {
      const sdk::Tensor tensor(&given_[import.slot]);
      changed_[import.slot] = import.by_value || is_container(segment_.slots[import.slot].type) ||
                              tensor.kind() != KEEL_TENSOR ||
                              !sdk::same(tensor.dims(), base_.places[import.slot].shape());
      if (changed_[import.slot]) preparer_.take_import(import);
    }
    auto call = plan_.calls.begin();
    for (uint32_t step = 0; step < segment_.steps.size(); ++step) {
      Plan::Call* own = call != plan_.calls.end() && call->step == step ? &*call++ : nullptr;
      if (!sees_change(step)) continue;
      if (segment_.steps[step].kernel->formula) {
        evaluate(step);
      } else if (!prepare(step, own)) {
        return false;
      }
    }
    return std::ranges::all_of(plan_.buffers, [&](const Plan::Buffer& buffer) {
      return !buffer.whole || plan_.places[buffer.whole->slot].bytes == plan_.places[buffer.root].bytes;
    });
  }

 private:
  // It looks at the outputs too, which have not changed yet, and so need not touch the kernel.
  bool sees_change(uint32_t step) const {
    const size_t end =
        step + 1 < segment_.steps.size() ? segment_.steps[step + 1].first_port : segment_.ports.size();
    return std::any_of(segment_.ports.data() + segment_.steps[step].first_port, segment_.ports.data() + end,
                       [&](SlotId slot) { return slot != kNoSlot && changed_[slot]; });
  }

  void evaluate(uint32_t step) {
    preparer_.evaluate(step);
    const SlotId slot = segment_.outputs(segment_.steps[step])[0];
    changed_[slot] =
        std::memcmp(plan_.places[slot].data, base_.places[slot].data, base_.places[slot].bytes) != 0;
  }

  bool prepare(uint32_t step, Plan::Call* call) {
    const Plan::Call prepared = preparer_.prepare(step);
    const auto outputs = segment_.outputs(segment_.steps[step]);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == kNoSlot || segment_.slots[outputs[i]].origin == Slot::Origin::kDynamic) continue;
      if (!keep_place(step, i, outputs[i])) return false;
    }
    if (!call) return true;
    if (!fits(prepared.workspace_size, call->workspace_size)) return false;
    call->prepared = prepared.prepared;
    call->workspace_size = prepared.workspace_size;
    return true;
  }

  static bool fits(size_t bytes, size_t before) {
    return bytes <= block_size(before) && before <= bytes + kSlack;
  }

  bool keep_place(uint32_t step, size_t output, SlotId slot) {
    const SlotId viewed = preparer_.accept(output);
    const Plan::Place& old = base_.places[slot];
    Plan::Place& place = plan_.places[slot];
    if (place.is_view != old.is_view || (place.bytes == 0) != (old.bytes == 0) ||
        place.extends != old.extends || place.extend_axis != old.extend_axis) {
      return false;
    }
    if (place.is_view) {
      if (viewed != old.shares) return false;
      place.offset = plan_.places[viewed].offset + preparer_.stated(output).view_offset;
    } else if (old.shares != kNoSlot) {
      if (place.may_overwrite != old.may_overwrite || !still_overwrites(step, slot)) return false;
      place.offset = plan_.places[old.shares].offset;
    } else if (place.root == Plan::kArena && !fits(place.bytes, old.bytes)) {
      if (place.bytes < old.bytes || plan_.arena.bytes - base_.arena.bytes + place.bytes > kSlack)
        return false;
      place.offset = std::exchange(plan_.arena.bytes, plan_.arena.bytes + block_size(place.bytes));
    }
    changed_[slot] = place.offset != old.offset || !sdk::same(place.shape(), old.shape());
    return true;
  }

  // Whether each input that was exactly the output's memory still is.
  bool still_overwrites(uint32_t step, SlotId slot) const {
    const Plan::Place& old = base_.places[slot];
    return std::ranges::all_of(segment_.inputs(segment_.steps[step]), [&](SlotId input) {
      if (input == kNoSlot || base_.places[input].root != old.root ||
          base_.places[input].offset != old.offset)
        return true;
      return plan_.places[input].bytes == plan_.places[slot].bytes &&
             plan_.places[input].offset == plan_.places[old.shares].offset;
    });
  }

  const Segment& segment_;
  std::span<const keel_tensor> given_;
  const Plan& base_;
  Plan& plan_;
  Preparer preparer_;
  std::vector<bool> changed_;
};

}  // namespace

std::shared_ptr<Plan> revise(const Segment& segment, std::span<const keel_tensor> tensors,
                             const std::shared_ptr<const Plan>& base) {
  auto plan = std::make_shared<Plan>();
  plan->base = base;
  bool revised = false;
  // Planning from the start meets the same failure, and reports it.
  guard([&] { revised = Reviser(segment, tensors, *base, *plan).run(); });
  return revised ? plan : nullptr;
}

}  // namespace keel::host
