// Tensors and containers, from and to ONNX's messages.
// clang-format off: the first header defines a macro that the second needs
#include <onnx/onnx_pb.h>
#include <onnx/onnx-data.pb.h>
// clang-format on

#include <bit>
#include <charconv>
#include <cstring>

#include "model/limits.hpp"
#include "model/other_formats.hpp"
#include "model/protos.hpp"
#include "values/bools.hpp"

namespace keel::host {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX stores raw data little-endian");

void require_length(const Weight& weight, uint64_t bytes) {
  if (bytes == weight.bytes()) return;
  invalid_model(weight.dtype, weight.dims, " needs ", weight.bytes(), " bytes of data, but has ", bytes);
}

// The typed fields widen narrow elements (or bytes of packed ones) to their own width.
template <class Field>
void copy_field(const Field& field, size_t width, Weight& weight) {
  require_length(weight, field.size() * width);
  weight.value = make_heap_tensor(weight.dtype, weight.dims);
  char* next = weight.value->tensor().data<char>();
  for (const auto element : field) std::memcpy(std::exchange(next, next + width), &element, width);
}

void read_fields(const onnx::TensorProto& proto, Weight& weight) {
  switch (weight.dtype) {
    case DType::kFloat32:
    case DType::kComplex64:
      return copy_field(proto.float_data(), 4, weight);
    case DType::kFloat64:
    case DType::kComplex128:
      return copy_field(proto.double_data(), 8, weight);
    case DType::kInt64:
      return copy_field(proto.int64_data(), 8, weight);
    case DType::kUint32:
    case DType::kUint64:
      return copy_field(proto.uint64_data(), sdk::size_of(weight.dtype), weight);
    case DType::kString: {
      if (proto.string_data_size() != sdk::product(weight.dims)) {
        invalid_model(weight.dtype, weight.dims, " has ", proto.string_data_size(), " strings");
      }
      std::vector<keel_string> strings;
      for (const std::string& string : proto.string_data()) strings.push_back({string.data(), string.size()});
      weight.value = copy_to_heap(weight.dtype, weight.dims, strings.data());
      return;
    }
    default:
      return copy_field(proto.int32_data(), std::max<size_t>(sdk::size_of(weight.dtype), 1), weight);
  }
}

void locate(const onnx::TensorProto& proto, ModelFiles* files, Weight& weight) {
  std::map<std::string, std::string> entries;
  for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
  const auto number = [&](const std::string& key, uint64_t value) {
    if (!entries.contains(key)) return value;
    const std::string& digits = entries[key];
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc() || end != digits.data() + digits.size())
      invalid_model("its ", key, " is '", digits, "'");
    return value;
  };
  if (!files || entries["location"].empty())
    invalid_model("its data is external, but there is no file for it");
  require_length(weight, number("length", weight.bytes()));
  weight.source = files->open(entries["location"]);
  weight.offset = number("offset", 0);
  const uint64_t size = weight.source->size();
  if (weight.offset > size || weight.bytes() > size - weight.offset || is_lfs_pointer(*weight.source)) {
    if (const char* what = recognise_other_format(*weight.source))
      invalid_model("its data should be in '", entries["location"], "', which is ", what);
    invalid_model("its data ends past the end of '", entries["location"],
                  "': that file is truncated, or not this model's");
  }
}

ValueRef value_from(const onnx::TensorProto& proto) { return weight_from(proto, nullptr)->load(); }
ValueRef value_from(const onnx::MapProto& proto);
ValueRef value_from(const onnx::OptionalProto& proto);

ValueRef value_from(const onnx::SequenceProto& proto) {
  std::vector<ValueRef> items;
  for (const auto& item : proto.tensor_values()) items.push_back(value_from(item));
  for (const auto& item : proto.sequence_values()) items.push_back(value_from(item));
  for (const auto& item : proto.map_values()) items.push_back(value_from(item));
  for (const auto& item : proto.optional_values()) items.push_back(value_from(item));
  return make_container(KEEL_SEQUENCE, std::move(items));
}

ValueRef value_from(const onnx::OptionalProto& proto) {
  std::vector<ValueRef> items;
  if (proto.has_tensor_value()) items.push_back(value_from(proto.tensor_value()));
  if (proto.has_sequence_value()) items.push_back(value_from(proto.sequence_value()));
  if (proto.has_map_value()) items.push_back(value_from(proto.map_value()));
  return make_container(KEEL_OPTIONAL, std::move(items));
}

