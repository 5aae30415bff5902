// Conv and ConvTranspose, on channels-last tensors.
#pragma once

#include <keel/sdk/stages.hpp>
#include <keel/sdk/window.hpp>

namespace keel::sdk {

struct ConvShape {
  int64_t batch = 1;
  int64_t inputs = 0;  // channels
  int64_t outputs = 0;
  int64_t groups = 1;
  Window window;
  // The input is in ONNX's own layout. Only for a shape that is_thin().
  bool planar_input = false;

  int64_t group_inputs() const { return inputs / groups; }
  int64_t group_outputs() const { return outputs / groups; }
  int64_t output_pixels() const { return batch * window.output_size(); }
  // Too few channels to fill a vector, as in an image.
  bool is_thin() const { return groups == 1 && inputs <= 4; }
};

// The attributes, and what follows from them and the shape of the weights.
class ConvRule {
 public:
  // A fusion adds the residual.
  enum Port { kInput, kWeights, kBias, kResidual };

  explicit ConvRule(const Node& node);

  // For a Registration. Mistakes surface here, where the host can name the node.
  static void check(const Node& node);
  static void check_types(const Node& node);
  static bool has_constant_weights(const Node& node) {
    return node.input(kWeights).is_constant() && node.input(kWeights).rank() >= 0;
  }

  // The shape, short of the input's sizes. `weights` are in ONNX's order, here and below.
  ConvShape filter(Ints weights) const;
  // The same without the window, so for any rank.
  ConvShape channels(Ints weights) const;
  // Checks the input's rank and channels, and the bias.
  static void check_inputs(const Shapes& shapes, const ConvShape& shape, Ints weights, bool planar_input);
  Window window(Ints spatial, Ints weights) const;
  // Checks the input, the bias and the residual, and states the output.
  ConvShape prepare(Shapes& shapes, Ints weights, bool planar_input = false) const;
  // Multiplies the weights of each output channel by its scale.
  void scale_weights(const ConvShape& shape, const float* scale, float* weights) const;

  bool transposed() const { return transposed_; }

 private:
  WindowRule window_;
  int64_t groups_;
  bool transposed_;
};

}  // namespace keel::sdk
