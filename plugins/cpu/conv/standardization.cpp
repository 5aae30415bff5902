// Instance and group normalisation on channels-last tensors. Moments are taken in two passes over each run of
// pixels, while it is in cache, and the runs' moments are then merged in float64.
#include <cmath>
#include <keel/sdk/rules/normalization.hpp>
#include <optional>

#include "conv/kernels.hpp"
#include "conv/scale_channels.hpp"
#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "conv/standardization.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

// Writes three rows of `channels`: a rough mean, and the sums of the deviations from it and of their squares.
void measure_run(const float* x, int64_t pixels, int64_t channels, float* moments) {
  float* const sums = moments + channels;
  float* const squares = sums + channels;
  const auto for_each_vector = [&](int64_t count, const auto& body) HWY_ATTR {
    for (const float* pixel = x; pixel < x + count * channels; pixel += channels) {
      for (int64_t c = 0; c < channels; c += kLanes) body(load(pixel + c, channels - c), c, channels - c);
    }
  };
  std::fill_n(moments, 3 * channels, 0.0F);
  const Floats share = splat(1 / static_cast<float>(pixels));
  for_each_vector(pixels, [&](Floats value, int64_t c, int64_t lanes) HWY_ATTR {
    store(hn::MulAdd(value, share, load(moments + c, lanes)), moments + c, lanes);
  });
  for_each_vector(pixels, [&](Floats value, int64_t c, int64_t lanes) HWY_ATTR {
    const Floats deviation = hn::Sub(value, load(moments + c, lanes));
    store(hn::Add(deviation, load(sums + c, lanes)), sums + c, lanes);
    store(hn::MulAdd(deviation, deviation, load(squares + c, lanes)), squares + c, lanes);
  });
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {
namespace {

HWY_EXPORT(measure_run);

class ChannelStandardization {
 public:
  ChannelStandardization(const Node& node, const double* epsilon) {
    if (!epsilon) rule_.emplace(node);
    epsilon_ = epsilon ? *epsilon : rule_->epsilon;
  }

  struct Plan {
    GroupNormRule::Shape shape;
    int64_t channels, runs;
    size_t moments;  // after one image's ChannelScales
  };

  Plan prepare(Shapes& shapes) const {
    const Tensor x = shapes.input(0);
    shapes.output(0).like(x).may_overwrite(0);
    const Dims planar{x.dim(0), x.dim(-1), product(spatial_dims(x))};
    Plan plan{{planar[0], planar[1], 1, planar[2]}, planar[1], ceil_div(planar[2], kRun)};
    if (rule_) plan.shape = rule_->shape(planar, shapes.input(1).dims(), shapes.input(2).dims());
    shapes.add_workspace(3 * plan.channels * sizeof(float));
    plan.moments = shapes.add_workspace(plan.runs * 3 * plan.channels * sizeof(float));
    return plan;
  }

  void run(const Plan& plan, Frame& frame) const {
    constexpr int64_t kFloatsPerTask = 8192;
    const int64_t channels = plan.channels, pixels = plan.shape.pixels;
    auto* scales = frame.workspace<float>();
    for (int64_t image = 0; image < plan.shape.batch; ++image) {
      const float* x = frame.input(0).data<float>() + image * pixels * channels;
      frame.threads().parallel_ranges(
          plan.runs, kFloatsPerTask / kRun / channels, [&](int64_t begin, int64_t end) {
            for (int64_t run = begin; run < end; ++run) {
              HWY_DYNAMIC_DISPATCH(measure_run)(x + run * kRun * channels,
                                                std::min(kRun, pixels - run * kRun), channels,
                                                frame.workspace<float>(plan.moments) + run * 3 * channels);
            }
          });
      for (int64_t group = 0; group < plan.shape.groups; ++group) scale_group(plan, frame, group, scales);
      scale_channels({pixels, channels, 1}, x, {scales, scales + channels, scales + 2 * channels}, {},
                     frame.output(0).data<float>() + image * pixels * channels, frame.threads());
    }
  }

 private:
  static constexpr int64_t kRun = 256;

  void scale_group(const Plan& plan, const Frame& frame, int64_t group, float* scales) const {
    const int64_t channels = plan.channels, size = plan.shape.group_channels, first = group * size;
    const auto average = [&](const auto& term) {
      double total = 0;
      for (int64_t run = 0; run < plan.runs; ++run) {
        const float* moments = frame.workspace<float>(plan.moments) + run * 3 * channels;
        const auto count = static_cast<double>(std::min(kRun, plan.shape.pixels - run * kRun));
        for (int64_t c = first; c < first + size; ++c)
          total += term(count, moments[c], moments[channels + c], moments[2 * channels + c]);
      }
      return total / static_cast<double>(plan.shape.pixels * size);
    };
    const double mean =
        average([](double count, double rough, double sum, double) { return count * rough + sum; });
    const double variance = average([=](double count, double rough, double sum, double square) {
      return square + (rough - mean) * (2 * sum + count * (rough - mean));
    });
    for (int64_t c = first; c < first + size; ++c) {
      const auto parameter = [&](size_t port) {
        return frame.input(port).data<float>()[rule_->scales_groups ? group : c];
      };
      const double factor = (rule_ ? parameter(1) : 1) / std::sqrt(std::max(variance, 0.0) + epsilon_);
      scales[c] = static_cast<float>(mean);
      scales[channels + c] = static_cast<float>(factor);
      // With what the mean has lost as a float.
      scales[2 * channels + c] = static_cast<float>((rule_ ? parameter(2) : 0) + (scales[c] - mean) * factor);
    }
  }

  std::optional<GroupNormRule> rule_;  // none for the form that is spelled out
  double epsilon_;
};

}  // namespace

void create_channel_standardization(Setup& setup, const double* epsilon) {
  setup.create<ChannelStandardization>(setup, epsilon);
}

}  // namespace keel::cpu
#endif
