// Whom to name when a plan's memory cannot be had.
#pragma once

#include "planner/plan.hpp"

namespace keel::host {

// "node 'a' (Expand), for 'y' of float32[9,9]"
std::string name_result(const Segment& segment, const Plan& plan, SlotId slot);
// The same for the largest result or workspace in the arena.
std::string name_largest_in_arena(const Segment& segment, const Plan& plan);

}  // namespace keel::host