// The message holds one tensor for each of a map's values; the host holds one for all.
ValueRef value_from(const onnx::MapProto& proto) {
  onnx::TensorProto keys;
  keys.set_data_type(proto.key_type() == KEEL_STRING ? KEEL_STRING : KEEL_INT64);
  keys.add_dims(proto.keys_size() + proto.string_keys_size());
  *keys.mutable_int64_data() = proto.keys();
  *keys.mutable_string_data() = proto.string_keys();
  const ValueRef values = value_from(proto.values());
  DType dtype = DType::kFloat32;
  std::string bytes;
  for (const ValueRef& item : values->items) {
    const sdk::Tensor tensor = item->tensor();
    require(item->is_tensor() && tensor.count() == 1 && sdk::size_of(tensor.dtype()) > 0 &&
                (bytes.empty() || tensor.dtype() == dtype),
            "a map's values must be single elements of one type");
    dtype = tensor.dtype();
    bytes.append(tensor.data<char>(), tensor.bytes());
  }
  return make_container(
      KEEL_MAP, {value_from(keys), copy_to_heap(dtype, Dims{std::ssize(values->items)}, bytes.data())});
}

void write(const keel_value& value, onnx::TensorProto& proto) {
  require(value.space() == kHost, "the value is on ", name_of(value.space()), "; copy it to the host first");
  write_tensor(value.tensor(), proto);
}

void write(const keel_value& map, onnx::MapProto& proto) {
  const sdk::Tensor keys = map.items[0]->tensor();
  const sdk::Tensor values = map.items[1]->tensor();
  require(map.items[0]->space() == kHost && map.items[1]->space() == kHost, "the map is not in host memory");
  proto.set_key_type(static_cast<int>(keys.dtype()));
  proto.mutable_values()->set_elem_type(onnx::SequenceProto::TENSOR);
  for (int64_t i = 0; i < keys.count(); ++i) {
    if (keys.dtype() == DType::kString) {
      proto.add_string_keys(std::string(sdk::text_of(keys.data<keel_string>()[i])));
    } else {
      proto.add_keys(keys.int_at(i));
    }
    const keel_tensor one =
        sdk::describe(values.dtype(), {}, values.data<char>() + i * sdk::size_of(values.dtype()));
    write_tensor(&one, *proto.mutable_values()->add_tensor_values());
  }
}

void write(const keel_value& value, onnx::OptionalProto& proto);

void write(const keel_value& value, onnx::SequenceProto& proto) {
  proto.set_elem_type(onnx::SequenceProto::TENSOR);
  for (const ValueRef& item : value.items) {
    if (item->raw.kind == KEEL_TENSOR) write(*item, *proto.add_tensor_values());
    if (item->raw.kind == KEEL_SEQUENCE) write(*item, *proto.add_sequence_values());
    if (item->raw.kind == KEEL_MAP) write(*item, *proto.add_map_values());
    if (item->raw.kind == KEEL_OPTIONAL) write(*item, *proto.add_optional_values());
  }
  if (proto.sequence_values_size() > 0) proto.set_elem_type(onnx::SequenceProto::SEQUENCE);
  if (proto.map_values_size() > 0) proto.set_elem_type(onnx::SequenceProto::MAP);
  if (proto.optional_values_size() > 0) proto.set_elem_type(onnx::SequenceProto::OPTIONAL);
}

void write(const keel_value& value, onnx::OptionalProto& proto) {
  for (const ValueRef& item : value.items) {
    if (item->raw.kind == KEEL_TENSOR) write(*item, *proto.mutable_tensor_value());
    if (item->raw.kind == KEEL_SEQUENCE) write(*item, *proto.mutable_sequence_value());
    if (item->raw.kind == KEEL_MAP) write(*item, *proto.mutable_map_value());
  }
  proto.set_elem_type(proto.has_tensor_value()     ? onnx::OptionalProto::TENSOR
                      : proto.has_sequence_value() ? onnx::OptionalProto::SEQUENCE
                      : proto.has_map_value()      ? onnx::OptionalProto::MAP
                                                   : onnx::OptionalProto::UNDEFINED);
}

