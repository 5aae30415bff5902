// Stands in for the parts of kernel/model that need ONNX and protobuf. Its one graph is built in code:
// y = Scale(Relu(x + bias)), where the "model" is a file of the bias's four floats.
#include "model/export.hpp"
#include "model/files.hpp"
#include "model/model.hpp"
#include "model/schemas.hpp"
#include "model/text.hpp"

namespace keel::host {
namespace {

constexpr int kOpset = 14;

[[noreturn]] void absent() { refuse("this build has no ONNX library"); }

Model model_around(std::shared_ptr<const Source> bias_bytes) {
  const Type type = tensor_type(DType::kFloat32);
  Model model{.inputs = {{"x", type, std::vector<int64_t>{-1, 4}, {"batch", ""}}}, .outputs = {{"y", type}}};
  Graph& graph = model.graph;
  const auto add_node = [&](const char* domain, const char* op_type, std::vector<EdgeId> inputs) {
    graph.nodes.push_back({.name = op_type,
                           .domain = domain,
                           .op_type = op_type,
                           .opset = kOpset,
                           .inputs = std::move(inputs),
                           .outputs = {graph.add_edge({op_type})},
                           .serial = graph.nodes.size() + 1});
    return graph.nodes.back().outputs[0];
  };
  const EdgeId x = graph.add_edge({"x", type});
  const auto weight = std::make_shared<Weight>(Weight{DType::kFloat32, {4}, {}, std::move(bias_bytes)});
  const EdgeId bias = graph.add_edge({"bias", type, weight});
  graph.inputs = {x};
  graph.outputs = {
      add_node("com.example", "Scale", {add_node("", "Relu", {add_node("", "Add", {x, bias})})})};
  graph.nodes.back().attributes.set_float("factor", 10);
  return model;
}

}  // namespace

Model load_model(const std::filesystem::path& path) { return model_around(open_file(path)); }
Model load_model(std::string_view bytes) { return model_around(open_memory(bytes)); }

int newest_opset(const std::string& domain) { return domain.empty() ? kOpset : 0; }

bool apply_schema(Node& node) {
  node.version = node.opset;
  return node.pure = node.domain.empty();
}

void check_not_premature(const Node& /*node*/) {}

std::vector<int> infer_types(Graph& graph, const Node& node) {
  graph.edges[node.outputs[0]].type = graph.edges[node.inputs[0]].type;
  return {-1};
}

Graph function_body(const Graph& /*graph*/, const Node& /*node*/) { absent(); }
ValueRef value_from_proto(std::string_view /*bytes*/, keel_kind /*kind*/) { absent(); }
std::string value_to_proto(const keel_value& /*value*/, const std::string& /*name*/) { absent(); }
std::string model_from_text(const char* /*text*/) { absent(); }
std::string export_model(const Graph& /*graph*/, const Excerpt& /*excerpt*/) { absent(); }

}  // namespace keel::host
