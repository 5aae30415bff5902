// A depthwise convolution and its neighbours, computed a band of rows at a time. What passes between them is
// far larger than what enters and leaves, and so stays in the cache of the core that made it.
#pragma once

#include "conv/algorithm.hpp"

namespace keel::cpu {

// Stages in order. The first and the last may be missing, and the last is pointwise.
enum BandStage { kExpansion, kDepthwise, kProjection, kBandStages };

class Bands {
 public:
  // Of two spatial axes. An algorithm's workspace must not grow as its rows become fewer.
  struct Stage {
    const ConvAlgorithm* algorithm = nullptr;
    ConvShape shape;
  };
  using Stages = std::array<Stage, kBandStages>;
  using Calls = std::array<ConvCall, kBandStages>;

  Bands(const Stages& stages, int threads);

  int64_t workspace_floats() const { return threads_ * worker_floats_ + tasks() * channels(); }

  // Of the calls' tensors, only the first stage's input and the last one's residual and output count. `mean`,
  // unless null, gets the average of each channel in each image of the depthwise stage's output.
  void run(const Calls& calls, float* mean, float* workspace, const sdk::Threads& threads) const;

 private:
  struct Progress;

  const ConvShape& middle() const { return stages_[kDepthwise].shape; }
  int64_t channels() const { return middle().inputs; }
  int64_t tasks() const { return middle().batch * bands_; }
  void expand(ConvCall call, int64_t image, int64_t begin, int64_t end, float* scratch) const;
  void run_band(const Calls& calls, int64_t task, float* sums, Progress& progress, float* scratch) const;

  Stages stages_;
  int threads_;
  int64_t bands_;     // in each image
  int64_t ring_ = 0;  // rows of the expansion that a worker holds
  // Offsets in a worker's scratch memory, which starts with its Progress.
  int64_t expanded_, filtered_, stage_workspace_, worker_floats_;
};

}  // namespace keel::cpu
