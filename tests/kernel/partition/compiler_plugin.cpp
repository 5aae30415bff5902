// A provider that takes regions of element-wise operators, and interprets them. Its options:
//   ops=Neg+Add   what it claims
//   save=DIR      where it writes each region's ONNX bytes, named for its first output
// A node whose name is `unsupported...`, `failed` or `device` makes its region fail with that code.
#include <cmath>
#include <fstream>
#include <keel/sdk/regions.hpp>

namespace {

using namespace keel::sdk;

class Interpreter {
 public:
  explicit Interpreter(const Region& region) {
    for (const Edge edge : region.inputs()) inputs_.push_back(edge.id());
    for (const Edge edge : region.outputs()) outputs_.push_back(edge.id());
    for (const Edge edge : region.constants())
      constants_[edge.id()] = static_cast<float>(region.constant(edge).tensor().real_scalar());
    for (const Node node : region.nodes()) {
      steps_.push_back({std::string(node.op_type()), node.input(0).id(),
                        node.input(node.input_count() - 1).id(), node.output(0).id()});
    }
  }

  void prepare(Shapes& shapes) const {
    for (size_t i = 0; i < outputs_.size(); ++i) shapes.output(i).like(shapes.input(0));
  }

  void run(Frame& frame) const {
    for (int64_t at = 0; at < frame.input(0).count(); ++at) {
      std::map<uint32_t, float> values = constants_;
      for (size_t i = 0; i < inputs_.size(); ++i) values[inputs_[i]] = frame.input(i).data<float>()[at];
      for (const Step& step : steps_) {
        const float a = values.at(step.a), b = values.at(step.b);
        values[step.y] = step.op == "Neg"   ? -a
                         : step.op == "Abs" ? std::abs(a)
                         : step.op == "Add" ? a + b
                                            : a / b;
      }
      for (size_t i = 0; i < outputs_.size(); ++i) frame.output(i).data<float>()[at] = values.at(outputs_[i]);
    }
  }

 private:
  struct Step {
    std::string op;
    uint32_t a, b, y;
  };

  std::vector<uint32_t> inputs_, outputs_;
  std::map<uint32_t, float> constants_;
  std::vector<Step> steps_;
};

class TestCompiler final : public Compiler<> {
 public:
  TestCompiler(const keel_host* host, Options& options)
      : Compiler(host), ops_("+" + options.get_string("ops") + "+"), save_(options.get_string("save")) {}

  void claim(const Graph& /*graph*/, const Node& node) override {
    if (ops_.find(text("+", node.op_type(), "+")) == ops_.npos) refuse("not among its ops");
  }

  void compile(Region& region) override {
    // The kernel comes first, so that a failure leaves the host something to undo.
    region.kernel("region").create<Interpreter>(region);
    for (const Node node : region.nodes()) {
      if (node.name().starts_with("unsupported")) refuse("too hard");
      if (node.name() == "failed") throw std::logic_error("an internal error");
      if (node.name() == "device") raise(KEEL_DEVICE_ERROR, {"it caught fire"});
    }
    if (save_.empty()) return;
    const std::string_view bytes = region.to_onnx();
    std::ofstream(text(save_, "/", region.outputs()[0]->name, ".onnx"), std::ios::binary) << bytes;
  }

 private:
  std::string ops_, save_;
};

}  // namespace

KEEL_PLUGIN(TestCompiler, COMPILER_NAME, "0", "Compiles regions, for tests")
