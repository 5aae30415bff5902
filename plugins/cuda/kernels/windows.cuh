// Pooling and direct convolution. Neighbouring threads take neighbouring channels, so their loads coalesce.
#pragma once

#include "kernels/packs.cuh"

namespace keel::cuda {

template <class T, bool kMax>
__device__ void pool(const PoolParameters& p) {
  generate<T>(p.count, p.output, [&](int64_t pixel) {
    const int64_t channel = p.channels.take(pixel);
    Wide<T> total = kMax ? -INFINITY : 0;
    p.window.visit(pixel, [&](int64_t source, int64_t /*tap*/) {
      const Wide<T> x = load<T>(p.input, source * p.channels.value + channel);
      total = kMax ? Max{}(total, x) : total + x;
    });
    return kMax ? total : total / static_cast<Wide<T>>(p.window.count(pixel, p.counts_padding));
  });
}

template <class T, class Activation>
__device__ void convolve(const ConvParameters& p) {
  generate<T>(p.count, p.output, [&](int64_t i) {
    int64_t pixel = i;
    const int64_t channel = p.outputs.take(pixel);
    int64_t group = channel;
    p.group_outputs.take(group);
    Wide<T> sum = p.bias ? load<T>(p.bias, channel) : 0;
    p.window.visit(pixel, [&](int64_t source, int64_t tap) {
      const int64_t x = source * p.inputs + group * p.group_inputs,
                    w = (channel * p.taps + tap) * p.group_inputs;
      for (int64_t c = 0; c < p.group_inputs; ++c) sum += load<T>(p.input, x + c) * load<T>(p.weights, w + c);
    });
    return apply<Activation>(p.activation, p.residual ? sum + load<T>(p.residual, i) : sum);
  });
}

struct AxisWindow {
  int size, stride, dilation;
};

// One thread's kRun outputs of kLanes channels. See PlaneWindowParameters.
template <class T, int kLanes, int kRun, AxisWindow kDown, AxisWindow kAcross>
struct PlaneTask {
  using Values = Pack<float, kLanes>;
  static constexpr int kSpan = (kRun - 1) * kAcross.stride + (kAcross.size - 1) * kAcross.dilation + 1;

  __device__ PlaneTask(const PlaneWindowParameters& p, int64_t task)
      : p(p),
        channels(p.packs.value * kLanes),
        channel(p.packs.take(task) * kLanes),
        x(p.runs.take(task) * kRun),
        y(p.rows.take(task)),
        image(task) {}

  // Calls `visit(tap, inputs)` for each tap. `inputs(output)` is what it falls on, or else `padding`.
  template <class Visit>
  __device__ void slide(float padding, const Visit& visit) const {
    const int top = y * kDown.stride - p.top, left = x * kAcross.stride - p.left;
    const T* corner =
        static_cast<const T*>(p.input) + ((image * p.height + top) * p.width + left) * channels + channel;
    Values outside;
    repeat<kLanes>([&](int e) { outside.at[e] = padding; });
    repeat<kDown.size>([&](int i) {
      const bool inside = static_cast<unsigned>(top + i * kDown.dilation) < p.height;
      Values row[kSpan];
      repeat<kSpan>([&](int j) {
        auto pack = cast<T>(outside);
        if (inside && static_cast<unsigned>(left + j) < p.width)
          pack = read_pack<kLanes>(corner + i * kDown.dilation * (int64_t{p.width} * channels) +
                                   int64_t{j} * channels);
        row[j] = widen(pack);
      });
      repeat<kAcross.size>([&](int j) {
        visit(i * kAcross.size + j,
              [&](int output) { return row[output * kAcross.stride + j * kAcross.dilation]; });
      });
    });
  }

  // Writes `result(output, offset)` for each output that exists.
  template <class Result>
  __device__ void write(const Result& result) const {
    const int64_t first = ((image * p.rows.value + y) * p.output_width + x) * channels + channel;
    repeat<kRun>([&](int output) {
      const int64_t offset = first + int64_t{output} * channels;
      if (output == 0 || x + output < p.output_width) store_pack<T>(p.output, offset, result(output, offset));
    });
  }

  const PlaneWindowParameters& p;
  int channels, channel, x, y;
  int64_t image;
};

template <class T, int kLanes, int kRun, AxisWindow kDown, AxisWindow kAcross>
__device__ void max_pool_plane(const PlaneWindowParameters& p) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const PlaneTask<T, kLanes, kRun, kDown, kAcross> task(p, index);
  follow_earlier_kernels();
  if (index >= p.count) return;
  Pack<float, kLanes> most[kRun];
  task.slide(-INFINITY, [&](int tap, const auto& inputs) {
    repeat<kRun>([&](int i) {
      repeat<kLanes>(
          [&](int e) { most[i].at[e] = tap == 0 ? inputs(i).at[e] : Max{}(most[i].at[e], inputs(i).at[e]); });
    });
  });
  task.write([&](int i, int64_t) { return most[i]; });
}

template <class T, int kLanes, int kRun, AxisWindow kDown, AxisWindow kAcross, class Activation>
__device__ void convolve_depthwise(const PlaneWindowParameters& p) {
  constexpr int kTaps = kDown.size * kAcross.size;
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const PlaneTask<T, kLanes, kRun, kDown, kAcross> task(p, index);
  const auto weights_of = [&](int tap) { return p.weights + int64_t{tap} * task.channels + task.channel; };
  if (index < p.packs.value) repeat<kTaps>([&](int tap) { prefetch(weights_of(tap)); });
  Pack<float, kLanes> sums[kRun];
  repeat<kRun>([&](int i) { sums[i] = read_pack<kLanes>(p.bias + task.channel); });
  follow_earlier_kernels();
  if (index >= p.count) return;
  task.slide(0, [&](int tap, const auto& inputs) {
    const auto weights = read_pack<kLanes>(weights_of(tap));
    repeat<kRun>(
        [&](int i) { repeat<kLanes>([&](int e) { sums[i].at[e] += inputs(i).at[e] * weights.at[e]; }); });
  });
  task.write([&](int i, int64_t offset) {
    auto result = p.residual ? load_pack<T, kLanes>(p.residual, offset) : Pack<float, kLanes>{};
    repeat<kLanes>(
        [&](int e) { result.at[e] = apply<Activation>(p.activation, result.at[e] + sums[i].at[e]); });
    return result;
  });
}

}  // namespace keel::cuda
