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

const ConvAlgorithm& algorithm_for(const ConvRule& rule, const ConvShape& shape, bool may_transform) {
  if (rule.transposed()) return transposed_convolution();
  if (shape.groups > 1 && shape.inputs == shape.groups && shape.outputs == shape.groups)
    return depthwise_convolution();
  if (!may_transform) return direct_convolution();
  if (const ConvAlgorithm* winograd = winograd_convolution(shape)) return *winograd;
  const ConvAlgorithm* paired = paired_convolution(shape);
  return paired ? *paired : direct_convolution();
}

ConvShape expected_shape(ConvShape shape, Edge output) {
  const int rank = shape.window.rank;
  const int64_t side = std::clamp<int64_t>(56 * 64 / std::max<int64_t>(shape.inputs, 1), 7, 112);
  const auto size_or = [&](int axis, int64_t guess) {
    constexpr int64_t kLarge = 1 << 16;  // beyond this, size changes no choice
    return output.rank() == rank + 2 && output.dims()[axis] > 0 ? std::min(output.dims()[axis], kLarge)
                                                                : guess;
  };
  shape.batch = size_or(0, 1);
  for (int i = 0; i < rank; ++i) {
    shape.window.axes[kMaxSpatialRank - rank + i].output = size_or(2 + i, rank == 1 ? side * side : side);
  }
  return shape;
}

PackedWeights::PackedWeights(Builder& builder, const ConvRule& rule, const ConvPattern& pattern) {
  const Node node = pattern.nodes[0];
  const FloatReader weights(builder, node.input(ConvRule::kWeights));
  dims = weights.dims();
  const ConvShape shape = expected_shape(rule.filter(dims), node.output(0));
  algorithm = &algorithm_for(rule, shape, has_fractions(weights));
  const int64_t floats = algorithm->packed_floats(shape);
  memory = std::make_shared<Reserved>(builder.host(), (floats + pattern.shift.size() + 1) * sizeof(float));
  weights.schedule(filter_packing(weights, rule, shape, *algorithm, pattern.scale, memory));
  if (pattern.scale.empty()) return;
  folded_bias = memory->data<float>() + floats;
  std::ranges::copy(pattern.folded_bias(builder), folded_bias);
}

}  // namespace keel::cpu
