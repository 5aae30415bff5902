// The kernel of a depthwise convolution that has been merged with its neighbours (conv/merging.cpp).
#include <optional>

#include "conv/bands.hpp"
#include "conv/kernels.hpp"
#include "conv/weights.hpp"

namespace keel::cpu {
namespace {

// After these come the stages' biases.
enum Port { kInput, kResidual, kFirstBias };

struct Layer {
  ConvRule rule;
  PackedWeights weights;
  Activation activation;
};

using Layers = std::array<std::optional<Layer>, kBandStages>;

class Separable {
 public:
  Separable(Layers layers, bool planar_input) : layers_(std::move(layers)), planar_input_(planar_input) {}

  Bands prepare(Shapes& shapes) const {
    const Tensor x = shapes.input(kInput);
    require(x.rank() == 4, "the input has rank ", x.rank(), ", but the weights have rank 4");
    int64_t channels = x.dim(planar_input_ ? 1 : -1);
    Dims spatial = planar_input_ ? x.dims().subspan(2) : spatial_dims(x);
    Bands::Stages stages;
    for (int i = 0; i < kBandStages; ++i) {
      if (!layers_[i]) continue;
      const Layer& layer = *layers_[i];
      ConvShape shape = layer.rule.filter(layer.weights.dims);
      require(channels == shape.inputs, "the input has ", channels, " channels, but weights ",
              layer.weights.dims, " in ", shape.groups, " groups take ", shape.inputs);
      shape.batch = x.dim(0);
      shape.planar_input = planar_input_ && i == kExpansion;
      shape.window = layer.rule.window(spatial, layer.weights.dims);
      stages[i] = {layer.weights.algorithm, shape};
      channels = shape.outputs;
      spatial = shape.window.output_dims();
    }

    const Dims output = channels_last_dims(x.dim(0), spatial, channels);
    shapes.output(0).set(output);
    shapes.output(1).set({x.dim(0), 1, 1, channels});
    if (const Tensor residual = shapes.input(kResidual); residual && product(output) > 0) {
      require(same(residual.dims(), output), "cannot add ", residual.dims(), " to ", output,
              " (channels last)");
      shapes.output(0).may_overwrite(kResidual);
    }
    const Bands bands(stages, shapes.thread_count());
    shapes.add_workspace(bands.workspace_floats() * sizeof(float));
    return bands;
  }

  void run(const Bands& bands, Frame& frame) const {
    Bands::Calls calls;
    for (int i = 0; i < kBandStages; ++i) {
      if (!layers_[i]) continue;
      const PackedWeights& weights = layers_[i]->weights;
      calls[i] = {
          .input = frame.input(kInput).data<float>(),
          .packed = weights.memory->data<float>(),
          .bias = weights.folded_bias ? weights.folded_bias : frame.input(kFirstBias + i).data<float>(),
          .activation = layers_[i]->activation};
    }
    ConvCall& last = calls[layers_[kProjection] ? kProjection : kDepthwise];
    last.residual = frame.input(kResidual).data<float>();
    last.output = frame.output(0).data<float>();
    bands.run(calls, frame.output(1).data<float>(), frame.workspace<float>(), frame.threads());
  }

 private:
  Layers layers_;
  bool planar_input_;
};

}  // namespace

void add_separable(ChannelsLast& layout, const ConvPattern& last) {
  std::vector<const ConvPattern*> patterns;
  patterns.reserve(kBandStages);
  for (const ConvPattern& pattern : last.earlier) patterns.push_back(&pattern);
  patterns.push_back(&last);
  const ConvPattern& first = *patterns[0];

  Layers layers;
  std::array<Edge, kBandStages> biases;
  std::vector<Node> nodes;
  std::string names;
  int stage = first.nodes[0].get_int("group", 1) == 1 ? kExpansion : kDepthwise;
  for (const ConvPattern* pattern : patterns) {
    const ConvRule rule(pattern->nodes[0]);
    layers[stage].emplace(rule, PackedWeights(layout.builder(), rule, *pattern, /*in_bands=*/true),
                          pattern->activation);
    if (!layers[stage]->weights.folded_bias) biases[stage] = pattern->nodes[0].input(ConvRule::kBias);
    names += text(names.empty() ? "" : " + ", layers[stage]->weights.algorithm->name());
    nodes.insert(nodes.end(), pattern->nodes.begin(), pattern->nodes.end());
    ++stage;
  }
  const bool planar_input = layers[kExpansion] && reads_planar(layout, first);

  Setup setup(layout.builder(), text("Conv (", names, last.mean ? " + mean)" : ")"), nodes);
  setup.add_input(planar_input ? layout.read_planar(first.input) : layout.read(first.input));
  setup.add_input(last.residual ? layout.read(last.residual) : KEEL_NO_EDGE);
  for (const Edge bias : biases) setup.add_input(layout.read_planar(bias));
  setup.add_output(layout.write(last.output, 4, nodes));
  setup.add_output(layout.write(last.mean, 4, nodes));
  setup.create<Separable>(std::move(layers), planar_input);
}

}  // namespace keel::cpu
