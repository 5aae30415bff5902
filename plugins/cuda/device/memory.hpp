// The provider's allocator and data transfer.
#pragma once

#include <keel/sdk/provider.hpp>

#include "device/queues.hpp"

namespace keel::cuda {

// Plain device allocations: the host pools them.
class DeviceMemory final : public sdk::Allocator {
 public:
  DeviceMemory(const Device& device, const Queues& queues) : device_(device), queues_(queues) {}

  void* allocate(size_t bytes) override;
  void free(void* memory, size_t bytes) noexcept override;
  void get_stats(const sdk::ReportStat& report) const override;

 private:
  const Device& device_;
  const Queues& queues_;
};

class Transfer final : public sdk::DataTransfer {
 public:
  Transfer(const keel_host* host, const Device& device, const keel_space& space)
      : threads_(host), device_(device), space_(space) {}

  bool can_copy(const keel_space& from, const keel_space& to) const noexcept override;
  void copy(const keel_copy& copy, void* stream) override;

 private:
  sdk::Threads threads_;
  const Device& device_;
  keel_space space_;
};

// Copies host memory to the device, and waits until it is there.
void upload(Gpu& gpu, void* to, const void* from, size_t bytes);

}  // namespace keel::cuda
