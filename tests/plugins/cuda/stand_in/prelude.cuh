// CUDA's built-ins, so that the provider's device code compiles for the host. It includes no library.
#include "machine.hpp"

static const StandInMachine* machine;

#define __device__
#define __forceinline__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static
#define threadIdx (machine->thread)
#define blockIdx (machine->block)
#define blockDim (machine->block_size)
#define gridDim (machine->grid_size)
#define memcpy __builtin_memcpy

static void __syncthreads() { machine->barrier(false); }
static void __syncwarp() { machine->barrier(true); }
static float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }

static float fmaxf(float a, float b) { return __builtin_fmaxf(a, b); }
static float fminf(float a, float b) { return __builtin_fminf(a, b); }
static float rsqrtf(float x) { return 1 / __builtin_sqrtf(x); }

static unsigned own_lane() { return (threadIdx.y * blockDim.x + threadIdx.x) % 32; }

// Every lane of the warp must call. The result gives any lane's `value`.
template <class T>
auto from_lanes(const T& value) {
  StandInSlot own;
  memcpy(&own, &value, sizeof value);
  return [slots = machine->exchange(own)](unsigned lane) {
    T other;
    memcpy(&other, slots + lane, sizeof other);
    return other;
  };
}

template <class T>
T __shfl_xor_sync(unsigned /*mask*/, T value, int distance) {
  return from_lanes(value)(own_lane() ^ distance);
}

template <class T>
T __shfl_sync(unsigned /*mask*/, T value, int lane) {
  return from_lanes(value)(lane);
}

// The instructions of kernels/warp_matrix.cuh. `decode` gives the one or two floats in a word.
static void simulate_mma(float* sums, const unsigned* left, unsigned low, unsigned high, auto decode) {
  const auto of = from_lanes(StandInSlot{left[0], left[1], left[2], left[3], low, high});
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned g = own_lane() / 4, column = own_lane() % 4 * 2 + i % 2;
    for (unsigned word = 0; word < 8; ++word) {
      const auto a = decode(of(4 * g + word % 4).words[word / 4 * 2 + i / 2]);
      const auto b = decode(of(4 * column + word % 4).words[4 + word / 4]);
      for (unsigned k = 0; k < sizeof a / sizeof(float); ++k) sums[i] += a.at[k] * b.at[k];
    }
  }
}

static void simulate_ldmatrix(unsigned* words, const void* row, bool transposed) {
  struct alignas(16) Row {
    unsigned short at[8];
  };
  const auto of = from_lanes(*static_cast<const Row*>(row));
  const unsigned g = own_lane() / 4, t = own_lane() % 4;
  for (unsigned i = 0; i < 4; ++i) {
    const auto element = [&](unsigned c) -> unsigned {
      return transposed ? of(8 * i + c).at[g] : of(8 * i + g).at[c];
    };
    words[i] = element(2 * t) | element(2 * t + 1) << 16;
  }
}

#define OVERLOAD(name)                                                           \
  static float name(float x, auto... y) { return __builtin_##name##f(x, y...); } \
  static double name(double x, auto... y) { return __builtin_##name(x, y...); }
// clang-format off
OVERLOAD(acos) OVERLOAD(acosh) OVERLOAD(asin) OVERLOAD(asinh) OVERLOAD(atan) OVERLOAD(atanh) OVERLOAD(ceil)
OVERLOAD(cos) OVERLOAD(cosh) OVERLOAD(erf) OVERLOAD(erfc) OVERLOAD(exp) OVERLOAD(expm1) OVERLOAD(fabs)
OVERLOAD(floor) OVERLOAD(fmod) OVERLOAD(ldexp) OVERLOAD(log) OVERLOAD(log1p) OVERLOAD(pow) OVERLOAD(rint)
OVERLOAD(sin) OVERLOAD(sinh) OVERLOAD(sqrt) OVERLOAD(tan) OVERLOAD(tanh)
static bool isinf(auto x) { return __builtin_isinf(x); }
static bool isnan(auto x) { return __builtin_isnan(x); }
// clang-format on

template <auto kEntry, class Parameters>
constexpr StandInKernel describe_kernel(void (*)(Parameters)) {
  return {sizeof(Parameters), [](const StandInMachine* on, const void* parameters) {
            machine = on;
            kEntry(*static_cast<const Parameters*>(parameters));
          }};
}
