// Convolution, channels-last.
#include <cstring>
#include <optional>

#include "layers/layer.hpp"
#include "layers/unfolding.hpp"
#include "libraries/cudnn.hpp"
#include "operators/channels_last.hpp"

namespace keel::cuda {
namespace {

using enum ConvRule::Port;

// Constant weights on the device, channels-last, with the pattern's scale and shift folded in.
struct PackedWeights {
  PackedWeights(const Builder& builder, const ConvRule& rule, const ConvPattern& pattern) {
    const Node node = pattern.nodes[0];
    const Value constant = builder.constant(node.input(kWeights));
    const Tensor given = constant.tensor();
    dims = given.dims();
    const ConvShape shape = rule.filter(dims);
    const size_t unit = size_of(given.dtype());
    const int64_t inputs = shape.group_inputs(), taps = shape.window.taps();
    std::vector<char> packed(given.bytes());
    for (int64_t i = 0; i < given.count(); ++i) {
      const int64_t input = i % inputs, tap = i / inputs % taps, output = i / inputs / taps;
      std::memcpy(&packed[i * unit], given.data<char>() + ((output * inputs + input) * taps + tap) * unit,
                  unit);
    }
    if (!pattern.scale.empty()) {
      rule.scale_weights(shape, pattern.scale.data(), reinterpret_cast<float*>(packed.data()));
      const std::vector<float> folded = pattern.folded_bias(builder);
      bias = uploaded(builder, folded.data(), folded.size() * sizeof(float));
    }
    if (shape.groups > 1) {
      grouped = uploaded(builder, packed.data(), packed.size());
      return;
    }
    if (Unfolding::suits(shape, given.dtype())) {
      unfolding.emplace(shape, given.dtype());
      layer.emplace(builder, unfolding->layer_shape(), unfolding->padded(packed).data(), pattern.activation);
      if (layer->has_tiles()) return;
      unfolding.reset();
    }
    layer.emplace(builder, LayerShape{given.dtype(), 1, shape.outputs, taps, inputs}, packed.data(),
                  pattern.activation);
  }

  const void* weights() const { return layer ? layer->weights() : grouped.data(); }

  Dims dims;
  std::optional<Layer> layer;          // unless there are groups
  std::optional<Unfolding> unfolding;  // if there is one, only the layer can read the weights
  Reserved grouped;
  Reserved bias;  // if there is one, it replaces the node's own
};

// In order of preference: a layer's kernels; cuDNN with everything fused; cuDNN and then the finisher; the
// direct kernel.
class Convolution {
 public:
  struct Plan {
    ConvShape shape;
    std::optional<Layer::Plan> layer;
    std::shared_ptr<const ConvEngine> engine;
    bool fused = false;
    LibraryWorkspace workspace;
  };

  Convolution(const ConvRule& rule, DType dtype, std::optional<PackedWeights> packed,
              const Activation& activation, bool planar_input)
      : rule_(rule),
        planar_input_(planar_input),
        dtype_(dtype),
        packed_(std::move(packed)),
        activation_(activation),
        finisher_(dtype, activation),
        direct_(dtype, activation) {}

