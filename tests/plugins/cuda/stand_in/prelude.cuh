// CUDA's built-ins, so that the provider's device code compiles for the host. It includes no library.
#include "machine.hpp"

static const StandInMachine* machine;

#define __device__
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

template <class T>
T __shfl_xor_sync(unsigned /*mask*/, T value, int distance) {
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = machine->exchange(bits, distance);
  memcpy(&value, &bits, sizeof value);
  return value;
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
