#include "graph/analysis.hpp"

#include <algorithm>

#include "model/schemas.hpp"

namespace keel::host {
namespace {

constexpr sdk::DTypes kIndexTypes{DType::kInt64, DType::kInt32, DType::kBool};
// Constants up to this many elements are compared by content, and evaluated just to learn a shape.
constexpr int64_t kSmall = 256;

// Bytes that are equal exactly when what was added to them is.
class Key {
 public:
  template <class T>
  Key& add(std::span<const T> values) {
    const size_t count = values.size();
    bytes.append(reinterpret_cast<const char*>(&count), sizeof count);
    bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    return *this;
  }
  Key& add(std::string_view string) { return add<char>(string); }
  Key& add(int64_t number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
    return *this;
  }
  Key& add_strings(std::span<const keel_string> strings) {
    for (const keel_string& string : strings) add(sdk::text_of(string));
    return *this;
  }
  Key& add(sdk::Tensor tensor) {
    add(static_cast<int64_t>(tensor.dtype())).add(tensor.dims());
    if (tensor.dtype() == DType::kString) return add_strings(tensor.span<const keel_string>());
    return add<char>({tensor.data<const char>(), tensor.bytes()});
  }
  Key& add(const keel_attribute& attribute) {
    add(attribute.name).add(attribute.type).add(static_cast<int64_t>(attribute.count));
    switch (attribute.type) {
      case KEEL_ATTRIBUTE_FLOAT:
      case KEEL_ATTRIBUTE_FLOATS:
        return add<float>({static_cast<const float*>(attribute.data), attribute.count});
      case KEEL_ATTRIBUTE_INT:
      case KEEL_ATTRIBUTE_INTS:
        return add<int64_t>({static_cast<const int64_t*>(attribute.data), attribute.count});
      case KEEL_ATTRIBUTE_TENSOR:
        return add(sdk::Tensor(static_cast<const keel_tensor*>(attribute.data)));
      case KEEL_ATTRIBUTE_TYPE:
        return add(name_of(static_cast<Type>(attribute.data)));
      default:
        return add_strings({static_cast<const keel_string*>(attribute.data), attribute.count});
    }
  }

