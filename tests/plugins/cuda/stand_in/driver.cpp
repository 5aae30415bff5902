// The driver: two devices, whose memory is the host's.
#include <bit>
#include <cstring>
#include <deque>
#include <keel/sdk/convert.hpp>
#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "stand_in.hpp"

using Work = std::deque<std::function<void()>>;

struct CUgraph_st : Work {};
struct CUgraphExec_st : Work {};
struct CUstream_st {
  Work queued;
  CUgraph capture = nullptr;
  CUgraphNode last = nullptr;
};
struct CUevent_st {
  CUstream pending = nullptr;
};

namespace stand_in {
namespace {

constexpr size_t kDeviceBytes = size_t{1} << 32;

struct Allocation {
  size_t bytes;
  CUmemorytype type;
};

std::recursive_mutex mutex;
std::map<CUdeviceptr, Allocation, std::greater<>> allocations;
size_t allocated = 0;
CUstream_st default_stream;
std::set<CUstream> streams{&default_stream};
thread_local int contexts = 0;

// Every call but the first few needs a current context.
struct Call {
  Call() { expect(contexts > 0, "a context must be current"); }
  std::scoped_lock<std::recursive_mutex> lock{mutex};
};

CUstream known(CUstream stream) {
  expect(!stream || streams.contains(stream), "the stream must exist");
  return stream ? stream : &default_stream;
}

void drain(CUstream stream, const std::function<bool()>& enough = [] { return false; }) {
  for (; !stream->queued.empty() && !enough(); stream->queued.pop_front()) stream->queued.front()();
}

unsigned type_of(CUdeviceptr address, size_t bytes) {
  const auto found = allocations.lower_bound(address);
  return found != allocations.end() && address + bytes <= found->first + found->second.bytes
             ? found->second.type
             : 0;
}

void* allocate(size_t bytes, CUmemorytype type) {
  void* memory = operator new(bytes, std::align_val_t{256});
  std::memset(memory, 0xFF, bytes);  // NaN in every float type
  allocations[std::bit_cast<CUdeviceptr>(memory)] = {bytes, type};
  return memory;
}

struct Launch {
  Launch(const CUDA_KERNEL_NODE_PARAMS& node, unsigned cluster_size)
      : kernel(reinterpret_cast<const StandInKernel*>(node.func)), shape(node), cluster(cluster_size) {
    const auto* bytes = static_cast<const char*>(node.kernelParams[0]);
    std::copy_n(bytes, kernel->parameter_bytes, parameters);
  }
  void operator()() const {
    run_grid(*kernel, shape.gridDimX, {shape.blockDimX, shape.blockDimY}, shape.sharedMemBytes, cluster,
             parameters);
  }

  alignas(CUtensorMap) char parameters[4096];
  const StandInKernel* kernel;
  CUDA_KERNEL_NODE_PARAMS shape;
  unsigned cluster;
};

template <class T, class Value>
CUresult give(T* to, Value value) {
  *to = static_cast<T>(value);
  return CUDA_SUCCESS;
}

}  // namespace

void expect(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "stand-in: %s\n", rule);
  std::abort();
}

int64_t setting(const char* name, int64_t fallback) {
  const char* value = std::getenv((std::string("KEEL_STAND_IN_") + name).c_str());
  return value ? std::stoll(value) : fallback;
}

void enqueue(CUstream stream, std::function<void()> work) {
  const Call call;
  stream = known(stream);
  (stream->capture ? *stream->capture : stream->queued).push_back(std::move(work));
}

void expect_on_device(const void* memory, size_t bytes, size_t alignment) {
  const std::scoped_lock lock(mutex);
  const auto address = std::bit_cast<CUdeviceptr>(memory);
  expect(type_of(address, bytes) == CU_MEMORYTYPE_DEVICE, "an operand must lie in device memory");
  expect(address % alignment == 0, "an operand must be as aligned as was promised");
}

double read(DType dtype, const void* data, int64_t index) {
  if (dtype == DType::kFloat32) return static_cast<const float*>(data)[index];
  double value = 0;
  keel::sdk::convert(dtype, static_cast<const char*>(data) + index * size_of(dtype), DType::kFloat64, &value,
                     1);
  return value;
}

void write(DType dtype, void* data, int64_t index, double value) {
  keel::sdk::convert(DType::kFloat64, &value, dtype, static_cast<char*>(data) + index * size_of(dtype), 1);
}

}  // namespace stand_in

using namespace stand_in;

CUresult cuDriverGetVersion(int* version) { return give(version, setting("DRIVER", 13000)); }
CUresult cuInit(unsigned /*flags*/) {
  return setting("DEVICES", 2) > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}
CUresult cuGetErrorString(CUresult error, const char** text) {
  return give(text, error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "injected failure");
}
CUresult cuDeviceGetCount(int* count) { return give(count, setting("DEVICES", 2)); }
CUresult cuDeviceGet(CUdevice* device, int number) { return give(device, number); }
CUresult cuDeviceGetName(char* name, int room, CUdevice /*device*/) {
  std::snprintf(name, room, "stand-in");
  return CUDA_SUCCESS;
}
// With one multiprocessor, even small tensors make the kernels loop.
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute name, CUdevice /*device*/) {
  if (name == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) return give(value, setting("MULTIPROCESSORS", 1));
  if (name == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) return give(value, 227 << 10);
  const int64_t capability = setting("CAPABILITY", 80);
  return give(value,
              name == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? capability / 10 : capability % 10);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) { return give(context, nullptr); }
