// A layer of so few rows that reading its weights is all the work, and a thin input made wide enough for
// tiles.
#pragma once

#include "kernels/layer_parameters.hpp"
#include "kernels/packs.cuh"
#include "kernels/team.cuh"

namespace keel::cuda {

// The first weights are on their way while the kernel before this one still runs.
template <class T, int kMostRows, class Functor>
__device__ void vectors(const VectorParameters& p) {
  using Piece = Words<16>;
  using Values = Pack<T, kLanesOf<T>>;
  constexpr int kLoads = VectorParameters::kLoads;
  const LayerResults& results = p.results;
  const int column = blockIdx.x * blockDim.y + threadIdx.y;
  const Piece* weights =
      static_cast<const Piece*>(p.weights) + int64_t{column < p.columns ? column : 0} * p.pieces;
  Piece held[kLoads] = {};
  const auto load_weights = [&](int first) {
#pragma unroll
    for (int k = 0; k < kLoads; ++k) {
      if (first + k * blockDim.x < p.pieces) held[k] = weights[first + k * blockDim.x];
    }
  };
  load_weights(threadIdx.x);
  int64_t part_index = column < p.columns ? column : 0;
  const int64_t within = p.width.take(part_index);
  const LayerResults::Part part = results.parts[part_index];
  if (part.bias && threadIdx.x == 0) prefetch(static_cast<const T*>(part.bias) + within);
  follow_earlier_kernels();

  // Thread r of a team finishes row r.
  const bool finishes = column < p.columns && threadIdx.x < results.rows;
  const int64_t place = int64_t{threadIdx.x} * results.width + within;
  const float bias = finishes && part.bias ? load<T>(part.bias, within) : 0;
  const float residual = finishes && part.residual ? load<T>(part.residual, place) : 0;

  float sums[kMostRows] = {};
  for (int first = threadIdx.x; first < p.pieces; load_weights(first += kLoads * blockDim.x)) {
#pragma unroll
    for (int row = 0; row < kMostRows; ++row) {
      if (row >= results.rows) break;
      Piece x[kLoads] = {};
#pragma unroll
      for (int k = 0; k < kLoads; ++k) {
        if (first + k * blockDim.x < p.pieces)
          x[k] = static_cast<const Piece*>(p.input)[row * p.pieces + first + k * blockDim.x];
      }
#pragma unroll
      for (int k = 0; k < kLoads; ++k) {
        const auto a = widen(same_bits<Values>(x[k])), b = widen(same_bits<Values>(held[k]));
        float sum = 0;
        repeat<kLanesOf<T>>([&](int i) { sum += a.at[i] * b.at[i]; });
        if (first + k * blockDim.x < p.pieces) sums[row] += sum;
      }
    }
  }

  float sum = 0;
#pragma unroll
  for (int row = 0; row < kMostRows; ++row) {
    if (row >= results.rows) break;
    const float whole = across_warp(sums[row], [](float a, float b) { return a + b; });
    if (threadIdx.x % kWarp == row) sum = whole;
  }
  if (const unsigned warps = blockDim.x / kWarp; warps > 1) {
    __shared__ float partial[kBlock / kWarp][kMostRows];
    if (threadIdx.x % kWarp < kMostRows)
      partial[threadIdx.y * warps + threadIdx.x / kWarp][threadIdx.x % kWarp] = sum;
    __syncthreads();
    for (unsigned warp = 1; finishes && warp < warps; ++warp)
      sum += partial[threadIdx.y * warps + warp][threadIdx.x];
  }
  if (finishes)
    store<T>(part.output, place, apply<Functor>(results.activation, results.alpha * sum + bias + residual));
}

template <class T>
__device__ void unfold(const UnfoldParameters& p) {
  generate<Words<16>>(p.count, p.output, [&](int64_t image) {
    const int first = p.pieces.take(image) * kLanesOf<T>;
    const int left = p.width.output.take(image) * p.width.stride - p.width.pad_begin;
    const int top = p.height.output.take(image) * p.height.stride - p.height.pad_begin;
    int64_t tap = first;
    int channel = p.channels.take(tap), right = p.kernel_width.take(tap), down = tap;
    const T* input = static_cast<const T*>(p.input) + image * p.image_stride;
    const int width = p.width.input, height = p.height.input;
    Pack<T, kLanesOf<T>> piece{};
#pragma unroll
    for (int i = 0; i < kLanesOf<T>; ++i) {
      const int x = left + right * int(p.width.dilation), y = top + down * int(p.height.dilation);
      if (first + i < int(p.values) && x >= 0 && x < width && y >= 0 && y < height)
        piece.at[i] = input[(y * width + x) * int(p.pixel_stride) + channel * int(p.channel_stride)];
      if (++channel < int(p.channels.value)) continue;
      channel = 0;
      if (++right < int(p.kernel_width.value)) continue;
      right = 0;
      ++down;
    }
    return same_bits<Words<16>>(piece);
  });
}

}  // namespace keel::cuda
