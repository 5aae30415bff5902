// Windows that treat each channel alone: pooling, and depthwise convolution.
#include "operators/channels_last.hpp"

namespace keel::cuda {
namespace {

using enum ConvRule::Port;

// A kernel that takes PlaneWindowParameters, in a form for few outputs and one for many.
class PlaneWindow {
 public:
  // Its loops are unrolled.
  static bool suits(const Window& window, DType dtype) {
    const auto is_small = [](const WindowAxis& axis) {
      return axis.kernel <= 7 && axis.stride <= 3 && axis.dilation <= 4;
    };
    return dtype != DType::kFloat64 && window.rank <= 2 && is_small(window.height()) &&
           is_small(window.width());
  }

  // `last` has the function's template arguments after the window's.
  PlaneWindow(const char* function, DType dtype, int64_t lanes, int64_t run, const Window& window,
              const std::string& last = "")
      : lanes_(lanes),
        run_(run),
        single_(compile(function, dtype, 1, window, last)),
        runs_(compile(function, dtype, run, window, last)) {}

  // Returns false, and does nothing, if the tensors do not suit it. `p` has their addresses.
  bool run(PlaneWindowParameters p, const Window& window, const Frame& frame) const {
    constexpr int kThreads = 128;
    constexpr int64_t kMost = int64_t{1} << 30;
    const Tensor output = frame.output(0);
    const WindowAxis &down = window.height(), &across = window.width();
    const int64_t channels = output.dim(-1), packs = output.count() / lanes_;
    const uint64_t bits = address_of(p.input) | address_of(p.residual) | address_of(p.output);
    if (output.count() == 0) return true;
    if (channels % lanes_ != 0 || bits % (lanes_ * size_of(output.dtype())) != 0) return false;
    for (const WindowAxis& axis : {down, across}) {
      if (std::max({axis.pad_begin + axis.input + axis.pad_end, channels, packs / kThreads}) > kMost)
        return false;
    }
    const bool many = packs >= run_ * 512 * single_.gpu().multiprocessors();
    p.packs = Divisor::of(channels / lanes_);
    p.runs = Divisor::of(ceil_div(across.output, many ? run_ : 1));
    p.rows = Divisor::of(down.output);
    p.count = packs / across.output * p.runs.value;
    p.height = static_cast<int32_t>(down.input);
    p.width = static_cast<int32_t>(across.input);
    p.output_width = static_cast<int32_t>(across.output);
    p.top = static_cast<int32_t>(down.pad_begin);
    p.left = static_cast<int32_t>(across.pad_begin);
    (many ? runs_ : single_)
        .launch(&p, {static_cast<unsigned>(ceil_div(p.count, kThreads)), kThreads}, frame);
    return true;
  }

 private:
  Program compile(const char* function, DType dtype, int64_t run, const Window& window,
                  const std::string& last) const {
    const auto spelled = [](const WindowAxis& axis) {
      return text(", AxisWindow{", axis.kernel, ", ", axis.stride, ", ", axis.dilation, "}");
    };
    return {"windows",
            text(function, "<", type_name(dtype), ", ", lanes_, ", ", run, spelled(window.height()),
                 spelled(window.width()), last, ">"),
            KEEL_TAKES(PlaneWindowParameters),
            "",
            {.waits_itself = true, .on_demand = true}};
  }

  int64_t lanes_, run_;
  Program single_, runs_;
};

class Pool {
 public:
  Pool(const Node& node, const PoolRule& rule, DType dtype)
      : rule_(rule),
        program_("windows",
                 text("pool<", type_name(dtype), rule.kind == Pooling::kMax ? ", true>" : ", false>"),
                 KEEL_TAKES(PoolParameters)) {
    const Window window = WindowRule(node).without_sizes(node.get_ints("kernel_shape").size(), {});
    if (rule.kind == Pooling::kMax && PlaneWindow::suits(window, dtype))
      plane_.emplace("max_pool_plane", dtype, 16 / size_of(dtype), 2, window);
  }

  PoolShape prepare(Shapes& shapes) const { return rule_.prepare_channels_last(shapes); }

  void run(const PoolShape& shape, Frame& frame) const {
    const Tensor x = frame.input(0), y = frame.output(0);
    if (plane_ && plane_->run({.input = x.data(), .output = y.data()}, shape.window, frame)) return;
    program_.each(PoolParameters{y.count(), Divisor::of(shape.channels), slides_of(shape.window),
                                 rule_.kind == Pooling::kAverageWithPadding, x.data(), y.data()},
                  frame);
  }

 private:
  PoolRule rule_;
  Program program_;
  std::optional<PlaneWindow> plane_;
};

// Its weights are few, so they are kept as float32, which spares each thread their conversion.
class Depthwise {
 public:
  // Wider packs leave too few registers for a run of outputs.
  static constexpr int64_t kLanes = 4, kRun = 4;

  Depthwise(const Builder& builder, const ConvRule& rule, const ConvPattern& pattern, const ConvShape& shape)
      : rule_(rule),
        dims_(pattern.nodes[0].input(kWeights).dims()),
        activation_(members_of(pattern.activation)),
        packed_("convolve_depthwise", pattern.output.dtype(), kLanes, kRun, shape.window,
                text(", ", functor_name(pattern.activation))),
        plain_("convolve_depthwise", pattern.output.dtype(), 1, 1, shape.window,
               text(", ", functor_name(pattern.activation))) {
    auto [given, all] = FloatWeights(builder, pattern);
    const int64_t taps = shape.window.taps();
    for (int64_t i = 0; i < std::ssize(given); ++i)
      all.push_back(given[i % shape.outputs * taps + i / shape.outputs]);
    constants_ = uploaded(builder, all.data(), all.size() * sizeof(float));
  }

  ConvShape prepare(Shapes& shapes) const { return rule_.prepare(shapes, dims_); }

  void run(const ConvShape& shape, Frame& frame) const {
    const float* bias = constants_.data<float>();
    const PlaneWindowParameters p{.input = frame.input(kInput).data(),
                                  .residual = frame.input(kResidual).data(),
                                  .weights = bias + shape.outputs,
                                  .bias = bias,
                                  .activation = activation_,
                                  .output = frame.output(0).data()};
    if (!packed_.run(p, shape.window, frame) && !plain_.run(p, shape.window, frame))
      refuse("axes longer than 2^30 are not supported");
  }

 private:
  ConvRule rule_;
  Dims dims_;
  ActivationParameters activation_;
  PlaneWindow packed_, plain_;
  Reserved constants_;  // the bias, and then the weights
};

}  // namespace

void create_pool(Setup& setup) {
  const PoolRule rule(setup);
  const DType dtype = setup.input(0).dtype();
  rule.is_global() ? create_global_pool(setup, rule) : setup.create<Pool>(setup, rule, dtype);
}

bool add_depthwise(ChannelsLast& layout, const ConvPattern& pattern) {
  const Node node = pattern.nodes[0];
  const std::optional<ConvShape> shape = FloatWeights::filter(pattern);
  if (!shape || shape->groups < 2 || shape->inputs != shape->groups || shape->outputs != shape->groups ||
      !PlaneWindow::suits(shape->window, pattern.output.dtype()))
    return false;
  Setup setup(layout.builder(), "Conv", pattern.nodes);
  for (const uint32_t input : {layout.read(node.input(kInput)), KEEL_NO_EDGE, KEEL_NO_EDGE})
    setup.add_input(input);
  layout.finish_ports(setup, pattern);
  setup.create<Depthwise>(layout.builder(), ConvRule(node), pattern, *shape);
  return true;
}

}  // namespace keel::cuda
