// The CUDA provider: its options, its three duties, and the order of its fusions.
#include "device/memory.hpp"
#include "device/queues.hpp"
#include "layers/tiles.hpp"

namespace keel::cuda {
namespace {

thread_local const Device* creating_for = nullptr;

Precision precision_named(const std::string& name) {
  if (name == "tf32") return Precision::kTf32;
  if (name == "fp16") return Precision::kFloat16;
  require(name == "model", "option 'precision' is '", name, "', but must be model, tf32 or fp16");
  return Precision::kModel;
}

void check_edge(Edge edge) {
  if (!edge) return;
  if (!kDeviceTypes.contains(edge.dtype()))
    refuse(edge.is_tensor() ? name_of(edge.dtype()) : "a container", " is not supported");
  if (edge.rank() > kMaxRank) refuse("more than ", kMaxRank, " dimensions are not supported");
}

class CudaProvider final : public Provider {
 public:
  CudaProvider(const keel_host* host, Options& options)
      : Provider(host, make_space("cuda", static_cast<int>(options.get_int("device", 0, 0, 1023)))),
        device_{.precision = precision_named(options.get_string("precision", "model")),
                .warpgroup_attention = options.get_bool("warpgroup_attention", false),
                .tile_form = Tiling::form_named(options.get_string("tiles", "auto"))},
        graphs_(options.get_bool("graphs", true)) {}

  static void list_devices(const ReportDevice& report) {
    int number = 0;
    for (const std::string& name : device_names()) report(make_space("cuda", number++), name);
  }

  void start() override { device_.gpu = &Gpu::open(space().device); }

  void claim(const Graph& graph, const Node& node) override {
    Provider::claim(graph, node);
    for (size_t i = 0; i < node.input_count(); ++i) check_edge(node.input(i));
    for (size_t i = 0; i < node.output_count(); ++i) check_edge(node.output(i));
  }

  void create_kernels(Builder& builder) override {
    creating_for = &device_;
    if (builder.may_fuse()) {
      // A larger pattern gets its nodes before a smaller one does.
      for (const auto pass :
           {fuse_attention, fuse_lookups, fuse_layer_norms, fuse_convolutions, fuse_products, fuse_chains})
        pass(builder);
    }
    Provider::create_kernels(builder);
  }

  Allocator* get_allocator() override { return &memory_; }
  DataTransfer* get_data_transfer() override { return &transfer_; }
  Streams* get_streams() override { return &queues_; }

  void* create_context() override {
    Lane* spare = device_.gpu->lanes.take();
    return spare ? spare : new Lane;
  }
  void destroy_context(void* context) noexcept override {
    device_.gpu->lanes.put(static_cast<Lane*>(context));
  }

  const void* get_extension(std::string_view name) noexcept override {
    return graphs_ && name == KEEL_EXT_REPLAY ? queues_.replay() : nullptr;
  }

 private:
  Device device_;
  bool graphs_;
  Queues queues_{host(), device_};
  DeviceMemory memory_{device_, queues_};
  Transfer transfer_{host(), device_, space()};
};

}  // namespace

const Device& Device::current() { return *creating_for; }

}  // namespace keel::cuda

KEEL_PLUGIN(keel::cuda::CudaProvider, "cuda", KEEL_VERSION, "Runs ONNX operators on NVIDIA GPUs")
