#include "graph/view.hpp"

namespace keel::host {

keel_node view_of(const Node& node) {
  return {.name = node.name.c_str(),
          .domain = node.domain.c_str(),
          .op_type = node.op_type.c_str(),
          .version = node.version,
          .input_count = node.inputs.size(),
          .output_count = node.outputs.size(),
          .attributes = node.attributes.attributes().data(),
          .attribute_count = node.attributes.attributes().size()};
}

GraphView::GraphView(Graph& graph, Operators& operators)
    : keel_graph{},
      graph_(graph),
      operators_(operators),
      node_views_(graph.nodes.size()),
      edge_views_(graph.edges.size()),
      readers_(graph.edges.size()),
      dims_(graph.edges.size()) {
  size_t port_count = 0;
  for (const Node& node : graph.nodes) port_count += node.inputs.size() + node.outputs.size();
  ports_.reserve(port_count);
  const auto list = [&](const std::vector<EdgeId>& ids) {
    const keel_edge* const* first = ports_.data() + ports_.size();
    for (const EdgeId id : ids) ports_.push_back(id == kNoEdge ? nullptr : &edge_views_[id]);
    return first;
  };
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    keel_node& view = node_views_[id] = view_of(node);
    view.id = id;
    view.inputs = list(node.inputs);
    view.outputs = list(node.outputs);
    node_list_.push_back(&view);
    for (const EdgeId input : node.inputs) {
      if (input != kNoEdge) readers_[input].push_back(&view);
    }
  }

  static constexpr keel_type kUnknown{};
  for (EdgeId id = 0; id < graph.edges.size(); ++id) {
    const Edge& edge = graph.edges[id];
    if (edge.shape) {
      DimList shape = *edge.shape;
      for (Dim& dim : shape) dim = graph.symbols.unless_empty(dim);
      for (const Dim dim : graph.symbols.shape_for(id, std::move(shape))) dims_[id].push_back(encode(dim));
    }
    edge_views_[id] = {.name = edge.name.c_str(),
                       .id = id,
                       .flags = edge.constant ? uint32_t{KEEL_EDGE_CONSTANT} : 0,
                       .type = edge.type ? edge.type : &kUnknown,
                       .rank = edge.shape ? static_cast<int32_t>(edge.shape->size()) : -1,
                       .dims = dims_[id].data(),
                       .producer = edge.producer == kNoNode ? nullptr : &node_views_[edge.producer],
                       .readers = readers_[id].data(),
                       .reader_count = readers_[id].size()};
  }
  for (const EdgeId output : graph.outputs) edge_views_[output].flags |= KEEL_EDGE_GRAPH_OUTPUT;
  nodes = node_list_.data();
  node_count = node_list_.size();
}

const Weight* GraphView::stored(EdgeId id) const {
  // A small result is kept as a weight too, but its edge may not state its shape.
  if (id >= graph_.edges.size() || graph_.edges[id].producer != kNoNode) return nullptr;
  const Weight* weight = graph_.edges[id].weight.get();
  return weight && weight->dtype != DType::kString ? weight : nullptr;
}

ValueRef GraphView::constant(EdgeId id) const {
  require(id < graph_.edges.size() && graph_.edges[id].constant, "the value is not a constant");
  return evaluate_constant(graph_, id, operators_);
}

}  // namespace keel::host
