#include "planner/program.hpp"

#include "partition/packing.hpp"
#include "partition/regions.hpp"
#include "providers/context.hpp"

namespace keel::host {
namespace {

// Each constant that kernels keep, once in each space, however many subgraphs read it.
class Constants {
 public:
  Constants(Runtime& runtime, Operators& operators) : runtime(runtime), operators(operators) {}

  // Without a space, the result has only a type and a shape.
  ValueRef get(Graph& graph, EdgeId id, Space space) {
    Edge& edge = graph.edges[id];
    const auto known = static_dims(edge.shape);
    if (!space && known) return outline(dtype_of(edge.type), *known);
    // Not the weight's address: folding may replace a weight, and the next one then takes its place in
    // memory.
    ValueRef& placed = edge.weight ? stored_[{edge.weight->serial, space}] : computed_[{&edge, space}];
    if (placed) return placed;
    const auto weight = edge.weight ? edge.weight : Weight::of(evaluate_constant(graph, id, operators));
    if (!space) return outline(weight->dtype, weight->dims);
    if (weight->dtype == DType::kString && space == kHost)
      return placed = copy_to_heap(weight->dtype, weight->dims, weight->value->raw.data);
    const auto where = [&] { return text("weight '", edge.name, "'"); };
    return placed = explained(where, [&] { return place(*weight, space); });
  }

  Runtime& runtime;
  Operators& operators;

 private:
  static ValueRef outline(DType dtype, Ints dims) {
    ValueRef value = ValueRef::adopt(new keel_value);
    value->describe(dtype, dims);
    return value;
  }

  ValueRef place(const Weight& weight, Space space) const {
    // A model with defaults keeps its weights there already.
    if (weight.value && weight.value->allocator == runtime.cpu().own_allocator() && !weight.value->home &&
        space == kHost) {
      return weight.value;
    }
    ValueRef value = allocate_tensor(runtime.owner(space).own_allocator(), weight.dtype, weight.dims, true);
    if (space == kHost) {
      read_in_parallel(weight, value->raw.data, runtime.cpu().services()->thread_count);
    } else {
      with_context(runtime, nullptr,
                   [&](Context& context) { context.copy(*value, *weight.load(), weight.bytes()); });
    }
    return value;
  }

  std::map<std::pair<uint64_t, Space>, ValueRef> stored_;
  std::map<std::pair<const Edge*, Space>, ValueRef> computed_;
};

bool needs_dense(const keel_port& input) {
  return (input.flags & (KEEL_PORT_VALUE | KEEL_PORT_HANDLE)) != 0 ||
         (input.flags & (KEEL_PORT_STRIDED | KEEL_PORT_SHAPE_ONLY)) == 0;
}

class ProgramBuilder {
 public:
  ProgramBuilder(Graph& graph, Constants& constants) : graph_(graph), constants_(constants) {}

  std::unique_ptr<Program> build() {
    program_->kernels = create_kernels(graph_, constants_.runtime, constants_.operators);
    const std::vector<Stage> stages = schedule(program_->kernels, graph_.edges.size());
    registers_.assign(graph_.edges.size(), kNoRegister);
    last_stage_.assign(graph_.edges.size(), 0);
    for (size_t stage = 0; stage < stages.size(); ++stage) {
      for (const Kernel* kernel : stages[stage]) {
        for (const keel_port& port : kernel->outputs) use(port.edge, stage);
        for (const keel_port& port : kernel->inputs) use(port.edge, stage);
      }
    }
    for (const EdgeId input : graph_.inputs) register_of(use(input, kForever));
    program_->input_count = graph_.inputs.size();
    for (const EdgeId output : graph_.outputs)
      program_->outputs.push_back(register_of(use(output, kForever)));

    program_->parts.resize(stages.size());
    for (size_t stage = 0; stage < stages.size(); ++stage) {
      if (stages[stage][0]->is_control_flow()) {
        program_->parts[stage].control = build_control(*stages[stage][0]);
      } else {
        program_->parts[stage].segment = build_segment(stages[stage], stage);
      }
    }
    for (EdgeId edge = 0; edge < registers_.size(); ++edge) {
      if (registers_[edge] == kNoRegister || last_stage_[edge] == kForever || graph_.edges[edge].constant)
        continue;
      program_->parts[last_stage_[edge]].last_uses.push_back(registers_[edge]);
    }
    return std::move(program_);
  }

 private:
  static constexpr size_t kForever = SIZE_MAX;

  EdgeId use(EdgeId edge, size_t stage) {
    if (edge != kNoEdge) last_stage_[edge] = stage;
    return edge;
  }

  Register register_of(EdgeId edge) {
    if (edge == kNoEdge) return kNoRegister;
    if (registers_[edge] == kNoRegister) {
      registers_[edge] = program_->register_count++;
      if (graph_.edges[edge].constant)
        program_->constants.emplace_back(registers_[edge], constants_.get(graph_, edge, kHost));
    }
    return registers_[edge];
  }

