#include "cast/widened.hpp"

#include <deque>
#include <keel/sdk/native_op.hpp>

#include "cast/convert.hpp"

namespace keel::cpu {
namespace {

DType widened(DType dtype) { return kHalves.contains(dtype) ? DType::kFloat32 : dtype; }

// `add_constant(desc, edge)` may describe an input itself, and returns whether it has.
template <class AddConstant>
OpDesc describe_widened(const Node& node, const AddConstant& add_constant) {
  keel_node without_inputs = *node.raw();
  without_inputs.input_count = 0;
  OpDesc desc = describe(Node(&without_inputs));
  // TreeEnsemble's thresholds and weights must have its input's type.
  for (const char* name : {"nodes_splits", "leaf_weights", "membership_values"}) {
    const Tensor narrow = node.get_tensor(name);
    if (!narrow || !kHalves.contains(narrow.dtype())) continue;
    std::vector<float> wide(narrow.count());
    convert(narrow.dtype(), narrow.data(), DType::kFloat32, wide.data(), narrow.count());
    desc.set_tensor(name, describe(DType::kFloat32, narrow.dims(), wide.data()));
  }
  for (size_t i = 0; i < node.input_count(); ++i) {
    const Edge input = node.input(i);
    if (add_constant(desc, input)) continue;
    if (!kHalves.contains(input.dtype())) {
      add_input(desc, input);
    } else {
      input.rank() < 0 ? desc.input(DType::kFloat32) : desc.input(DType::kFloat32, input.dims());
    }
  }
  return desc.on("cpu");
}

NativeOp create_op(const Setup& node) {
  struct Constant {
    Value original;
    Reserved converted;
    keel_tensor tensor;
  };
  std::deque<Constant> constants;
  const auto add_constant = [&](OpDesc& desc, Edge input) {
    if (!input.is_constant()) return false;
    Constant& constant = constants.emplace_back(Constant{node.constant(input)});
    const Tensor original = constant.original.tensor();
    constant.tensor = describe(widened(input.dtype()), original.dims(), original.data());
    if (kHalves.contains(input.dtype())) {
      constant.converted = node.reserve(original.count() * sizeof(float));
      constant.tensor.data = constant.converted.data();
      convert_in_parallel(node.threads(), input.dtype(), original.data(), DType::kFloat32,
                          constant.tensor.data, original.count());
    }
    desc.constant(constant.tensor);
    return true;
  };
  return {node.host(), describe_widened(node, add_constant)};
}

class Widened {
 public:
  explicit Widened(Setup& node) : op_(create_op(node)) {
    const keel_op_info& info = op_.info();
    for (size_t i = 0; i < node.input_count(); ++i) {
      const bool constant = node.input(i).is_constant();
      const uint32_t flags =
          constant ? uint32_t{KEEL_PORT_SHAPE_ONLY} : (info.staged ? info.input_flags[i] : 0);
      node.input_ports()[i].flags = flags;
      inputs_.push_back({node.input(i) && !constant, flags});
    }
    for (size_t i = 0; i < node.output_count(); ++i) {
      output_dtypes_.push_back(node.output(i).dtype());
      if (!info.staged) node.dynamic_output(i);
    }
  }

  // Offsets in the workspace.
  struct Plan {
    NativePlan op;
    std::span<size_t> inputs, outputs;  // of their float32 forms, or kAsIs
    size_t addresses, op_workspace;
  };

  Plan prepare(Shapes& shapes) const {
    Plan plan{.inputs = shapes.allocate<size_t>(inputs_.size()),
              .outputs = shapes.allocate<size_t>(output_dtypes_.size())};
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Tensor input = shapes.input(i);
      const bool converted =
          input && kHalves.contains(input.dtype()) && !(inputs_[i].flags & KEEL_PORT_SHAPE_ONLY);
      plan.inputs[i] = converted ? shapes.add_workspace(input.count() * sizeof(float)) : kAsIs;
    }
    if (!op_.info().staged) return plan;

    plan.op = prepare_op(shapes);
    for (size_t i = 0; i < output_dtypes_.size(); ++i) {
      const Tensor output = plan.op.output(i);
      if (output) shapes.output(i).like(output);
      plan.outputs[i] =
          output && output.dtype() != output_dtypes_[i] ? shapes.add_workspace(output.bytes()) : kAsIs;
    }
    plan.addresses = shapes.add_workspace((inputs_.size() + output_dtypes_.size()) * sizeof(void*));
    plan.op_workspace = shapes.add_workspace(plan.op.workspace_size());
    return plan;
  }