  std::string bytes;
};

// What ONNX's schema can see of a node, but for its edges' types and ranks.
Key form_of(const Node& node) {
  Key key;
  key.bytes.reserve(256);
  key.add(node.op_type)
      .add(node.domain)
      .add(node.opset)
      .add(std::ssize(node.inputs))
      .add(std::ssize(node.outputs));
  for (const auto* edges : {&node.inputs, &node.outputs}) {
    for (const EdgeId edge : *edges) key.bytes += edge == kNoEdge ? '-' : '+';
  }
  for (const keel_attribute& attribute : node.attributes.attributes()) key.add(attribute);
  return key;
}

// Such a node, a tree ensemble say, costs more to compare with others than a match could save.
bool has_long_list(const Node& node) {
  return std::ranges::any_of(node.attributes.attributes(),
                             [](const keel_attribute& attribute) { return attribute.count > 4096; });
}

bool is_small(const Edge& edge) {
  const auto dims = static_dims(edge.shape);
  return dims && std::ranges::all_of(*dims, [](int64_t dim) { return dim <= kSmall; }) && dims->size() <= 4 &&
         sdk::product(*dims) <= kSmall;
}

void choose_item_or_whole(const Graph& graph, Node& node) {
  constexpr int kSequenceMapOpset = 17;
  const bool whole = node.input(0) != kNoEdge && !is_container(graph.edges[node.inputs[0]].type);
  if (whole) node.inputs.resize(1);
  node.domain.clear();
  node.op_type = whole ? "Identity" : "SequenceAt";
  node.opset = kSequenceMapOpset;
}

// Runs a rule. It gives up where something is unknown or does not fit.
template <class Rule>
void attempt(const Rule& rule) {
  try {
    rule();
  } catch (const Inference::Unknown&) {
    return;
  } catch (const Error& error) {
    if (error.code() != KEEL_INVALID_ARGUMENT) throw;
  }
}

}  // namespace

void Analysis::run(Graph& graph, Operators& operators, const Expansions& expansions, int depth) {
  // A node that never runs says nothing about sizes: a dead Pad may crop more than there is.
  graph.drop_dead_nodes();
  Analysis analysis(graph, operators, expansions, depth);
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  graph.nodes.reserve(nodes.size());
  for (Node& node : nodes) analysis.visit(std::move(node));
  for (EdgeId& output : graph.outputs) output = analysis.resolve(output);
  graph.drop_dead_nodes();
}

void Analysis::set_shape(Graph& graph, EdgeId edge, Ints dims) {
  graph.edges[edge].shape = graph.symbols.shape_for(edge, {dims.begin(), dims.end()});
}

void Analysis::replace(EdgeId id, EdgeId by) {
  if (id == kNoEdge || id == by) return;
  replacements_.resize(graph_.edges.size(), kNoEdge);
  replacements_[id] = by;
}

EdgeId Analysis::resolve(EdgeId id) {
  if (id != kNoEdge && edge(id).weight && !edge(id).constant) adopt_weight(id);
  while (id < replacements_.size() && replacements_[id] != kNoEdge) id = replacements_[id];
  return id;
}

void Analysis::adopt_weight(EdgeId id) {
  const Weight& weight = *edge(id).weight;
  edge(id).constant = true;
  edge(id).type = tensor_type(weight.dtype);
  set_shape(graph_, id, weight.dims);
  // Exporters repeat small constants, which would hide duplicate nodes.
  if (!is_small(edge(id))) return;
  replace(id, computed_.try_emplace(Key().add("").add(weight.load()->tensor()).bytes, std::vector{id})
                  .first->second[0]);
}

const DimList* Analysis::content_of(EdgeId id) {
  const Edge& known = edge(id);
  if (!known.content && known.constant && kIndexTypes.contains(dtype_of(known.type)) && is_small(known) &&
      known.shape->size() <= 1) {
    try {
      const ValueRef value = evaluate_constant(graph_, id, operators_);
      DimList& content = edge(id).content.emplace();
      for (int64_t i = 0; i < value->tensor().count(); ++i) content.emplace_back(value->tensor().int_at(i));
    } catch (const FoldError&) {
      return nullptr;  // reported if a kernel needs it
    }
  }
  return known.content ? &*known.content : nullptr;
}

void Analysis::visit(Node node) {
  for (EdgeId& input : node.inputs) input = resolve(input);
  if (node.is_control_flow()) return visit_control_flow(std::move(node));
  if (node.domain == kHostDomain && node.op_type == kItemOrWhole) choose_item_or_whole(graph_, node);
  const auto where = [&] { return node.label(); };
  const bool standard = explained(where, [&] { return check_schema(node); });
  if (standard && !node.keep && (remove_identity(node) || merge_duplicate(node))) return;
  explained(where, [&] {
    if (standard) return infer(node);
    if (!operators_.infer_custom(graph_, node)) check_not_premature(node);
  });

  if (node.has_function && expansions_.contains(node.serial)) {
    const uint64_t origin = node.expanded_from != 0 ? node.expanded_from : node.serial;
    return splice(explained(where, [&] { return function_body(graph_, node); }), node.inputs, node, origin);
  }
  if (standard && !node.keep && rewrite_shape_arithmetic(node)) return;
  classify(node);
  append(std::move(node));
}

bool Analysis::check_schema(Node& node) {
  if (has_long_list(node)) return apply_schema(node);
  std::string key = form_of(node).bytes;
  const auto known = checked_.find(key);
  if (known == checked_.end()) {
    if (!apply_schema(node)) return false;
    checked_.emplace(std::move(key), node);
    return true;
  }
  const Node& twin = known->second;
  node.inputs.resize(twin.inputs.size());
  node.outputs.resize(twin.outputs.size());
  if (twin.attributes.attributes().size() > node.attributes.attributes().size())
    node.attributes = twin.attributes;
  node.opset = twin.opset;
  node.version = twin.version;
  node.pure = twin.pure;
  node.has_function = twin.has_function;
  return true;
}

std::vector<int> Analysis::infer_ranks(const Node& node) {
  if (has_long_list(node)) return infer_types(graph_, node);
  Key key = form_of(node);
  for (const auto* edges : {&node.inputs, &node.outputs}) {
    for (const EdgeId id : *edges) {
      if (id == kNoEdge) continue;
      key.add(reinterpret_cast<intptr_t>(edge(id).type))
          .add(edge(id).shape ? std::ssize(*edge(id).shape) : -1);
    }
  }
  const auto known = inferred_.find(key.bytes);
  if (known == inferred_.end()) {
    Inferred inferred{.ranks = infer_types(graph_, node)};
    for (const EdgeId id : node.outputs) inferred.types.push_back(id == kNoEdge ? nullptr : edge(id).type);
    return inferred_.emplace(std::move(key.bytes), std::move(inferred)).first->second.ranks;
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != kNoEdge) edge(node.outputs[i]).type = known->second.types[i];
  }
  return known->second.ranks;
}

