// Kernels that take a band of one image's channels over many pixels: global pooling, and squeeze-and-excite.
#pragma once

#include "kernels/packs.cuh"

namespace keel::cuda {

// One block's task. See BandParameters.
template <class T>
struct Band {
  using P = BandParameters;
  static constexpr int kLanes = kLanesOf<T>, kWidth = P::kPacks * kLanes;

  __device__ Band(const P& p, int64_t task)
      : p(p),
        first_pixel(p.spans.take(task) * p.span),
        first_channel(p.bands.take(task) * kWidth),
        image(task) {}

  __device__ static int thread() { return threadIdx.y * P::kPacks + threadIdx.x; }

  // Calls `visit(offset, values)` for each of this thread's packs.
  template <class Visit>
  __device__ void each_pack(const Visit& visit) const {
    constexpr int kBatch = 4;
    const int64_t channel = first_channel + threadIdx.x * kLanes, end = Min{}(first_pixel + p.span, p.pixels);
    for (int64_t first = first_pixel + threadIdx.y; first < end && channel < p.channels;
         first += kBatch * P::kPixels) {
      const auto offset = [&](int i) {
        return (image * p.pixels + Min{}(first + i * P::kPixels, end - 1)) * p.channels + channel;
      };
      const auto exists = [&](int i) { return first + i * P::kPixels < end; };
      Pack<T, kLanes> packs[kBatch] = {};
      const auto read = [&](bool aligned) {
        repeat<kBatch>([&](int i) {
          if (exists(i)) packs[i] = read_pack<kLanes>(static_cast<const T*>(p.input) + offset(i), aligned);
        });
      };
      is_aligned(p.input) ? read(true) : read(false);
      repeat<kBatch>([&](int i) {
        if (exists(i)) visit(offset(i), widen(packs[i]));
      });
    }
  }

  // Every thread must call. Each below kWidth gets its channel's result.
  template <class Combine>
  __device__ float reduce(float neutral, Combine combine) const {
    alignas(16) __shared__ float partial[P::kPixels][kWidth];
    Pack<float, kLanes> totals;
    repeat<kLanes>([&](int e) { totals.at[e] = neutral; });
    each_pack([&](int64_t, const Pack<float, kLanes>& values) {
      repeat<kLanes>([&](int e) { totals.at[e] = combine(totals.at[e], values.at[e]); });
    });
    __syncthreads();  // until the last task's have been read
    write_pack(&partial[threadIdx.y][threadIdx.x * kLanes], totals);
    __syncthreads();
    float total = neutral;
    if (thread() < kWidth) repeat<P::kPixels>([&](int i) { total = combine(total, partial[i][thread()]); });
    return total;
  }

  // This band's weights of a layer, which start to arrive while the earlier kernel still runs.
  __device__ const T* await(const P::Layer& layer) const {
    constexpr int kLine = 128 / sizeof(T);
    const T* own = static_cast<const T*>(layer.weights) + first_channel * p.hidden;
    for (int i = thread() * kLine; i < kWidth * p.hidden && image == 0; i += kBlock * kLine)
      prefetch(own + i);
    follow_earlier_kernels();
    return own;
  }

  // One output of `outputs`, over the packs of `inputs` from `first` to `end` by `step`.
  __device__ static float dot(const T* weights, int output, int outputs, const float* inputs, int first,
                              int end, int step) {
    float sum = 0;
#pragma unroll 8
    for (int pack = first; pack < end; pack += step) {
      const auto w = load_pack<T, kLanes>(weights, (pack * outputs + output) * kLanes);
      const auto x = read_pack<kLanes>(inputs + pack * kLanes);
      repeat<kLanes>([&](int e) { sum += w.at[e] * x.at[e]; });
    }
    return sum;
  }

  const P& p;
  int64_t first_pixel, first_channel, image;
};

template <class T, bool kMax>
__device__ void pool_globally(const BandParameters& p) {
  for (int64_t task = blockIdx.x; task < p.count; task += gridDim.x) {
    const Band<T> band(p, task);
    const float result =
        kMax ? band.reduce(-INFINITY, Max{}) : band.reduce(0, Add{}) / static_cast<float>(p.pixels);
    const int64_t channel = band.first_channel + band.thread();
    if (band.thread() < band.kWidth && channel < p.channels)
      store<T>(p.output, band.image * p.channels + channel, result);
  }
}

// The mean and the first layer are linear, so each task computes its share of the hidden values.
template <class T>
__device__ void squeeze(const BandParameters& p) {
  alignas(16) __shared__ float means[Band<T>::kWidth];
  for (int64_t task = blockIdx.x; task < p.count; task += gridDim.x) {
    const Band<T> band(p, task);
    const T* weights = band.await(p.squeeze);
    const float total = band.reduce(0, Add{});
    if (band.thread() < band.kWidth) means[band.thread()] = total / static_cast<float>(p.pixels);
    __syncthreads();
    for (int i = band.thread(); i < p.hidden; i += kBlock)
      p.shares[task * p.hidden + i] = band.dot(weights, i, p.hidden, means, 0, BandParameters::kPacks, 1);
  }
}

// Each task adds up its image's shares, computes the gates of its own channels, and applies them.
template <class T, class HiddenActivation, class GateActivation>
__device__ void excite(const BandParameters& p) {
  constexpr int kLanes = Band<T>::kLanes, kWidth = Band<T>::kWidth, kSlices = kBlock / kWidth;
  alignas(16) __shared__ float hidden[BandParameters::kMostHidden];
  alignas(16) __shared__ float gates[kWidth];
  __shared__ float partial[kSlices][kWidth];
  for (int64_t task = blockIdx.x; task < p.count; task += gridDim.x) {
    const Band<T> band(p, task);
    const int column = band.thread() % kWidth, slice = band.thread() / kWidth,
              shares = p.spans.value * p.bands.value;
    const float bias = p.excite.bias[band.first_channel + column];
    if (band.thread() < p.hidden) prefetch(p.squeeze.bias + band.thread());
    const T* weights = band.await(p.excite);
    for (int i = band.thread(); i < p.hidden; i += kBlock) {
      float sum = p.squeeze.bias[i];
#pragma unroll 8
      for (int share = 0; share < shares; ++share)
        sum += p.shares[(band.image * shares + share) * p.hidden + i];
      hidden[i] = apply<HiddenActivation>(p.squeeze.activation, sum);
    }
    __syncthreads();
    partial[slice][column] = band.dot(weights, column, kWidth, hidden, slice, p.hidden / kLanes, kSlices);
    __syncthreads();
    if (slice == 0) {
      float sum = bias;
      repeat<kSlices>([&](int i) { sum += partial[i][column]; });
      gates[column] = apply<GateActivation>(p.excite.activation, sum);
    }
    __syncthreads();
    const auto own = read_pack<kLanes>(gates + threadIdx.x * kLanes);
    band.each_pack([&](int64_t offset, Pack<float, kLanes> values) {
      repeat<kLanes>([&](int e) { values.at[e] *= own.at[e]; });
      write_pack(static_cast<T*>(p.output) + offset, cast<T>(values), is_aligned(p.output));
    });
  }
}

}  // namespace keel::cuda
