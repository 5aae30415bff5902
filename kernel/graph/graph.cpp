#include "graph/graph.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <queue>

#include "values/bools.hpp"

namespace keel::host {

std::shared_ptr<Weight> Weight::of(ValueRef value) {
  const sdk::Tensor tensor = value->tensor();
  return std::make_shared<Weight>(
      Weight{tensor.dtype(), {tensor.dims().begin(), tensor.dims().end()}, std::move(value)});
}

uint64_t Weight::next_serial() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

void Weight::read(uint64_t first_byte, void* to, size_t count) const {
  if (count == 0) return;
  if (value) {
    std::memcpy(to, value->tensor().data<char>() + first_byte, count);
  } else {
    source->read(offset + first_byte, to, count);
    if (dtype == DType::kBool) make_bools(to, count);
  }
}

ValueRef Weight::load() const {
  if (value) return value;
  ValueRef loaded = make_heap_tensor(dtype, dims);
  read(loaded->raw.data);
  return loaded;
}

void Attributes::adopt(const keel_attribute& attribute, std::shared_ptr<const void> owner) {
  std::erase_if(attributes_,
                [&](const keel_attribute& old) { return std::strcmp(old.name, attribute.name) == 0; });
  kept_.push_back(std::move(owner));
  attributes_.push_back(attribute);
}

std::string Node::label() const {
  if (domain.empty() || formula) return text("node '", name, "' (", op_type, ")");
  return text("node '", name, "' (", domain, "::", op_type, ", opset ", opset, ")");
}

void Graph::sort() {
  std::vector<NodeId> producer(edges.size(), kNoNode);
  for (NodeId id = 0; id < nodes.size(); ++id) {
    for (const EdgeId output : nodes[id].outputs) {
      if (output != kNoEdge) producer[output] = id;
    }
  }
  const auto follows_its_inputs = [&](const Node& node) {
    return std::ranges::all_of(node.inputs, [&](EdgeId input) {
      return input == kNoEdge || producer[input] == kNoNode || producer[input] < &node - nodes.data();
    });
  };
  if (std::ranges::all_of(nodes, follows_its_inputs)) return;
  std::vector<std::vector<NodeId>> readers(nodes.size());
  std::vector<size_t> waiting(nodes.size());
  std::priority_queue<NodeId, std::vector<NodeId>, std::greater<>> ready;
  for (NodeId id = 0; id < nodes.size(); ++id) {
    for (const EdgeId input : nodes[id].inputs) {
      if (input == kNoEdge || producer[input] == kNoNode) continue;
      readers[producer[input]].push_back(id);
      ++waiting[id];
    }
    if (waiting[id] == 0) ready.push(id);
  }
  std::vector<Node> sorted;
  sorted.reserve(nodes.size());
  while (!ready.empty()) {
    const NodeId id = ready.top();
    ready.pop();
    sorted.push_back(std::move(nodes[id]));
    for (const NodeId reader : readers[id]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  for (NodeId id = 0; id < nodes.size(); ++id) {
    if (waiting[id] > 0)
      invalid_model("the graph has a cycle, which ", nodes[id].label(), " is in or follows");
  }
  nodes = std::move(sorted);
}

void Graph::drop_dead_nodes() {
  std::vector<bool> needed(edges.size());
  const auto is_needed = [&](EdgeId edge) { return edge != kNoEdge && needed[edge]; };
  for (const EdgeId output : outputs) needed[output] = true;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    for (const EdgeId input : node->inputs) {
      if (input != kNoEdge) needed[input] = true;
    }
  }
  std::erase_if(nodes, [&](const Node& node) { return std::ranges::none_of(node.outputs, is_needed); });
  for (EdgeId edge = 0; edge < edges.size(); ++edge) {
    edges[edge].producer = kNoNode;
    if (!needed[edge]) edges[edge].weight.reset();
  }
  for (NodeId id = 0; id < nodes.size(); ++id) {
    for (const EdgeId output : nodes[id].outputs) {
      if (output != kNoEdge) edges[output].producer = id;
    }
  }
}

std::optional<Dims> static_dims(const Shape& shape) {
  if (!shape) return std::nullopt;
  Dims dims;
  for (const Dim dim : *shape) {
    if (!dim.is_constant()) return std::nullopt;
    dims.push_back(dim.value);
  }
  return dims;
}

}  // namespace keel::host