bool Analysis::remove_identity(Node& node) {
  if (node.is("CastLike") && dtype_of(edge(node.inputs[1]).type) != DType::kUndefined) {
    // It reads only its second input's type, so as a Cast it can be folded.
    node.attributes.set_int("to", edge(node.inputs[1]).type->dtype);
    node.inputs.pop_back();
    node.op_type = "Cast";
    apply_schema(node);
  }
  bool identity = node.is("Identity");
  if (node.is("Cast") && node.version >= 6) {
    // A cast to an 8-bit float saturates, even from the same type.
    const DType from = dtype_of(edge(node.inputs[0]).type);
    identity = static_cast<int64_t>(from) == node.read().get_int("to") && from != DType::kFloat8E5M2;
  }
  if (node.is("Concat") && node.inputs.size() == 1 && edge(node.inputs[0]).shape) {
    const int64_t rank = std::ssize(*edge(node.inputs[0]).shape), axis = node.read().get_int("axis", 1);
    identity = axis >= -rank && axis < rank;
  }
  if (identity) replace(node.outputs[0], node.inputs[0]);
  return identity;
}

bool Analysis::merge_duplicate(const Node& node) {
  if (!node.pure || !node.subgraphs.empty() || has_long_list(node)) return false;
  Key key;
  key.bytes.reserve(128);
  key.add(node.op_type).add(node.domain).add(node.version).add<EdgeId>(node.inputs);
  for (const EdgeId output : node.outputs) key.add(output != kNoEdge);
  for (const keel_attribute& attribute : node.attributes.attributes()) key.add(attribute);
  const auto [first, added] = computed_.try_emplace(std::move(key.bytes), node.outputs);
  if (added) return false;
  for (size_t i = 0; i < node.outputs.size(); ++i) replace(node.outputs[i], first->second[i]);
  return true;
}

void Analysis::infer(Node& node) {
  const std::vector<int> ranks = infer_ranks(node);
  Inference inference(graph_, node, [this](EdgeId id) { return content_of(id); });
  attempt([&] { infer_shapes(inference); });
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] == kNoEdge || edge(node.outputs[i]).shape || ranks[i] < 0) continue;
    inference.set_shape(DimList(ranks[i], Inference::kFresh), i);
  }
}

bool Analysis::rewrite_shape_arithmetic(Node& node) {
  if (node.outputs.size() != 1 || node.outputs[0] == kNoEdge) return false;
  std::optional<DimList> content;
  Inference inference(graph_, node, [this](EdgeId id) { return content_of(id); });
  attempt([&] { content = infer_content(inference); });
  if (!content) return false;

  const EdgeId id = node.outputs[0];
  const DType dtype = dtype_of(edge(id).type);
  const Dims dims = *static_dims(edge(id).shape);
  edge(id).content = content;
  if (std::ranges::all_of(*content, &Dim::is_constant)) {
    const ValueRef value = make_heap_tensor(dtype, dims);
    sdk::dispatch<int64_t, int32_t, bool>(dtype, [&]<class T>(T) {
      std::ranges::transform(*content, value->tensor().data<T>(),
                             [](Dim dim) { return static_cast<T>(dim.value); });
    });
    edge(id).weight = Weight::of(value);
    adopt_weight(id);
    return true;
  }

  Key key;
  key.add(kHostDomain).add(static_cast<int64_t>(dtype)).add<int64_t>(dims);
  for (const Dim element : *content) key.add(element.value).add(element.id);
  const auto [first, added] = computed_.try_emplace(std::move(key.bytes), node.outputs);
  replace(id, first->second[0]);
  if (!added) return true;
  Node sizes{.name = node.name, .domain = kHostDomain, .op_type = "Sizes", .outputs = {id}};
  Formula formula = graph_.symbols.compile(*content, sizes.inputs);
  formula.dims.assign(dims.begin(), dims.end());
  sizes.formula = std::make_shared<Formula>(std::move(formula));
  edge(id).on_host = true;
  append(std::move(sizes));
  return true;
}

