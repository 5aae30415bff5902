// Sliding windows over float32 tensors in ONNX's own layout, with neighbouring pixels in a vector's lanes.
//
// The output is cut into boxes. What a box reads of a channel is copied to a *patch*: padded, and split by
// the strides' remainders, so that a tap of every pixel lies at one offset from the pixel's own place.
#pragma once

#include <keel/sdk/stages.hpp>
#include <keel/sdk/window.hpp>

namespace keel::cpu {

class Patches {
 public:
  // Loops may read and write this many floats past what they need.
  static constexpr int64_t kSlack = 16;

  // A rectangle of one output slice.
  struct Box {
    int64_t slice, row, column;
    int64_t rows, columns;
  };

  Patches() = default;
  // For the patches of `channels` channels side by side. The output must not be empty.
  Patches(sdk::Shapes& shapes, const sdk::Window& window, int64_t channels);

  const sdk::Window& window() const { return window_; }
  int64_t box_count() const { return window_.depth().output * down_.boxes * across_.boxes; }
  Box box(int64_t index) const;

  // Pixel (r, c) of a box has the place r * pitch() + c. The places between rows hold garbage.
  int64_t pitch() const { return across_.size + across_.halo; }
  int64_t places(const Box& box) const { return (box.rows - 1) * pitch() + box.columns; }
  // Room for the places of any box, and for the patches. Both are aligned, and include the slack.
  int64_t plane_floats() const { return plane_floats_; }
  int64_t patch_floats() const { return channels_ * planes() * plane_floats_ + kSlack; }
  // Of each channel's taps, in the order of a filter's weights.
  std::span<const int64_t> offsets() const { return offsets_; }

  // Whether every row of a window's taps is the first row, moved down within the same planes.
  bool is_separable() const { return window_.depth().kernel == 1 && down_.phases == 1; }

  // `input` is the first of the channels.
  void fill(const Box& box, const float* input, float padding, float* patches) const;
  // Where a box starts in its output channel, and whether its places are then its very pixels.
  int64_t start(const Box& box) const;
  bool is_dense(const Box& box) const { return box.rows == 1 || (across_.halo == 0 && across_.boxes == 1); }
  // Copies a box's places to its pixels in the channel at `output`.
  void write(const Box& box, const float* places, float* output) const;

 private:
  // Tap k reads phase k % phases, shifted by k / phases * shift.
  struct Cut {
    int64_t boxes = 0, size = 0;
    int64_t phases = 0, shift = 0, halo = 0;
  };

  static Cut cut(const sdk::WindowAxis& axis, int64_t most);
  int64_t planes() const { return window_.depth().kernel * down_.phases * across_.phases; }

  sdk::Window window_;
  int64_t channels_ = 0;
  Cut down_, across_;
  int64_t plane_floats_ = 0;
  std::span<const int64_t> offsets_;
};

}  // namespace keel::cpu