  std::unique_ptr<Segment> build_segment(const Stage& stage, size_t index) {
    auto segment = std::make_unique<Segment>();
    std::map<EdgeId, SlotId> written;
    std::map<std::pair<EdgeId, Space>, SlotId> brought;
    std::map<SlotId, size_t> imports;
    const auto add_slot = [&](Slot::Origin origin, EdgeId edge, Space space) -> SlotId {
      segment->slots.push_back({origin, edge, graph_.edges[edge].type, space});
      return segment->slots.size() - 1;
    };
    const auto read = [&](const Kernel& kernel, const keel_port& port) {
      if (const auto local = written.find(port.edge); local != written.end()) return local->second;
      // A handle may be kept, and given replicas, so even a constant's must be the run's own.
      const bool handle = (port.flags & KEEL_PORT_HANDLE) != 0;
      const bool constant = graph_.edges[port.edge].constant && !handle;
      const Space space = kernel.space_of(port);
      if (constant && !space) {
        const SlotId slot = add_slot(Slot::Origin::kConstant, port.edge, space);
        segment->slots[slot].constant = constants_.get(graph_, port.edge, space);
        return slot;
      }
      const auto [entry, added] = brought.emplace(std::pair(port.edge, space), segment->slots.size());
      const SlotId slot = entry->second;
      if (added && constant) {
        segment->slots[add_slot(Slot::Origin::kConstant, port.edge, space)].constant =
            constants_.get(graph_, port.edge, space);
      } else if (added) {
        imports[slot] = segment->imports.size();
        segment->imports.push_back(
            {add_slot(Slot::Origin::kImport, port.edge, space), register_of(port.edge)});
      }
      if (!constant && (port.flags & KEEL_PORT_VALUE) != 0) segment->imports[imports[slot]].by_value = true;
      return slot;
    };
    const auto write = [&](const Kernel& kernel, const keel_port& port) {
      const bool dynamic = (port.flags & KEEL_PORT_DYNAMIC) != 0;
      const auto origin = kernel.formula ? Slot::Origin::kFormula
                          : dynamic      ? Slot::Origin::kDynamic
                                         : Slot::Origin::kKernel;
      const SlotId slot = written[port.edge] =
          add_slot(origin, port.edge, kernel.space_of({0, port.flags & KEEL_PORT_HOST}));
      segment->slots[slot].exported = last_stage_[port.edge] > index;
      if (segment->slots[slot].exported) segment->exports.push_back({slot, register_of(port.edge)});
      return slot;
    };

    for (const Kernel* kernel : stage) {
      if (kernel->provider) segment->space = kernel->provider->space();
      const Step step{kernel, static_cast<uint32_t>(segment->ports.size())};
      for (const keel_port& port : kernel->inputs)
        segment->ports.push_back(port.edge == kNoEdge ? kNoSlot : read(*kernel, port));
      for (const keel_port& port : kernel->outputs)
        segment->ports.push_back(port.edge == kNoEdge ? kNoSlot : write(*kernel, port));
      for (size_t i = 0; i < kernel->inputs.size(); ++i) {
        const SlotId slot = segment->inputs(step)[i];
        if (slot == kNoSlot) continue;
        if (kernel->space_of(kernel->inputs[i])) segment->slots[slot].last_step = segment->steps.size();
        segment->slots[slot].needs_dense |= needs_dense(kernel->inputs[i]);
      }
      segment->steps.push_back(step);
    }
    return segment;
  }

  std::unique_ptr<Control> build_control(const Kernel& kernel) {
    Node& node = graph_.nodes[kernel.nodes[0]];
    const auto kind = node.is("If")     ? Control::Kind::kIf
                      : node.is("Loop") ? Control::Kind::kLoop
                                        : Control::Kind::kScan;
    auto control = std::make_unique<Control>(Control{kind, &kernel, node.opset, node.attributes});
    for (size_t i = 0; i < node.inputs.size() - node.captured_count; ++i)
      control->inputs.push_back(register_of(node.inputs[i]));
    for (const EdgeId output : node.outputs) control->outputs.push_back(register_of(output));
    if (kind == Control::Kind::kLoop) {
      const Graph& body = node.subgraphs[0].graph;
      control->counter_dims = static_dims(body.edges[body.inputs[0]].shape).value_or(Dims());
      control->condition_dims = static_dims(body.edges[body.inputs[1]].shape).value_or(Dims());
    }
    for (Subgraph& subgraph : node.subgraphs) {
      Control::Body& body = control->bodies.emplace_back();
      for (const size_t capture : subgraph.captures)
        body.captures.push_back(register_of(node.inputs[capture]));
      for (const EdgeId output : subgraph.graph.outputs) {
        const Edge& edge = subgraph.graph.edges[output];
        Dims& dims = body.empty_shapes.emplace_back();
        for (const Dim dim : edge.shape.value_or(DimList())) dims.push_back(dim.value);
        body.dtypes.push_back(dtype_of(edge.type));
      }
      try {
        body.program = ProgramBuilder(subgraph.graph, constants_).build();
      } catch (const Error& error) {
        // Of a FoldError that passed through a plugin, only the code is left.
        if (error.code() != KEEL_INVALID_MODEL) throw;
        body.failure = std::current_exception();
        body.program = std::make_unique<Program>();
      }
    }
    return control;
  }

  Graph& graph_;
  Constants& constants_;
  std::unique_ptr<Program> program_ = std::make_unique<Program>();
  std::vector<Register> registers_;
  std::vector<size_t> last_stage_;
};

}  // namespace

std::unique_ptr<Program> build_program(Graph& graph, Runtime& runtime, Operators& operators,
                                       const Candidates& candidates) {
  for (Rejections rejections;;) {
    Graph placed = partition(graph, runtime, operators, candidates, rejections);
    try {
      Constants constants(runtime, operators);
      auto program = ProgramBuilder(placed, constants).build();
      graph = std::move(placed);
      return program;
    } catch (Rejected& rejected) {
      const size_t known = rejections.size();
      rejections.merge(rejected.rejections);
      // Arithmetic on the host's own values stays with cpu, so there is no next provider for it.
      if (rejections.size() == known) raise(KEEL_FAILED, {rejected.rejections.begin()->second});
    }
  }
}

}  // namespace keel::host
