// Exact 3x3 convolution of 8-bit images by Winograd's F(4, 3), with a quarter of the multiplications.
//
// With the fractions cleared from its matrices, transformed inputs and weights fit in int16. Sums may wrap
// around: they end as the result times 9 and up to 64, modulo 2^32. Nine has an inverse there, so every
// result of 26 bits comes back exactly, and the weights tell at load whether all results are that small.
#pragma once

#include <atomic>
#include <keel/sdk/kernel.hpp>
#include <keel/sdk/weights.hpp>
#include <optional>

#include "quantization/padded_image.hpp"
#include "quantization/winograd_band.hpp"

namespace keel::cpu {

class IntegerWinograd {
 public:
  // Whether a convolution with weights of this shape may gain enough to repay their eightfold size.
  static bool suits(const sdk::Node& node, sdk::Ints weights);

  IntegerWinograd(const sdk::Setup& node, const sdk::WeightReader& weights, Each<uint8_t> zeros);

  // A task is a band of tiles by a panel of filters.
  struct Plan {
    PaddedImage image;
    int64_t height, width;  // of the output
    int64_t tiles, bands;
    size_t scratch, scratch_bytes;  // in the workspace, for each thread
  };

  // Empty if the results may be too large, or the image is too small to gain.
  std::optional<Plan> prepare(sdk::Shapes& shapes, sdk::Tensor x,
                              std::span<const sdk::WindowAxis> axes) const;
  void run(const Plan& plan, sdk::Tensor x, uint8_t zero, const IntegerOutput& output,
           const sdk::Frame& frame) const;

 private:
  struct Transformed {
    sdk::Reserved memory;
    std::atomic<bool> is_exact = true;
  };

  int64_t inputs_, outputs_;
  std::shared_ptr<Transformed> filters_;
};

}  // namespace keel::cpu
