// A stand-in for NVIDIA's driver, NVRTC, cuBLASLt and cuDNN, in one library that the tests put under all four
// names. It runs the provider's real host code and real kernel sources without a GPU. It knows only what
// Keel's authors understand of those libraries, so passing on it proves nothing about hardware.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <functional>
#include <keel/sdk/dims.hpp>
#include <string>

#include "machine.hpp"

namespace stand_in {

using keel::sdk::DType;

// Stops the process: the provider has broken a rule of the real library.
void expect(bool condition, const char* rule);
// The environment variable KEEL_STAND_IN_<name>, or `fallback`.
int64_t setting(const char* name, int64_t fallback);

// Nothing runs until somebody waits for it, so a missing wait gives a wrong result.
void enqueue(CUstream stream, std::function<void()> work);
// Checks that these bytes are device memory, and aligned.
void expect_on_device(const void* memory, size_t bytes, size_t alignment = 1);

// Blocks run one at a time. So a cluster runs twice, and its blocks read what the others left in their shared
// memory the first time. That is right only for kernels that do not read their own outputs.
void run_grid(const StandInKernel& kernel, unsigned blocks, StandInIndex block_size, unsigned shared_bytes,
              unsigned cluster, const void* parameters);

double read(DType dtype, const void* data, int64_t index);
void write(DType dtype, void* data, int64_t index, double value);

// The function of that name in the real library at `path`, for what works there without a GPU.
#define REAL(path, name) \
  reinterpret_cast<decltype(&::name)>(dlsym(dlopen(path, RTLD_NOW | RTLD_LOCAL), #name))

}  // namespace stand_in
