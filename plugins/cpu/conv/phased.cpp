// Transposed convolution whose kernel is a whole number of strides. The outputs at each phase of the stride
// then come from an ordinary convolution with that many taps, and all phases from one with more channels.
#include <vector>

#include "conv/algorithm.hpp"
#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "conv/phased.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/vector-inl.hpp"

#ifndef KEEL_CPU_CONV_PHASED_SHARED
#define KEEL_CPU_CONV_PHASED_SHARED
namespace keel::cpu {

// The phase of an axis's first output.
inline int64_t first_phase(const sdk::WindowAxis& axis) {
  return (axis.pad_begin % axis.stride + axis.stride) % axis.stride;
}

}  // namespace keel::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

// Finishes output pixels [begin, end). The workspace holds the output of `inner`, as [pixel][phase][channel].
void interleave_phases(const ConvShape& shape, const ConvShape& inner, const ConvCall& call, int64_t begin,
                       int64_t end) {
  const auto& [depth, height, width] = shape.window.axes;
  const int64_t channels = shape.outputs;
  for (int64_t pixel = begin; pixel < end;) {
    const int64_t line = pixel / width.output, slice = line / height.output;
    const int64_t z = slice % depth.output + first_phase(depth),
                  y = line % height.output + first_phase(height);
    const int64_t x = pixel % width.output + first_phase(width);
    const int64_t inner_slice = slice / depth.output * inner.window.depth().output + z / depth.stride;
    const int64_t inner_line = inner_slice * inner.window.height().output + y / height.stride;
    const float* cell = call.workspace +
                        (inner_line * inner.window.width().output + x / width.stride) * inner.outputs +
                        (z % depth.stride * height.stride + y % height.stride) * width.stride * channels;
    int64_t phase = x % width.stride;
    for (const int64_t last = std::min(end, (line + 1) * width.output); pixel < last; ++pixel) {
      for (int64_t c = 0; c < channels; c += kLanes) {
        const int64_t lanes = channels - c, at = pixel * channels + c;
        Floats sum = load(cell + phase * channels + c, lanes);
        if (call.bias) sum = hn::Add(sum, load(call.bias + c, lanes));
        if (call.residual) sum = hn::Add(sum, load(call.residual + at, lanes));
        store(sum, call.output + at, lanes);
      }
      if (++phase < width.stride) continue;
      phase = 0;
      cell += inner.outputs;
    }
  }
  float* first = call.output + begin * channels;
  activate(call.activation, first, first, (end - begin) * channels);
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {
namespace {

HWY_EXPORT(interleave_phases);

ConvShape inner_shape(ConvShape shape) {
  for (sdk::WindowAxis& axis : shape.window.axes) {
    const int64_t taps = axis.kernel / axis.stride;
    shape.outputs *= axis.stride;
    axis = {.input = axis.input,
            .output = ceil_div(axis.output + first_phase(axis), axis.stride),
            .kernel = taps,
            .pad_begin = taps - 1 - (axis.pad_begin - first_phase(axis)) / axis.stride};
  }
  return shape;
}

// The choice may not depend on the input's sizes, since the weights are packed for it.
const ConvAlgorithm& inner_algorithm(const ConvShape& inner) {
  return fastest_convolution(guess_sizes(inner));
}

int64_t inner_output_floats(const ConvShape& inner) {
  const auto& [depth, height, width] = inner.window.axes;
  const sdk::Dims dims{inner.batch, depth.output, height.output, width.output, inner.outputs};
  return round_up(sdk::checked_product(dims), kColumnAlignment);
}

class Phased final : public ConvAlgorithm {
 public:
  const char* name() const override { return "phased"; }

  int64_t packed_floats(const ConvShape& shape) const override {
    const ConvShape inner = inner_shape(shape);
    return inner_algorithm(inner).packed_floats(inner);
  }

  void pack(const ConvShape& shape, const float* weights, float* packed,
            const sdk::Threads& threads) const override {
    const ConvShape inner = inner_shape(shape);
    const int64_t taps = shape.window.taps(), inner_taps = inner.window.taps();
    // Where each tap goes, among the weights of one input and output channel. The inner kernel is mirrored.
    std::vector<int64_t> places(taps);
    for (int64_t tap = 0; tap < taps; ++tap) {
      int64_t phase = 0, inner_tap = 0, later = taps;
      for (const sdk::WindowAxis& axis : shape.window.axes) {
        later /= axis.kernel;
        const int64_t k = tap / later % axis.kernel;
        phase = phase * axis.stride + k % axis.stride;
        inner_tap = inner_tap * (axis.kernel / axis.stride) + (axis.kernel - 1 - k) / axis.stride;
      }
      places[tap] = phase * shape.outputs * shape.inputs * inner_taps + inner_tap;
    }
    std::vector<float> filters(shape.inputs * shape.outputs * taps);
    threads.parallel_for(shape.outputs, [&](int64_t output, int) {
      for (int64_t input = 0; input < shape.inputs; ++input) {
        const float* from = weights + (input * shape.outputs + output) * taps;
        float* to = filters.data() + (output * shape.inputs + input) * inner_taps;
        for (int64_t tap = 0; tap < taps; ++tap) to[places[tap]] = from[tap];
      }
    });
    inner_algorithm(inner).pack(inner, filters.data(), packed, threads);
  }

  int64_t workspace_floats(const ConvShape& shape, int threads) const override {
    const ConvShape inner = inner_shape(shape);
    return inner_output_floats(inner) + inner_algorithm(inner).workspace_floats(inner, threads);
  }

  void run(const ConvShape& shape, const ConvCall& call, const sdk::Threads& threads) const override {
    const ConvShape inner = inner_shape(shape);
    inner_algorithm(inner).run(inner,
                               {.input = call.input,
                                .packed = call.packed,
                                .output = call.workspace,
                                .workspace = call.workspace + inner_output_floats(inner)},
                               threads);
    constexpr int64_t kFloatsPerTask = 4096;
    threads.parallel_ranges(shape.output_pixels(), kFloatsPerTask / shape.outputs,
                            [&](int64_t begin, int64_t end) {
                              HWY_DYNAMIC_DISPATCH(interleave_phases)(shape, inner, call, begin, end);
                            });
  }
};

}  // namespace

const ConvAlgorithm* phased_convolution(const ConvShape& shape) {
  static constexpr Phased kPhased;
  const auto has_phases = [](const sdk::WindowAxis& axis) {
    return axis.dilation == 1 && axis.kernel % axis.stride == 0;
  };
  return shape.groups == 1 && std::ranges::all_of(shape.window.axes, has_phases) ? &kPhased : nullptr;
}

}  // namespace keel::cpu
#endif