CUresult cuCtxPushCurrent(CUcontext /*context*/) { return give(&contexts, contexts + 1); }
CUresult cuCtxPopCurrent(CUcontext* /*context*/) { return give(&contexts, contexts - 1); }

CUresult cuMemAlloc(CUdeviceptr* memory, size_t bytes) {
  const Call call;
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (bytes > kDeviceBytes - allocated) return CUDA_ERROR_OUT_OF_MEMORY;
  allocated += bytes;
  return give(memory, std::bit_cast<CUdeviceptr>(allocate(bytes, CU_MEMORYTYPE_DEVICE)));
}
CUresult cuMemFree(CUdeviceptr memory) {
  const Call call;
  for (CUstream stream : streams) drain(stream);
  allocated -= allocations.extract(memory).mapped().bytes;
  operator delete(std::bit_cast<void*>(memory), std::align_val_t{256});
  return CUDA_SUCCESS;
}
CUresult cuMemGetInfo(size_t* free, size_t* total) {
  const Call call;
  *free = kDeviceBytes - allocated;
  return give(total, kDeviceBytes);
}
CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  const Call call;
  return give(memory, allocate(bytes, CU_MEMORYTYPE_HOST));
}
CUresult cuPointerGetAttributes(unsigned /*count*/, CUpointer_attribute* /*names*/, void** values,
                                CUdeviceptr address) {
  const Call call;
  return give(static_cast<unsigned*>(values[0]), type_of(address, 1));
}
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  const Call call;
  expect(type_of(to, bytes) != 0 && type_of(from, bytes) != 0,
         "a copy is between device memory and pinned memory");
  enqueue(stream, [=] { std::memmove(std::bit_cast<void*>(to), std::bit_cast<void*>(from), bytes); });
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  const Call call;
  return give(stream, *streams.insert(new CUstream_st).first);
}
CUresult cuStreamDestroy(CUstream stream) {
  const Call call;
  drain(known(stream));
  streams.erase(stream);
  delete stream;
  return CUDA_SUCCESS;
}
CUresult cuStreamSynchronize(CUstream stream) {
  const Call call;
  expect(!known(stream)->capture, "a stream that is being captured cannot be waited for");
  drain(known(stream));
  return CUDA_SUCCESS;
}
CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) { return give(event, new CUevent_st); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  const Call call;
  event->pending = known(stream);
  enqueue(stream, [=] { event->pending = nullptr; });
  return CUDA_SUCCESS;
}
CUresult cuEventQuery(CUevent event) {
  const Call call;
  return event->pending ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}
CUresult cuEventSynchronize(CUevent event) {
  const Call call;
  if (event->pending) drain(event->pending, [=] { return !event->pending; });
  return CUDA_SUCCESS;
}

// An image is the path of a shared library: see compiler.cpp.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const Call call;
  return give(module, dlopen(static_cast<const char*>(image), RTLD_NOW | RTLD_LOCAL));
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return module && dlsym(module, name) ? give(function, dlsym(module, "kernel")) : CUDA_ERROR_NOT_FOUND;
}
CUresult cuFuncSetAttribute(CUfunction /*function*/, CUfunction_attribute /*name*/, int /*value*/) {
  return CUDA_SUCCESS;
}
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments,
                          void** /*extra*/) {
  if (config->gridDimX == 0 || setting("FAIL_LAUNCH", 0) != 0) return CUDA_ERROR_LAUNCH_FAILED;
  unsigned cluster = 1;
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) cluster = attribute.value.clusterDim.x;
  }
  enqueue(config->hStream, Launch({function, config->gridDimX, 1, 1, config->blockDimX, config->blockDimY, 1,
                                   config->sharedMemBytes, arguments},
                                  cluster));
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  const Call call;
  expect(stream && !known(stream)->capture, "the default stream cannot be captured, nor any stream twice");
  return give(&stream->capture, new CUgraph_st);
}
// A node's handle is its position.
CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* /*status*/, cuuint64_t* /*id*/,
                                CUgraph* /*graph*/, const CUgraphNode** last,
                                const CUgraphEdgeData** /*edges*/, size_t* count) {
  const Call call;
  known(stream)->last = std::bit_cast<CUgraphNode>(stream->capture->size() - 1);
  *last = &stream->last;
  return give(count, 1);
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const Call call;
  return give(graph, std::exchange(stream->capture, nullptr));
}
CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  return setting("FAIL_GRAPH", 0) != 0 ? CUDA_ERROR_UNKNOWN : give(executable, new CUgraphExec_st{*graph});
}
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* launch) {
  const Call call;
  std::function<void()>& work = executable->at(std::bit_cast<size_t>(node));
  work = Launch(*launch, work.target<Launch>()->cluster);
  return CUDA_SUCCESS;
}
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  for (const auto& work : *executable) enqueue(stream, work);
  return CUDA_SUCCESS;
}
CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}
CUresult cuGraphExecDestroy(CUgraphExec executable) {
  delete executable;
  return CUDA_SUCCESS;
}
