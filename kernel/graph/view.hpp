// An analysed graph as plugins see it: keel_graph, keel_node and keel_edge.
#pragma once

#include "graph/constants.hpp"

struct keel_packing;

namespace keel::host {

// The C form of a node, without its edges.
keel_node view_of(const Node& node);
// A dimension as keel_edge states it.
inline int64_t encode(Dim dim) { return dim.is_constant() ? dim.value : -1 - static_cast<int64_t>(dim.id); }

// Valid while the graph's nodes and edges stay where they are.
class GraphView : public keel_graph {
 public:
  GraphView(Graph& graph, Operators& operators);
  GraphView(const GraphView&) = delete;
  GraphView& operator=(const GraphView&) = delete;

  keel_node& node(NodeId id) { return node_views_[id]; }
  ValueRef constant(EdgeId id) const;
  // Null unless the edge is a weight of numbers.
  const Weight* stored(EdgeId id) const;

  // What providers have put off; see partition/packing.hpp.
  mutable std::vector<std::shared_ptr<const keel_packing>> packings;

 private:
  Graph& graph_;
  Operators& operators_;
  std::vector<keel_node> node_views_;
  std::vector<const keel_node*> node_list_;
  std::vector<keel_edge> edge_views_;
  std::vector<const keel_edge*> ports_;
  std::vector<std::vector<const keel_node*>> readers_;
  std::vector<std::vector<int64_t>> dims_;
};

}  // namespace keel::host
