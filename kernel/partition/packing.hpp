// The one parallel pass from a model's files to its providers' packed weights: keel/ext/weights.h.
#pragma once

#include <keel/ext/weights.h>

#include "graph/graph.hpp"

namespace keel::host {

extern const keel_weights kWeightServices;

// Runs the work, each thread on long stretches of it: two that first touch the same huge page
// would both clear one.
void run_packings(const std::vector<std::shared_ptr<const keel_packing>>& packings, int threads);

// Reads a whole weight into host memory.
void read_in_parallel(const Weight& weight, void* to, int threads);

}  // namespace keel::host