void Analysis::classify(Node& node) {
  if (node.keep) return;
  bool constant_inputs = true;
  bool host_inputs = true;
  bool small_outputs = true;
  bool tensors = true;
  for (const EdgeId input : node.inputs) {
    if (input == kNoEdge) continue;
    constant_inputs &= edge(input).constant;
    host_inputs &= edge(input).on_host || (edge(input).constant && is_small(edge(input)));
  }
  for (const EdgeId output : node.outputs) {
    if (output == kNoEdge) continue;
    small_outputs &= is_small(edge(output));
    tensors &= dtype_of(edge(output).type) != DType::kUndefined;
  }
  node.constant = node.pure && node.subgraphs.empty() && constant_inputs && tensors;
  node.on_host =
      !node.constant && (node.is("Shape") || node.is("Size") || (node.pure && host_inputs && small_outputs));
  for (const EdgeId output : node.outputs) {
    if (output == kNoEdge) continue;
    edge(output).constant = node.constant;
    edge(output).on_host = node.on_host;
  }
}

void Analysis::append(Node node) {
  for (const EdgeId output : node.outputs) {
    if (output != kNoEdge) edge(output).producer = graph_.nodes.size();
  }
  const Node& added = graph_.nodes.emplace_back(std::move(node));
  // A small constant without a shape rule is cheaper to compute than to leave unknown.
  const auto small = [&](EdgeId id) { return id == kNoEdge || is_small(edge(id)); };
  if (!added.constant || !std::ranges::all_of(added.inputs, small)) return;
  for (const EdgeId output : added.outputs) {
    if (output == kNoEdge || static_dims(edge(output).shape)) continue;
    try {
      set_shape(graph_, output, evaluate_constant(graph_, output, operators_)->tensor().dims());
    } catch (const FoldError&) {
      return;  // reported if a kernel needs it
    }
  }
}

void Analysis::splice(Graph body, const std::vector<EdgeId>& inputs, const Node& caller,
                      uint64_t expanded_from) {
  const EdgeId offset = graph_.edges.size();
  for (Edge& inner : body.edges) graph_.add_edge(std::move(inner));
  for (size_t i = 0; i < body.inputs.size(); ++i) {
    if (body.inputs[i] != kNoEdge) replace(body.inputs[i] + offset, inputs[i]);
  }
  // A function's nodes get serials that depend on its caller's alone, so each analysis gives the same.
  uint64_t serial = caller.serial;
  const std::function<void(Node&)> adopt = [&](Node& node) {
    node.serial = serial = serial * 6364136223846793005U + 1442695040888963407U;
    node.expanded_from = expanded_from;
    for (Subgraph& subgraph : node.subgraphs) std::ranges::for_each(subgraph.graph.nodes, adopt);
  };
  for (Node& node : body.nodes) {
    for (auto* ids : {&node.inputs, &node.outputs}) {
      for (EdgeId& id : *ids) id = id == kNoEdge ? id : id + offset;
    }
    if (expanded_from != 0) adopt(node);
    visit(std::move(node));
  }
  for (size_t i = 0; i < caller.outputs.size(); ++i) {
    if (caller.outputs[i] == kNoEdge) continue;
    const EdgeId result = resolve(body.outputs[i] + offset);
    // A value has one name whoever runs it, so that two providers' results can be compared.
    if (result != kNoEdge && result >= offset) edge(result).name = edge(caller.outputs[i]).name;
    replace(caller.outputs[i], result);
  }
}

}  // namespace keel::host