// Calls `visit` with an empty message for this kind of value.
template <class Visit>
auto with_message(keel_kind kind, const Visit& visit) {
  if (kind == KEEL_SEQUENCE) return visit(onnx::SequenceProto());
  if (kind == KEEL_MAP) return visit(onnx::MapProto());
  if (kind == KEEL_OPTIONAL) return visit(onnx::OptionalProto());
  return visit(onnx::TensorProto());
}

}  // namespace

std::shared_ptr<Weight> weight_from(const onnx::TensorProto& proto, ModelFiles* files) {
  return explained(
      [&] { return text("tensor '", proto.name(), "'"); },
      [&] {
        auto weight = std::make_shared<Weight>(
            Weight{static_cast<DType>(proto.data_type()), {proto.dims().begin(), proto.dims().end()}});
        checked_bytes(weight->dtype, weight->dims);
        if (weight->dtype != DType::kString && proto.data_location() == onnx::TensorProto::EXTERNAL) {
          locate(proto, files, *weight);
        } else if (weight->dtype != DType::kString && !proto.raw_data().empty()) {
          require_length(*weight, proto.raw_data().size());
          weight->value = copy_to_heap(weight->dtype, weight->dims, proto.raw_data().data());
        } else {
          read_fields(proto, *weight);
        }
        if (weight->dtype == DType::kBool && weight->value)
          make_bools(weight->value->raw.data, weight->bytes());
        return weight;
      });
}

std::shared_ptr<Weight> weight_from(const onnx::SparseTensorProto& proto, ModelFiles* files) {
  const ValueRef values = weight_from(proto.values(), files)->load();
  const ValueRef indices = weight_from(proto.indices(), files)->load();
  const std::vector<int64_t> dims(proto.dims().begin(), proto.dims().end());
  if (checked_bytes(values->tensor().dtype(), dims) > kMostSparseBytes)
    invalid_model("a sparse tensor expands to more than ", kMostSparseBytes >> 20, " MiB");
  const ValueRef dense = make_heap_tensor(values->tensor().dtype(), dims);
  const sdk::Tensor tensor = dense->tensor();
  std::memset(tensor.data(), 0, tensor.bytes());
  // Indices are either flat, or one for each axis.
  const int64_t count = values->tensor().count();
  const Dims extents = indices->raw.rank == 1 ? Dims{tensor.count()} : Dims(dims);
  const size_t width = sdk::size_of(tensor.dtype());
  if (width == 0 || indices->tensor().count() != count * std::ssize(extents))
    invalid_model("a sparse tensor is malformed");
  for (int64_t i = 0, next = 0; i < count; ++i) {
    int64_t place = 0;
    for (const int64_t extent : extents) {
      const int64_t index = indices->tensor().int_at(next++);
      if (index < 0 || index >= extent)
        invalid_model("a sparse tensor has the index ", index, " out of range");
      place = place * extent + index;
    }
    std::memcpy(tensor.data<char>() + place * width, values->tensor().data<char>() + i * width, width);
  }
  if (tensor.dtype() == DType::kString) dense->copy_text();
  return Weight::of(dense);
}

void write_tensor(sdk::Tensor tensor, onnx::TensorProto& proto) {
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  proto.mutable_dims()->Add(tensor.dims().begin(), tensor.dims().end());
  if (tensor.dtype() != DType::kString)
    return proto.set_raw_data(std::string(tensor.data<char>(), tensor.bytes()));
  for (const keel_string& string : tensor.span<keel_string>())
    proto.add_string_data(std::string(sdk::text_of(string)));
}

ValueRef value_from_proto(std::string_view bytes, keel_kind kind) {
  return with_message(kind, [&](auto proto) {
    require(bytes.size() <= INT32_MAX && proto.ParseFromString(bytes), "the bytes are not an ONNX ",
            name_of_kind(kind));
    return value_from(proto);
  });
}

std::string value_to_proto(const keel_value& value, const std::string& name) {
  return with_message(value.raw.kind, [&](auto proto) {
    proto.set_name(name);
    write(value, proto);
    require(proto.ByteSizeLong() <= INT32_MAX, "the value is larger than the 2 GiB that a message can hold");
    return proto.SerializeAsString();
  });
}

}  // namespace keel::host
