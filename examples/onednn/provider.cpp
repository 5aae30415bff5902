// A provider that hands whole regions to oneDNN. Each is one kernel, within which oneDNN's layouts hold.
#include <keel/sdk/host_memory.hpp>
#include <keel/sdk/regions.hpp>

#include "layers.hpp"

namespace onednn {
namespace {

class RegionKernel {
 public:
  RegionKernel(const sdk::Region& region, const dnnl::engine& engine)
      : engine_(engine), threads_(region.threads()), layers_(make_layers(region, engine)) {
    for (size_t port = 0; port < region.inputs().size(); ++port) {
      // Any other is the target of a Reshape, whose result the host has worked out already.
      const sdk::Edge edge = region.inputs()[port];
      if (edge.dtype() == sdk::DType::kFloat32) inputs_.push_back({port, edge.id(), nominal_dims(edge)});
    }
    for (const sdk::Edge edge : region.outputs()) outputs_.push_back(edge.id());
    // Whatever oneDNN cannot do must show now, while another provider can still take the region.
    record(inputs_, [](size_t /*port*/, const Dims& /*dims*/) {});
  }

  Plan prepare(sdk::Shapes& shapes) const {
    describe_for(threads_);
    std::vector<Input> inputs = inputs_;
    for (Input& input : inputs) {
      const sdk::Tensor given = shapes.input(input.port);
      input.dims[0] = given.dim(0);
      sdk::require(sdk::same(given.dims(), input.dims), "the region was compiled for ", input.dims);
    }
    Plan plan = record(inputs, [&](size_t port, const Dims& dims) { shapes.output(port).set(dims); });
    shapes.add_workspace(plan.place_temporaries());
    return plan;
  }

  void run(const Plan& plan, sdk::Frame& frame) const { plan.run(&frame, frame.workspace<char>()); }

 private:
  struct Input {
    size_t port;
    uint32_t edge;
    Dims dims;
  };

  Plan record(const std::vector<Input>& inputs,
              const std::function<void(size_t, const Dims&)>& state_output) const {
    Plan plan(engine_, threads_);
    std::map<uint32_t, Array> values;
    for (const Input& input : inputs) values[input.edge] = plan.input(input.port, input.dims);
    for (const Layer& layer : layers_) {
      std::vector<Array> operands;
      Dims dims = layer.output_dims;
      dims[0] = INT64_MAX;
      for (const uint32_t edge : layer.inputs)
        dims[0] = std::min(dims[0], operands.emplace_back(values.at(edge)).desc.get_dims()[0]);
      Array result = dims[0] == 0 ? plan.temporary(plain(dims)) : layer.record(plan, operands, dims);
      if (const Dims made = result.desc.get_dims(); made != dims)
        result = {plain(dims), plan.convert(result, plain(made)).buffer};
      values[layer.output] = result;
    }
    for (size_t port = 0; port < outputs_.size(); ++port) {
      const Array& result = values.at(outputs_[port]);
      const Dims dims = result.desc.get_dims();
      state_output(port, dims);
      if (dims[0] > 0) plan.copy(result, plan.output(port, dims));
    }
    return plan;
  }

  dnnl::engine engine_;
  sdk::Threads threads_;
  std::vector<Layer> layers_;
  std::vector<Input> inputs_;
  std::vector<uint32_t> outputs_;
};

class Provider final : public sdk::Compiler<sdk::HostProvider> {
 public:
  using Compiler::Compiler;

  void start() override { engine_ = dnnl::engine(dnnl::engine::kind::cpu, 0); }
  void claim(const sdk::Graph& graph, const sdk::Node& node) override { check_node(graph, node); }
  void compile(sdk::Region& region) override {
    describe_for(region.threads());
    region.kernel("oneDNN").create<RegionKernel>(region, engine_);
  }

 private:
  dnnl::engine engine_;
};

}  // namespace
}  // namespace onednn

KEEL_PLUGIN(onednn::Provider, "onednn", "1.0", "Regions of convolutional networks, on oneDNN")
