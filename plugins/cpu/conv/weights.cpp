#include "conv/weights.hpp"

#include <cmath>

namespace keel::cpu {

const ConvAlgorithm& algorithm_for(const ConvRule& rule, const ConvShape& shape,
                                   std::span<const float> constants) {
  if (rule.transposed()) return transposed_convolution();
  if (shape.groups > 1 && shape.inputs == shape.groups && shape.outputs == shape.groups)
    return depthwise_convolution();
  // Whole numbers count or select, as over a mask, and only plain sums of them are exact.
  if (std::ranges::all_of(constants, [](float x) { return x == std::trunc(x); })) return direct_convolution();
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
  const Value weights = builder.constant(node.input(ConvRule::kWeights));
  dims = weights.tensor().dims();
  const ConvShape shape = expected_shape(rule.filter(dims), node.output(0));
  algorithm = &algorithm_for(rule, shape, weights.tensor().span<const float>());
  const int64_t floats = algorithm->packed_floats(shape);
  memory =
      Reserved(builder.host(), (floats + static_cast<int64_t>(pattern.shift.size()) + 1) * sizeof(float));
  if (pattern.scale.empty()) {
    algorithm->pack(shape, weights.tensor().data<float>(), memory.data<float>(), builder.threads());
    return;
  }

  const std::span<const float> original = weights.tensor().span<const float>();
  std::vector<float> scaled(original.begin(), original.end());
  rule.scale_weights(shape, pattern.scale.data(), scaled.data());
  algorithm->pack(shape, scaled.data(), memory.data<float>(), builder.threads());
  folded_bias = memory.data<float>() + floats;
  std::ranges::copy(pattern.folded_bias(builder), folded_bias);
}

}  // namespace keel::cpu
