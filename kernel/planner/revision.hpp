// Makes a plan from one for nearly the same shapes. While a model decodes, few of its kernels see the length
// of the cache, so only those are prepared again, and nearly every value keeps its offset.
#pragma once

#include "planner/plan.hpp"

namespace keel::host {

// Null if the shapes change which values share memory, or would leave the arena much larger than it need be,
// or if a kernel refuses them. `base` is no revision itself.
std::shared_ptr<Plan> revise(const Segment& segment, std::span<const keel_tensor> tensors,
                             const std::shared_ptr<const Plan>& base);

}  // namespace keel::host
