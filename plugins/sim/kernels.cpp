#include "kernels.hpp"

#include <cstring>
#include <keel/sdk/rules/append.hpp>
#include <keel/sdk/rules/views.hpp>

namespace keel::sim {
namespace {

// Constants are ordinary inputs, so that weights lie in device memory as they would on a real one.
OpDesc on_cpu(const Node& node) { return describe(node).on("cpu"); }

Range range_of(Tensor tensor) {
  return tensor ? Range{tensor.data(), tensor.bytes(), tensor.space()} : Range{};
}

// An operator whose output shapes are known beforehand. It runs later, on the stream's thread.
class Queued {
 public:
  Queued(Setup& node, NativeOp op, Device& device)
      : op_(std::move(op)), device_(device), label_(text("node '", node.name(), "' (", node.op_type(), ")")) {
    for (size_t i = 0; i < node.input_count(); ++i) node.input_ports()[i].flags = op_.info().input_flags[i];
  }

  NativePlan prepare(Shapes& shapes) const {
    const std::span inputs = shapes.allocate<Tensor>(shapes.input_count());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = shapes.input(i);
    NativePlan plan = op_.prepare(inputs);
    for (size_t i = 0; i < shapes.output_count(); ++i) {
      if (plan.output(i)) shapes.output(i).like(plan.output(i));
    }
    shapes.add_workspace(plan.workspace_size());
    return plan;
  }

  void run(const NativePlan& plan, Frame& frame) const {
    const uint32_t* flags = op_.info().input_flags;
    device_.submit(frame.stream(), [&](Task& task) {
      task.begin(&plan, label_, frame.input_count());
      for (size_t i = 0; i < frame.input_count(); ++i) {
        const Tensor input = (flags[i] & KEEL_PORT_SHAPE_ONLY) != 0 ? Tensor() : frame.input(i);
        input&& flags[i] != 0 ? task.add_snapshot(input.data(), input.bytes()) : task.add(range_of(input));
      }
      for (size_t i = 0; i < frame.output_count(); ++i) task.add(range_of(frame.output(i)));
      task.add({frame.workspace(), plan.workspace_size(), frame.space()});
      if (device_.next_kernel_fails()) task.inject_failure();
    });
  }

 private:
  NativeOp op_;
  Device& device_;
  std::string label_;
};

// An operator whose output shapes depend on data. The host needs them, so it waits for the stream.
class Eager {
 public:
  Eager(Setup& node, NativeOp op, Device& device) : op_(std::move(op)), device_(device) {
    for (size_t i = 0; i < node.output_count(); ++i) node.dynamic_output(i);
  }

  void prepare(Shapes& /*shapes*/) const {}

  void run(Frame& frame) const {
    device_.synchronize(frame.stream());
    if (device_.next_kernel_fails()) raise(KEEL_DEVICE_ERROR, {"injected failure"});
    std::vector<keel_tensor> contents(frame.input_count());
    std::vector<Tensor> inputs(frame.input_count());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor input = frame.input(i);
      if (input) inputs[i] = &(contents[i] = describe(input.dtype(), input.dims(), reach(range_of(input))));
    }
    const std::vector<Value> results = op_.invoke(nullptr, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor result = results[i].tensor();
      if (!result) continue;
      const Range output = range_of(frame.allocate_output(i, result.dims()));
      if (output.bytes > 0) std::memcpy(reach(output), result.data(), output.bytes);
    }
  }

 private:
  NativeOp op_;
  Device& device_;
};

// A Concat that adds to a cache, which the host can then grow in place.
class Append : public AppendRule {
 public:
  Append(Setup& node, Device& device) : AppendRule(node), device_(device) {}

  void run(const Plan& plan, Frame& frame) const {
    const bool fails = device_.next_kernel_fails();
    for (const RowCopy& copy : plan.copies(frame)) {
      for (int64_t row = 0; copy.bytes > 0 && row < copy.rows; ++row) {
        device_.submit(frame.stream(), [&](Task& task) {
          task.begin_copy();
          task.add({copy.from + row * copy.from_pitch, static_cast<size_t>(copy.bytes), frame.space()});
          task.add({copy.to + row * copy.to_pitch, static_cast<size_t>(copy.bytes), frame.space()});
          if (fails) task.inject_failure();
        });
      }
    }
  }

 private:
  Device& device_;
};

struct Identity {
  explicit Identity(const Node& /*node*/) {}
  void prepare(Shapes& shapes) const { shapes.output(0).like(shapes.input(0)).view_of(0); }
};

template <class Kernel>
bool create_if(Setup& node, std::string_view op_type) {
  if (node.is(op_type)) node.create<Kernel>(node);
  return node.is(op_type);
}

// These touch no element, so they are the same on any device.
bool create_view(Setup& node) {
  return create_if<Reshape>(node, "Reshape") || create_if<Flatten>(node, "Flatten") ||
         create_if<Squeeze>(node, "Squeeze") || create_if<Unsqueeze>(node, "Unsqueeze") ||
         create_if<Identity>(node, "Identity") || create_if<ShapeOf>(node, "Shape") ||
         create_if<SizeOf>(node, "Size");
}

void require_numbers(Edge edge) {
  if (edge && (!edge.is_tensor() || edge.dtype() == DType::kString)) {
    refuse(edge.is_tensor() ? "strings" : "containers", " stay on the host");
  }
}

}  // namespace

void require_runnable(const keel_host* host, const Node& node) {
  for (size_t i = 0; i < node.input_count(); ++i) require_numbers(node.input(i));
  for (size_t i = 0; i < node.output_count(); ++i) require_numbers(node.output(i));
  NativeOp::require_support(host, on_cpu(node));
}

void create_kernel(Setup& node, Device& device) {
  if (create_view(node)) return;
  if (AppendRule::fits(node)) return node.create<Append>(node, device);
  const NativeOp op(node.host(), on_cpu(node));
  op.info().staged ? node.create<Queued>(node, op, device) : node.create<Eager>(node, op, device);
}

}  // namespace keel::sim
