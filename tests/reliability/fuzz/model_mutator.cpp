// Changes one field of a model, or adds a node, so that most mutants get past the parser and many reach a
// kernel.
#include <onnx/defs/schema.h>
#include <onnx/onnx_pb.h>

#include <random>

#include "target.hpp"

namespace {

using google::protobuf::RepeatedField;
using google::protobuf::RepeatedPtrField;

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t below(size_t count) { return random_() % count; }

  void change(onnx::ModelProto& model) {
    if (one_in(20) && model.opset_import_size() > 0) {
      pick(*model.mutable_opset_import()).set_version(static_cast<int64_t>(below(28)));
    } else if (one_in(3) && model.functions_size() > 0) {
      change(*pick(*model.mutable_functions()).mutable_node());
    } else {
      change(*model.mutable_graph());
    }
  }

 private:
  bool one_in(size_t count) { return below(count) == 0; }

  // An empty list gets an item first.
  template <class Item>
  Item& pick(RepeatedPtrField<Item>& items) {
    return items.empty() ? *items.Add() : items[static_cast<int>(below(items.size()))];
  }

  int64_t near(int64_t old) {
    constexpr int64_t kEdges[] = {INT64_MIN, INT32_MIN, 1 << 16,   1 << 25,   INT32_MAX,
                                  1LL << 32, 1LL << 44, 1LL << 50, 1LL << 62, INT64_MAX};
    if (one_in(6)) return kEdges[below(std::size(kEdges))];
    if (one_in(5)) return static_cast<int64_t>(below(70));
    return static_cast<int64_t>((one_in(2) ? static_cast<uint64_t>(old) : 0) + below(6) - 2);
  }

  float any_float() {
    constexpr float kEdges[] = {0, -1, 0.5F, 3, 1e-40F, 1e9F, -1e30F, 3e38F, INFINITY, NAN};
    return kEdges[below(std::size(kEdges))];
  }

  void change(RepeatedField<int64_t>& numbers) {
    if (numbers.empty() || one_in(8)) return numbers.Add(near(1));
    if (one_in(8)) return numbers.RemoveLast();
    int64_t& number = numbers[static_cast<int>(below(numbers.size()))];
    number = near(number);
  }

