#include "model/limits.hpp"

#include "model/protos.hpp"

namespace keel::host {
namespace {

// What some nodes become once every call in them is inlined.
struct Extent {
  uint64_t nodes = 0;
  uint64_t bytes = 0;

  void add(const Extent& more) {
    nodes += more.nodes;
    bytes += more.bytes;
    if (nodes > kMostNodes) invalid_model("its functions expand to more than ", kMostNodes, " nodes");
    if (bytes > kMostInlinedBytes)
      invalid_model("its functions expand to more than ", kMostInlinedBytes >> 20, " MiB");
  }
};

// Each function is measured once, so the work is proportional to the file.
class Measurer {
 public:
  explicit Measurer(const onnx::ModelProto& model) {
    for (const auto& function : model.functions())
      functions_[{function.domain(), function.name(), function.overload()}] = {&function};
  }

  Extent measure(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes, int depth) {
    if (depth > kDeepestNesting) nested_too_deeply();
    Extent all;
    for (const onnx::NodeProto& node : nodes) {
      all.add({1, 0});
      for (const auto& attribute : node.attribute()) {
        if (attribute.has_g()) all.add(measure(attribute.g().node(), depth + 1));
      }
      const auto called = functions_.find({node.domain(), node.op_type(), node.overload()});
      if (called == functions_.end()) continue;
      const Extent body = measure(called->second, depth + 1);
      // Each name in the body gets the caller's in front.
      const size_t prefix =
          (node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name()).size();
      all.add({body.nodes, body.bytes + body.nodes * prefix});
    }
    return all;
  }

 private:
  struct Function {
    const onnx::FunctionProto* proto = nullptr;
    bool entered = false;
    std::optional<Extent> extent;
  };

  Extent measure(Function& function, int depth) {
    if (function.extent) return *function.extent;
    if (std::exchange(function.entered, true))
      invalid_model("function '", function.proto->name(), "' is recursive");
    Extent extent = measure(function.proto->node(), depth);
    extent.add({0, function.proto->ByteSizeLong()});
    function.extent = extent;
    return extent;
  }

  std::map<std::array<std::string_view, 3>, Function> functions_;
};

}  // namespace

void nested_too_deeply() {
  invalid_model("subgraphs and function calls are nested more than ", kDeepestNesting, " deep");
}

void check_expansion(const onnx::ModelProto& model) {
  if (model.functions_size() > 0) Measurer(model).measure(model.graph().node(), 0);
}

}  // namespace keel::host
