// A GPU, and what providers and runs keep on it.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "kernels/parameters.hpp"
#include "libraries/driver.hpp"

struct cublasLtContext;
struct cudnnContext;

namespace keel::cuda {

class ConvEngine;

// How products and convolutions of float32 tensors multiply. They always add in float32.
enum class Precision { kModel, kTf32, kFloat16 };

// What one run may change.
struct Lane {
  cudnnContext* cudnn = nullptr;  // made on first use
};

// Objects that wait to be used again.
template <class T>
class Spares {
 public:
  // Null if there is none.
  T* take() {
    const std::scoped_lock lock(mutex_);
    if (all_.empty()) return nullptr;
    T* last = all_.back();
    all_.pop_back();
    return last;
  }
  void put(T* spare) {
    const std::scoped_lock lock(mutex_);
    all_.push_back(spare);
  }

 private:
  std::mutex mutex_;
  std::vector<T*> all_;
};

// One device, in the primary context that it shares with the CUDA runtime, and so with PyTorch. It lasts as
// long as the process, as that runtime's does: contexts, handles and kernels are slow to make. Any thread
// may call.
class Gpu {
 public:
  static Gpu& open(int number);

  // Makes the context current on this thread, and restores the caller's afterwards.
  class Current {
   public:
    explicit Current(const Gpu& gpu) {
      check_cuda(driver().cuCtxPushCurrent(gpu.context_), "use the device");
    }
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current() {
      CUcontext ours = nullptr;
      driver().cuCtxPopCurrent(&ours);
    }
  };

  // For what frees a resource, and cannot fail: without the context, the resource is gone too.
  template <class Release>
  void release(const Release& work) const noexcept {
    if (driver().cuCtxPushCurrent(context_) != CUDA_SUCCESS) return;
    work();
    CUcontext ours = nullptr;
    driver().cuCtxPopCurrent(&ours);
  }

  int multiprocessors() const { return multiprocessors_; }
  // 90 for compute capability 9.0.
  int capability() const { return capability_; }
  // The most shared memory that a block can have.
  int shared_bytes() const { return shared_bytes_; }
  // The kernel `name` in `source`, which is compiled only once, with room for so much dynamic shared memory.
  CUfunction function(const std::string& source, const std::string& name, int shared_bytes);
  // Host memory that the device can reach, at the same address. It is never freed.
  void* pinned(size_t bytes) const;
  // Where kernels on a stream report. A stream's record never moves, so a CUDA graph may keep it.
  Fault& fault(CUstream stream);

  Spares<Lane> lanes;
  // Streams for capturing CUDA graphs.
  Spares<CUstream_st> recorders;

  // These belong to libraries/cublas.cpp and libraries/cudnn.cpp.
  struct {
    std::mutex mutex;
    cublasLtContext* handle = nullptr;
  } cublas;
  struct {
    std::mutex mutex;
    cudnnContext* handle = nullptr;
    std::map<std::vector<int64_t>, std::shared_ptr<const ConvEngine>> engines;
  } cudnn;

 private:
  struct Compiled {
    std::mutex mutex;
    CUfunction function = nullptr;
  };

  explicit Gpu(int number);

  CUcontext context_ = nullptr;
  int capability_ = 0, multiprocessors_ = 0, shared_bytes_ = 0;
  std::mutex mutex_;
  std::map<std::string, Compiled> functions_;
  std::map<CUstream, Fault*> faults_;
  std::span<Fault> spare_faults_;
};

// One provider's choice of device, precision and kernels.
struct Device {
  // That of the provider which is creating kernels on this thread.
  static const Device& current();

  Gpu* gpu = nullptr;  // null until the provider has started
  Precision precision = Precision::kModel;
  bool warpgroup_attention = false;
  int tile_form = -1;  // in Tiling::kForms, or negative to leave the choice free
};

// "NVIDIA H100 80GB HBM3" and the like, by device number.
std::vector<std::string> device_names();

}  // namespace keel::cuda
