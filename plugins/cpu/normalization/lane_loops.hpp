// The float32 loops of the operators that rescale each lane of a tensor by itself. `y` may be `x`.
#pragma once

#include <cstdint>

namespace keel::cpu {

enum class LaneFunction { kSoftmax, kLogSoftmax, kHardmax, kL1Norm, kL2Norm };

struct LaneLoops {
  void (*rows)(const float* x, float* y, int64_t rows, int64_t length);
  // The elements of a lane are `stride` apart.
  void (*columns)(const float* x, float* y, int64_t columns, int64_t length, int64_t stride);
};

LaneLoops lane_loops(LaneFunction function);

}  // namespace keel::cpu
