#include "partition/partition.hpp"

#include "graph/analysis.hpp"
#include "graph/view.hpp"
#include "model/schemas.hpp"

namespace keel::host {
namespace {

// Each decision to expand a function, or to give one up, changes the graph; so claiming goes in rounds,
// until one makes no such decision.
class Partitioner {
 public:
  Partitioner(Runtime& runtime, Operators& operators, const Candidates& candidates,
              const Rejections& rejections)
      : runtime_(runtime), operators_(operators), candidates_(candidates), rejections_(rejections) {}

  Graph run(const Graph& original) {
    for (;;) {
      Graph graph = original;
      Analysis::run(graph, operators_, expansions_);
      changed_ = false;
      claim_all(graph);
      if (changed_) continue;
      require_providers(graph);
      return graph;
    }
  }

 private:
  // One node of the model, expanded for one provider.
  struct Attempt {
    const Provider* provider;
    std::vector<uint64_t> serials;  // its own, and those of functions within it
  };

  void claim_all(Graph& graph) {
    GraphView view(graph, operators_);
    const auto unclaimed = [](const Node& node) { return needs_provider(node) && node.provider < 0; };
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      Node& node = graph.nodes[id];
      if (node.on_host && unclaimed(node) && ask(runtime_.cpu(), view, node, id).empty())
        give(runtime_.cpu(), view, node, id);
    }
    for (size_t index = 0; std::ranges::any_of(graph.nodes, unclaimed); ++index) {
      // Nodes may be left over only because another round is due.
      if (index == runtime_.providers().size() && !changed_) runtime_.load_operator_plugin();
      if (index == runtime_.providers().size()) break;
      const Provider& provider = *runtime_.providers()[index];
      if (!candidates_(provider)) continue;
      for (NodeId id = 0; id < graph.nodes.size(); ++id) {
        if (unclaimed(graph.nodes[id])) offer(provider, graph, view, id);
      }
    }
    for (Node& node : graph.nodes) {
      for (Subgraph& subgraph : node.subgraphs) claim_all(subgraph.graph);
    }
  }

  // The provider's reason to refuse the node; empty if it claims it.
  static std::string ask(const Provider& provider, GraphView& view, const Node& node, NodeId id) {
    const keel_code code = provider.table().claim(provider.table().self, &view, &view.node(id));
    if (code == KEEL_OK) return "";
    const char* reason = take_error(code);
    if (code != KEEL_UNSUPPORTED) raise(code, {node.label(), " on ", provider.name(), ": ", reason});
    return reason;
  }

  static void give(const Provider& provider, GraphView& view, Node& node, NodeId id) {
    node.provider = static_cast<int>(provider.index());
    view.node(id).owner = provider.services();
  }

  void offer(const Provider& provider, Graph& graph, GraphView& view, NodeId id) {
    Node& node = graph.nodes[id];
    const uint64_t root = node.expanded_from != 0 ? node.expanded_from : node.serial;
    const auto attempt = attempts_.find(root);
    // A node whose function has just been given up, or is another provider's, is not on offer.
    if (node.expanded_from != 0 && (attempt == attempts_.end() || attempt->second.provider != &provider))
      return;
    const auto rejection = rejections_.find({node.serial, &provider});
    const bool rejected = rejection != rejections_.end();
    std::string reason = rejected ? rejection->second : ask(provider, view, node, id);
    if (reason.empty()) return give(provider, view, node, id);

    const auto failure = failures_.find({root, &provider});
    if (!rejected && failure == failures_.end() && has_body(graph, node)) {
      attempts_.try_emplace(root, &provider).first->second.serials.push_back(node.serial);
      expansions_.insert(node.serial);
    } else if (node.expanded_from != 0) {
      failures_[{root, &provider}] = text(node.op_type, ": ", reason);
      for (const uint64_t serial : attempt->second.serials) expansions_.erase(serial);
      attempts_.erase(attempt);
    } else {
      if (failure != failures_.end()) reason += text(", and its definition needs ", failure->second);
      node.refusals.emplace_back(provider.name(), reason);
      return;
    }
    changed_ = true;
    give(provider, view, node, id);
  }

  bool has_body(const Graph& graph, const Node& node) const {
    if (!node.has_function || expansions_.contains(node.serial)) return false;
    return guard([&] { function_body(graph, node); }) == KEEL_OK;
  }

  void require_providers(const Graph& graph) const {
    for (const Node& node : graph.nodes) {
      for (const Subgraph& subgraph : node.subgraphs) require_providers(subgraph.graph);
      if (!needs_provider(node) || node.provider >= 0) continue;
      std::string reasons;
      for (const auto& [provider, reason] : node.refusals) reasons += text(" ", provider, ": ", reason, ".");
      if (!runtime_.options().fallback && !candidates_(runtime_.cpu())) reasons += " Fallback to cpu is off.";
      refuse(node.label(), " has no provider.", reasons);
    }
  }

  Runtime& runtime_;
  Operators& operators_;
  const Candidates& candidates_;
  const Rejections& rejections_;
  Expansions expansions_;
  std::map<uint64_t, Attempt> attempts_;
  std::map<std::pair<uint64_t, const Provider*>, std::string> failures_;
  bool changed_ = false;
};

}  // namespace

Candidates session_candidates(const Runtime& runtime) {
  const size_t named = runtime.named_count();
  const size_t count = runtime.options().fallback || named == 0 ? kMaxProviders : named;
  return [count](const Provider& provider) { return provider.index() < count; };
}

Graph partition(const Graph& graph, Runtime& runtime, Operators& operators, const Candidates& candidates,
                const Rejections& rejections) {
  return Partitioner(runtime, operators, candidates, rejections).run(graph);
}

}  // namespace keel::host
