#include "conv/weights.hpp"

#include <cmath>

#include "weights/filters.hpp"

namespace keel::cpu {
namespace {

// Whole numbers count or select, as over a mask, and only plain sums of them are exact.
bool has_fractions(const FloatReader& weights) {
  float some[256];
  for (int64_t first = 0; first < weights.count(); first += std::ssize(some)) {
    const int64_t count = std::min<int64_t>(std::ssize(some), weights.count() - first);
    weights.read(first, count, some);
    if (std::any_of(some, some + count, [](float x) { return x != std::trunc(x); })) return true;
  }
  return false;
}

}  // namespace

const ConvAlgorithm& algorithm_for(const ConvRule& rule, const ConvShape& shape, bool may_transform,
                                   bool in_bands) {
  if (rule.transposed()) {
    const ConvAlgorithm* phased = may_transform ? phased_convolution(shape) : nullptr;
    return phased ? *phased : transposed_convolution();
  }
  if (is_depthwise(shape)) return depthwise_convolution();
  if (!may_transform) return direct_convolution();
  if (!in_bands) return fastest_convolution(shape);
  if (const ConvAlgorithm* stem = stem_convolution(shape)) return *stem;
  const ConvAlgorithm* paired = paired_convolution(shape);
  return paired ? *paired : direct_convolution();
}

const ConvAlgorithm& fastest_convolution(const ConvShape& expected) {
  for (const auto offer : {narrow_convolution, winograd_convolution, stem_convolution, paired_convolution}) {
    if (const ConvAlgorithm* algorithm = offer(expected)) return *algorithm;
  }
  return direct_convolution();
}

ConvShape guess_sizes(ConvShape shape) {
  const int rank = shape.window.rank;
  const int64_t side = std::clamp<int64_t>(56 * 64 / std::max<int64_t>(shape.inputs, 1), 7, 112);
  shape.batch = 1;
  for (WindowAxis& axis : std::span(shape.window.axes).last(rank))
    axis.output = rank == 1 ? side * side : side;
  return shape;
}

ConvShape expected_shape(ConvShape shape, Edge output) {
  constexpr int64_t kLarge = 1 << 16;  // beyond this, size changes no choice
  const int rank = shape.window.rank;
  const auto learn = [&](int axis, int64_t& size) {
    if (output.rank() == rank + 2 && output.dims()[axis] > 0) size = std::min(output.dims()[axis], kLarge);
  };
  shape = guess_sizes(shape);
  learn(0, shape.batch);
  for (int i = 0; i < rank; ++i) learn(2 + i, shape.window.axes[kMaxSpatialRank - rank + i].output);
  return shape;
}

PackedWeights::PackedWeights(Builder& builder, const ConvRule& rule, const ConvPattern& pattern,
                             bool in_bands) {
  const Node node = pattern.nodes[0];
  const FloatReader weights(builder, node.input(ConvRule::kWeights));
  dims = weights.dims();
  const ConvShape shape = expected_shape(rule.filter(dims), node.output(0));
  algorithm = &algorithm_for(rule, shape, has_fractions(weights), in_bands);
  const int64_t floats = algorithm->packed_floats(shape);
  memory = std::make_shared<Reserved>(builder.host(), (floats + pattern.shift.size() + 1) * sizeof(float));
  weights.schedule(filter_packing(weights, rule, shape, *algorithm, pattern.scale, memory));
  if (pattern.scale.empty()) return;
  folded_bias = memory->data<float>() + floats;
  std::ranges::copy(pattern.folded_bias(builder), folded_bias);
}

}  // namespace keel::cpu
