#include "model/mend.hpp"

#include <onnx/defs/attr_proto_util.h>

#include <algorithm>
#include <optional>

#include "graph/graph.hpp"

namespace keel::host {
namespace {

// The body's `value` should have the element type of an input, or else int64.
struct MissingCast {
  const char* op_type;
  const char* value;
  std::optional<size_t> like_input;
};

constexpr MissingCast kMissingCasts[] = {{"Attention", "AttnBias", 0},
                                         {"Attention", "AttnBiasShort", 0},
                                         {"Attention", "MaskTri", 0},
                                         {"Attention", "PaddingMask4D", 0},
                                         {"Attention", "VAttentionInput", 0},
                                         {"CenterCropPad", "shape", std::nullopt},
                                         {"MeanVarianceNormalization", "Epsilon", 0},
                                         {"MeanVarianceNormalization", "Exponent", 0},
                                         {"RMSNormalization", "NormalizedT", 1}};

void insert_cast(onnx::FunctionProto& body, const std::string& value, int64_t dtype) {
  const std::string result = value + "_cast";
  int first_reader = body.node_size();
  for (int i = 0; i < body.node_size(); ++i) {
    for (std::string& input : *body.mutable_node(i)->mutable_input()) {
      if (input != value) continue;
      input = result;
      first_reader = std::min(first_reader, i);
    }
  }
  if (first_reader == body.node_size()) return;
  onnx::NodeProto& cast = *body.add_node();
  cast.set_op_type("Cast");
  cast.add_input(value);
  cast.add_output(result);
  *cast.add_attribute() = onnx::MakeAttribute("to", dtype);
  auto& nodes = *body.mutable_node();
  std::rotate(nodes.pointer_begin() + first_reader, nodes.pointer_end() - 1, nodes.pointer_end());
}

}  // namespace

void mend_types(const std::string& op_type, std::span<const onnx::TypeProto> inputs,
                onnx::FunctionProto& body) {
  for (const auto& [owner, value, like] : kMissingCasts) {
    if (op_type != owner || like.value_or(0) >= inputs.size()) continue;
    const int dtype = like ? inputs[*like].tensor_type().elem_type() : int{onnx::TensorProto::INT64};
    if (dtype != onnx::TensorProto::UNDEFINED) insert_cast(body, value, dtype);
  }
}

void assume_sequences(std::span<onnx::TypeProto> inputs) {
  for (onnx::TypeProto& input : inputs) input.mutable_sequence_type();
}

void admit_tensors(onnx::FunctionProto& sequence_map) {
  // The last node is a Loop. Its body reads one item of each input before the model's own nodes.
  onnx::GraphProto& body = *sequence_map.mutable_node()->rbegin()->mutable_attribute(0)->mutable_g();
  int input = 0;
  for (onnx::NodeProto& node : *body.mutable_node()) {
    if (node.op_type() != "SequenceAt" || input == sequence_map.input_size()) continue;
    if (++input == 1) continue;  // the first must be a sequence
    node.set_domain(kHostDomain);
    node.set_op_type(kItemOrWhole);
  }
}

}  // namespace keel::host