  Plan prepare(Shapes& shapes) const {
    Dims weights = packed_ ? packed_->dims : Dims(shapes.input(kWeights).dims());
    if (!packed_ && weights.size() > 2) std::rotate(weights.begin() + 1, weights.end() - 1, weights.end());
    Plan plan{rule_.prepare(shapes, weights, planar_input_)};
    const ConvShape& shape = plan.shape;
    if (shape.output_pixels() * shape.outputs == 0) return plan;
    if (packed_ && packed_->layer) {
      const std::optional<Unfolding>& unfolding = packed_->unfolding;
      plan.layer =
          packed_->layer->plan(shape.batch, unfolding ? unfolding->remaining(shape.window) : shape.window);
      if (unfolding && !plan.layer) refuse("the input is too large");
      if (unfolding) plan.workspace = {shapes, unfolding->workspace_bytes(shape)};
      if (plan.layer) return plan;
    }
    // A depthwise convolution is bound by memory, and the direct kernel makes one pass with everything fused.
    const bool depthwise = shape.groups > 1 && shape.group_inputs() == 1;
    if (depthwise || dtype_ == DType::kFloat64 || shapes.input(kInput).count() == 0) return plan;

    const ConvProblem plain{dtype_,        device_.precision, shape.batch, shape.inputs,
                            shape.outputs, shape.groups,      shape.window};
    ConvProblem whole = plain;
    whole.residual = static_cast<bool>(shapes.input(kResidual));
    whole.bias = shapes.input(kBias) || (packed_ && packed_->bias);
    whole.relu = is_relu(activation_);
    if (whole.relu || activation_.kind == Activation::kNone)
      plan.engine = ConvEngine::find(*device_.gpu, whole);
    plan.fused = plan.engine != nullptr;
    if (!plan.fused) plan.engine = ConvEngine::find(*device_.gpu, plain);
    if (plan.engine) plan.workspace = {shapes, plan.engine->workspace_bytes()};
    return plan;
  }

  void run(const Plan& plan, Frame& frame) const {
    const ConvShape& shape = plan.shape;
    const Tensor y = frame.output(0);
    const void* x = frame.input(kInput).data();
    const void* w = packed_ ? packed_->weights() : frame.input(kWeights).data();
    const void* bias = packed_ && packed_->bias ? packed_->bias.data() : frame.input(kBias).data();
    const void* residual = frame.input(kResidual).data();
    if (plan.layer && packed_ && packed_->layer) {
      if (packed_->unfolding) x = packed_->unfolding->run(shape, x, plan.workspace.in(frame), frame);
      const LayerResults::Part results[] = {{bias, residual, y.data()}};
      if (packed_->layer->run(*plan.layer, x, results, 1, frame)) return;
    }
    // A view, or the caller's memory, may be less aligned than the engine needs.
    const uint64_t bits =
        address_of(x) | address_of(w) | address_of(bias) | address_of(residual) | address_of(y.data());
    const bool queued = plan.engine && bits % ConvProblem::kAlignment == 0 &&
                        plan.engine->run(*static_cast<Lane*>(frame.context()),
                                         {x, w, plan.fused ? residual : nullptr, plan.fused ? bias : nullptr,
                                          y.data(), plan.workspace.in(frame)},
                                         stream_of(frame));
    if (!queued) return direct_.run(shape, {x, w, bias, residual}, y, frame);
    if (!plan.fused)
      finisher_.run(frame, {{y.data(), y.dims()}, {bias, y.dims().last(1)}, {residual, y.dims()}}, y);
  }

 private:
  Device device_ = Device::current();
  ConvRule rule_;
  bool planar_input_;
  DType dtype_;
  std::optional<PackedWeights> packed_;
  Activation activation_;
  Finisher finisher_;
  DirectConvolution direct_;
};

}  // namespace

void add_convolution(ChannelsLast& layout, const ConvPattern& pattern) {
  const Node node = pattern.nodes[0];
  const ConvRule rule(node);
  std::optional<PackedWeights> packed;
  if (ConvRule::has_constant_weights(node)) packed.emplace(layout.builder(), rule, pattern);
  Setup setup(layout.builder(), "Conv", pattern.nodes);
  // Unfolding changes the layout on its way.
  const Edge input = node.input(kInput);
  const bool planar_input = packed && packed->unfolding && layout.produced_rank(input) == 0;
  setup.add_input(planar_input ? layout.read_planar(input) : layout.read(input));
  setup.add_input(packed ? KEEL_NO_EDGE : layout.read(node.input(kWeights)));
  setup.add_input(packed && packed->bias ? KEEL_NO_EDGE : layout.read_planar(node.input(kBias)));
  layout.finish_ports(setup, pattern);
  setup.create<Convolution>(rule, input.dtype(), std::move(packed), pattern.activation, planar_input);
}

}  // namespace keel::cuda
