#include "partition/regions.hpp"

#include <numeric>
#include <set>

#include "model/export.hpp"

namespace keel::host {
namespace {

constexpr int kNoCompiler = -1;

// Numbers the nodes so that a path never leads to a lower number, and nodes with the same number have the
// same compiler. One compiler at a time takes every node that it can, once all other nodes that are ready
// have gone: that keeps its share as large as it can be.
std::vector<size_t> number_waves(const std::vector<int>& compilers,
                                 const std::vector<std::vector<NodeId>>& readers) {
  std::vector<size_t> waiting(compilers.size());
  for (const auto& list : readers) {
    for (const NodeId reader : list) ++waiting[reader];
  }
  std::map<int, std::vector<NodeId>> ready;
  for (NodeId id = 0; id < compilers.size(); ++id) {
    if (waiting[id] == 0) ready[compilers[id]].push_back(id);
  }
  std::vector<size_t> waves(compilers.size());
  for (size_t wave = 0; !ready.empty(); ++wave) {
    const auto turn = ready.begin();
    while (!turn->second.empty()) {
      const NodeId id = turn->second.back();
      turn->second.pop_back();
      waves[id] = wave;
      for (const NodeId reader : readers[id]) {
        if (--waiting[reader] == 0) ready[compilers[reader]].push_back(reader);
      }
    }
    ready.erase(turn);
  }
  return waves;
}

class RegionView : public keel_region {
 public:
  RegionView(const Graph& graph, GraphView& view, const std::vector<NodeId>& ids)
      : keel_region{sizeof(keel_region)}, graph_(graph), view_(view), ids_(ids) {
    const auto inside = [&](const keel_node* node) {
      return node && std::ranges::binary_search(ids, node->id);
    };
    std::set<const keel_edge*> listed;
    for (const NodeId id : ids) {
      const keel_node& node = *nodes_.emplace_back(&view.node(id));
      for (const keel_edge* edge : std::span(node.inputs, node.input_count)) {
        if (edge && !inside(edge->producer) && listed.insert(edge).second)
          ((edge->flags & KEEL_EDGE_CONSTANT) != 0 ? constants_ : inputs_).push_back(edge);
      }
      for (const keel_edge* edge : std::span(node.outputs, node.output_count)) {
        if (edge && ((edge->flags & KEEL_EDGE_GRAPH_OUTPUT) != 0 ||
                     !std::all_of(edge->readers, edge->readers + edge->reader_count, inside))) {
          outputs_.push_back(edge);
        }
      }
    }
    nodes = nodes_.data();
    node_count = nodes_.size();
    inputs = inputs_.data();
    input_count = inputs_.size();
    constants = constants_.data();
    constant_count = constants_.size();
    outputs = outputs_.data();
    output_count = outputs_.size();
    to_onnx = [](const keel_region* region, keel_string* bytes) {
      return guard([&] { *bytes = static_cast<const RegionView*>(region)->exported(); });
    };
  }
  RegionView(const RegionView&) = delete;
  RegionView& operator=(const RegionView&) = delete;

 private:
  keel_string exported() const {
    if (bytes_.empty()) {
      Excerpt excerpt{.nodes = ids_, .constant = [&](EdgeId id) { return view_.constant(id); }};
      for (const keel_edge* edge : inputs_) excerpt.inputs.push_back(edge->id);
      for (const keel_edge* edge : constants_) excerpt.constants.push_back(edge->id);
      for (const keel_edge* edge : outputs_) excerpt.outputs.push_back(edge->id);
      bytes_ = export_model(graph_, excerpt);
    }
    return {bytes_.data(), bytes_.size()};
  }

  const Graph& graph_;
  const GraphView& view_;
  const std::vector<NodeId>& ids_;
  std::vector<const keel_node*> nodes_;
  std::vector<const keel_edge*> inputs_, constants_, outputs_;
  mutable std::string bytes_;
};

}  // namespace

std::map<int, std::vector<std::vector<NodeId>>> find_regions(const Graph& graph, const Runtime& runtime) {
  std::map<int, std::vector<std::vector<NodeId>>> regions;
  for (const auto& provider : runtime.providers()) {
    if (provider->regions().compile) regions.try_emplace(provider->index());
  }
  if (regions.empty()) return regions;

  const size_t count = graph.nodes.size();
  std::vector<int> compilers(count, kNoCompiler);
  std::vector<std::vector<NodeId>> readers(count);
  for (NodeId id = 0; id < count; ++id) {
    const Node& node = graph.nodes[id];
    if (needs_provider(node) && regions.contains(node.provider)) compilers[id] = node.provider;
    for (const EdgeId input : node.inputs) {
      if (input != kNoEdge && graph.edges[input].producer != kNoNode)
        readers[graph.edges[input].producer].push_back(id);
    }
  }
  const std::vector<size_t> waves = number_waves(compilers, readers);

  // A region is a connected part of a wave, so that one which fails takes no bystanders with it.
  std::vector<NodeId> leaders(count);
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](NodeId id) {
    while (leaders[id] != id) id = leaders[id] = leaders[leaders[id]];
    return id;
  };
  for (NodeId id = 0; id < count; ++id) {
    for (const NodeId reader : readers[id]) {
      if (waves[reader] == waves[id]) leaders[leader_of(reader)] = leader_of(id);
    }
  }
  std::map<NodeId, size_t> places;
  for (NodeId id = 0; id < count; ++id) {
    if (compilers[id] == kNoCompiler) continue;
    auto& own = regions[compilers[id]];
    const auto [place, added] = places.emplace(leader_of(id), own.size());
    if (added) own.emplace_back();
    own[place->second].push_back(id);
  }
  return regions;
}

void compile_regions(const Graph& graph, GraphView& view, const Provider& provider,
                     std::span<const std::vector<NodeId>> regions, keel_builder& builder) {
  const keel_regions& table = provider.regions();
  Rejected rejected;
  for (const std::vector<NodeId>& nodes : regions) {
    const RegionView region(graph, view, nodes);
    const keel_code code = table.compile(table.self, &view, &region, &builder);
    if (code == KEEL_OK) continue;
    const std::string reason = text("the region that starts at ", graph.nodes[nodes[0]].label(),
                                    " does not compile: ", take_error(code));
    if (code != KEEL_UNSUPPORTED && code != KEEL_FAILED) raise(code, {reason});
    provider.services()->log(provider.services(), code == KEEL_FAILED ? KEEL_LOG_WARNING : KEEL_LOG_INFO,
                             reason.c_str());
    for (const NodeId id : nodes) rejected.rejections[{graph.nodes[id].serial, &provider}] = reason;
  }
  if (!rejected.rejections.empty()) throw std::move(rejected);
}

}  // namespace keel::host
