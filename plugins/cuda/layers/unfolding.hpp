// Tiles need pixels of a multiple of 16 bytes, and are wasted on a few channels. So a convolution of an image
// first gathers each window's row into one pixel, or each whole window where that is small or does not
// overlap.
#pragma once

#include <keel/sdk/rules/convolution.hpp>

#include "layers/tiles.hpp"

namespace keel::cuda {

class Unfolding {
 public:
  static bool suits(const ConvShape& filter, DType dtype);

  Unfolding(const ConvShape& filter, DType dtype);

  const LayerShape& layer_shape() const { return layer_; }
  // Channels-last weights, as the layer takes them.
  std::vector<char> padded(std::span<const char> weights) const;
  // The window that the layer slides over the unfolded input.
  Window remaining(const Window& window) const;
  size_t workspace_bytes(const ConvShape& shape) const;
  // Returns the workspace, which then holds the unfolded input.
  const void* run(const ConvShape& shape, const void* input, void* workspace, const Frame& frame) const;

 private:
  bool whole_;
  int64_t values_;  // in an unfolded pixel, before its padding
  LayerShape layer_;
  Program program_;
};

}  // namespace keel::cuda
