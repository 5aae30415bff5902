// GraphProto to Graph: resolves names and scopes, and inlines functions.
#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <forward_list>
#include <unordered_map>

#include "model/limits.hpp"
#include "model/protos.hpp"
#include "model/schema_table.hpp"

namespace keel::host {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

// What one call of a function, or the model itself, gives the nodes in it.
struct Call {
  struct Argument {
    const onnx::AttributeProto* proto;
    const Call* origin;  // whose attributes a graph in it refers to
  };
  Opsets opsets;
  std::string prefix;
  std::map<std::string, Argument> attributes;
  int depth = 0;
};

// The names that are visible in one graph, or in one function body that is inlined into it.
class Scope {
 public:
  explicit Scope(Graph& graph, Scope* outer = nullptr) : graph(graph), outer_(outer) {}

  void bind(const std::string& name, EdgeId edge) {
    if (!names_.emplace(name, edge).second) invalid_model("the value '", name, "' is defined twice");
  }
  EdgeId define(const std::string& name, const std::string& prefix) {
    if (name.empty()) return kNoEdge;
    bind(name, graph.edges.size());
    return graph.add_edge({prefix + name});
  }
  const EdgeId* find_local(const std::string& name) const {
    const auto known = names_.find(name);
    return known == names_.end() ? nullptr : &known->second;
  }
  // A name of an enclosing graph becomes a further input of each graph on the way.
  EdgeId find(const std::string& name) {
    if (name.empty()) return kNoEdge;
    if (const EdgeId* local = find_local(name)) return *local;
    if (!outer_) invalid_model("it reads '", name, "', which nothing defines");
    const EdgeId outside = outer_->find(name);
    if (outside == kNoEdge || &outer_->graph == &graph) return outside;
    captured.push_back(outside);
    return graph.inputs.emplace_back(define(captured_names_.emplace_front(name), ""));
  }

  Graph& graph;
  std::vector<EdgeId> captured;  // the outer graph's edges

 private:
  Scope* outer_;
  // Other names stay in the messages, which outlive the scope.
  std::forward_list<std::string> captured_names_;
  boost::unordered_flat_map<std::string_view, EdgeId> names_;
};

class Importer {
 public:
  explicit Importer(ModelFiles* files) : files_(files) {}

  void add_function(const onnx::FunctionProto& function) {
    functions_[{function.domain(), function.name(), function.overload()}] = &function;
  }

  void import(const onnx::GraphProto& proto, Scope& scope, const Call& call, bool is_main) {
    Graph& graph = scope.graph;
    graph.name = proto.name();
    graph.nodes.reserve(proto.node_size());
    graph.edges.reserve(proto.input_size() + proto.initializer_size() + proto.node_size() * 9 / 8);
    const auto add_weight = [&](const std::string& name, std::shared_ptr<Weight> weight) {
      if (const EdgeId edge = scope.define(name, call.prefix); edge != kNoEdge)
        graph.edges[edge].weight = std::move(weight);
    };
    // A subgraph's inputs are positional, and hide initializers of the same name.
    if (!is_main) {
      for (const auto& input : proto.input()) graph.inputs.push_back(define_input(input, scope, call));
    }
    for (const auto& tensor : proto.initializer()) {
      if (!scope.find_local(tensor.name())) add_weight(tensor.name(), weight_from(tensor, files_));
    }
    for (const auto& sparse : proto.sparse_initializer())
      add_weight(sparse.values().name(), weight_from(sparse, files_));
    for (const auto& input : proto.input()) {
      const EdgeId* known = scope.find_local(input.name());
      if (is_main && !(known && graph.edges[*known].weight))
        graph.inputs.push_back(define_input(input, scope, call));
    }
    import(proto.node(), scope, call);
    for (const auto& output : proto.output()) {
      const auto where = [&] { return text("output '", output.name(), "'"); };
      graph.outputs.push_back(explained(where, [&] { return scope.find(output.name()); }));
      if (graph.outputs.back() == kNoEdge) invalid_model(where(), " has no value");
    }
    // Only for the outputs of operators that no schema describes.
    for (const auto* infos : {&proto.value_info(), &proto.output()}) {
      for (const auto& info : *infos) {
        const EdgeId* edge = scope.find_local(info.name());
        if (edge && *edge != kNoEdge && !graph.edges[*edge].type)
          graph.edges[*edge].type = type_from(info.type());
      }
    }
    graph.sort();
  }

