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

// A node that a fault may be blamed on. Its text is never freed, as a stream can outlive the session.
class FaultSite {
 public:
  FaultSite() = default;
  explicit FaultSite(const std::string& label);
  static std::string label_of(const sdk::Node& node);

  // For the kernels of this frame, even if they are only being recorded.
  FaultReporter reporter(Gpu& gpu, const sdk::Frame& frame) const;

 private:
  const char* label_ = "a kernel";
};

}  // namespace keel::cuda
