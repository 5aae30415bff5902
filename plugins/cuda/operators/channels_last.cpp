// The channels-last pass, with batch normalisation and direct convolution.
#include "operators/channels_last.hpp"

#include <keel/sdk/convert.hpp>

#include "device/memory.hpp"
#include "operators/elementwise.hpp"

namespace keel::cuda {
namespace {

class Reorder : public ReorderRule {
 public:
  explicit Reorder(const ReorderRule& rule) : ReorderRule(rule) {}

  void run(const Matrices& matrices, Frame& frame) const {
    const auto [count, rows, columns] = matrices;
    const Dims dims{count, columns, rows};
    copier_.run(frame, size_of(frame.input(0).dtype()), dims, frame.input(0).data(),
                Dims{rows * columns, 1, columns}, frame.output(0).data(), strides_of(dims));
  }

 private:
  Copier copier_;
};

class BatchNormalization {
 public:
  explicit BatchNormalization(const Node& node, bool channels_last = false, const Activation& activation = {})
      : epsilon_(node.get_float("epsilon")),
        channels_last_(channels_last),
        activation_(members_of(activation)),
        program_("elementwise",
                 text("batch_norm<", type_name(node.input(0).dtype()), ", ", type_name(node.input(1).dtype()),
                      ", ", type_name(node.input(3).dtype()), ", ", functor_name(activation), ">"),
                 KEEL_TAKES(BatchNormParameters)) {}

  static void check(const Node& node) {
    if (node.output_count() > 1 || node.get_int("training_mode", 0) != 0) refuse("training is not supported");
    if (node.get_int("spatial", 1) == 0) refuse("parameters for each pixel are not supported");
  }

  BatchNormParameters prepare(Shapes& shapes) const {
    const Tensor x = shapes.input(0);
    require(x.rank() >= 1, "the input must have a batch axis");
    const int64_t channels = x.rank() == 1 ? 1 : x.dim(channels_last_ ? -1 : 1);
    for (size_t i = 1; i < shapes.input_count(); ++i)
      require(shapes.input(i).count() == channels, "input ", i, " is ", shapes.input(i).dims(),
              ", but there are ", channels, " channels");
    shapes.output(0).like(x).may_overwrite(0);
    return {.count = x.count(),
            .channels = Divisor::of(channels),
            .inner = Divisor::of(channels_last_ || x.rank() == 1 ? 1 : product(x.dims().subspan(2))),
            .epsilon = epsilon_,
            .activation = activation_};
  }

  void run(BatchNormParameters p, Frame& frame) const {
    size_t port = 0;
    for (const void** input : {&p.input, &p.scale, &p.bias, &p.mean, &p.variance})
      *input = frame.input(port++).data();
    p.output = frame.output(0).data();
    program_.each(p, frame);
  }

 private:
  float epsilon_;
  bool channels_last_;
  ActivationParameters activation_;
  Program program_;
};

const ChannelsLastKernels kKernels{
    .dtypes = kReals,
    .reorder = [](Setup& setup, const ReorderRule& rule) { setup.create<Reorder>(rule); },
    .evaluate = evaluate,
    .pool = create_pool,
    .normalize =
        [](Setup& setup, const Activation& activation) {
          setup.create<BatchNormalization>(setup, true, activation);
        },
    .add_convolution =
        [](ChannelsLast& layout, const ConvPattern& pattern) {
          if (!pattern.earlier.empty()) return add_excitation(layout, pattern);
          if (!add_depthwise(layout, pattern)) add_convolution(layout, pattern);
        },
    .merge = merge_excitations};

void create_convolution(Setup& node) { create_lone_convolution(node, kKernels); }
void create_pooling(Setup& node) { create_lone_pooling(node, kKernels); }

void check_sliding(const Node& node) {
  PoolRule::check_sliding(node);
  if (node.output(1)) refuse("indices are not supported");
}

const Registration kConv({"Conv", kReals}, create_convolution, ConvRule::check);
const Registration kMaxPool({"MaxPool", kReals}, create_pooling, check_sliding);
const Registration kAveragePool({"AveragePool", kReals}, create_pooling, check_sliding);
const Registration kGlobalMaxPool({"GlobalMaxPool", kReals}, create_pooling);
const Registration kGlobalAveragePool({"GlobalAveragePool", kReals}, create_pooling);
const Register<BatchNormalization> kBatchNormalization({"BatchNormalization", kReals});

}  // namespace

Slides slides_of(const Window& window) {
  Slides slides{};
  std::ranges::transform(window.axes, slides.axes, [](const WindowAxis& axis) {
    return Slide{Divisor::of(axis.output), axis.input,  axis.kernel, axis.stride, axis.dilation,
                 axis.pad_begin,           axis.pad_end};
  });
  return slides;
}

Reserved uploaded(const Builder& builder, const void* data, size_t bytes) {
  Reserved memory(builder.host(), std::max<size_t>(bytes, 1));
  upload(*Device::current().gpu, memory.data(), data, bytes);
  return memory;
}

std::optional<ConvShape> FloatWeights::filter(const ConvPattern& pattern) {
  const Node node = pattern.nodes[0];
  if (node.is("ConvTranspose") || !ConvRule::has_constant_weights(node)) return {};
  const ConvShape shape = ConvRule(node).filter(node.input(ConvRule::kWeights).dims());
  const Edge bias = node.input(ConvRule::kBias);
  if (bias && (!bias.is_constant() || bias.count() != shape.outputs)) return {};
  return shape;
}

FloatWeights::FloatWeights(const Builder& builder, const ConvPattern& pattern) {
  const auto floats_of = [&](Edge edge) {
    const Value constant = builder.constant(edge);
    std::vector<float> values(constant.tensor().count());
    convert(edge.dtype(), constant.tensor().data(), DType::kFloat32, values.data(), std::ssize(values));
    return values;
  };
  const Node node = pattern.nodes[0];
  const ConvRule rule(node);
  const ConvShape shape = rule.filter(node.input(ConvRule::kWeights).dims());
  weights = floats_of(node.input(ConvRule::kWeights));
  if (!pattern.scale.empty()) {
    rule.scale_weights(shape, pattern.scale.data(), weights.data());
    bias = pattern.folded_bias(builder);
  } else if (node.input(ConvRule::kBias)) {
    bias = floats_of(node.input(ConvRule::kBias));
  }
  bias.resize(shape.outputs);
}

DirectConvolution::DirectConvolution(DType dtype, const Activation& activation)
    : program_("windows", text("convolve<", type_name(dtype), ", ", functor_name(activation), ">"),
               KEEL_TAKES(ConvParameters)),
      activation_(members_of(activation)) {}

void DirectConvolution::run(const ConvShape& shape, const Operands& operands, Tensor output,
                            const Frame& frame) const {
  program_.each(ConvParameters{output.count(), Divisor::of(shape.outputs), Divisor::of(shape.group_outputs()),
                               shape.inputs, shape.group_inputs(), shape.window.taps(),
                               slides_of(shape.window), operands.input, operands.weights, operands.bias,
                               operands.residual, activation_, output.data()},
                frame);
}

void fuse_convolutions(Builder& builder) { cover_channels_last(builder, kKernels); }

}  // namespace keel::cuda