  // Adds the body of `function`, with the inputs, outputs and attributes of the node that calls it.
  void inline_call(const onnx::FunctionProto& function, const onnx::NodeProto& caller, const Node& node,
                   Scope& callers, const Call& outer, bool sees_caller = false) {
    Graph& graph = callers.graph;
    if (node.inputs.size() > function.input_size() || node.outputs.size() > function.output_size()) {
      invalid_model("it has more inputs or outputs than its function");
    }
    Call call{opsets_from(function.opset_import()), node.name + "/", {}, outer.depth + 1};
    if (sees_caller) call.opsets.clear();  // the body holds the caller's own nodes
    call.opsets.insert(outer.opsets.begin(), outer.opsets.end());
    for (const auto& fallback : function.attribute_proto())
      call.attributes[fallback.name()] = {&fallback, &call};
    for (const auto& attribute : caller.attribute()) {
      if (const auto argument = resolve(attribute, outer); argument.proto)
        call.attributes[attribute.name()] = argument;
    }
    Scope scope(graph, sees_caller ? &callers : nullptr);
    for (int i = 0; i < function.input_size(); ++i) scope.bind(function.input(i), node.input(i));
    import(function.node(), scope, call);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == kNoEdge) continue;
      const EdgeId result = scope.find(function.output(static_cast<int>(i)));
      if (result == kNoEdge) invalid_model("its function gives no output ", i);
      graph.nodes.push_back({node.name, "", "Identity", kAnyIdentity, {result}, {node.outputs[i]}});
    }
  }

 private:
  // The first opset whose Identity takes every kind of value.
  static constexpr int kAnyIdentity = 16;

  static EdgeId define_input(const onnx::ValueInfoProto& input, Scope& scope, const Call& call) {
    const EdgeId edge = scope.define(input.name(), call.prefix);
    if (edge == kNoEdge) invalid_model("an input of graph '", scope.graph.name, "' has no name");
    scope.graph.edges[edge].type = type_from(input.type());
    return edge;
  }

  // A Loop's body may declare its counter and its condition as vectors of one element.
  static void keep_counter_ranks(const onnx::GraphProto& proto, Graph& body) {
    for (int i = 0; i < std::min(proto.input_size(), 2); ++i) {
      if (proto.input(i).type().tensor_type().shape().dim_size() == 1)
        body.edges[body.inputs[i]].shape.emplace(1, Dim(1));
    }
  }

  static Call::Argument resolve(const onnx::AttributeProto& attribute, const Call& call) {
    if (attribute.ref_attr_name().empty()) return {&attribute, &call};
    const auto argument = call.attributes.find(attribute.ref_attr_name());
    return argument == call.attributes.end() ? Call::Argument{} : argument->second;
  }

  void import(const Nodes& protos, Scope& scope, const Call& call) {
    if (nesting_++ > kDeepestNesting) nested_too_deeply();
    // Outputs come first, because a file need not list producers before their readers.
    std::vector<EdgeId> outputs;
    for (const onnx::NodeProto& proto : protos) {
      for (const std::string& output : proto.output()) outputs.push_back(scope.define(output, call.prefix));
    }
    auto next_output = outputs.begin();
    for (const onnx::NodeProto& proto : protos) {
      Node node;
      node.outputs.assign(next_output, next_output + proto.output_size());
      next_output += proto.output_size();
      node.serial = ++node_count_;
      if (node_count_ > kMostNodes) invalid_model("it has more than ", kMostNodes, " nodes");
      node.name =
          call.prefix + (proto.name().empty() && proto.output_size() > 0 ? proto.output(0) : proto.name());
      node.domain = proto.domain() == "ai.onnx" ? "" : proto.domain();
      node.op_type = proto.op_type();
      const auto opset = call.opsets.find(node.domain);
      node.opset = opset != call.opsets.end() ? opset->second : 1;
      if (opset == call.opsets.end() && node.domain.empty())
        invalid_model("it does not say which opset it uses; that comes last, so it may be truncated");
      // Within a function, only the outermost call is named.
      if (call.depth > 0) {
        import(proto, node, scope, call);
      } else {
        explained([&] { return node.label(); }, [&] { import(proto, node, scope, call); });
      }
    }
    --nesting_;
  }

  void import(const onnx::NodeProto& proto, Node& node, Scope& scope, const Call& call) {
    node.inputs.reserve(proto.input_size());
    for (const std::string& input : proto.input()) node.inputs.push_back(scope.find(input));
    if (const auto function = functions_.find({proto.domain(), proto.op_type(), proto.overload()});
        function != functions_.end()) {
      return inline_call(*function->second, proto, node, scope, call);
    }
    if (node.is("Constant")) return import_constant(proto, node, scope.graph, call);

    std::map<std::string, Call::Argument, std::greater<>> graphs;  // then_branch before else_branch
    for (const auto& attribute : proto.attribute()) {
      const auto argument = resolve(attribute, call);
      if (!argument.proto) continue;
      if (argument.proto->type() == onnx::AttributeProto::GRAPH) {
        graphs[attribute.name()] = argument;
      } else {
        add_attribute(node.attributes, attribute.name(), *argument.proto, files_);
      }
    }
    if (!graphs.empty() && !node.is_control_flow()) {
      const onnx::OpSchema* schema = find_schema(node.op_type, node.opset, node.domain);
      for (const auto& [name, argument] : graphs) {
        if (schema && (!schema->attributes().contains(name) ||
                       schema->attributes().at(name).type != onnx::AttributeProto::GRAPH))
          invalid_model("its attribute '", name, "' cannot be a graph");
      }
      // No provider sees subgraphs, so an operator that has one (SequenceMap) runs as its definition.
      return inline_call(definition_of(proto, node.opset, scope.graph, node.inputs), proto, node, scope, call,
                         true);
    }
    for (const auto& [name, argument] : graphs) {
      Subgraph& subgraph = node.subgraphs.emplace_back();
      Scope inner(subgraph.graph, &scope);
      import(argument.proto->g(), inner, *argument.origin, false);
      if (node.is("Loop")) keep_counter_ranks(argument.proto->g(), subgraph.graph);
      for (const EdgeId captured : inner.captured) {
        subgraph.captures.push_back(node.inputs.size());
        node.inputs.push_back(captured);
        ++node.captured_count;
      }
    }
    scope.graph.nodes.push_back(std::move(node));
  }

  void import_constant(const onnx::NodeProto& proto, const Node& node, Graph& graph, const Call& call) {
    std::shared_ptr<Weight> weight;
    for (const auto& attribute : proto.attribute()) {
      const onnx::AttributeProto* value = resolve(attribute, call).proto;
      if (!value) continue;
      if (value->has_t() || value->has_sparse_tensor()) {
        weight = value->has_t() ? constant_from(value->t()) : weight_from(value->sparse_tensor(), files_);
        continue;
      }
      Attributes one;
      add_attribute(one, "", *value, files_);
      const auto [name, data, count, type] = one.attributes()[0];
      const bool list = type >= KEEL_ATTRIBUTE_FLOATS;
      const int element = list ? type - KEEL_ATTRIBUTE_FLOATS + KEEL_ATTRIBUTE_FLOAT : type;
      if (element > KEEL_ATTRIBUTE_STRING) continue;
      constexpr DType kElements[] = {DType::kFloat32, DType::kInt64, DType::kString};
      weight = Weight::of(
          copy_to_heap(kElements[element - 1], list ? Dims{static_cast<int64_t>(count)} : Dims(), data));
    }
    if (!weight || node.outputs.size() != 1 || node.outputs[0] == kNoEdge)
      invalid_model("it needs a value, and one output");
    graph.edges[node.outputs[0]].weight = std::move(weight);
  }

  // Exporters repeat a few small constants thousands of times.
  std::shared_ptr<Weight> constant_from(const onnx::TensorProto& tensor) {
    if (tensor.ByteSizeLong() > 64) return weight_from(tensor, files_);
    std::shared_ptr<Weight>& known = small_constants_[tensor.SerializeAsString()];
    if (!known) known = weight_from(tensor, files_);
    return known;
  }

  ModelFiles* files_;
  std::unordered_map<std::string, std::shared_ptr<Weight>> small_constants_;
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::FunctionProto*> functions_;
  uint64_t node_count_ = 0;
  int nesting_ = 0;  // of subgraphs and calls; an error ends the import, and need not restore it
};

}  // namespace

Graph import_graph(const onnx::ModelProto& model, ModelFiles& files,
                   std::map<std::string, EdgeId>& initializers) {
  Importer importer(&files);
  for (const auto& function : model.functions()) importer.add_function(function);
  Graph graph;
  Scope scope(graph);
  importer.import(model.graph(), scope, {opsets_from(model.opset_import())}, true);
  for (const auto& tensor : model.graph().initializer())
    initializers[tensor.name()] = scope.find(tensor.name());
  return graph;
}

Graph import_call(const onnx::NodeProto& call, const onnx::FunctionProto& function, const Opsets& opsets) {
  Graph graph;
  Scope scope(graph);
  Node node{call.name()};
  for (const std::string& input : call.input()) node.inputs.push_back(scope.define(input, node.name + "/"));
  for (const std::string& output : call.output())
    node.outputs.push_back(scope.define(output, node.name + "/"));
  Importer(nullptr).inline_call(function, call, node, scope, {opsets});
  graph.inputs = node.inputs;
  graph.outputs = node.outputs;
  graph.sort();
  return graph;
}

}  // namespace keel::host
