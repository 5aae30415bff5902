#include "planner/plan.hpp"

#include "planner/preparer.hpp"
#include "planner/revision.hpp"
#include "providers/system.hpp"

namespace keel::host {
namespace {

using Origin = Slot::Origin;

// Prepares each kernel in turn, decides which outputs share memory, and then places that memory.
class Planner {
 public:
  Planner(const Segment& segment, std::span<const keel_tensor> given, Plan& plan)
      : segment_(segment), plan_(plan), preparer_(segment, given, plan), roots_(segment.slots.size()) {
    plan.places.resize(segment.slots.size());
    plan.calls.reserve(segment.steps.size());
    blocks_.reserve(2 * segment.steps.size());
  }

  void run() {
    // The last run's weights have pushed all this out of the caches.
    for (const Step& step : std::span(segment_.steps).first(std::min<size_t>(segment_.steps.size(), 1024)))
      prefetch(step.kernel, sizeof(Kernel));
    for (const Import& import : segment_.imports) preparer_.take_import(import);
    for (SlotId slot = 0; slot < segment_.slots.size(); ++slot) {
      const keel_value* constant = segment_.slots[slot].constant.get();
      if (!constant) continue;
      plan_.places[slot] = {.dims = constant->dims,
                            .rank = constant->raw.rank,
                            .root = slot,
                            .bytes = constant->tensor().bytes()};
    }
    for (uint32_t step = 0; step < segment_.steps.size(); ++step) {
      const Kernel& kernel = *segment_.steps[step].kernel;
      if (step + 1 < segment_.steps.size()) prefetch(segment_.steps[step + 1].kernel->table.self, 256);
      try {
        kernel.formula ? preparer_.evaluate(step) : prepare(step);
      } catch (const Error& error) {
        kernel_failed(kernel, preparer_.inputs(), error.code(), error.what());
      }
    }
    place();
  }

 private:
  // The memory of a kernel's output, which later slots may share.
  struct Root {
    uint32_t block = 0;
    uint32_t last_step = 0;
    bool exported = false;
  };

  void prepare(uint32_t step) {
    Plan::Call call = preparer_.prepare(step);
    const auto outputs = segment_.outputs(segment_.steps[step]);
    bool has_work = false;
    // Views come first: memory that one of them shows must not be overwritten.
    for (const bool views : {true, false}) {
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (outputs[i] != kNoSlot && (preparer_.stated(i).view_of >= 0) == views)
          has_work |= accept(step, i, outputs[i]);
      }
    }
    if (!has_work) return;
    if (call.workspace_size > uint64_t{1} << 56)
      raise(KEEL_OUT_OF_MEMORY, {"its workspace is larger than any memory"});
    if (call.workspace_size > 0) call.workspace = add_block(call.workspace_size, step);
    plan_.calls.push_back(call);
  }

  // Takes in what `prepare` stated about one output, and returns whether `run` has to write it.
  bool accept(uint32_t step, size_t index, SlotId slot) {
    const Slot& output = segment_.slots[slot];
    if (output.origin == Origin::kDynamic) return true;
    const SlotId viewed = preparer_.accept(index);
    Plan::Place& place = plan_.places[slot];
    place.shares = place.is_view
                       ? viewed
                       : overwritten(step, slot, segment_.inputs(segment_.steps[step]), place.may_overwrite);
    if (place.shares == kNoSlot) {
      place.root = slot;
      roots_[slot].block = add_block(place.bytes, step);
    } else {
      place.root = plan_.places[place.shares].root;
      place.offset =
          plan_.places[place.shares].offset + (place.is_view ? preparer_.stated(index).view_offset : 0);
      plan_.places[place.root].room_axis = Plan::kNoAxis;
    }
    if (place.extends != kNoSlot) {
      limit_room(place.extends, place.extend_axis);
      limit_room(slot, place.extend_axis);
    }
    Root& root = roots_[place.root];
    // Even an output that nothing reads is in use until its step is over.
    root.last_step =
        std::max({root.last_step, output.last_step, place.shares == kNoSlot ? step : step + !place.is_view});
    root.exported |= output.exported;
    return !place.is_view && place.bytes > 0;
  }

  void limit_room(SlotId slot, int axis) {
    int8_t& allowed = plan_.places[slot].room_axis;
    allowed = allowed == Plan::kAnyAxis || allowed == axis ? static_cast<int8_t>(axis) : Plan::kNoAxis;
  }

  bool may_grow(SlotId slot) const {
    const Plan::Place& place = plan_.places[slot];
    if (place.extends == kNoSlot || place.room_axis != place.extend_axis || place.bytes == 0) return false;
    const Slot &from = segment_.slots[place.extends], &to = segment_.slots[slot];
    return from.origin == Origin::kImport && from.space == to.space && !from.needs_dense && !to.needs_dense &&
           dtype_of(to.type) != DType::kString && sdk::size_of(dtype_of(to.type)) > 0;
  }

