// Conv and ConvTranspose, and com.microsoft's FusedConv.
#include <keel/sdk/schema.hpp>
#include <optional>

#include "conv/gate.hpp"
#include "conv/kernels.hpp"
#include "conv/weights.hpp"

namespace keel::cpu {
namespace {

using enum ConvRule::Port;
constexpr size_t kGate = kResidual + 1;

class Convolution {
 public:
  Convolution(const ConvRule& rule, std::optional<PackedWeights> packed, Activation activation,
              bool planar_input)
      : rule_(rule), packed_(std::move(packed)), activation_(activation), planar_input_(planar_input) {}

  struct Plan {
    ConvShape shape;  // of one image, if each has a gate of its own
    int64_t calls;
    const ConvAlgorithm* algorithm;
    size_t scratch, gate_scratch;  // after the weights, if they are packed at each run
  };

  Plan prepare(Shapes& shapes) const {
    const Ints weights = packed_ ? Ints(packed_->dims) : shapes.input(kWeights).dims();
    Plan plan{rule_.prepare(shapes, weights, planar_input_), 1};
    ConvShape& shape = plan.shape;
    if (shape.output_pixels() == 0 || shape.outputs == 0) return {};
    if (shapes.input(kResidual)) shapes.output(0).may_overwrite(kResidual);
    const auto add_floats = [&](int64_t floats) { return shapes.add_workspace(floats * sizeof(float)); };
    plan.algorithm = packed_ ? packed_->algorithm : &algorithm_for(rule_, shape, false);
    if (!packed_) add_floats(plan.algorithm->packed_floats(shape));
    if (const Tensor gate = shapes.input(kGate)) {
      require(gate.count() == shape.batch * shape.inputs, "cannot multiply ", shapes.input(kInput).dims(),
              " by ", gate.dims(), " (channels last)");
      std::swap(plan.calls, shape.batch);
      plan.gate_scratch = add_floats(gate_scratch_floats(shape, shapes.thread_count()));
    }
    plan.scratch = add_floats(plan.algorithm->workspace_floats(shape, shapes.thread_count()));
    return plan;
  }

  void run(const Plan& plan, Frame& frame) const {
    const ConvShape& shape = plan.shape;
    if (!packed_) {
      plan.algorithm->pack(shape, frame.input(kWeights).data<float>(), frame.workspace<float>(),
                           frame.threads());
    }
    for (int64_t image = 0; image < plan.calls; ++image) {
      const auto part = [&](Tensor tensor, int64_t floats) {
        return tensor ? tensor.data<float>() + image * floats : nullptr;
      };
      plan.algorithm->run(
          shape,
          {.input = part(frame.input(kInput), shape.window.input_size() * shape.inputs),
           .packed = packed_ ? packed_->memory->data<float>() : frame.workspace<float>(),
           .bias = packed_ && packed_->folded_bias ? packed_->folded_bias : frame.input(kBias).data<float>(),
           .residual = part(frame.input(kResidual), shape.output_pixels() * shape.outputs),
           .activation = activation_,
           .output = part(frame.output(0), shape.output_pixels() * shape.outputs),
           .workspace = frame.workspace<float>(plan.scratch),
           .gate = part(frame.input(kGate), shape.inputs),
           .gate_scratch = frame.workspace<float>(plan.gate_scratch)},
          frame.threads());
    }
  }

 private:
  ConvRule rule_;
  std::optional<PackedWeights> packed_;
  Activation activation_;
  bool planar_input_;
};

void create(Setup& node) { create_lone_convolution(node, kChannelsLast); }

void infer_fused(const Node& node, OutputTypes& outputs) {
  const DType real =
      check_schema(node, {{"X"}, {"W"}, {"B", FormalInput::kOptional}, {"Z", FormalInput::kOptional}},
                   {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides", "activation",
                    "activation_params"});
  stated_activation(node);
  const Edge x = node.input(kInput), weights = node.input(kWeights);
  if (weights.rank() < 3) return outputs.set(0, real);
  Dims dims = Dims::filled(weights.rank(), -1);
  const auto has_sizes = [](Edge edge) { return std::ranges::min(edge.dims().subspan(2)) > 0; };
  if (x.rank() == weights.rank() && has_sizes(x) && has_sizes(weights)) {
    const Dims sizes = ConvRule(node).window(x.dims().subspan(2), weights.dims()).output_dims();
    std::ranges::copy(sizes, dims.begin() + 2);
  }
  dims[0] = dim_or_unknown(x, 0);
  dims[1] = weights.dims()[0];
  outputs.set(0, real, dims);
}

const Registration kConv({"Conv", kFloat32Only}, create, ConvRule::check);
const Registration kConvTranspose({"ConvTranspose", kFloat32Only}, create, ConvRule::check);
const Registration kFusedConv({"FusedConv", kFloat32Only, kMicrosoft}, create, ConvRule::check, infer_fused);

}  // namespace

bool reads_planar(const ChannelsLast& layout, const ConvPattern& pattern) {
  const Node node = pattern.nodes[0];
  const ConvRule rule(node);
  return ConvRule::has_constant_weights(node) && !rule.transposed() &&
         rule.filter(node.input(kWeights).dims()).is_thin() && layout.produced_rank(pattern.input) == 0;
}

void add_convolution(ChannelsLast& layout, const ConvPattern& pattern) {
  if (pattern.mean || !pattern.earlier.empty()) return add_separable(layout, pattern);
  const Node node = pattern.nodes[0];
  const Edge input = pattern.input;
  const ConvRule rule(node);
  std::optional<PackedWeights> packed;
  if (ConvRule::has_constant_weights(node)) packed.emplace(layout.builder(), rule, pattern);
  const bool planar_input = reads_planar(layout, pattern);

  const std::string name =
      packed ? text(node.op_type(), " (", packed->algorithm->name(), ")") : text(node.op_type());
  Setup setup(layout.builder(), name, pattern.nodes);
  setup.add_input(planar_input ? layout.read_planar(input) : layout.read(input));
  setup.add_input(packed ? KEEL_NO_EDGE : layout.read_planar(node.input(kWeights)));
  setup.add_input(packed && packed->folded_bias ? KEEL_NO_EDGE : layout.read_planar(node.input(kBias)));
  layout.finish_ports(setup, pattern);
  if (pattern.gate) setup.add_input(layout.read(pattern.gate));
  setup.create<Convolution>(rule, std::move(packed), pattern.activation, planar_input);
}

}  // namespace keel::cpu
