// What the channels-last kernels share.
#pragma once

#include <keel/sdk/layout/channels_last.hpp>
#include <keel/sdk/rules/convolution.hpp>
#include <keel/sdk/rules/pooling.hpp>

#include "operator.hpp"

namespace keel::cuda {

void add_convolution(ChannelsLast& layout, const ConvPattern& pattern);
// Covers the pattern, and returns true, if it is a depthwise convolution of a common kind.
bool add_depthwise(ChannelsLast& layout, const ConvPattern& pattern);
// Ends `setup` with a kernel that pools channels-last.
void create_pool(Setup& setup);
void create_global_pool(Setup& setup, const PoolRule& rule);
// Makes each squeeze-and-excite one pattern: its second layer, with the first `earlier`.
void merge_excitations(const Builder& builder, ConvPatterns& patterns, std::vector<bool>& taken);
void add_excitation(ChannelsLast& layout, const ConvPattern& pattern);

// A small convolution's constants in ONNX's order, with the pattern's scale and shift folded in.
struct FloatWeights {
  // Nothing unless it is a Conv whose weights and bias are constants that fit each other.
  static std::optional<ConvShape> filter(const ConvPattern& pattern);

  FloatWeights(const Builder& builder, const ConvPattern& pattern);

  std::vector<float> weights, bias;
};

Slides slides_of(const Window& window);

// A copy of host memory on the device, for packed weights.
Reserved uploaded(const Builder& builder, const void* data, size_t bytes);

// Any convolution, of any type and alignment, with a thread for each output.
class DirectConvolution {
 public:
  // The weights are channels-last too. The last two may be null.
  struct Operands {
    const void *input, *weights, *bias, *residual;
  };

  DirectConvolution(DType dtype, const Activation& activation);
  void run(const ConvShape& shape, const Operands& operands, Tensor output, const Frame& frame) const;

 private:
  Program program_;
  ActivationParameters activation_;
};

}  // namespace keel::cuda