  // An input whose memory the output can take.
  SlotId overwritten(uint32_t step, SlotId slot, std::span<const SlotId> inputs, uint32_t allowed) const {
    const auto is_allowed = [&](size_t i) { return i < 32 && (allowed >> i & 1) != 0; };
    for (size_t i = 0; allowed != 0 && i < inputs.size(); ++i) {
      if (!is_allowed(i) || inputs[i] == kNoSlot) continue;
      const Plan::Place& place = plan_.places[inputs[i]];
      const Slot& owner = segment_.slots[place.root];
      bool free = owner.origin == Origin::kKernel && owner.space == segment_.slots[slot].space &&
                  roots_[place.root].last_step == step && !roots_[place.root].exported &&
                  place.bytes == plan_.places[slot].bytes;
      for (size_t j = 0; free && j < inputs.size(); ++j) {
        if (inputs[j] == kNoSlot || plan_.places[inputs[j]].root != place.root) continue;
        free = is_allowed(j) && plan_.places[inputs[j]].offset == place.offset &&
               plan_.places[inputs[j]].bytes == place.bytes;
      }
      if (free) return inputs[i];
    }
    return kNoSlot;
  }

  uint32_t add_block(size_t bytes, uint32_t step) {
    total_bytes_ += bytes;
    if (total_bytes_ > size_t{1} << 60) raise(KEEL_OUT_OF_MEMORY, {"its values are larger than any memory"});
    blocks_.push_back({static_cast<size_t>(sdk::round_up(bytes, KEEL_ALIGNMENT)), step, step});
    return blocks_.size() - 1;
  }

  bool in_arena(SlotId root) const {
    const Slot& slot = segment_.slots[root];
    return slot.origin == Origin::kKernel && !roots_[root].exported && slot.space == segment_.space;
  }

  void place() {
    std::vector<Plan::Place>& places = plan_.places;
    for (SlotId slot = 0; slot < places.size(); ++slot) {
      if (places[slot].root != slot || segment_.slots[slot].origin != Origin::kKernel) continue;
      Root& root = roots_[slot];
      blocks_[root.block].last = root.last_step;
      if (in_arena(slot)) continue;
      blocks_[root.block].size = 0;
      root.block = plan_.buffers.size();
      plan_.buffers.push_back({slot, nullptr, may_grow(slot)});
    }
    for (const Export& out : segment_.exports) {
      const SlotId root = places[out.slot].root;
      if (root == kNoSlot || segment_.slots[root].origin != Origin::kKernel) continue;
      Plan::Buffer& buffer = plan_.buffers[roots_[root].block];
      places[out.slot].whole = !buffer.whole && places[out.slot].bytes == places[root].bytes;
      if (places[out.slot].whole) buffer.whole = &out;
    }
    plan_.arena = assign_offsets(blocks_);
    for (SlotId slot = 0; slot < places.size(); ++slot) {
      Plan::Place& place = places[slot];
      if (place.root == kNoSlot) continue;
      if (in_arena(place.root)) {
        place.offset += blocks_[roots_[place.root].block].offset;
        place.root = Plan::kArena;
      } else if (place.root != slot) {
        plan_.views.push_back(slot);
      }
    }
    for (Plan::Call& call : plan_.calls)
      call.workspace = call.workspace == SIZE_MAX ? 0 : blocks_[call.workspace].offset;
  }

  const Segment& segment_;
  Plan& plan_;
  Preparer preparer_;
  std::vector<Root> roots_;
  std::vector<Block> blocks_;
  size_t total_bytes_ = 0;
};

}  // namespace

Plan::~Plan() {
  for (const auto& [release, prepared] : releases) release(prepared);
}

void write_key(const Segment& segment, std::span<const keel_tensor> tensors, PlanKey& key) {
  key.clear();
  for (const Import& import : segment.imports) {
    const sdk::Tensor tensor(&tensors[import.slot]);
    key.push_back(tensor.kind() == KEEL_TENSOR ? tensor.rank() : -tensor.kind());
    for (const int64_t dim : tensor.dims()) key.push_back(dim);
    if (!import.by_value || tensor.bytes() == 0) continue;
    const size_t start = key.size();
    key.resize(start + sdk::ceil_div(tensor.bytes(), sizeof(int64_t)));
    std::memcpy(&key[start], tensor.data(), tensor.bytes());
  }
}

std::shared_ptr<const Plan> find_plan(const Segment& segment, std::span<const keel_tensor> tensors,
                                      const PlanKey& key, const std::shared_ptr<const Plan>& recent) {
  if (auto known = segment.plans.find(key)) return known;
  // An encoder's revisions keep failing, and each try costs a tenth of a plan.
  const bool hopeful = recent && (recent->unrevised < 3 || recent->unrevised % 4 == 0);
  auto plan = hopeful ? revise(segment, tensors, recent->base ? recent->base : recent) : nullptr;
  if (!plan) {
    plan = std::make_shared<Plan>();
    Planner(segment, tensors, *plan).run();
    plan->unrevised = recent ? recent->unrevised + 1 : 0;
  }
  plan->key = key;
  segment.plans.add(plan);
  return plan;
}

}  // namespace keel::host
