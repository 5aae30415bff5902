#include <google/protobuf/io/coded_stream.h>

#include <keel/sdk/host_memory.hpp>

#include "model/limits.hpp"
#include "model/other_formats.hpp"
#include "model/protos.hpp"

namespace keel::host {
namespace {

Declaration declaration_from(const onnx::ValueInfoProto& info) {
  // Callers name inputs and outputs with C strings, so they would get an error or another value.
  if (const size_t zero = info.name().find('\0'); zero != std::string::npos)
    invalid_model("an input's or output's name has a zero byte after '", info.name().substr(0, zero), "'");
  Declaration declared{info.name(), type_from(info.type())};
  if (!info.type().tensor_type().has_shape()) return declared;
  declared.dims.emplace();
  for (const auto& dim : info.type().tensor_type().shape().dim()) {
    declared.dims->push_back(dim.has_dim_value() ? std::max<int64_t>(dim.dim_value(), -1) : -1);
    declared.dim_names.push_back(dim.dim_param());
  }
  if (declared.dims->size() > KEEL_MAX_RANK)
    refuse("'", info.name(), "' has more than ", KEEL_MAX_RANK, " dimensions");
  return declared;
}

Metadata metadata_from(const onnx::ModelProto& proto) {
  Metadata metadata{proto.producer_name(),      proto.producer_version(), proto.graph().name(),
                    proto.graph().doc_string(), proto.domain(),           proto.doc_string(),
                    proto.ir_version(),         proto.model_version(),    opsets_from(proto.opset_import())};
  for (const auto& entry : proto.metadata_props()) metadata.custom.emplace_back(entry.key(), entry.value());
  return metadata;
}

// The model's message without its weights, in an arena. A large one is in huge pages, since most of the time
// would otherwise go to page faults.
class Parsed {
 public:
  explicit Parsed(std::string_view bytes)
      : size_(std::min<size_t>(bytes.size() < (1 << 20) ? 1024 : 8 * bytes.size(), 256 << 20)),
        block_(memory_.allocate(size_), [this](void* block) { memory_.free(block, size_); }),
        arena_(static_cast<char*>(block_.get()), size_),
        proto_(*google::protobuf::Arena::Create<onnx::ModelProto>(&arena_)) {
    if (bytes.size() > INT32_MAX) refuse("more than 2 GiB of it are neither raw nor external tensor data");
    google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                  static_cast<int>(bytes.size()));
    stream.SetRecursionLimit(kDeepestMessage);
    if (!proto_.ParseFromCodedStream(&stream) || !stream.ConsumedEntireMessage())
      invalid_model("it is damaged, or not an ONNX model");
    if (!proto_.has_graph()) invalid_model("it has no graph, so it is truncated, or not an ONNX model");
  }

  const onnx::ModelProto& proto() const { return proto_; }

 private:
  sdk::HostAllocator memory_;
  size_t size_;
  std::shared_ptr<void> block_;
  google::protobuf::Arena arena_;
  onnx::ModelProto& proto_;
};

// Only a file that fails is taken for something else, since a model's bytes may match a signature by chance.
Parsed parse(const Source& source) {
  if (source.size() == 0) invalid_model("the file is empty");
  try {
    return Parsed(read_without_weights(source));
  } catch (const Error&) {
    if (const char* what = recognise_other_format(source))
      invalid_model("it is not an ONNX model, but ", what);
    throw;
  }
}

Model load(const std::shared_ptr<const Source>& source, std::optional<std::filesystem::path> folder) {
  const Parsed parsed = parse(*source);
  const onnx::ModelProto& proto = parsed.proto();
  check_expansion(proto);

  ModelFiles files(source, std::move(folder));
  std::map<std::string, EdgeId> initializers;
  Model model{.graph = import_graph(proto, files, initializers), .metadata = metadata_from(proto)};
  model.metadata.weight_files = files.locations();
  for (const auto& input : proto.graph().input()) {
    Declaration declared = declaration_from(input);
    const auto initializer = initializers.find(input.name());
    if (initializer == initializers.end()) {
      if (!declared.type) invalid_model("input '", input.name(), "' has no type that Keel knows");
      if (model.inputs.size() < model.graph.inputs.size() &&
          model.graph.edges[model.graph.inputs[model.inputs.size()]].name == input.name()) {
        model.inputs.push_back(std::move(declared));
      }
    } else if (proto.ir_version() >= 4 && declared.type) {
      // Before IR 4 every weight had to be listed as an input, which meant nothing.
      model.optional_inputs.push_back(std::move(declared));
      model.optional_edges.push_back(initializer->second);
    }
  }
  for (const auto& output : proto.graph().output()) model.outputs.push_back(declaration_from(output));
  return model;
}

}  // namespace

Model load_model(const std::filesystem::path& path) { return load(open_file(path), path.parent_path()); }
Model load_model(std::string_view bytes) { return load(open_memory(bytes), std::nullopt); }

}  // namespace keel::host
