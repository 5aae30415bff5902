// BatchNormalization. Most are folded into a convolution and never come here.
#include <cmath>

#include "conv/kernels.hpp"
#include "conv/scale_channels.hpp"

namespace keel::cpu {
namespace {

enum Port { kInput, kScale, kBias, kMean, kVariance };

class BatchNormalization {
 public:
  explicit BatchNormalization(const Node& node, bool channels_last = false, Activation activation = {})
      : epsilon_(node.get_float("epsilon")),
        momentum_(node.get_float("momentum")),
        training_(node.version() < 14 ? node.output_count() > 1 : node.get_int("training_mode") != 0),
        spatial_(node.get_int("spatial", 1) != 0),
        channels_last_(channels_last),
        activation_(activation) {}

  static void check(const Node& node) {
    for (size_t i = kScale; i <= kVariance; ++i) {
      if (!kFloats.contains(node.input(i).dtype())) refuse("the parameters must be float32 or float64");
    }
  }

  ChannelLayout prepare(Shapes& shapes) const {
    const Tensor x = shapes.input(kInput);
    require(x.rank() >= 1, "the input must have a batch axis");
    const size_t first = channels_last_ ? x.rank() - 1 : 1;
    // Old versions may have parameters for each pixel too.
    const size_t last = spatial_ ? std::min<size_t>(first + 1, x.rank()) : x.rank();
    const ChannelLayout layout{product(x.dims().first(first)), product(x.dims().subspan(first, last - first)),
                               product(x.dims().subspan(last))};
    for (size_t i = kScale; i <= kVariance; ++i) {
      require(shapes.input(i).count() == layout.channels, "input ", i, " is ", shapes.input(i).dims(),
              ", but there are ", layout.channels, " channels");
    }
    shapes.output(0).like(x).may_overwrite(kInput);
    for (const size_t statistic : {1, 2, 3, 4}) shapes.output(statistic).like(shapes.input(kMean));
    shapes.add_workspace(3 * layout.channels * size_of(x.dtype()));
    return layout;
  }

  void run(const ChannelLayout& layout, Frame& frame) const {
    dispatch<float, double>(frame.input(kInput).dtype(), [&]<class T>(T) { normalize<T>(layout, frame); });
  }

 private:
  struct Moments {
    double mean, variance;
  };

  template <class T>
  static Moments moments_of(const ChannelLayout& layout, const T* x, int64_t channel) {
    const auto average = [&](auto term) {
      double sum = 0;
      for (int64_t i = 0; i < layout.outer && layout.inner > 0; ++i) {
        for (int64_t j = 0; j < layout.inner; ++j)
          sum += term(x[(i * layout.channels + channel) * layout.inner + j]);
      }
      return sum / static_cast<double>(layout.outer * layout.inner);
    };
    const double mean = average([](double value) { return value; });
    return {mean, average([&](double value) { return (value - mean) * (value - mean); })};
  }

  static void write(Tensor statistic, int64_t channel, double value) {
    if (!statistic) return;
    dispatch<float, double>(statistic.dtype(),
                            [&]<class T>(T) { statistic.data<T>()[channel] = static_cast<T>(value); });
  }

  template <class T>
  void normalize(const ChannelLayout& layout, Frame& frame) const {
    const T* x = frame.input(kInput).data<T>();
    T* y = frame.output(0).data<T>();
    T* mean = frame.workspace<T>();
    T* factor = mean + layout.channels;
    T* bias = factor + layout.channels;
    for (int64_t c = 0; c < layout.channels; ++c) {
      const Moments given{frame.input(kMean).real_at(c), frame.input(kVariance).real_at(c)};
      const Moments used = training_ ? moments_of(layout, x, c) : given;
      write(frame.output(1), c, given.mean * momentum_ + used.mean * (1 - momentum_));
      write(frame.output(2), c, given.variance * momentum_ + used.variance * (1 - momentum_));
      write(frame.output(3), c, used.mean);  // before opset 14
      write(frame.output(4), c, used.variance);
      mean[c] = static_cast<T>(used.mean);
      factor[c] = static_cast<T>(frame.input(kScale).real_at(c) / std::sqrt(used.variance + epsilon_));
      bias[c] = static_cast<T>(frame.input(kBias).real_at(c));
    }
    if (!y || frame.input(kInput).count() == 0) return;
    if constexpr (std::is_same_v<T, float>) {
      scale_channels(layout, x, {mean, factor, bias}, activation_, y, frame.threads());
    } else {
      for (int64_t i = 0, count = frame.input(kInput).count(); i < count; ++i) {
        const int64_t c = i / layout.inner % layout.channels;
        y[i] = (x[i] - mean[c]) * factor[c] + bias[c];
      }
    }
  }

  double epsilon_, momentum_;
  bool training_, spatial_, channels_last_;
  Activation activation_;
};

const Register<BatchNormalization> kBatchNormalization({"BatchNormalization", kFloats});

}  // namespace

void create_channel_normalization(Setup& setup, const Activation& activation) {
  setup.create<BatchNormalization>(setup, true, activation);
}

}  // namespace keel::cpu