  void change(std::string& bytes) {
    if (bytes.empty()) return;
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), bytes.size(), bytes.size()));
  }

  // A new shape comes with as much data as it needs, or the loader alone would see it.
  void change(onnx::TensorProto& tensor) {
    const auto count = [&] {
      double product = 1;
      for (const int64_t dim : tensor.dims()) product *= static_cast<double>(dim);
      return product;
    };
    std::string& data = *tensor.mutable_raw_data();
    if (const double before = count(); one_in(3)) {
      change(*tensor.mutable_dims());
      const double bytes = before > 0 ? static_cast<double>(data.size()) / before * count() : 0;
      if (bytes >= 0 && bytes < 4096) data.resize(static_cast<size_t>(bytes));
    } else if (tensor.data_type() == onnx::TensorProto::INT64 && data.size() >= sizeof(int64_t)) {
      overwrite(data, near(2));
    } else if (tensor.data_type() == onnx::TensorProto::INT32 && data.size() >= sizeof(int32_t)) {
      overwrite(data, static_cast<int32_t>(near(2)));
    } else if (tensor.data_type() == onnx::TensorProto::FLOAT && data.size() >= sizeof(float)) {
      overwrite(data, any_float());
    } else {
      change(data);
    }
    if (data.empty()) tensor.clear_raw_data();
  }

  template <class T>
  void overwrite(std::string& data, T element) {
    std::memcpy(&data[below(data.size() / sizeof element) * sizeof element], &element, sizeof element);
  }

  void change(onnx::AttributeProto& attribute) {
    switch (attribute.type()) {
      case onnx::AttributeProto::INT:
        return attribute.set_i(near(attribute.i()));
      case onnx::AttributeProto::INTS:
        return change(*attribute.mutable_ints());
      case onnx::AttributeProto::FLOAT:
        return attribute.set_f(any_float());
      case onnx::AttributeProto::FLOATS:
        return attribute.add_floats(any_float());
      case onnx::AttributeProto::TENSOR:
        return change(*attribute.mutable_t());
      case onnx::AttributeProto::GRAPH:
        return change(*attribute.mutable_g());
      case onnx::AttributeProto::STRINGS:
        return change(pick(*attribute.mutable_strings()));
      default:
        return change(*attribute.mutable_s());
    }
  }

  void add_attribute(onnx::NodeProto& node) {
    const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op_type(), node.domain());
    if (!schema || schema->attributes().empty()) return;
    const auto& all = schema->attributes();
    add_attribute(node, std::next(all.begin(), static_cast<ptrdiff_t>(below(all.size())))->second);
  }

  void add_attribute(onnx::NodeProto& node, const onnx::OpSchema::Attribute& declared) {
    onnx::AttributeProto& attribute = *node.add_attribute() = declared.default_value;
    attribute.set_name(declared.name);
    attribute.set_type(declared.type);
    change(attribute);
  }

  // Puts an operator behind one of the node's outputs, to meet fusions and layouts in new company.
  void follow(onnx::NodeProto& node, const std::string& operand, onnx::NodeProto& added) {
    static const auto schemas = onnx::OpSchemaRegistry::get_all_schemas();
    constexpr const char* kUsual[] = {"Add",       "Mul",    "Relu",    "Sigmoid",
                                      "Transpose", "MatMul", "Softmax", "Flatten"};
    const onnx::OpSchema& schema = one_in(2)
                                       ? *onnx::OpSchemaRegistry::Schema(kUsual[below(std::size(kUsual))])
                                       : schemas[below(schemas.size())];
    added.set_op_type(schema.Name());
    added.set_domain(schema.domain());
    std::string& inner = pick(*node.mutable_output());
    added.add_output(std::exchange(inner, "v" + std::to_string(random_())));
    added.add_input(inner);
    const int inputs = schema.min_input() + (schema.max_input() > schema.min_input() && one_in(3));
    while (added.input_size() < inputs) added.add_input(one_in(3) ? inner : operand);
    for (const auto& [name, declared] : schema.attributes()) {
      if (declared.required) add_attribute(added, declared);
    }
  }

  void change(RepeatedPtrField<onnx::NodeProto>& nodes) {
    onnx::NodeProto& node = pick(nodes);
    onnx::NodeProto& other = pick(nodes);
    switch (below(14)) {
      case 0:
        pick(*node.mutable_input()) = std::string(pick(*other.mutable_input()));
        return;
      case 1:
        pick(*node.mutable_input()) = std::string(pick(*other.mutable_output()));
        return;
      case 2:
        return node.add_input(std::string(pick(*other.mutable_input())));
      case 3:
        return pick(*(one_in(3) ? node.mutable_output() : node.mutable_input())).clear();
      case 4:
        return node.add_output("more" + std::to_string(node.output_size()));
      case 5:
      case 6:
        return add_attribute(node);
      case 7:
      case 8:
        return follow(node, pick(*other.mutable_input()), *nodes.Add());
      default:
        return node.attribute().empty() ? add_attribute(node) : change(pick(*node.mutable_attribute()));
    }
  }

  void change(onnx::TypeProto::Tensor& type) {
    auto& dims = *type.mutable_shape()->mutable_dim();
    if (one_in(6)) return dims.Add()->set_dim_value(near(2));
    if (one_in(6) && !dims.empty()) return dims.RemoveLast();
    auto& dim = pick(dims);
    one_in(4) ? dim.set_dim_param("n") : dim.set_dim_value(near(dim.dim_value()));
  }

  void change(onnx::GraphProto& graph) {
    if (one_in(4) && graph.initializer_size() > 0) return change(pick(*graph.mutable_initializer()));
    if (one_in(2) || graph.input().empty()) return change(*graph.mutable_node());
    auto& type = *pick(*graph.mutable_input()).mutable_type()->mutable_tensor_type();
    if (!one_in(5)) return change(type);
    // Most operators want their inputs of one type.
    const int32_t before = type.elem_type(), after = static_cast<int32_t>(below(27));
    for (onnx::ValueInfoProto& input : *graph.mutable_input()) {
      if (input.type().tensor_type().elem_type() == before)
        input.mutable_type()->mutable_tensor_type()->set_elem_type(after);
    }
  }

  std::minstd_rand random_;
};

}  // namespace

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  Mutator mutator(seed);
  onnx::ModelProto model;
  if (mutator.below(5) > 0 && model.ParseFromArray(data, static_cast<int>(size))) {
    mutator.change(model);
    if (model.SerializeToArray(data, static_cast<int>(max_size))) return model.ByteSizeLong();
  }
  return LLVMFuzzerMutate(data, size, max_size);
}
