// Conv and ConvTranspose in float64, or over more than three axes: plain loops, in ONNX's own layout.
#include <keel/sdk/rules/convolution.hpp>

#include "conv/any_rank.hpp"
#include "operator.hpp"

namespace keel::cpu {
namespace {

template <class T>
class PlainConvolution {
 public:
  static void check(const Node& node) {
    ConvRule::check_types(node);
    if (std::is_same_v<T, float> && WindowRule::fits(node)) refuse("a tuned kernel serves it");
  }

  explicit PlainConvolution(const Node& node) : rule_(node), window_(node) {}

  struct Plan {
    ConvShape shape;  // without its window
    AnyWindow window;
  };

  Plan prepare(Shapes& shapes) const {
    const Ints x = shapes.input(ConvRule::kInput).dims(), weights = shapes.input(ConvRule::kWeights).dims();
    ConvShape shape = rule_.channels(weights);
    ConvRule::check_inputs(shapes, shape, weights, true);
    shape.batch = x[0];
    const auto lay_out = rule_.transposed() ? AnyWindow::transposed : AnyWindow::slide;
    const AnyWindow window = lay_out(shapes, window_, x.subspan(2), weights.subspan(2));
    shapes.output(0).set(window.output_dims(shape.batch, shape.outputs));
    return {shape, window};
  }

  void run(const Plan& plan, Frame& frame) const {
    const ConvShape& shape = plan.shape;
    const AnyWindow& window = plan.window;
    const T* input = frame.input(ConvRule::kInput).data<T>();
    const T* weights = frame.input(ConvRule::kWeights).data<T>();
    const T* bias = frame.input(ConvRule::kBias).data<T>();
    frame.threads().parallel_for(shape.batch * shape.outputs, [&](int64_t plane, int) {
      const int64_t image = plane / shape.outputs, channel = plane % shape.outputs;
      T* to = frame.output(0).data<T>() + plane * window.output_size();
      std::fill_n(to, window.output_size(), bias ? bias[channel] : 0);
      for (int64_t i = 0; i < shape.group_inputs(); ++i) {
        const int64_t source = channel / shape.group_outputs() * shape.group_inputs() + i;
        const int64_t filter = rule_.transposed()
                                   ? source * shape.group_outputs() + channel % shape.group_outputs()
                                   : channel * shape.group_inputs() + i;
        add(window.axes(), input + (image * shape.inputs + source) * window.input_size(),
            weights + filter * window.taps(), to);
      }
    });
  }

 private:
  // Adds one input channel's terms along the first of `axes`, and recursively along the others.
  void add(std::span<const WindowAxis> axes, const T* from, const T* taps, T* to) const {
    const WindowAxis& axis = axes[0];
    const bool transposed = rule_.transposed();
    int64_t from_step = 1, tap_step = 1, to_step = 1;
    for (const WindowAxis& inner : axes.subspan(1)) {
      from_step *= inner.input;
      tap_step *= inner.kernel;
      to_step *= inner.output;
    }
    for (int64_t position = 0; position < (transposed ? axis.input : axis.output); ++position) {
      for (int64_t tap = 0; tap < axis.kernel; ++tap) {
        const int64_t reached = axis.origin(position) + tap * axis.dilation;
        if (reached < 0 || reached >= (transposed ? axis.output : axis.input)) continue;
        const int64_t in = transposed ? position : reached, out = transposed ? reached : position;
        if (axes.size() == 1) {
          to[out] += from[in] * taps[tap];
        } else {
          add(axes.subspan(1), from + in * from_step, taps + tap * tap_step, to + out * to_step);
        }
      }
    }
  }

  ConvRule rule_;
  WindowRule window_;
};

const Register<PlainConvolution<double>> kConv({"Conv", {DType::kFloat64}});
const Register<PlainConvolution<double>> kConvTranspose({"ConvTranspose", {DType::kFloat64}});
const Register<PlainConvolution<float>> kFloatConv({"Conv", kFloat32Only});
const Register<PlainConvolution<float>> kFloatConvTranspose({"ConvTranspose", kFloat32Only});

}  // namespace
}  // namespace keel::cpu
