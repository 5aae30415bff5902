// One pass over a graph that infers types and symbolic shapes, and makes the clean-ups that hold for
// every provider: it drops identities, dead and duplicate nodes and the branch that an If never takes,
// marks what derives from constants, and rewrites shape arithmetic as formulas.
#pragma once

#include <set>
#include <unordered_map>

#include "graph/constants.hpp"
#include "graph/rules.hpp"

namespace keel::host {

// The serials of the nodes to replace by their function bodies.
using Expansions = std::set<uint64_t>;

class Analysis {
 public:
  // The graph's inputs must have their types, and what is known of their shapes.
  static void run(Graph& graph, Operators& operators, const Expansions& expansions, int depth = 0);

  // Gives `edge` these dims, with a symbol of its own for each negative one.
  static void set_shape(Graph& graph, EdgeId edge, Ints dims);

 private:
  Analysis(Graph& graph, Operators& operators, const Expansions& expansions, int depth)
      : graph_(graph), operators_(operators), expansions_(expansions), depth_(depth) {}

  Edge& edge(EdgeId id) { return graph_.edges[id]; }
  EdgeId resolve(EdgeId id);
  void replace(EdgeId id, EdgeId by);
  void adopt_weight(EdgeId id);
  const DimList* content_of(EdgeId id);

  void visit(Node node);
  // apply_schema and infer_types, asked once for all nodes that look the same to ONNX: most do.
  bool check_schema(Node& node);
  std::vector<int> infer_ranks(const Node& node);
  bool remove_identity(Node& node);
  bool merge_duplicate(const Node& node);
  void infer(Node& node);
  bool rewrite_shape_arithmetic(Node& node);
  void classify(Node& node);
  void append(Node node);
  // Visits the nodes of `body` in place of `caller`. `inputs` are this graph's edges for its inputs.
  void splice(Graph body, const std::vector<EdgeId>& inputs, const Node& caller, uint64_t expanded_from);

  // In control_flow.cpp.
  void visit_control_flow(Node node);
  void bind_captures(Node& node, Subgraph& subgraph);
  void analyze_if(Node& node);
  void analyze_loop(Node& node);
  void analyze_scan(Node& node);
  void analyze_body(Node& node, size_t first_input, size_t first_formal, size_t first_result, size_t count,
                    size_t skipped_axes);

  Graph& graph_;
  Operators& operators_;
  const Expansions& expansions_;
  int depth_;
  std::vector<EdgeId> replacements_;  // kNoEdge where there is none
  // By what they compute, as bytes.
  std::unordered_map<std::string, std::vector<EdgeId>> computed_;
  struct Inferred {
    std::vector<int> ranks;
    std::vector<Type> types;
  };
  std::unordered_map<std::string, Node> checked_;
  std::unordered_map<std::string, Inferred> inferred_;
};

}  // namespace keel::host
