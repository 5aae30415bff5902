#include "model/export.hpp"

#include <set>

#include "model/protos.hpp"
#include "model/schema_table.hpp"

namespace keel::host {
namespace {

// Whether two versions of an operator differ in nothing but the types that they take.
bool same_signature(const onnx::OpSchema& a, const onnx::OpSchema& b) {
  const auto name = [](const onnx::OpSchema::FormalParameter& parameter) { return parameter.GetName(); };
  const auto defaults = [](const onnx::OpSchema& schema) {
    std::map<std::string, std::string> all;
    for (const auto& [key, attribute] : schema.attributes())
      all[key] = attribute.default_value.SerializeAsString();
    return all;
  };
  return std::ranges::equal(a.inputs(), b.inputs(), {}, name, name) &&
         std::ranges::equal(a.outputs(), b.outputs(), {}, name, name) && defaults(a) == defaults(b);
}

// The model's own, unless the body of a function brought nodes that are written in others.
Opsets opsets_for(const Graph& graph, const std::vector<NodeId>& nodes) {
  Opsets opsets;
  for (const NodeId id : nodes) {
    const Node& node = graph.nodes[id];
    int& opset = opsets.emplace(node.domain, node.opset).first->second;
    opset = std::min(opset, node.opset);
  }
  for (const NodeId id : nodes) {
    const Node& node = graph.nodes[id];
    opsets[node.domain] = std::max(opsets[node.domain], node.version);
  }
  for (const NodeId id : nodes) {
    const Node& node = graph.nodes[id];
    const int opset = opsets[node.domain];
    const onnx::OpSchema* schema = find_schema(node.op_type, opset, node.domain);
    const onnx::OpSchema* own = find_schema(node.op_type, node.version, node.domain);
    if (schema && own && !same_signature(*schema, *own))
      refuse(node.label(), " has changed by opset ", opset, ", which another node needs");
  }
  return opsets;
}

// The version that came with the opset, since a vendor's reader may well reject a later one.
int64_t ir_version_for(const Opsets& opsets) {
  constexpr std::pair<int, int> kLastOpsets[] = {{14, 7}, {18, 8}, {20, 9}, {22, 10}, {23, 11}, {24, 12}};
  const auto own = opsets.find("");
  for (const auto& [opset, ir_version] : kLastOpsets) {
    if (own != opsets.end() && own->second <= opset) return ir_version;
  }
  return onnx::IR_VERSION;
}

// Inlined functions may repeat a name.
class Names {
 public:
  explicit Names(const Graph& graph) : graph_(graph) {}

  const std::string& operator()(EdgeId id) {
    const auto [entry, added] = given_.try_emplace(id);
    if (!added) return entry->second;
    std::string name = graph_.edges[id].name;
    while (!taken_.insert(name).second) name += text("_", id);
    return entry->second = std::move(name);
  }

 private:
  const Graph& graph_;
  std::map<EdgeId, std::string> given_{{kNoEdge, ""}};
  std::set<std::string> taken_{""};
};

void declare(const Edge& edge, const std::string& name, onnx::ValueInfoProto& info) {
  info.set_name(name);
  if (edge.type) write_type(edge.type, *info.mutable_type());
  if (!edge.shape || !info.type().has_tensor_type()) return;
  auto& shape = *info.mutable_type()->mutable_tensor_type()->mutable_shape();
  for (const Dim dim : *edge.shape) {
    auto& written = *shape.add_dim();
    dim.is_constant() ? written.set_dim_value(dim.value) : written.set_dim_param(text("d", dim.id));
  }
}

}  // namespace

std::string export_model(const Graph& graph, const Excerpt& excerpt) {
  onnx::ModelProto model;
  model.set_producer_name("keel");
  const Opsets opsets = opsets_for(graph, excerpt.nodes);
  model.set_ir_version(ir_version_for(opsets));
  for (const auto& [domain, opset] : opsets) {
    auto& import = *model.add_opset_import();
    import.set_domain(domain);
    import.set_version(opset);
  }

  onnx::GraphProto& out = *model.mutable_graph();
  out.set_name("region");
  Names name(graph);
  for (const EdgeId id : excerpt.inputs) declare(graph.edges[id], name(id), *out.add_input());
  for (const EdgeId id : excerpt.outputs) declare(graph.edges[id], name(id), *out.add_output());
  for (const EdgeId id : excerpt.constants) {
    onnx::TensorProto& tensor = *out.add_initializer();
    tensor.set_name(name(id));
    write_tensor(excerpt.constant(id)->tensor(), tensor);
  }
  for (const NodeId id : excerpt.nodes) {
    const Node& node = graph.nodes[id];
    onnx::NodeProto& written = *out.add_node() = node_proto(node);
    // Some readers reject a repeated name, which the nodes of a function have.
    written.set_name(text(node.name, "_", id));
    for (int i = 0; i < written.input_size(); ++i) written.set_input(i, name(node.inputs[i]));
    for (int i = 0; i < written.output_size(); ++i) {
      const EdgeId output = node.outputs[i];
      written.set_output(i, name(output));
      if (output != kNoEdge && std::ranges::count(excerpt.outputs, output) == 0)
        declare(graph.edges[output], name(output), *out.add_value_info());
    }
  }
  if (model.ByteSizeLong() > INT32_MAX) refuse("it is larger than the 2 GiB that an ONNX message can hold");
  return model.SerializeAsString();
}

}  // namespace keel::host
