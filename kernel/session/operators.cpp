// What analysis needs from the providers: constants, and the schemas of custom operators.
#include "graph/view.hpp"
#include "session/native_op.hpp"

namespace keel::host {
namespace {

// The newest schema that the node's opset allows.
std::pair<const Provider*, keel_operator> find_schema(const Runtime& runtime, const Node& node,
                                                      const keel_operator*& original) {
  std::pair<const Provider*, keel_operator> best{};
  for (const auto& provider : runtime.providers()) {
    for (const keel_operator* entry : provider->plugin().operators()) {
      const keel_operator schema = read_table(entry);
      if (!schema.infer || node.op_type != schema.op_type || node.domain != schema.domain) continue;
      if (schema.since_version > node.opset ||
          (best.first && schema.since_version <= best.second.since_version))
        continue;
      best = {provider.get(), schema};
      original = entry;
    }
  }
  return best;
}

}  // namespace

std::vector<ValueRef> RuntimeOperators::evaluate(const Node& node, const std::vector<ValueRef>& inputs) {
  std::vector<keel_op_input> described;
  std::vector<const keel_tensor*> tensors;
  for (const ValueRef& input : inputs) {
    described.push_back(input ? keel_op_input{input->raw.dtype, input->raw.rank, input->dims}
                              : keel_op_input{});
    tensors.push_back(input ? &input->raw : nullptr);
  }
  keel_op_desc desc{sizeof desc,
                    node.domain.c_str(),
                    node.op_type.c_str(),
                    node.opset,
                    node.attributes.attributes().data(),
                    node.attributes.attributes().size(),
                    described.data(),
                    described.size(),
                    node.outputs.size()};
  desc.space = kHost;
  for (size_t i = 0; i < std::min<size_t>(node.outputs.size(), 64); ++i)
    desc.omitted_outputs |= uint64_t{node.outputs[i] == kNoEdge} << i;
  const auto op = std::make_shared<NativeOp>(runtime_, desc, node.name);
  std::vector<ValueRef> outputs(node.outputs.size());
  with_context(runtime_, nullptr,
               [&](Context& context) { op->invoke(context, tensors.data(), nullptr, outputs); });
  return outputs;
}

bool RuntimeOperators::infer_custom(Graph& graph, Node& node) {
  const keel_operator* original = nullptr;
  for (bool more = true; more && !find_schema(runtime_, node, original).first;)
    more = runtime_.load_operator_plugin();
  const auto [provider, schema] = find_schema(runtime_, node, original);
  if (!provider) return false;
  node.version = schema.since_version;

  std::vector<keel_edge> edges(node.inputs.size());
  std::vector<Dims> dims(node.inputs.size());
  std::vector<const keel_edge*> ports(node.inputs.size() + node.outputs.size());
  std::map<int64_t, Dim> symbolic;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kNoEdge) continue;
    const Edge& edge = graph.edges[node.inputs[i]];
    if (!edge.type) return false;  // it comes from an unknown operator, which is the error to report
    for (const Dim dim : edge.shape.value_or(DimList()))
      dims[i].push_back(symbolic.emplace(encode(dim), dim).first->first);
    ports[i] = &(edges[i] = {.name = edge.name.c_str(),
                             .type = edge.type,
                             .rank = edge.shape ? static_cast<int32_t>(dims[i].size()) : -1,
                             .dims = dims[i].data()});
  }
  keel_node view = view_of(node);
  view.inputs = ports.data();
  view.outputs = ports.data() + node.inputs.size();
  std::vector<keel_output_type> outputs(node.outputs.size(), {KEEL_UNDEFINED, -1});
  check(schema.infer(provider->services(), original, &view, outputs.data()));

  for (size_t i = 0; i < outputs.size(); ++i) {
    const EdgeId id = node.outputs[i];
    if (id == kNoEdge) continue;
    require(outputs[i].dtype != KEEL_UNDEFINED && outputs[i].rank <= KEEL_MAX_RANK,
            "its schema has no output ", i);
    graph.edges[id].type = tensor_type(static_cast<DType>(outputs[i].dtype));
    if (outputs[i].rank < 0) continue;
    DimList shape;
    for (const int64_t dim : std::span(outputs[i].dims, outputs[i].rank))
      shape.push_back(symbolic.contains(dim) ? symbolic[dim] : dim);
    graph.edges[id].shape = graph.symbols.shape_for(id, std::move(shape));
  }
  return true;
}

}  // namespace keel::host
