// A custom operator in C++: com.example::Scale multiplies a tensor by its attribute `factor`.
#include <keel/sdk/host_memory.hpp>
#include <keel/sdk/operator.hpp>
#include <keel/sdk/schema.hpp>

using namespace keel::sdk;

struct Scale {
  // The schema, which ONNX does not have: checks the node, and states its output's type and shape.
  static void infer(const Node& node, OutputTypes& outputs) {
    check_schema(node, {{"x"}}, {"factor"});
    outputs.like(0, node.input(0));
  }

  explicit Scale(const Node& node) : factor(node.get_float("factor", 1)) {}

  void prepare(Shapes& shapes) const { shapes.output(0).like(shapes.input(0)).may_overwrite(0); }

  void run(Frame& frame) const {
    const auto x = frame.input(0).span<const float>();
    auto* y = frame.output(0).data<float>();
    for (size_t i = 0; i < x.size(); ++i) y[i] = factor * x[i];
  }

  float factor;
};

const Register<Scale> kScale({"Scale", {DType::kFloat32}, "com.example"});

KEEL_PLUGIN(HostProvider, "sample_ops", "1.0", "A custom operator to copy")
