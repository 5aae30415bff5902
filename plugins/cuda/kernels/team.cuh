// A team is the threads of a block that have one threadIdx.y: a single thread, a warp, or the whole block.
#pragma once

#include "kernels/elements.cuh"

namespace keel::cuda {

// What the launch has asked for, on a multiple of 16 bytes.
__device__ inline void* shared_memory() {
#ifdef __CUDA_ARCH__
  extern __shared__ __align__(16) char dynamic_bytes[];
  return dynamic_bytes;
#else
  return machine->shared;
#endif
}

// Calls `work(task)` with the whole team, for each task below `count`.
template <class Work>
__device__ void each_task(int64_t count, const Work& work) {
  const int64_t step = int64_t{gridDim.x} * blockDim.y;
  for (int64_t task = int64_t{blockIdx.x} * blockDim.y + threadIdx.y; task < count; task += step) work(task);
}

// Calls `work(i)` in one member of the team, for each i below `length`.
template <class Work>
__device__ void share(int64_t length, const Work& work) {
#pragma unroll 2
  for (int64_t i = threadIdx.x; i < length; i += blockDim.x) work(i);
}

// Combines the values of lanes that lie a multiple of kFirst apart, within each run of kEnd. Every thread of
// the warp must call, and gets its result.
template <int kFirst, int kEnd, class T, class Combine>
__device__ T across_lanes(T value, Combine combine) {
#pragma unroll
  for (int distance = kEnd / 2; distance >= kFirst; distance /= 2) {
    value = combine(value, __shfl_xor_sync(0xFFFFFFFF, value, distance));
  }
  return value;
}

template <class T, class Combine>
__device__ T across_warp(T value, Combine combine) {
  return across_lanes<1, kWarp>(value, combine);
}

// Every member must call, and gets the result.
template <class T, class Combine>
__device__ T across_team(T value, T neutral, Combine combine) {
  if (blockDim.x == 1) return value;
  value = across_warp(value, combine);
  if (blockDim.x == kWarp) return value;

  __shared__ T partial[kWarp];
  const unsigned lane = threadIdx.x % kWarp;
  __syncthreads();  // until all have read an earlier call's
  if (lane == 0) partial[threadIdx.x / kWarp] = value;
  __syncthreads();
  return across_warp(lane < blockDim.x / kWarp ? partial[lane] : neutral, combine);
}

// Combines `neutral` and term(i) for each i below `length`, likewise.
template <class T, class Combine, class Term>
__device__ T fold(int64_t length, T neutral, Combine combine, const Term& term) {
  T value = neutral;
  share(length, [&](int64_t i) { value = combine(value, static_cast<T>(term(i))); });
  return across_team(value, neutral, combine);
}

}  // namespace keel::cuda
