// The CUDA driver.
#pragma once

#include <cuda.h>

#include "libraries/library.hpp"

namespace keel::cuda {

struct Driver {
  // Opens and initialises the driver, once. Throws if it is missing or too old, or finds no device.
  Driver();

  Library library{"the NVIDIA driver", "libcuda.so.1"};
  KEEL_IMPORT(cuDriverGetVersion);
  bool recent = library.require_version(version(), 13000);
  KEEL_IMPORT(cuInit);
  KEEL_IMPORT(cuGetErrorString);
  KEEL_IMPORT(cuDeviceGet);
  KEEL_IMPORT(cuDeviceGetAttribute);
  KEEL_IMPORT(cuDeviceGetCount);
  KEEL_IMPORT(cuDeviceGetName);
  KEEL_IMPORT(cuDevicePrimaryCtxRetain);
  KEEL_IMPORT(cuCtxPushCurrent);
  KEEL_IMPORT(cuCtxPopCurrent);
  KEEL_IMPORT(cuMemAlloc);
  KEEL_IMPORT(cuMemFree);
  KEEL_IMPORT(cuMemGetInfo);
  KEEL_IMPORT(cuMemHostAlloc);
  KEEL_IMPORT(cuMemcpyAsync);
  KEEL_IMPORT(cuPointerGetAttributes);
  KEEL_IMPORT(cuStreamCreate);
  KEEL_IMPORT(cuStreamDestroy);
  KEEL_IMPORT(cuStreamSynchronize);
  KEEL_IMPORT(cuEventCreate);
  KEEL_IMPORT(cuEventQuery);
  KEEL_IMPORT(cuEventRecord);
  KEEL_IMPORT(cuEventSynchronize);
  KEEL_IMPORT(cuModuleLoadData);
  KEEL_IMPORT(cuModuleGetFunction);
  KEEL_IMPORT(cuFuncSetAttribute);
  KEEL_IMPORT(cuLaunchKernelEx);
  KEEL_IMPORT(cuTensorMapEncodeTiled);
  KEEL_IMPORT(cuTensorMapEncodeIm2col);
  KEEL_IMPORT(cuStreamBeginCapture);
  KEEL_IMPORT(cuStreamGetCaptureInfo);
  KEEL_IMPORT(cuStreamEndCapture);
  KEEL_IMPORT(cuGraphInstantiate);
  KEEL_IMPORT(cuGraphExecKernelNodeSetParams);
  KEEL_IMPORT(cuGraphLaunch);
  KEEL_IMPORT(cuGraphDestroy);
  KEEL_IMPORT(cuGraphExecDestroy);

  int version() const;
  void check(CUresult result, const char* action) const;
};

const Driver& driver();

// Throws unless `result` is success. `action` completes "cannot ...".
inline void check_cuda(CUresult result, const char* action) {
  if (result != CUDA_SUCCESS) [[unlikely]] {
    driver().check(result, action);
  }
}

// Host and device share one address space.
inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace keel::cuda
