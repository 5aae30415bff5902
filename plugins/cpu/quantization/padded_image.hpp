// Where the windows of an 8-bit convolution find their bytes: in the channels-last input itself, or in a copy
// that has the padding written out and is unsigned.
#pragma once

#include <keel/sdk/stages.hpp>
#include <keel/sdk/window.hpp>

namespace keel::cpu {

class PaddedImage {
 public:
  PaddedImage() = default;
  // The axes must live as long as the plan. A copy is followed by a readable cache line.
  PaddedImage(sdk::Shapes& shapes, sdk::Tensor x, std::span<const sdk::WindowAxis> axes, bool must_copy);

  // Returns the image, which it first copies if need be. Padding holds the code `zero`.
  const uint8_t* stage(sdk::Tensor x, uint8_t zero, const sdk::Frame& frame) const;

  // The offset of a tap in its window.
  int64_t tap_offset(int64_t tap) const;
  // The offsets of the windows of consecutive output pixels, which count through the batch.
  void window_offsets(int64_t pixel, std::span<int64_t> offsets) const;

 private:
  // A line lies along the last spatial axis. This gives its place in the input, or -1 if it is padding.
  int64_t source_of(int64_t line) const;

  std::span<const sdk::WindowAxis> axes_;
  std::span<int64_t> sizes_;    // of the spatial axes
  std::span<int64_t> pitches_;  // in bytes: of an image, and then of each spatial axis
  bool is_copy_ = false;
  size_t copy_ = 0;  // offset in the workspace
};

}  // namespace keel::cpu
