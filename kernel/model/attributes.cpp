// Types, attributes and nodes, from and to ONNX's messages.
#include "model/protos.hpp"

namespace keel::host {
namespace {

// A tree ensemble has lists of a million entries, so each is copied once, into one block.
template <class T>
void add_list(Attributes& attributes, const std::string& name, const google::protobuf::RepeatedField<T>& list,
              int32_t type) {
  const auto kept = std::make_shared<std::pair<std::string, std::vector<T>>>(name, std::vector<T>());
  kept->second.assign(list.data(), list.data() + list.size());
  attributes.adopt({kept->first.c_str(), kept->second.data(), kept->second.size(), type}, kept);
}

void add_strings(Attributes& attributes, const std::string& name,
                 const google::protobuf::RepeatedPtrField<std::string>& list) {
  const auto kept = std::make_shared<std::pair<std::string, std::vector<keel_string>>>();
  auto& [characters, strings] = *kept;
  characters.append(name).push_back('\0');
  for (const std::string& string : list) characters += string;
  const char* next = characters.data() + name.size() + 1;
  strings.reserve(list.size());
  for (const std::string& string : list)
    strings.push_back({std::exchange(next, next + string.size()), string.size()});
  attributes.adopt({characters.c_str(), strings.data(), strings.size(), KEEL_ATTRIBUTE_STRINGS}, kept);
}

}  // namespace

Type type_from(const onnx::TypeProto& proto) {
  const auto container = [](keel_kind kind, keel_dtype keys, const onnx::TypeProto& item) -> Type {
    const Type inner = type_from(item);
    return inner ? intern(keel_type{kind, keys, inner}) : nullptr;
  };
  if (proto.has_sequence_type()) return container(KEEL_SEQUENCE, 0, proto.sequence_type().elem_type());
  if (proto.has_optional_type()) return container(KEEL_OPTIONAL, 0, proto.optional_type().elem_type());
  if (proto.has_map_type())
    return container(KEEL_MAP, proto.map_type().key_type(), proto.map_type().value_type());
  const int dtype = proto.tensor_type().elem_type();
  return dtype == 0 ? nullptr : tensor_type(static_cast<DType>(dtype));
}

void write_type(Type type, onnx::TypeProto& proto) {
  switch (type->kind) {
    case KEEL_SEQUENCE:
      return write_type(type->item, *proto.mutable_sequence_type()->mutable_elem_type());
    case KEEL_OPTIONAL:
      return write_type(type->item, *proto.mutable_optional_type()->mutable_elem_type());
    case KEEL_MAP:
      proto.mutable_map_type()->set_key_type(type->dtype);
      return write_type(type->item, *proto.mutable_map_type()->mutable_value_type());
    default:
      proto.mutable_tensor_type()->set_elem_type(type->dtype);
  }
}

void add_attribute(Attributes& attributes, const std::string& name, const onnx::AttributeProto& proto,
                   ModelFiles* files) {
  switch (proto.type()) {
    case onnx::AttributeProto::FLOAT:
      attributes.set_float(name, proto.f());
      break;
    case onnx::AttributeProto::INT:
      attributes.set_int(name, proto.i());
      break;
    case onnx::AttributeProto::STRING:
      attributes.set_string(name, proto.s());
      break;
    case onnx::AttributeProto::TENSOR:
      attributes.set_tensor(name, weight_from(proto.t(), files)->load()->raw);
      break;
    case onnx::AttributeProto::FLOATS:
      add_list(attributes, name, proto.floats(), KEEL_ATTRIBUTE_FLOATS);
      break;
    case onnx::AttributeProto::INTS:
      add_list(attributes, name, proto.ints(), KEEL_ATTRIBUTE_INTS);
      break;
    case onnx::AttributeProto::STRINGS:
      add_strings(attributes, name, proto.strings());
      break;
    case onnx::AttributeProto::TYPE_PROTO:
      attributes.set(
          {name.c_str(), given(type_from(proto.tp()), "a type attribute"), 1, KEEL_ATTRIBUTE_TYPE});
      break;
    default:
      refuse("attribute '", name, "' is of a type that Keel does not read (", static_cast<int>(proto.type()),
             ")");
  }
}

onnx::AttributeProto attribute_proto(const keel_attribute& attribute) {
  const sdk::Attributes read({&attribute, 1});
  const char* name = attribute.name;
  onnx::AttributeProto out;
  out.set_name(name);
  out.set_type(static_cast<onnx::AttributeProto::AttributeType>(attribute.type));
  if (attribute.type == KEEL_ATTRIBUTE_FLOAT) out.set_f(read.get_float(name));
  if (attribute.type == KEEL_ATTRIBUTE_INT) out.set_i(read.get_int(name));
  if (attribute.type == KEEL_ATTRIBUTE_STRING) out.set_s(std::string(read.get_string(name)));
  if (attribute.type == KEEL_ATTRIBUTE_TENSOR) write_tensor(read.get_tensor(name), *out.mutable_t());
  if (attribute.type == KEEL_ATTRIBUTE_TYPE) write_type(read.get_type(name), *out.mutable_tp());
  if (attribute.type == KEEL_ATTRIBUTE_FLOATS)
    out.mutable_floats()->Add(read.get_floats(name).begin(), read.get_floats(name).end());
  if (attribute.type == KEEL_ATTRIBUTE_INTS)
    out.mutable_ints()->Add(read.get_ints(name).begin(), read.get_ints(name).end());
  if (attribute.type != KEEL_ATTRIBUTE_STRINGS) return out;
  for (const keel_string& string : read.get_strings(name)) out.add_strings(std::string(sdk::text_of(string)));
  return out;
}

onnx::NodeProto node_proto(const Node& node, size_t most_entries) {
  onnx::NodeProto proto;
  proto.set_name(node.name);
  proto.set_domain(node.domain);
  proto.set_op_type(node.op_type);
  for (size_t i = 0; i < node.inputs.size(); ++i)
    proto.add_input(node.inputs[i] == kNoEdge ? "" : text("i", i));
  for (size_t i = 0; i < node.outputs.size(); ++i)
    proto.add_output(node.outputs[i] == kNoEdge ? "" : text("o", i));
  for (keel_attribute attribute : node.attributes.attributes()) {
    attribute.count = std::min(attribute.count, most_entries);
    *proto.add_attribute() = attribute_proto(attribute);
  }
  return proto;
}

Opsets opsets_from(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports) {
  Opsets opsets;
  for (const auto& import : imports) {
    opsets[import.domain() == "ai.onnx" ? "" : import.domain()] =
        static_cast<int>(std::clamp<int64_t>(import.version(), 0, INT32_MAX));
  }
  return opsets;
}

}  // namespace keel::host
