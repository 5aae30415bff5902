// Recognises the QuantizeLinear and DequantizeLinear nodes around an operator of a QDQ model.
#pragma once

#include <keel/sdk/activation.hpp>
#include <keel/sdk/patterns/matcher.hpp>
#include <map>

namespace keel::cpu {

// A tensor of 8-bit codes, with its scale and its optional zero point.
struct Coded {
  // Three of a node's inputs in a row.
  static Coded at(sdk::Node node, size_t first) {
    return {node.input(first), node.input(first + 1), node.input(first + 2)};
  }
  explicit operator bool() const { return static_cast<bool>(codes); }

  sdk::Edge codes, scale, zero;
};

// What an integer kernel can do to a float32 result: an activation, a QuantizeLinear, or a clip and then
// that.
struct QdqTail {
  std::vector<sdk::Node> nodes;
  sdk::Activation activation;
  Coded result;  // without a scale if it is still float32
};

// Whether a sum of so many products of centred codes always fits.
constexpr bool fits_int32(int64_t depth) { return depth > 0 && depth <= INT32_MAX / (255 * 255); }

// Takes only float32 scales, and but for weights only one for a tensor.
class QdqMatcher : public sdk::Matcher {
 public:
  using Matcher::Matcher;

  // What `real` is dequantised from, if anything.
  Coded source(sdk::Edge real) const;
  // The same for a constant, which may have a scale for each index of `axis`.
  static Coded weights(sdk::Edge real, int axis);
  QdqTail tail(sdk::Edge real) const;
  // Whether the scales and the zero points are known to be equal.
  bool same_coding(const Coded& a, const Coded& b) const;

  // Notes that one reader of `real` takes its source instead. The last adds the DequantizeLinear to `nodes`.
  void bypass(sdk::Edge real, std::vector<sdk::Node>& nodes);

 private:
  std::map<uint32_t, size_t> bypassed_;
};

}  // namespace keel::cpu
