// The host's graph. It is a value: a copy shares only weights and attribute data.
#pragma once

#include <keel/sdk/attribute_list.hpp>
#include <keel/sdk/node.hpp>

#include "graph/symbolic.hpp"
#include "values/value.hpp"

namespace keel::host {

// Bytes that can be read at any offset, from any thread.
class Source {
 public:
  virtual ~Source() = default;
  virtual uint64_t size() const = 0;
  virtual void read(uint64_t offset, void* to, size_t bytes) const = 0;
};

// A constant that the model states. A large one stays in its file until somebody asks for it.
struct Weight {
  DType dtype;
  std::vector<int64_t> dims;
  ValueRef value;
  std::shared_ptr<const Source> source;
  uint64_t offset = 0;
  uint64_t serial = next_serial();  // no other weight of the process has it, unless it has the same contents

  static uint64_t next_serial();
  static std::shared_ptr<Weight> of(ValueRef value);
  size_t bytes() const { return sdk::bytes_of(dtype, sdk::product(dims)); }
  void read(void* to) const { read(0, to, bytes()); }
  void read(uint64_t first_byte, void* to, size_t count) const;
  ValueRef load() const;
};

// Nothing, if not even the rank is known.
using Shape = std::optional<DimList>;

using NodeId = uint32_t;
inline constexpr NodeId kNoNode = UINT32_MAX;

struct Edge {
  std::string name;
  // Before analysis this is what the file declares, which is trusted only for the model's inputs.
  Type type = nullptr;
  std::shared_ptr<Weight> weight;

  // From analysis.
  Shape shape;
  std::optional<DimList> content;  // of a small integer tensor of rank 0 or 1
  NodeId producer = kNoNode;
  bool constant = false;  // a weight, or computed from weights alone
  bool on_host = false;   // a size, counter or condition, which has no business on a device
};

struct Attributes : sdk::AttributeList<Attributes> {
  Attributes() {}  // NOLINT(modernize-use-equals-default): not an aggregate

  // As set(), without a copy: `owner` keeps the name and the data alive.
  void adopt(const keel_attribute& attribute, std::shared_ptr<const void> owner);
};

struct Subgraph;

// The domain of the host's own nodes, such as the one that stands for rewritten shape arithmetic.
inline constexpr const char* kHostDomain = "ai.keel.host";
// SequenceAt on a sequence, and Identity on a tensor. Analysis makes it one or the other.
inline constexpr const char* kItemOrWhole = "ItemOrWhole";

struct Node {
  std::string name, domain, op_type;
  int opset = 0;  // that the model imports for the domain
  std::vector<EdgeId> inputs, outputs;
  Attributes attributes;
  // Of If (then, else), Loop and Scan. What they read from outside follows the node's own inputs.
  std::vector<Subgraph> subgraphs;
  size_t captured_count = 0;
  // Tells nodes apart across copies and analyses of a graph.
  uint64_t serial = 0;
  // Analysis must leave it to a provider as it is: the node of a native op.
  bool keep = false;

  // From analysis.
  int version = 0;
  bool pure = false;          // the same inputs always give the same outputs
  bool has_function = false;  // ONNX defines it by other operators too
  bool constant = false;
  bool on_host = false;
  uint64_t expanded_from = 0;  // the serial of the model's node whose function body this is part of
  std::shared_ptr<const Formula> formula;

  // From partitioning: its provider's index, and why those before it said no.
  int provider = -1;
  std::vector<std::pair<std::string, std::string>> refusals;

  bool is(std::string_view type) const { return op_type == type && domain.empty(); }
  bool is_control_flow() const { return is("If") || is("Loop") || is("Scan"); }
  EdgeId input(size_t index) const { return index < inputs.size() ? inputs[index] : kNoEdge; }
  sdk::Attributes read() const { return sdk::Attributes(attributes.attributes()); }
  // "node 'conv1' (Conv)".
  std::string label() const;
};

struct Graph {
  std::string name;
  std::vector<Edge> edges;
  std::vector<Node> nodes;  // producers first
  std::vector<EdgeId> inputs, outputs;
  Symbols symbols;

  EdgeId add_edge(Edge edge) {
    edges.push_back(std::move(edge));
    return edges.size() - 1;
  }
  // Puts producers first, keeping the order where it already is right. Fails on a cycle.
  void sort();
  // Drops the nodes that no output depends on, and the weights that only they read.
  void drop_dead_nodes();
};

struct Subgraph {
  Graph graph;
  // The graph's last inputs come from outside: for each, its index among the node's inputs.
  std::vector<size_t> captures;

  size_t formal_count() const { return graph.inputs.size() - captures.size(); }
};

// The dims of a shape that is wholly constant.
std::optional<Dims> static_dims(const Shape& shape);

}  // namespace keel::host
