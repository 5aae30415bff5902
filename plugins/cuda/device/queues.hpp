// Streams, and CUDA graphs as the host's recordings.
#pragma once

#include <keel/ext/replay.h>

#include <atomic>
#include <keel/sdk/provider.hpp>

#include "device/device.hpp"

namespace keel::cuda {

class Queues final : public sdk::Streams {
 public:
  Queues(const keel_host* host, const Device& device);

  void* create_stream() override;
  void destroy_stream(void* stream) noexcept override;
  void synchronize(void* stream) override;

  const keel_replay* replay() const { return &replay_; }
  void get_stats(const sdk::ReportStat& report) const;

 private:
  void* begin(void* stream);
  void* end(void* recorder);
  void launch(void* recording, void* stream);
  void release(void* history);

  const keel_host* host_;
  const Device& device_;
  keel_replay replay_;
  std::atomic<int64_t> graphs_ = 0, launches_ = 0;
};

// Where the kernels of this frame report, even if they are only being recorded.
Fault* fault_of(Gpu& gpu, const sdk::Frame& frame);

}  // namespace keel::cuda
