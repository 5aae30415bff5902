#include "model/schemas.hpp"

#include <forward_list>

#include "model/mend.hpp"
#include "model/protos.hpp"
#include "model/schema_table.hpp"

namespace keel::host {
namespace {

// ONNX explains at length, and names the node again.
[[noreturn]] void reject(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error)) throw std::bad_alloc();  // no fault of the model's
  std::string_view message = error.what();
  if (message.starts_with('[') && message.find("] ") != message.npos)
    message.remove_prefix(message.find("] ") + 2);
  invalid_model(message.substr(0, message.find('\n')));
}

enum class Detail { kType, kRank, kSizes };

void write_edge(const Edge& edge, Detail detail, onnx::TypeProto& proto) {
  if (edge.type) write_type(edge.type, proto);
  if (detail == Detail::kType || !edge.shape || !proto.has_tensor_type()) return;
  auto& shape = *proto.mutable_tensor_type()->mutable_shape();
  for (const Dim dim : *edge.shape) {
    auto& written = *shape.add_dim();
    if (detail == Detail::kSizes && dim.is_constant()) written.set_dim_value(dim.value);
  }
}

// Shows ONNX's inference the inputs' types and, on request, ranks. Sizes are Keel's own business: what
// ONNX infers about them is not always what a kernel does.
class TypeContext final : public onnx::InferenceContext {
 public:
  TypeContext(const Graph& graph, const Node& node, Detail detail)
      : outputs(node.outputs.size()), node_(node), inputs_(node.inputs.size()) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (node.inputs[i] != kNoEdge) write_edge(graph.edges[node.inputs[i]], detail, inputs_[i]);
    }
  }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    for (const keel_attribute& attribute : node_.attributes.attributes()) {
      if (attribute.name == name) return &asked_.emplace_front(attribute_proto(attribute));
    }
    return nullptr;
  }
  size_t getNumInputs() const override { return inputs_.size(); }
  const onnx::TypeProto* getInputType(size_t index) const override {
    return node_.input(index) == kNoEdge ? nullptr : &inputs_[index];
  }
  size_t getNumOutputs() const override { return outputs.size(); }
  onnx::TypeProto* getOutputType(size_t index) override { return &outputs.at(index); }
  bool hasOutput(size_t index) override { return index < outputs.size() && node_.outputs[index] != kNoEdge; }
  const onnx::TensorProto* getInputData(size_t /*index*/) const override { return nullptr; }
  const onnx::SparseTensorProto* getInputSparseData(size_t /*index*/) const override { return nullptr; }
  const onnx::TensorShapeProto* getSymbolicInput(size_t /*index*/) const override { return nullptr; }
  onnx::GraphInferencer* getGraphAttributeInferencer(const std::string& /*name*/) override { return nullptr; }

  std::vector<onnx::TypeProto> outputs;

 private:
  const Node& node_;
  mutable std::forward_list<onnx::AttributeProto> asked_;
  std::vector<onnx::TypeProto> inputs_;
};

// ONNX's own check prints a type's number, and only the name of the constraint.
void check_input_types(const onnx::OpSchema& schema, const Graph& graph, const Node& node) {
  std::map<std::string, Type> bound;
  for (size_t i = 0; i < node.inputs.size() && !schema.inputs().empty(); ++i) {
    if (node.inputs[i] == kNoEdge) continue;
    const auto& formal = schema.inputs()[std::min(i, schema.inputs().size() - 1)];
    const Edge& edge = graph.edges[node.inputs[i]];
    const Type first = bound.emplace(formal.GetTypeStr(), edge.type).first->second;
    if (formal.GetIsHomogeneous() && first != edge.type) {
      invalid_model("input '", edge.name, "' is ", name_of(edge.type), ", but must match another that is ",
                    name_of(first));
    }
  }
}

// ONNX's inference narrows an axis to an int, and then indexes with it.
void check_axis(const Node& node) {
  if (const int64_t axis = node.read().get_int("axis", 0); axis < -KEEL_MAX_RANK || axis > KEEL_MAX_RANK)
    invalid_model("axis ", axis, " is out of range for any tensor");
}

}  // namespace

int newest_opset(const std::string& domain) {
  const auto& ranges = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  const auto range = ranges.find(domain);
  return range == ranges.end() ? 0 : range->second.second;
}