  void run(const Plan& plan, Frame& frame) const {
    if (!op_.info().staged) return run_eagerly(plan, frame);
    const std::span inputs(frame.workspace<const void*>(plan.addresses), inputs_.size());
    const std::span outputs(frame.workspace<void*>(plan.addresses + inputs.size_bytes()),
                            output_dtypes_.size());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = widen(plan, frame, i);
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i] = plan.outputs[i] == kAsIs ? frame.output(i).data() : frame.workspace(plan.outputs[i]);
    }
    plan.op.run(&frame, inputs, outputs, frame.workspace(plan.op_workspace));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (plan.outputs[i] != kAsIs) narrow(frame, plan.op.output(i).dtype(), outputs[i], frame.output(i));
    }
  }

 private:
  static constexpr size_t kAsIs = SIZE_MAX;

  struct Input {
    bool passed;  // false if the op already has it, or it is left out
    uint32_t flags;
  };

  NativePlan prepare_op(Shapes& shapes) const {
    const std::span described = shapes.allocate<keel_tensor>(inputs_.size());
    const std::span tensors = shapes.allocate<Tensor>(inputs_.size());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      tensors[i] = inputs_[i].passed ? described.data() + i : nullptr;
      if (!tensors[i]) continue;
      const Tensor input = shapes.input(i);
      described[i] = describe(widened(input.dtype()), input.dims(), input.data());
      if (kHalves.contains(input.dtype()) && inputs_[i].flags & KEEL_PORT_VALUE) {
        described[i].data = shapes.allocate<float>(input.count()).data();
        convert(input.dtype(), input.data(), DType::kFloat32, described[i].data, input.count());
      }
    }
    return op_.prepare(tensors);
  }

  // For operators whose outputs' sizes depend on data.
  void run_eagerly(const Plan& plan, const Frame& frame) const {
    std::vector<keel_tensor> described(inputs_.size());
    std::vector<Tensor> tensors(inputs_.size());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!inputs_[i].passed) continue;
      described[i] = describe(widened(frame.input(i).dtype()), frame.input(i).dims(), widen(plan, frame, i));
      tensors[i] = &described[i];
    }
    const std::vector<Value> results = op_.invoke(&frame, tensors);
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor result = results[i].tensor();
      if (result && result.dtype() == output_dtypes_[i]) {
        frame.set_output(i, results[i]);
      } else if (result) {
        narrow(frame, result.dtype(), result.data(), frame.allocate_output(i, result.dims()));
      }
    }
  }

  // The data of an input, as the op takes it.
  static const void* widen(const Plan& plan, const Frame& frame, size_t index) {
    const Tensor input = frame.input(index);
    if (plan.inputs[index] == kAsIs) return input.data();
    void* const wide = frame.workspace(plan.inputs[index]);
    convert_in_parallel(frame.threads(), input.dtype(), input.data(), DType::kFloat32, wide, input.count());
    return wide;
  }

  static void narrow(const Frame& frame, DType dtype, const void* result, Tensor output) {
    convert_in_parallel(frame.threads(), dtype, result, output.dtype(), output.data(), output.count());
  }

  NativeOp op_;
  std::vector<Input> inputs_;
  std::vector<DType> output_dtypes_;
};

template <class Attempt>
bool is_refused(const Attempt& attempt) {
  try {
    attempt();
    return false;
  } catch (const Error& error) {
    if (error.code() != KEEL_UNSUPPORTED) throw;
    return true;
  }
}

}  // namespace

bool runs_widened(const keel_host* host, const Node& node) {
  bool has_half = false;
  for (size_t i = 0; i < node.input_count(); ++i) has_half |= kHalves.contains(node.input(i).dtype());
  return has_half && is_refused([&] { Registration::find(node); }) && !is_refused([&] {
           NativeOp::require_support(host, describe_widened(node, [](OpDesc&, Edge) { return false; }));
         });
}

void create_widened(Builder& builder) {
  for (const Node node : builder.nodes()) {
    if (!builder.is_open(node) || !runs_widened(builder.host(), node)) continue;
    try {
      Setup setup(builder, node);
      setup.create<Widened>(setup);
    } catch (const Error& error) {
      raise(error.code(), {"node '", node.name(), "' in float32: ", error.what()});
    }
  }
}

}  // namespace keel::cpu
