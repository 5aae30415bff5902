// Depthwise convolution a band of rows at a time, for a kernel that shares out the work itself.
#pragma once

#include "conv/algorithm.hpp"

namespace keel::cpu {

struct DepthwiseExtras {
  // If not zero, the input holds only this many rows, and row y is at y % ring.
  int64_t ring = 0;
  // If not null, each channel's outputs are added to this, times `sum_factor`.
  float* sums = nullptr;
  float sum_factor = 1;
};

// Convolves one image of two axes on the calling thread, with weights that depthwise_convolution() packed.
void convolve_depthwise(const ConvShape& shape, const ConvCall& call, const DepthwiseExtras& extras);

}  // namespace keel::cpu
