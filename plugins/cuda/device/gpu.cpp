#include "device/device.hpp"
#include "libraries/nvrtc.hpp"

namespace keel::cuda {
namespace {

int device_count() {
  int count = 0;
  check_cuda(driver().cuDeviceGetCount(&count), "count the devices");
  return count;
}

CUdevice device_at(int number) {
  if (const int count = device_count(); number >= count)
    sdk::raise(KEEL_NOT_FOUND, {"there is no CUDA device ", number, ": the driver finds ", count});
  CUdevice device = 0;
  check_cuda(driver().cuDeviceGet(&device, number), "find the device");
  return device;
}

}  // namespace

std::vector<std::string> device_names() {
  std::vector<std::string> names(device_count());
  for (int number = 0; number < std::ssize(names); ++number) {
    char name[256] = {};
    check_cuda(driver().cuDeviceGetName(name, sizeof name - 1, device_at(number)), "name a device");
    names[number] = name;
  }
  return names;
}

Gpu& Gpu::open(int number) {
  static std::mutex mutex;
  // Never destroyed: at exit, NVIDIA's libraries may be gone already.
  static auto& opened = *new std::map<int, Gpu*>;
  const std::scoped_lock lock(mutex);
  Gpu*& gpu = opened[number];
  if (!gpu) gpu = new Gpu(number);
  return *gpu;
}

Gpu::Gpu(int number) {
  const CUdevice device = device_at(number);
  const auto attribute = [&](CUdevice_attribute name) {
    int value = 0;
    check_cuda(driver().cuDeviceGetAttribute(&value, name, device), "query the device");
    return value;
  };
  capability_ = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  multiprocessors_ = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  shared_bytes_ = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  if (capability_ < 75) {
    sdk::raise(KEEL_NOT_FOUND, {"CUDA device ", number, " is too old: it has compute capability ",
                                capability_ / 10, ".", capability_ % 10, ", and CUDA 13 needs 7.5"});
  }
  open_nvrtc();
  open_cublas();
  open_cudnn();
  check_cuda(driver().cuDevicePrimaryCtxRetain(&context_, device), "open the device");
}

CUfunction Gpu::function(const std::string& source, const std::string& name, int shared_bytes) {
  Compiled& compiled = [&]() -> Compiled& {
    const std::scoped_lock lock(mutex_);
    return functions_[source];
  }();
  const std::scoped_lock lock(compiled.mutex);
  CUfunction& function = compiled.function;
  if (function) return function;
  const std::string image = compile(source, capability_);
  const Current current(*this);
  CUmodule module = nullptr;
  check_cuda(driver().cuModuleLoadData(&module, image.data()), "load a kernel");
  check_cuda(driver().cuModuleGetFunction(&function, module, name.c_str()), "find a kernel");
  if (shared_bytes > 0) {
    check_cuda(
        driver().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes),
        "give a kernel its shared memory");
  }
  return function;
}

void* Gpu::pinned(size_t bytes) const {
  const Current current(*this);
  void* memory = nullptr;
  check_cuda(driver().cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP),
             "allocate pinned host memory");
  return memory;
}

Fault& Gpu::fault(CUstream stream) {
  constexpr size_t kRecordsAtOnce = 4096 / sizeof(Fault);
  const std::scoped_lock lock(mutex_);
  Fault*& fault = faults_[stream];
  if (fault) return *fault;
  if (spare_faults_.empty())
    spare_faults_ = {static_cast<Fault*>(pinned(kRecordsAtOnce * sizeof(Fault))), kRecordsAtOnce};
  fault = new (spare_faults_.data()) Fault{};
  spare_faults_ = spare_faults_.subspan(1);
  return *fault;
}

}  // namespace keel::cuda