bool apply_schema(Node& node) {
  // ONNX Runtime had these before ONNX did, with the same meaning, and writes the first into the files it
  // optimises.
  if (node.is("LayerNormalization")) node.opset = std::max(node.opset, 17);
  if (node.is("ThresholdedRelu")) node.opset = std::max(node.opset, 10);
  const onnx::OpSchema* schema = find_schema(node.op_type, node.opset, node.domain);
  node.version = schema ? schema->since_version() : node.opset;
  if (!schema) return false;
  if (node.opset > newest_opset(node.domain)) {
    refuse("opset ", node.opset, " is newer than ", newest_opset(node.domain),
           ", the last that this Keel knows");
  }
  for (auto* edges : {&node.inputs, &node.outputs}) {
    const size_t least = edges == &node.inputs ? schema->min_input() : schema->min_output();
    // Split and the like count their outputs, so only optional ones may go.
    const auto& formals = edges == &node.inputs ? schema->inputs() : schema->outputs();
    while (edges->size() > least && edges->back() == kNoEdge && edges->size() <= formals.size() &&
           formals[edges->size() - 1].GetOption() == onnx::OpSchema::Optional) {
      edges->pop_back();
    }
  }
  try {
    // Verify refuses deprecated operators outright, but files with them exist and can run.
    if (!schema->Deprecated()) schema->Verify(node_proto(node, 1));
  } catch (const std::exception& error) {
    reject(error);
  }
  for (size_t i = 0; i < std::max<size_t>(node.inputs.size(), schema->min_input()); ++i) {
    const bool optional =
        i < schema->inputs().size() && schema->inputs()[i].GetOption() == onnx::OpSchema::Optional;
    if (node.input(i) == kNoEdge && !optional) invalid_model("input ", i, " is missing");
  }
  if (std::ssize(node.outputs) < schema->min_output()) invalid_model("it has too few outputs");
  check_axis(node);
  for (const auto& [name, attribute] : schema->attributes()) {
    if (attribute.default_value.has_type() && !node.read().has(name))
      add_attribute(node.attributes, name, attribute.default_value, nullptr);
  }
  // To judge a function by its body, ONNX would build all its schemas.
  node.pure = (schema->HasFunction() ||
               schema->GetNodeDeterminism() != onnx::OpSchema::NodeDeterminism::NonDeterministic) &&
              !node.op_type.starts_with("Random") && !node.is("Multinomial") && !node.is("Bernoulli");
  // Dropout draws noise only in training, which takes a third input.
  if (node.is("Dropout")) node.pure = node.version >= 7 && node.input(2) == kNoEdge;
  node.has_function = schema->HasFunction() || schema->HasContextDependentFunction();
  return true;
}

void check_not_premature(const Node& node) {
  for (int opset = std::max(node.opset, 1); opset <= newest_opset(node.domain); ++opset) {
    if (find_schema(node.op_type, opset, node.domain))
      invalid_model("the model's opset is ", node.opset, ", but this operator came with opset ", opset);
  }
}

std::vector<int> infer_types(Graph& graph, const Node& node) {
  std::vector<int> ranks(node.outputs.size(), -1);
  for (const EdgeId input : node.inputs) {
    // It comes from an unknown operator, which is the error to report.
    if (input != kNoEdge && !graph.edges[input].type) return ranks;
  }
  const onnx::OpSchema& schema = *find_schema(node.op_type, node.opset, node.domain);
  check_input_types(schema, graph, node);
  const auto infer = [&](Detail detail) {
    TypeContext context(graph, node, detail);
    schema.GetTypeAndShapeInferenceFunction()(context);
    // ONNX gives it the input's type, where the definition asks for the scale's.
    if (node.is("RMSNormalization"))
      context.outputs[0].mutable_tensor_type()->set_elem_type(graph.edges[node.inputs[1]].type->dtype);
    schema.CheckInputOutputType(context);
    return std::move(context.outputs);
  };
  std::vector<onnx::TypeProto> outputs;
  try {
    try {
      outputs = infer(Detail::kRank);
    } catch (const std::exception&) {
      // A wrong rank may lie in a branch that is never taken. If not, the kernel reports it.
      outputs = infer(Detail::kType);
    }
  } catch (const std::exception& error) {
    reject(error);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (node.outputs[i] == kNoEdge) continue;
    Type& type = graph.edges[node.outputs[i]].type;
    if (const Type inferred = type_from(outputs[i])) type = inferred;
    // Some of the oldest schemas infer nothing; all of those keep their first input's type.
    if (!type && node.input(0) != kNoEdge) type = graph.edges[node.inputs[0]].type;
    if (outputs[i].tensor_type().has_shape()) ranks[i] = outputs[i].tensor_type().shape().dim_size();
  }
  return ranks;
}

onnx::FunctionProto definition_of(const onnx::NodeProto& node, int opset, const Graph& graph,
                                  const std::vector<EdgeId>& inputs) {
  const onnx::OpSchema* schema =
      find_schema(node.op_type(), opset, node.domain() == "ai.onnx" ? "" : node.domain());
  std::vector<onnx::TypeProto> types(inputs.size());
  for (size_t i = 0; i < types.size(); ++i) {
    if (inputs[i] != kNoEdge) write_edge(graph.edges[inputs[i]], Detail::kSizes, types[i]);
  }
  if (node.op_type() == "SequenceMap") assume_sequences(types);
  // A body may exist only for a later opset than the node's. It names the opset that its own nodes use.
  onnx::FunctionProto function;
  try {
    if (schema && schema->HasContextDependentFunction()) {
      const int version = std::max(opset, schema->context_dependent_function_opset_versions().front());
      if (schema->BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(node, types), function,
                                                version)) {
        for (auto& import : *function.mutable_opset_import()) {
          // ONNX relabels the body with the version that was asked for, whatever it was written in.
          if (import.domain() != node.domain()) continue;
          for (const int written : schema->context_dependent_function_opset_versions()) {
            if (written <= version)
              import.set_version(std::min(version, std::max(written, schema->since_version())));
          }
        }
        mend_types(node.op_type(), types, function);
        if (node.op_type() == "SequenceMap") admit_tensors(function);
        return function;
      }
    } else if (schema && schema->HasFunction()) {
      if (const auto* body =
              schema->GetFunction(std::max(opset, schema->function_opset_versions().front()))) {
        function = *body;
        mend_types(node.op_type(), types, function);
        return function;
      }
    }
  } catch (const std::exception& error) {
    reject(error);
  }
  refuse("ONNX defines no function body for it");
}

Graph function_body(const Graph& graph, const Node& node) {
  const onnx::NodeProto call = node_proto(node);
  return import_call(call, definition_of(call, node.opset, graph, node.inputs), {{"", newest_opset("")}});
}

}  // namespace keel::host
