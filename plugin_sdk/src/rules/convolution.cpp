#include <keel/sdk/layout/channels_last.hpp>
#include <keel/sdk/rules/convolution.hpp>

namespace keel::sdk {

ConvRule::ConvRule(const Node& node)
    : window_(node), groups_(node.get_int("group", 1)), transposed_(node.is("ConvTranspose")) {
  require(groups_ >= 1, "group is ", groups_, ", but must be positive");
}

void ConvRule::check_types(const Node& node) {
  const DType dtype = node.input(kInput).dtype();
  if (node.input(kWeights).dtype() != dtype || (node.input(kBias) && node.input(kBias).dtype() != dtype))
    refuse("the weights and the bias must be ", dtype, ", like the input");
}

void ConvRule::check(const Node& node) {
  WindowRule::check(node);
  check_types(node);
  const ConvRule rule(node);
  if (has_constant_weights(node) && node.input(kWeights).count() >= 0)
    rule.filter(node.input(kWeights).dims());
}

ConvShape ConvRule::filter(Ints weights) const {
  ConvShape shape = channels(weights);
  shape.window = window_.without_sizes(weights.size() - 2, weights.subspan(2));
  return shape;
}

ConvShape ConvRule::channels(Ints weights) const {
  require(weights.size() >= 3, "the weights are ", weights, ", but must have at least three axes");
  require(weights[0] % groups_ == 0, "the weights are ", weights, ", which ", groups_,
          " groups cannot share");
  const int64_t across = checked_product(Dims{weights[1], groups_});
  return {.inputs = transposed_ ? weights[0] : across,
          .outputs = transposed_ ? across : weights[0],
          .groups = groups_};
}

Window ConvRule::window(Ints spatial, Ints weights) const {
  const Ints kernel = weights.subspan(2);
  return transposed_ ? window_.transposed(spatial, kernel) : window_.slide(spatial, kernel);
}

void ConvRule::check_inputs(const Shapes& shapes, const ConvShape& shape, Ints weights, bool planar_input) {
  const Tensor x = shapes.input(kInput);
  require(x.rank() == weights.size(), "the input has rank ", x.rank(), ", but the weights are ", weights);
  const int64_t channels = x.dim(planar_input ? 1 : -1);
  require(channels == shape.inputs, "the input has ", channels, " channels, but weights ", weights, " in ",
          shape.groups, " groups take ", shape.inputs);
  if (const Tensor bias = shapes.input(kBias)) {
    require(bias.count() == shape.outputs, "the bias is ", bias.dims(), ", but there are ", shape.outputs,
            " output channels");
  }
}

ConvShape ConvRule::prepare(Shapes& shapes, Ints weights, bool planar_input) const {
  const Tensor x = shapes.input(kInput);
  ConvShape shape = channels(weights);
  check_inputs(shapes, shape, weights, planar_input);
  shape.batch = x.dim(0);
  shape.planar_input = planar_input;
  shape.window = window(planar_input ? x.dims().subspan(2) : spatial_dims(x), weights);

  const Dims output = channels_last_dims(shape.batch, shape.window.output_dims(), shape.outputs);
  shapes.output(0).set(output);
  if (const Tensor residual = shapes.input(kResidual); residual && product(output) > 0) {
    require(same(residual.dims(), output), "cannot add ", residual.dims(), " to ", output,
            " (channels last)");
  }
  return shape;
}

void ConvRule::scale_weights(const ConvShape& shape, const float* scale, float* weights) const {
  const int64_t taps = shape.window.taps();
  const int64_t run = transposed_ ? taps : taps * shape.group_inputs();
  const int64_t per_group = shape.group_outputs() * (transposed_ ? shape.group_inputs() : 1);
  for (int64_t i = 0; i < groups_ * per_group; ++i) {
    const float factor = scale[i / per_group * shape.group_outputs() + i % shape.group_outputs()];
    for (int64_t j = 0; j < run; ++j) weights[i * run + j] *= factor;
  }
}

}  // namespace keel::sdk
