// float32 convolution on channels-last tensors, and the ways to compute it.
#pragma once

#include <keel/sdk/rules/convolution.hpp>

#include "gemm/gemm.hpp"

namespace keel::cpu {

using sdk::ConvShape;

// output = activation((input * gate) * weights + bias + residual).
struct ConvCall {
  const float* input = nullptr;
  const float* packed = nullptr;
  const float* bias = nullptr;
  const float* residual = nullptr;  // shaped like the output, and may be the output
  Activation activation;
  float* output = nullptr;
  float* workspace = nullptr;
  // A factor for each input channel. Only for one image, and an ungrouped pointwise shape that is not thin.
  const float* gate = nullptr;
  float* gate_scratch = nullptr;  // see conv/gate.hpp
};

// An algorithm holds no state. Packed weights depend on the channels, kernel, strides and dilations, but on
// no size of the input, so they serve every shape. Buffers are 64-byte aligned, and the output is not empty.
class ConvAlgorithm {
 public:
  virtual const char* name() const = 0;
  virtual int64_t packed_floats(const ConvShape& shape) const = 0;
  // `weights` is in the layout of the ONNX operator.
  virtual void pack(const ConvShape& shape, const float* weights, float* packed,
                    const sdk::Threads& threads) const = 0;
  // Constants are packed as they are read: `count` output channels at a time from `first`, on any thread, and
  // then finished. Both are multiples of the step or reach the end; a step of zero means all at once.
  virtual int64_t filter_step(const ConvShape& /*shape*/) const { return 0; }
  // As it stands, for weights that are packed in the order of their output channels.
  virtual void pack_filters(const ConvShape& shape, const float* filters, int64_t first, int64_t count,
                            float* packed) const;
  virtual void finish_packing(const ConvShape& /*shape*/, float* /*packed*/) const {}
  virtual int64_t workspace_floats(const ConvShape& shape, int threads) const = 0;
  virtual void run(const ConvShape& shape, const ConvCall& call, const sdk::Threads& threads) const = 0;

 protected:
  ~ConvAlgorithm() = default;
};

// Any convolution, as a matrix product whose rows are gathered from the input.
const ConvAlgorithm& direct_convolution();
// One input and one output channel in each group.
const ConvAlgorithm& depthwise_convolution();
inline bool is_depthwise(const ConvShape& shape) {
  return shape.groups > 1 && shape.inputs == shape.groups && shape.outputs == shape.groups;
}
// ConvTranspose.
const ConvAlgorithm& transposed_convolution();

// The Winograd form that should be fastest for inputs like `expected`, or null if none beats the direct one.
const ConvAlgorithm* winograd_convolution(const ConvShape& expected);
// Likewise for the paired product, which gains less.
const ConvAlgorithm* paired_convolution(const ConvShape& expected);
// These are null unless they suit the weights: a few output channels, and ConvTranspose by whole strides.
const ConvAlgorithm* narrow_convolution(const ConvShape& shape);
const ConvAlgorithm* phased_convolution(const ConvShape& shape);
// Likewise for a thin image.
const ConvAlgorithm* stem_convolution(const ConvShape& shape);

// The best of those for a Conv with constant weights, or else the direct one.
const ConvAlgorithm& fastest_convolution(const ConvShape& expected);
// Output sizes to choose by, for want of known ones. Networks double their channels as they halve the
// resolution: 56 pixels a side at 64 channels, and 7 at 512.
ConvShape guess_sizes(ConvShape shape);

}  // namespace keel::cpu
