#include <algorithm>
#include <array>
#include <cmath>
#include <keel/sdk/patterns/activation.hpp>
#include <keel/sdk/patterns/convolution.hpp>
#include <keel/sdk/patterns/matcher.hpp>

namespace keel::sdk {
namespace {

// x * scale + shift, for each channel.
struct Affine {
  std::vector<double> scale, shift;
};

bool is_float_constant(Edge edge) { return edge.is_constant() && edge.dtype() == DType::kFloat32; }

// The values of a constant that broadcasts along every axis but the channels; empty for anything else.
std::vector<double> per_channel(const Graph& graph, Edge edge, int rank, int64_t channels) {
  if (!is_float_constant(edge) || edge.rank() < 0 || edge.rank() > rank) return {};
  const int channel_axis = edge.rank() - rank + 1;
  const bool varies = channel_axis >= 0 && edge.dims()[channel_axis] == channels;
  if (edge.count() != (varies ? channels : 1)) return {};
  const Value value = graph.constant(edge);
  std::vector<double> values(channels);
  for (int64_t c = 0; c < channels; ++c) values[c] = value.tensor().data<float>()[varies ? c : 0];
  return values;
}

Affine batch_normalization(const Graph& graph, Node node, int64_t channels) {
  if (node.output_count() != 1 || node.get_int("training_mode", 0) != 0) return {};
  std::array<std::vector<double>, 4> inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Edge edge = node.input(i + 1);
    if (edge && edge.rank() == 1 && edge.count() == channels)
      inputs[i] = per_channel(graph, edge, 2, channels);
    if (inputs[i].empty()) return {};
  }
  auto& [scale, shift, mean, variance] = inputs;
  for (int64_t c = 0; c < channels; ++c) {
    scale[c] /= std::sqrt(variance[c] + node.get_float("epsilon"));
    shift[c] -= mean[c] * scale[c];
  }
  return {scale, shift};
}

// What `node` does to `input`, if that is affine; else empty.
Affine affine_step(const Graph& graph, Node node, Edge input, int rank, int64_t channels) {
  if (node.is("BatchNormalization") && node.input(0) == input)
    return batch_normalization(graph, node, channels);
  // Before opset 7, attributes said how to broadcast.
  if (!(node.is("Add") || node.is("Mul")) || node.version() < 7) return {};
  const std::vector<double> values = per_channel(graph, other_input(node, input), rank, channels);
  if (node.is("Add")) return {std::vector<double>(values.size(), 1), values};
  return {values, std::vector<double>(values.size(), 0)};
}

// The number of output channels, if the weights and the bias are constants that agree on it; else zero.
int64_t foldable_channels(Node convolution) {
  const Edge weights = convolution.input(1);
  const Edge bias = convolution.input(2);
  if (!is_float_constant(weights) || weights.rank() < 3 || weights.count() <= 0) return 0;
  const int64_t groups = convolution.get_int("group", 1);
  if (groups < 1 || weights.dims()[0] % groups != 0) return 0;
  const int64_t channels = convolution.is("ConvTranspose") ? weights.dims()[1] * groups : weights.dims()[0];
  return !bias || (is_float_constant(bias) && bias.count() == channels) ? channels : 0;
}

// An extreme factor could make a weight overflow or vanish, where the unfused result is an ordinary number.
bool keeps_weights_in_range(const std::vector<float>& so_far, const std::vector<double>& scale) {
  double largest = 0;
  for (size_t c = 0; c < scale.size(); ++c) {
    const double factor = std::abs(scale[c] * (so_far.empty() ? 1 : so_far[c]));
    if (!(factor < 0x1p40)) return false;
    largest = std::max(largest, factor);
  }
  // Only the largest counts, as trained networks have dead channels with tiny scales.
  return largest > 0x1p-40;
}

}  // namespace

ConvPattern::ConvPattern(Node convolution)
    : nodes{convolution},
      residual(convolution.input(3)),
      activation(stated_activation(convolution)),
      output(convolution.output(0)),
      input(convolution.input(0)) {}

std::vector<float> ConvPattern::folded_bias(const Graph& graph) const {
  std::vector<float> folded = shift;
  if (!nodes[0].input(2)) return folded;
  const Value own = graph.constant(nodes[0].input(2));
  for (size_t c = 0; c < folded.size(); ++c) folded[c] += scale[c] * own.tensor().data<float>()[c];
  return folded;
}

ConvPattern match_convolution(const Builder& builder, Node convolution, const std::vector<bool>& taken) {
  ConvPattern pattern(convolution);
  if (pattern.residual || pattern.activation.kind != Activation::kNone) return pattern;
  const auto is_free = [&](Node node) { return builder.is_open(node) && !taken[node.id()]; };
  const auto absorb = [&](Node node) {
    pattern.nodes.push_back(node);
    pattern.output = node.output(0);
  };

  const int64_t channels = foldable_channels(convolution);
  while (channels > 0 && is_free(pattern.output.sole_reader())) {
    const Node next = pattern.output.sole_reader();
    const Affine step = affine_step(builder, next, pattern.output, convolution.input(1).rank(), channels);
    if (step.scale.empty() || !keeps_weights_in_range(pattern.scale, step.scale)) break;
    pattern.scale.resize(channels, 1);
    pattern.shift.resize(channels, 0);
    for (int64_t c = 0; c < channels; ++c) {
      pattern.scale[c] = static_cast<float>(pattern.scale[c] * step.scale[c]);
      pattern.shift[c] = static_cast<float>(pattern.shift[c] * step.scale[c] + step.shift[c]);
    }
    absorb(next);
  }

  const Node sum = pattern.output.sole_reader();
  if (is_free(sum) && (sum.is("Add") || sum.is("Sum")) && sum.input_count() == 2) {
    const Edge other = other_input(sum, pattern.output);
    if (other && other.rank() > 0 && same(other.dims(), pattern.output.dims())) {
      pattern.residual = other;
      absorb(sum);
    }
  }

  const ActivationPattern tail = match_activation(builder, pattern.output);
  if (!tail.nodes.empty() && std::ranges::all_of(tail.nodes, is_free)) {
    pattern.activation = tail.activation;
    std::ranges::for_each(tail.nodes, absorb);
  }
  return pattern;
}

}  // namespace keel::sdk
