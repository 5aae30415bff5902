// Merges convolutions with more of their neighbours than every provider does: squeeze-and-excite's mean and
// gate, and the layers on either side of a depthwise one.
#include <keel/sdk/rules/pooling.hpp>
#include <optional>

#include "conv/kernels.hpp"
#include "conv/weights.hpp"

namespace keel::cpu {
namespace {

// Floats of a tensor for each thread. On Zen 5, 16K takes 3 to 10% more off mobile networks than 40K does.
constexpr int64_t kLargeShare = 16 << 10;
// Threads compute the rows between their shares twice. That may add one part in this many.
constexpr int64_t kLeastRowsPerShared = 7;

// The shape to expect, for a Conv whose weights are constant and whose bias fits them.
std::optional<ConvShape> plain_shape(const ConvPattern& pattern) {
  const Node node = pattern.nodes[0];
  const Edge weights = node.input(ConvRule::kWeights), bias = node.input(ConvRule::kBias);
  if (node.is("ConvTranspose") || !ConvRule::has_constant_weights(node) || weights.count() <= 0) return {};
  const ConvShape shape = expected_shape(ConvRule(node).filter(weights.dims()), node.output(0));
  if (bias && bias.count() != shape.outputs) return {};
  return shape;
}

bool is_pointwise(const ConvShape& shape, Node node) {
  const auto all_are = [](Ints values, int64_t value) {
    return std::ranges::count(values, value) == values.size();
  };
  return shape.groups == 1 && shape.window.taps() == 1 && all_are(node.get_ints("strides"), 1) &&
         all_are(node.get_ints("pads"), 0);
}

// Whether `gate` has one value for each image and channel of `x`.
bool is_gate(Edge gate, Edge x) {
  return x.rank() >= 3 && gate.rank() == x.rank() && !gate.is_constant() &&
         same(gate.dims().first(2), x.dims().first(2)) &&
         std::ranges::all_of(gate.dims().subspan(2), [](int64_t size) { return size == 1; });
}

class Merger {
 public:
  Merger(const Builder& builder, ConvPatterns& patterns, std::vector<bool>& taken)
      : builder_(builder), patterns_(patterns), taken_(taken), threads_(builder.threads().count()) {}

  void run() {
    for (auto& [key, pattern] : patterns_) {
      by_convolution_[pattern.nodes[0].id()] = key;
      absorb_gate(pattern);
    }
    for (const Node node : builder_.nodes()) {
      ConvPattern* pattern = starting_at(node);
      const std::optional<ConvShape> shape = pattern ? plain_shape(*pattern) : std::nullopt;
      if (!shape || !is_depthwise(*shape) || shape->window.rank != 2) continue;
      absorb_mean(*pattern);
      absorb_expansion(*pattern, *shape);
      join_projection(*pattern, *shape);
    }
  }

 private:
  bool is_free(Node node) const { return builder_.is_open(node) && !taken_[node.id()]; }
  bool is_large(const ConvShape& shape) const {
    return static_cast<double>(shape.output_pixels()) * static_cast<double>(shape.outputs) >=
           static_cast<double>(threads_ * kLargeShare);
  }

  ConvPattern* starting_at(Node node) {
    const auto key = node ? by_convolution_.find(node.id()) : by_convolution_.end();
    return key == by_convolution_.end() ? nullptr : &patterns_.at(key->second);
  }

  void absorb(ConvPattern& pattern, Node node) {
    pattern.nodes.push_back(node);
    taken_[node.id()] = true;
  }

  // `next` takes over a pattern, and those before it.
  void precede(ConvPattern& next, ConvPattern& pattern) {
    const uint32_t key = pattern.output.producer().id();
    by_convolution_.erase(pattern.nodes[0].id());
    next.earlier = std::exchange(pattern.earlier, {});
    next.earlier.push_back(std::move(pattern));
    patterns_.erase(key);
  }

  void absorb_gate(ConvPattern& pattern) {
    const Node product = pattern.input.producer();
    if (!is_free(product) || !product.is("Mul") || product.version() < 7 || !pattern.input.sole_reader())
      return;
    const std::optional<ConvShape> shape = plain_shape(pattern);
    if (!shape || shape->is_thin() || !is_pointwise(*shape, pattern.nodes[0])) return;
    for (const int side : {0, 1}) {
      if (!is_gate(product.input(1 - side), product.input(side))) continue;
      pattern.input = product.input(side);
      pattern.gate = product.input(1 - side);
      return absorb(pattern, product);
    }
  }

  void absorb_mean(ConvPattern& pattern) {
    for (size_t i = 0; i < pattern.output.reader_count(); ++i) {
      const Node reader = pattern.output.reader(i);
      if (!is_free(reader) || !(reader.is("GlobalAveragePool") || reader.is("ReduceMean"))) continue;
      if (!PoolRule::suits_channels_last(builder_, reader) || reader.get_int("keepdims", 1) == 0) continue;
      pattern.mean = reader.output(0);
      return absorb(pattern, reader);
    }
  }

  void absorb_expansion(ConvPattern& pattern, const ConvShape& depthwise) {
    if (!pattern.input.sole_reader() || !pattern.input.producer()) return;
    const auto found = patterns_.find(pattern.input.producer().id());
    if (found == patterns_.end()) return;
    ConvPattern& before = found->second;
    const std::optional<ConvShape> shape = plain_shape(before);
    if (!shape || before.residual || before.gate || !before.earlier.empty() || shape->window.rank != 2)
      return;
    // Larger windows are better left to Winograd's algorithm.
    const bool suits = shape->is_thin() ? shape->window.taps() <= 9 : is_pointwise(*shape, before.nodes[0]);
    const WindowAxis& height = depthwise.window.height();
    const int64_t rows = depthwise.batch * height.output * height.stride;
    const int64_t shared = (threads_ - 1) * std::max<int64_t>(height.extent() - height.stride, 0);
    ConvShape expanded = depthwise;
    expanded.batch *= height.stride * depthwise.window.width().stride;
    if (suits && is_large(expanded) && shared <= rows / kLeastRowsPerShared) precede(pattern, before);
  }

  void join_projection(ConvPattern& pattern, const ConvShape& depthwise) {
    ConvPattern* after = starting_at(pattern.output.sole_reader());
    if (!after || after->input != pattern.output || pattern.residual) return;
    const std::optional<ConvShape> shape = plain_shape(*after);
    if (!shape || shape->window.rank != 2 || !is_pointwise(*shape, after->nodes[0])) return;
    // Whole rows must share out evenly.
    const bool divides = depthwise.batch * depthwise.window.height().output >= 7 * threads_;
    if (divides && (!pattern.earlier.empty() || is_large(depthwise))) precede(*after, pattern);
  }

  const Builder& builder_;
  ConvPatterns& patterns_;
  std::vector<bool>& taken_;
  int64_t threads_;
  std::map<uint32_t, uint32_t> by_convolution_;  // the keys of the patterns that are not yet part of another
};

}  // namespace

void merge_convolutions(const Builder& builder, ConvPatterns& patterns, std::vector<bool>& taken) {
  Merger(builder, patterns, taken).run();
}

}  // namespace keel::cpu
