#include "planner/plan.hpp"

namespace keel::host {
namespace {

using Origin = Slot::Origin;

struct PrepareCall : keel_shapes {
  Plan* plan;
};

// Prepares each kernel in turn, decides which outputs share memory, and then places that memory.
class Planner {
 public:
  Planner(const Segment& segment, Plan& plan)
      : segment_(segment),
        plan_(plan),
        tensors_(segment.blank_tensors()),
        ports_(segment.port_tensors(tensors_)),
        roots_(segment.slots.size()) {
    plan.places.resize(segment.slots.size());
    plan.calls.reserve(segment.steps.size());
    blocks_.reserve(2 * segment.steps.size());
  }

  void run(std::span<const keel_tensor> given) {
    for (const Import& import : segment_.imports) {
      const keel_tensor& tensor = given[import.slot];
      require(tensor.kind == KEEL_TENSOR || is_container(segment_.slots[import.slot].type), "a ",
              name_of_kind(tensor.kind), " arrived where a tensor is needed");
      tensors_[import.slot].kind = tensor.kind;
      tensors_[import.slot].dtype = tensor.dtype;
      tensors_[import.slot].data = import.by_value ? tensor.data : nullptr;
      set_shape(import.slot, sdk::Tensor(&tensor).dims());
    }
    for (SlotId slot = 0; slot < segment_.slots.size(); ++slot) {
      if (segment_.slots[slot].constant) set_shape(slot, segment_.slots[slot].constant->tensor().dims());
    }
    for (uint32_t step = 0; step < segment_.steps.size(); ++step) {
      try {
        segment_.steps[step].kernel->formula ? evaluate(step) : prepare(step);
      } catch (const Error& error) {
        const Step& failed = segment_.steps[step];
        kernel_failed(*failed.kernel, &ports_[failed.first_port], error.code(), error.what());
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
    SlotId extends = kNoSlot;
  };

  void set_shape(SlotId slot, Ints dims) {
    auto* kept = static_cast<int64_t*>(plan_.memory.allocate(dims.size_bytes() + 1, alignof(int64_t)));
    std::ranges::copy(dims, kept);
    keel_tensor& tensor = tensors_[slot];
    tensor.dims = kept;
    tensor.rank = static_cast<int32_t>(dims.size());
    const size_t bytes = sdk::bytes_of(static_cast<DType>(tensor.dtype), sdk::checked_product(dims));
    plan_.places[slot] = {.dims = kept, .rank = tensor.rank, .root = slot, .bytes = bytes};
  }

  void evaluate(uint32_t index) {
    const Step& step = segment_.steps[index];
    const Formula& formula = *step.kernel->formula;
    const SlotId slot = segment_.outputs(step)[0];
    set_shape(slot, formula.dims);
    const size_t count = formula.elements.size();
    auto* values = static_cast<int64_t*>(plan_.memory.allocate(count * sizeof(int64_t), alignof(int64_t)));
    formula.evaluate(&ports_[step.first_port], values);
    for (size_t i = 0; i < count && tensors_[slot].dtype == KEEL_INT32; ++i) {
      const auto narrow = static_cast<int32_t>(values[i]);
      std::memcpy(reinterpret_cast<char*>(values) + i * sizeof narrow, &narrow, sizeof narrow);
    }
    tensors_[slot].data = plan_.places[slot].data = values;
  }

  void prepare(uint32_t index) {
    const Step& step = segment_.steps[index];
    const keel_kernel& kernel = step.kernel->table;
    const auto outputs = segment_.outputs(step);
    if (stated_.size() < outputs.size()) stated_.resize(outputs.size());
    for (keel_output_shape& shape : std::span(stated_).first(outputs.size())) {
      shape.rank = shape.view_of = shape.extends = -1;
      shape.view_offset = shape.may_overwrite = 0;
    }
    PrepareCall call{{.inputs = ports_.data() + step.first_port,
                      .outputs = stated_.data(),
                      .input_count = static_cast<uint32_t>(step.kernel->inputs.size()),
                      .output_count = static_cast<uint32_t>(outputs.size())},
                     &plan_};
    check(kernel.prepare(kernel.self, &call));
    if (call.release) plan_.releases.emplace_back(call.release, call.prepared);

    bool has_work = false;
    // Views come first: memory that one of them shows must not be overwritten.
    for (const bool views : {true, false}) {
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (outputs[i] != kNoSlot && (stated_[i].view_of >= 0) == views)
          has_work |= accept(index, outputs[i], stated_[i]);
      }
    }
    if (!has_work) return;
    plan_.calls.push_back({kernel.run, kernel.self, call.prepared, index, SIZE_MAX, call.workspace_size});
    if (call.workspace_size == 0) return;
    if (call.workspace_size > uint64_t{1} << 56)
      raise(KEEL_OUT_OF_MEMORY, {"its workspace is larger than any memory"});
    plan_.calls.back().workspace = add_block(call.workspace_size, index);
  }

  // Takes in what `prepare` stated about one output, and returns whether `run` has to write it.
  bool accept(uint32_t step, SlotId slot, const keel_output_shape& stated) {
    const Slot& output = segment_.slots[slot];
    if (output.origin == Origin::kDynamic) return true;
    if (stated.rank < 0 || stated.rank > KEEL_MAX_RANK)
      raise(KEEL_FAILED, {"prepare left an output without a shape"});
    set_shape(slot, {stated.dims, static_cast<size_t>(stated.rank)});
    Plan::Place& place = plan_.places[slot];
    const auto inputs = segment_.inputs(segment_.steps[step]);
    const bool is_view = stated.view_of >= 0 && place.bytes > 0;
    place.is_view = is_view;
    place.may_overwrite = stated.may_overwrite;
    SlotId shared =
        is_view ? viewed(slot, inputs, stated) : overwritten(step, slot, inputs, stated.may_overwrite);
    if (shared == kNoSlot) {
      roots_[slot].block = add_block(place.bytes, step);
    } else {
      place.root = plan_.places[shared].root;
      plan_.places[place.root].room_axis = Plan::kNoAxis;
      place.offset = plan_.places[shared].offset + (is_view ? stated.view_offset : 0);
    }
    if (stated.extends >= 0) accept_extension(segment_.steps[step], slot, stated);
    Root& root = roots_[place.root];
    // Even an output that nothing reads is in use until its step is over.
    root.last_step = std::max({root.last_step, output.last_step, shared == kNoSlot ? step : step + !is_view});
    root.exported |= output.exported;
    return !is_view && place.bytes > 0;
  }

  void accept_extension(const Step& step, SlotId slot, const keel_output_shape& stated) {
    const auto inputs = segment_.inputs(step);
    const SlotId past = stated.extends < std::ssize(inputs) ? inputs[stated.extends] : kNoSlot;
    const int axis = stated.extend_axis;
    Plan::Place& place = plan_.places[slot];
    bool fits = past != kNoSlot && axis >= 0 && axis < place.rank && plan_.places[past].rank == place.rank &&
                tensors_[past].dtype == tensors_[slot].dtype;
    for (int i = 0; fits && i < place.rank; ++i)
      fits = i == axis ? plan_.places[past].dims[i] <= place.dims[i]
                       : plan_.places[past].dims[i] == place.dims[i];
    if (!fits)
      raise(KEEL_FAILED, {"prepare stated that an output extends an input that it cannot start with"});

    limit_room(past, axis);
    limit_room(slot, axis);
    const Slot &from = segment_.slots[past], &to = segment_.slots[slot];
    const DType dtype = dtype_of(to.type);
    if ((step.kernel->inputs[stated.extends].flags & KEEL_PORT_STRIDED) != 0 &&
        from.origin == Origin::kImport && from.space == to.space && !from.needs_dense && !to.needs_dense &&
        dtype != DType::kString && sdk::size_of(dtype) > 0 && place.bytes > plan_.places[past].bytes) {
      roots_[slot].extends = past;
    }
  }

  void limit_room(SlotId slot, int axis) {
    int8_t& allowed = plan_.places[slot].room_axis;
    allowed = allowed == Plan::kAnyAxis || allowed == axis ? static_cast<int8_t>(axis) : Plan::kNoAxis;
  }

  SlotId viewed(SlotId slot, std::span<const SlotId> inputs, const keel_output_shape& stated) const {
    const SlotId input = stated.view_of < std::ssize(inputs) ? inputs[stated.view_of] : kNoSlot;
    if (input == kNoSlot || segment_.slots[input].space != segment_.slots[slot].space ||
        stated.view_offset > plan_.places[input].bytes ||
        plan_.places[slot].bytes > plan_.places[input].bytes - stated.view_offset) {
      raise(KEEL_FAILED, {"prepare stated a view that does not lie within an input in the output's space"});
    }
    return input;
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
      plan_.buffers.push_back({slot, nullptr, places[slot].room_axis >= 0 ? root.extends : kNoSlot});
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
  std::vector<keel_tensor> tensors_;
  std::vector<const keel_tensor*> ports_;
  std::vector<Root> roots_;
  std::vector<Block> blocks_;
  std::vector<keel_output_shape> stated_;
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
                                      const PlanKey& key) {
  if (auto known = segment.plans.find(key)) return known;
  const auto plan = std::make_shared<Plan>();
  plan->key = key;
  Planner(segment, *plan).run(tensors);
  segment.plans.add(plan);
  return plan;
}

void* plan_memory(keel_shapes& shapes, size_t bytes) {
  return static_cast<PrepareCall&>(shapes).plan->memory.allocate(std::max<size_t>(bytes, 1), 16);
}

}  // namespace keel::host
