// Conv with so few channels that they would not fill vectors, or would not repay two changes of layout.
#include <keel/sdk/rules/convolution.hpp>

#include "planar/kernels.hpp"
#include "planar/patches.hpp"
#include "planar/taps.hpp"
#include "simd/activation.hpp"

namespace keel::cpu {
namespace {

using enum ConvRule::Port;

std::vector<float> floats_of(const Graph& graph, Edge constant) {
  const Value value = graph.constant(constant);
  const std::span floats = value.tensor().span<const float>();
  return {floats.begin(), floats.end()};
}

class PlanarConvolution {
 public:
  PlanarConvolution(const Graph& graph, const ConvPattern& pattern)
      : rule_(pattern.nodes[0]),
        dims_(pattern.nodes[0].input(kWeights).dims()),
        weights_(floats_of(graph, pattern.nodes[0].input(kWeights))),
        biases_(dims_[0]),
        activation_(pattern.activation) {
    if (!pattern.scale.empty()) {
      rule_.scale_weights(rule_.filter(dims_), pattern.scale.data(), weights_.data());
      biases_ = pattern.folded_bias(graph);
    } else if (const Edge bias = pattern.nodes[0].input(kBias)) {
      biases_ = floats_of(graph, bias);
    }
  }

  struct Plan {
    ConvShape shape;
    Patches patches;
    int64_t floats;             // of workspace for each thread: results and patches
    std::span<int64_t> planes;  // if it is pointwise: where each channel starts in the input
  };

  Plan prepare(Shapes& shapes) const {
    const Tensor x = shapes.input(kInput);
    Plan plan{rule_.channels(dims_)};
    ConvShape& shape = plan.shape;
    ConvRule::check_inputs(shapes, shape, dims_, true);
    shape.batch = x.dim(0);
    shape.window = rule_.window(x.dims().subspan(2), dims_);
    Dims output{shape.batch, shape.outputs};
    output.append(shape.window.output_dims());
    shapes.output(0).set(output);
    if (checked_product(output) == 0) return plan;
    plan.patches = {shapes, shape.window, shape.group_inputs()};
    plan.floats = kMostFilters * plan.patches.plane_floats() + plan.patches.patch_floats();
    shapes.add_workspace(shapes.thread_count() * plan.floats * sizeof(float));
    const auto is_pointwise = [](const WindowAxis& axis) {
      return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.output == axis.input;
    };
    if (std::ranges::all_of(shape.window.axes, is_pointwise)) {
      plan.planes = shapes.allocate<int64_t>(shape.group_inputs());
      for (int64_t c = 0; c < shape.group_inputs(); ++c) plan.planes[c] = c * shape.window.input_size();
    }
    return plan;
  }

  void run(const Plan& plan, Frame& frame) const {
    constexpr int64_t kWorkPerTask = 1 << 17;
    const ConvShape& shape = plan.shape;
    const int64_t boxes = plan.patches.box_count();
    const int64_t count = shape.batch * shape.groups * boxes;
    const int64_t work = std::ssize(weights_) / shape.groups * plan.patches.plane_floats();
    const int64_t step = ceil_div(kWorkPerTask, work);
    frame.threads().parallel_for(ceil_div(count, step), [&](int64_t task, int worker) {
      for (int64_t i = task * step; i < std::min(count, (task + 1) * step); ++i) {
        convolve(plan, frame, i / boxes, plan.patches.box(i % boxes),
                 frame.workspace<float>() + worker * plan.floats);
      }
    });
  }

 private:
  // `group` counts through the batch.
  void convolve(const Plan& plan, const Frame& frame, int64_t group, const Patches::Box& box,
                float* results) const {
    const ConvShape& shape = plan.shape;
    const Patches& patches = plan.patches;
    const int64_t stride = patches.plane_floats(), outputs = shape.group_outputs();
    float* const patch = results + kMostFilters * stride;
    const float* input =
        frame.input(kInput).data<float>() + group * shape.group_inputs() * shape.window.input_size();
    const int64_t pixels = shape.window.output_size();
    const bool dense = patches.is_dense(box);
    PatchTaps taps{patch, patches.offsets(), patches.places(box)};
    // A pointwise layer's patches lie in the input, but the loops read a little past them.
    if (dense && !plan.planes.empty() && patches.start(box) + taps.places + Patches::kSlack <= pixels) {
      taps = {input + patches.start(box), plan.planes, taps.places};
    } else {
      patches.fill(box, input, 0, patch);
    }
    // Filters are dealt out evenly, as a tile of one or two waits for its loads.
    const int64_t tiles = ceil_div(outputs, kMostFilters);
    for (int64_t tile = 0; tile < tiles; ++tile) {
      const int64_t first = outputs * tile / tiles, count = outputs * (tile + 1) / tiles - first;
      const int64_t filter = group % shape.groups * outputs + first;
      float* const output = frame.output(0).data<float>() + (group * outputs + first) * pixels;
      float* const to = dense ? output + patches.start(box) : results;
      const int64_t to_stride = dense ? pixels : stride;
      weigh_taps(taps, {&weights_[filter * taps.offsets.size()], &biases_[filter], count}, to, to_stride);
      if (activation_.kind != Activation::kNone) activate(activation_, to, to, taps.places, count, to_stride);
      for (int64_t i = 0; !dense && i < count; ++i)
        patches.write(box, results + i * stride, output + i * pixels);
    }
  }

  ConvRule rule_;
  Dims dims_;
  std::vector<float> weights_, biases_;
  Activation activation_;
};

// Wider layers gain more from Winograd and from paired products than the changes of layout cost.
bool is_faster_planar(const ConvShape& shape, Ints output) {
  constexpr int64_t kFewOutputs = 12;
  constexpr int64_t kWeightsPerChannel = 48;  // of a pointwise layer, to each channel that changes layout
  constexpr int64_t kMostTerms = 1024;        // as these sums are not taken in blocks
  constexpr int64_t kFewestPixels = 64;
  // An unknown length is often very short, in a model that streams. An unknown image is not.
  const bool known = output.size() > 2 && std::ranges::min(output.subspan(2)) >= 0;
  if (known ? product(output.last(std::min(shape.window.rank, 2))) < kFewestPixels : shape.window.rank < 2)
    return false;
  if (shape.group_inputs() * shape.window.taps() > kMostTerms) return false;
  if (shape.groups > 1 && has_many_small_planes(output)) return false;
  return shape.group_outputs() <= kFewOutputs ||
         (shape.window.taps() == 1 &&
          shape.group_inputs() * shape.outputs <= kWeightsPerChannel * (shape.inputs + shape.outputs));
}

}  // namespace

bool add_planar_convolution(ChannelsLast& layout, const ConvPattern& pattern) {
  const Node node = pattern.nodes[0];
  const ConvRule rule(node);
  const Edge weights = node.input(kWeights), bias = node.input(kBias);
  if (rule.transposed() || pattern.residual || pattern.gate || pattern.mean || !pattern.earlier.empty() ||
      !ConvRule::has_constant_weights(node) || weights.count() <= 0 ||
      (bias && !(bias.is_constant() && bias.count() == weights.dims()[0])) ||
      !is_faster_planar(rule.filter(weights.dims()), node.output(0).dims()))
    return false;
  Setup setup(layout.builder(), text(node.op_type(), " (planar)"), pattern.nodes);
  setup.add_input(layout.read_planar(pattern.input));
  setup.add_output(pattern.output.id());
  setup.create<PlanarConvolution>(layout.builder(), pattern);
  return true;
}

}  // namespace keel::cpu
