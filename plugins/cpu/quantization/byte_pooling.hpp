// Pooling of channels-last 8-bit images.
#pragma once

#include <keel/sdk/rules/pooling.hpp>

namespace keel::cpu {

class BytePooling {
 public:
  explicit BytePooling(const sdk::Node& node) : rule_(node) {}
  sdk::PoolShape prepare(sdk::Shapes& shapes) const { return rule_.prepare_channels_last(shapes); }

 private:
  sdk::PoolRule rule_;
};

struct ByteMaxPool : BytePooling {
  using BytePooling::BytePooling;
  static void run(const sdk::PoolShape& shape, sdk::Frame& frame);
};

// The float32 mean of each channel. The inputs are DequantizeLinear's.
struct ByteMean : BytePooling {
  using BytePooling::BytePooling;
  static void run(const sdk::PoolShape& shape, sdk::Frame& frame);
};

}  // namespace keel::cpu
