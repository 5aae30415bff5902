// What every kernel starts from: element types, and the loop over an output.
#pragma once

#include <keel/sdk/scalar/activations.hpp>
#include <keel/sdk/scalar/binary.hpp>
#include <keel/sdk/scalar/narrow.hpp>

#include "kernels/parameters.hpp"

namespace keel::cuda {

using namespace sdk::scalar;

// From compute capability 9.0, a kernel starts while the one before it still runs. Each thread must call this
// before it touches anything but weights. It waits for the earlier kernels, and lets the next one start.
__device__ inline void follow_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\n griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;
// The type that arithmetic on a T is done in.
template <class T>
using Wide = std::conditional_t<kIsHalf<T>, float, T>;

template <class T>
__device__ Wide<T> widen(T x) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    return same_bits<float>(uint32_t{x.bits} << 16);
  } else if constexpr (std::is_same_v<T, Float16>) {
#ifdef __CUDA_ARCH__
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
#else
    return kFloat16.decode(x.bits);
#endif
  } else {
    return x;
  }
}

// As ONNX's Cast.
template <class To, class From>
__device__ To cast(From from) {
  const Wide<From> x = widen(from);
  if constexpr (!kIsHalf<To>) {
    return convert<To>(x);
  } else if constexpr (std::is_same_v<To, BFloat16> && std::is_same_v<Wide<From>, float>) {
    const auto bits = same_bits<uint32_t>(x);
    return {static_cast<uint16_t>(is_nan(x) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
#ifdef __CUDA_ARCH__
  } else if constexpr (std::is_same_v<Wide<From>, float>) {
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return {bits};
#endif
  } else {
    constexpr NarrowFloat kFormat = std::is_same_v<To, Float16> ? kFloat16 : kBFloat16;
    return {static_cast<uint16_t>(kFormat.encode(static_cast<double>(x)))};
  }
}

template <class T>
__device__ Wide<T> load(const void* data, int64_t index) {
  return widen(static_cast<const T*>(data)[index]);
}

template <class T, class From>
__device__ void store(void* data, int64_t index, From value) {
  static_cast<T*>(data)[index] = cast<T>(value);
}

// If several threads report at once, the message may mix their numbers.
__device__ inline void report(const FaultReporter& fault, Fault::Kind kind, int64_t value = 0,
                              int64_t limit = 0) {
  volatile Fault& shared = *fault.record;
  if (shared.kind != Fault::kNone) return;
  shared.value = value;
  shared.limit = limit;
  shared.culprit = fault.culprit;
  shared.kind = kind;
}

// Calls `write(i, read(i))` for each i below `count`. A thread makes kBatch reads before its first write, so
// that their loads are in flight together although the output may be an input.
template <int kBatch = 1, class Read, class Write>
__device__ void each(int64_t count, const Read& read, const Write& write) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t first = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; first < count;
       first += kBatch * step) {
    decltype(read(first)) values[kBatch] = {};
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      if (first + k * step < count) values[k] = read(first + k * step);
    }
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      if (first + k * step < count) write(first + k * step, values[k]);
    }
  }
}

// output[i] = value(i).
template <class T, int kBatch = 1, class Value>
__device__ void generate(int64_t count, void* output, const Value& value) {
  each<kBatch>(count, value, [&](int64_t i, auto result) {
    if constexpr (std::is_same_v<decltype(result), T>) {
      static_cast<T*>(output)[i] = result;
    } else {
      store<T>(output, i, result);
    }
  });
}

// Stands for the functor of a kernel that has no activation.
struct Linear {
  __device__ auto operator()(auto x) const { return x; }
};

struct Silu {
  __device__ auto operator()(auto x) const { return Swish{1}(x); }
};

// To two units in the last place. Results below 2^-126 are zero.
__device__ inline float two_to_the(float x) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return std::exp(x * 0.69314718055994531);
#endif
}

// A float's GELU without erfc, which takes longer than storing the result does. The polynomial is a minimax
// fit to log2 of the normal distribution's tail. It errs by at most 3e-7 of a positive result, and 7e-8 on a
// negative one.
struct FittedGelu {
  __device__ double operator()(double x) const { return Gelu{}(x); }
  __device__ float operator()(float x) const {
    constexpr float kTerms[] = {2.47864646e-5F,  -1.21181096e-4F, -2.81715009e-4F, 7.23374868e-3F,
                                -5.25986627e-2F, -0.459180415F,   -1.15110767F,    -1};
    float power = -1.5512428e-6F;
#pragma unroll
    for (const float term : kTerms) power = power * std::fabs(x) + term;
    const float tail = two_to_the(power);
    return x * (x < 0 ? tail : 1 - tail);
  }
};

// Clip in half the instructions, for bounds that are numbers.
struct Clamp {
  float min, max;
  __device__ auto operator()(auto x) const { return Clip{min, max}(x); }
#if __CUDA_ARCH__ >= 800
  __device__ float operator()(float x) const {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(min));
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(max));
    return x;
  }
#endif
};

// x * HardSigmoid(x).
struct GatedHardSigmoid {
  float alpha, beta;
  __device__ auto operator()(auto x) const { return x * HardSigmoid{alpha, beta}(x); }
};

template <class Functor, class T>
__device__ auto apply(const ActivationParameters& members, T x) {
  if constexpr (sizeof(Functor) == sizeof members) {
    return Functor{members.alpha, members.beta}(x);
  } else if constexpr (sizeof(Functor) == sizeof members.alpha) {
    return Functor{members.alpha}(x);
  } else {
    return Functor{}(x);
  }
}

}  // namespace keel::cuda
