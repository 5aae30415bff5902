// The kernel behind ConvInteger and QLinearConv. Its input and output are channels-last, and each window is a
// row of A that the multiplier reads in place.
#pragma once

#include <optional>

#include "operator.hpp"
#include "quantization/integer_filters.hpp"
#include "quantization/integer_winograd.hpp"
#include "quantization/padded_image.hpp"

namespace keel::cpu {

class IntegerConv {
 public:
  // They start as QLinearConv's. The addend is int32, and the bias float32.
  enum Port {
    kX,
    kXScale,
    kXZero,
    kW,
    kWScale,
    kWZero,
    kYScale,
    kYZero,
    kAddend,
    kBias,
    kResidual,
    kResidualScale,
    kResidualZero,
    kSumScale,
    kSumZero
  };

  // The edges are those at kW and kWZero. The attributes are those of the setup's first node.
  IntegerConv(Setup& node, Edge w, Edge w_zero, const Activation& activation, WeightChain& chain);

  struct Plan {
    IntegerFilters filters;
    PaddedImage image;
    Ints runs;
    IntegerBlocks blocks;
    bool is_parallel = false;
    std::optional<IntegerWinograd::Plan> winograd;  // in place of the four above
    size_t packed = 0, scratch = 0;                 // offsets in the workspace
  };

  Plan prepare(Shapes& shapes) const;
  void run(const Plan& plan, Frame& frame) const;

 private:
  IntegerFilters filters_of(Tensor w, Tensor w_zero) const;
  IntegerGemm describe_product(const Plan& plan, const Frame& frame) const;

  WindowRule rule_;
  int64_t groups_;
  bool is_dilated_;  // along the last axis
  Activation activation_;
  std::shared_ptr<Reserved> packed_;  // if the weights are constant
  std::optional<IntegerWinograd> winograd_;
  std::shared_ptr<const PackedBytes> next_;
};

}  // namespace keel::cpu
