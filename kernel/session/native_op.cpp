#include "session/native_op.hpp"

#include "graph/analysis.hpp"
#include "model/schemas.hpp"

namespace keel::host {
namespace {

void read_attributes(const keel_op_desc& desc, Node& node) {
  for (const keel_attribute& attribute : std::span(desc.attributes, desc.attribute_count)) {
    const bool list = attribute.type >= KEEL_ATTRIBUTE_FLOATS && attribute.type <= KEEL_ATTRIBUTE_STRINGS;
    const bool single = (attribute.type >= KEEL_ATTRIBUTE_FLOAT && attribute.type <= KEEL_ATTRIBUTE_TENSOR) ||
                        attribute.type == KEEL_ATTRIBUTE_TYPE;
    require((list || (single && attribute.count == 1)) && (attribute.data || attribute.count == 0),
            "attribute '", given(attribute.name, "an attribute's name"), "' has a wrong type, count or data");
    if (attribute.type == KEEL_ATTRIBUTE_TENSOR) validate(*static_cast<const keel_tensor*>(attribute.data));
    node.attributes.set(attribute);
  }
}

// Its edges are the op's inputs and then its outputs, in order.
Graph graph_of(const keel_op_desc& desc, const std::string& name) {
  Graph graph;
  Node node{.domain = desc.domain ? desc.domain : "",
            .op_type = given(desc.op_type, "op_type"),
            .serial = 1,
            .keep = true};
  if (node.domain == "ai.onnx") node.domain.clear();
  node.name = name.empty() ? "native " + node.op_type : name;
  node.opset = desc.opset > 0                  ? desc.opset
               : newest_opset(node.domain) > 0 ? newest_opset(node.domain)
                                               : INT32_MAX;
  if (node.is_control_flow()) refuse(node.op_type, " needs subgraphs, so it cannot be a native op");
  require((desc.inputs || desc.input_count == 0) && (desc.attributes || desc.attribute_count == 0),
          "a list is null");
  read_attributes(desc, node);
  for (const keel_op_input& input : std::span(desc.inputs, desc.input_count)) {
    const EdgeId id = graph.add_edge({text("input ", node.inputs.size())});
    node.inputs.push_back(input.dtype == KEEL_UNDEFINED && !input.constant ? kNoEdge : id);
    if (const sdk::Tensor constant = input.constant) {
      require(intern(input.constant->space) == kHost, "a constant must be in host memory");
      graph.edges[id].weight =
          Weight::of(copy_to_heap(constant.dtype(), validate(*input.constant), constant.data()));
    } else if (input.dtype != KEEL_UNDEFINED) {
      graph.edges[id].type = tensor_type(static_cast<DType>(input.dtype));
      graph.inputs.push_back(id);
      if (input.rank >= 0)
        Analysis::set_shape(graph, id,
                            input.dims ? Dims(Ints(input.dims, input.rank)) : Dims::filled(input.rank, -1));
    }
  }
  for (size_t i = 0; i < desc.output_count; ++i) {
    const EdgeId id = graph.add_edge({text("output ", i)});
    node.outputs.push_back(i < 64 && (desc.omitted_outputs >> i & 1) != 0 ? kNoEdge : id);
    if (node.outputs.back() != kNoEdge) graph.outputs.push_back(id);
  }
  require(!graph.outputs.empty(), "an op needs an output");
  graph.nodes.push_back(std::move(node));
  return graph;
}

Candidates candidates_of(Runtime& runtime, const keel_op_desc& desc) {
  if (desc.provider) runtime.provider(desc.provider);
  const Space space = desc.space ? runtime.intern(desc.space) : nullptr;
  return [name = desc.provider, space](const Provider& provider) {
    return (!name || provider.answers_to(name)) && (!space || provider.space() == space);
  };
}

}  // namespace

void NativeOp::require_support(Runtime& runtime, const keel_op_desc& desc) {
  RuntimeOperators operators(runtime);
  partition(graph_of(desc, ""), runtime, operators, candidates_of(runtime, desc));
}

NativeOp::NativeOp(Runtime& runtime, const keel_op_desc& desc, const std::string& name)
    : runtime_(runtime),
      input_flags_(desc.input_count, KEEL_PORT_SHAPE_ONLY),
      output_dtypes_(desc.output_count) {
  const Graph original = graph_of(desc, name);
  label_ = original.nodes[0].label();
  RuntimeOperators operators(runtime);
  const Candidates candidates = candidates_of(runtime, desc);
  Graph graph = original;
  executable_ = std::make_unique<Executable>(build_program(graph, runtime, operators, candidates));

  for (const EdgeId id : original.inputs) {
    Input& input = inputs_.emplace_back(id, dtype_of(original.edges[id].type));
    if (const Shape& shape = original.edges[id].shape) {
      input.dims.emplace();
      for (const Dim dim : *shape) input.dims->push_back(dim.is_constant() ? dim.value : -1);
    }
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    output_positions_.push_back(original.outputs[i] - desc.input_count);
    output_names_.push_back(text(output_positions_.back()));
    output_dtypes_[output_positions_.back()] =
        static_cast<keel_dtype>(dtype_of(graph.edges[graph.outputs[i]].type));
  }
  // Sizes within a function body may run on the CPU, whoever has the rest.
  const Provider* provider = &runtime.cpu();
  for (const auto& kernel : executable_->program().kernels) {
    if (kernel->provider && kernel->provider != &runtime.cpu()) provider = kernel->provider;
  }
  info_ = {sizeof info_,        provider->name().c_str(), provider->space(),     0,
           input_flags_.data(), input_flags_.size(),      output_dtypes_.data(), output_dtypes_.size()};
  info_.staged = stage();
  if (!info_.staged) std::ranges::fill(input_flags_, 0);
}

// An op can be staged if it is one segment that needs no copies, and no values of its own.
bool NativeOp::stage() {
  const Program& program = executable_->program();
  if (program.parts.size() != 1 || !program.parts[0].segment || !program.constants.empty()) return false;
  for (const Slot& slot : segment().slots) {
    const bool made = slot.origin == Slot::Origin::kKernel;
    if (slot.origin == Slot::Origin::kDynamic || ((made || slot.exported) && slot.space != info_.space))
      return false;
    if (dtype_of(slot.type) == DType::kString || is_container(slot.type)) return false;
  }
  for (const Step& step : segment().steps) {
    if (std::ranges::any_of(step.kernel->inputs,
                            [](const keel_port& port) { return (port.flags & KEEL_PORT_HANDLE) != 0; }))
      return false;
  }
  for (const Register output : program.outputs) {
    const auto out = std::ranges::find(segment().exports, output, &Export::to);
    if (out == segment().exports.end()) return false;
    output_slots_.push_back(out->slot);
  }
  for (const Import& import : segment().imports) {
    const Space space = segment().slots[import.slot].space;
    uint32_t& flags = input_flags_[inputs_[import.from].position];
    if (!space) continue;
    if (flags != KEEL_PORT_SHAPE_ONLY) return false;  // needed in two spaces
    flags = import.by_value ? KEEL_PORT_VALUE : space != info_.space ? KEEL_PORT_HOST : 0;
  }
  return true;
}

const keel_tensor& NativeOp::checked_input(const Input& input, const keel_tensor* const* given) const {
  const sdk::Tensor tensor = given[input.position];
  require(static_cast<bool>(tensor), label_, ": input ", input.position, " is missing");
  bool fits = tensor.dtype() == input.dtype && (!input.dims || input.dims->size() == tensor.rank());
  for (int axis = 0; fits && input.dims && axis < tensor.rank(); ++axis) {
    fits = (*input.dims)[axis] < 0 || (*input.dims)[axis] == tensor.dims()[axis];
  }
  if (!fits) {
    fail(label_, ": input ", input.position, " is ", name_of(*tensor.raw()), ", but the op was created for ",
         input.dtype, input.dims ? text(*input.dims) : "");
  }
  return *tensor.raw();
}

void NativeOp::invoke(Context& context, const keel_tensor* const* inputs, const keel_tensor* const* into,
                      std::span<ValueRef> outputs) const {
  // Without their owners, so that a queued copy from one is waited for: a kernel's tensors are soon reused.
  const auto view = [&](const keel_tensor& tensor) {
    return context.make_view({tensor.data, runtime_.intern(tensor.space)}, static_cast<DType>(tensor.dtype),
                             validate(tensor));
  };
  std::array<std::byte, 1024> stack;
  std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
  std::pmr::vector<ValueRef> views(inputs_.size(), &memory);
  std::pmr::vector<keel_value*> values(inputs_.size(), &memory);
  for (size_t i = 0; i < inputs_.size(); ++i)
    values[i] = (views[i] = view(checked_input(inputs_[i], inputs))).get();
  std::pmr::vector<Request> requests(output_positions_.size(), &memory);
  for (size_t i = 0; i < requests.size(); ++i) {
    const size_t position = output_positions_[i];
    requests[i] = {i, output_names_[i].c_str(), nullptr, info_.space};
    if (!into || !into[position]) continue;
    const auto dtype = static_cast<DType>(output_dtypes_[position]);
    require(dtype != DType::kString, label_, ": string outputs cannot be written into a given tensor");
    if (into[position]->dtype != output_dtypes_[position]) {
      fail(label_, ": output ", position, " is ", dtype, ", but the tensor given for it is ",
           name_of(*into[position]));
    }
    requests[i].target = (outputs[position] = view(*into[position])).get();
  }
  try {
    executable_->run(context, values, requests);
  } catch (...) {
    // The caller may now destroy the op, so nothing of it may stay queued.
    guard([&] { context.device(info_.space).synchronize(); });
    throw;
  }
  context.device(info_.space).hold(shared_from_this());
  for (size_t i = 0; i < requests.size(); ++i) {
    ValueRef& result = requests[i].result;
    if (result)
      outputs[output_positions_[i]] = result->raw.strides ? context.gather(*result) : std::move(result);
  }
}

std::unique_ptr<NativeOp::Staged> NativeOp::prepare(const keel_tensor* const* inputs) const {
  require(info_.staged != 0, label_, " cannot be staged; invoke it instead");
  std::vector<keel_tensor> tensors(segment().slots.size());
  for (const Import& import : segment().imports) {
    const keel_tensor& tensor = tensors[import.slot] = checked_input(inputs_[import.from], inputs);
    require(!import.by_value || tensor.data || sdk::Tensor(&tensor).count() == 0, label_,
            ": preparing it needs the value of input ", inputs_[import.from].position);
  }
  PlanKey key;
  write_key(segment(), tensors, key);
  auto staged = std::make_unique<Staged>(
      Staged{{sizeof(keel_op_plan)}, shared_from_this(), find_plan(segment(), tensors, key)});
  const Plan& plan = *staged->plan;
  staged->tensors.resize(output_dtypes_.size());
  staged->pointers.resize(output_dtypes_.size());
  staged->outputs = staged->pointers.data();
  for (size_t i = 0; i < output_slots_.size(); ++i) {
    const size_t position = output_positions_[i];
    staged->pointers[position] = &(staged->tensors[position] = sdk::describe(
                                       static_cast<DType>(output_dtypes_[position]),
                                       plan.places[output_slots_[i]].shape(), nullptr, info_.space));
  }
  staged->workspace_size = plan.arena.bytes;
  for (const Plan::Buffer& buffer : plan.buffers) {
    staged->buffer_offsets.push_back(buffer.whole ? 0 : staged->workspace_size);
    if (!buffer.whole)
      staged->workspace_size += sdk::round_up(plan.places[buffer.root].bytes, KEEL_ALIGNMENT);
  }
  return staged;
}

void NativeOp::run(Context& context, const Staged& staged, const void* const* inputs, void* const* outputs,
                   char* workspace) const {
  const auto state = executable_->borrow_state();
  SegmentRun& run = state->activation.segment(0);
  const Plan& plan = *staged.plan;
  run.bind(context, staged.plan, workspace);
  for (const Import& import : segment().imports)
    run.tensor(import.slot).data = const_cast<void*>(inputs[inputs_[import.from].position]);
  const auto destination = [&](size_t output) { return outputs[output_positions_[output]]; };
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Plan::Buffer& buffer = plan.buffers[i];
    run.tensor(buffer.root).data =
        buffer.whole
            ? destination(std::ranges::find(output_slots_, buffer.whole->slot) - output_slots_.begin())
            : workspace + staged.buffer_offsets[i];
  }
  run.execute(context);
  for (size_t i = 0; i < output_slots_.size(); ++i) {
    void* data = run.tensor(output_slots_[i]).data;
    if (data != destination(i))
      context.copy({destination(i), info_.space}, {data, info_.space}, plan.places[output_slots_[i]].bytes);
  }
  context.device(info_.space).hold(staged.op);
}

}  // namespace keel::host
