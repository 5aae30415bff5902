// The geometry of convolution and pooling: a window that slides over the spatial axes.
#pragma once

#include <algorithm>
#include <array>
#include <keel/sdk/node.hpp>
#include <vector>

namespace keel::sdk {

inline constexpr int kMaxSpatialRank = 3;

// One axis. Tap k of output o reads input origin(o) + k * dilation. In a transposed convolution the roles
// swap: tap k of input i adds to output origin(i) + k * dilation.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;

  struct Taps {
    int64_t begin;
    int64_t end;
    int64_t size() const { return end - begin; }
  };

  int64_t extent() const { return (kernel - 1) * dilation + 1; }
  int64_t origin(int64_t position) const { return position * stride - pad_begin; }

  // The taps of an output that fall on the input, and those that fall on the input or its padding.
  Taps taps_on_input(int64_t position) const { return taps_within(origin(position), input); }
  Taps taps_on_padded(int64_t position) const {
    return taps_within(position * stride, pad_begin + input + pad_end);
  }

 private:
  Taps taps_within(int64_t first, int64_t size) const {
    const int64_t begin = first >= 0 ? 0 : std::min(kernel, ceil_div(-first, dilation));
    const int64_t end = first + extent() <= size ? kernel : ceil_div(size - first, dilation);
    return {begin, std::max(begin, end)};
  }
};

// Depth, height and width. A window of lower rank has trivial axes in front.
struct Window {
  int rank = 0;
  std::array<WindowAxis, kMaxSpatialRank> axes;

  const WindowAxis& depth() const { return axes[0]; }
  const WindowAxis& height() const { return axes[1]; }
  const WindowAxis& width() const { return axes[2]; }

  int64_t input_size() const { return depth().input * height().input * width().input; }
  int64_t output_size() const { return depth().output * height().output * width().output; }
  int64_t taps() const { return depth().kernel * height().kernel * width().kernel; }
  // The output's spatial dimensions.
  Dims output_dims() const;
};

// Reads and checks the attributes of Conv, ConvTranspose or a pooling operator, at any version.
class WindowRule {
 public:
  explicit WindowRule(const Node& node);

  // Whether the node's axes fit in a Window, as far as is known at load. `check` refuses it otherwise.
  static bool fits(const Node& node);
  static void check(const Node& node);

  // Both arguments are spatial dimensions. Pooling has no weights, and passes no `kernel`.
  Window slide(Ints input, Ints kernel = {}) const;
  Window transposed(Ints input, Ints kernel) const;
  // The same for any rank. These fill `axes`, of which there is one for each of `input`.
  void slide(Ints input, Ints kernel, std::span<WindowAxis> axes) const;
  void transposed(Ints input, Ints kernel, std::span<WindowAxis> axes) const;

  // The kernel, strides and dilations alone, which are known before any input size is.
  Window without_sizes(size_t rank, Ints kernel) const;

 private:
  enum class AutoPad { kExplicit, kValid, kSameUpper, kSameLower };

  void read_attributes(Ints kernel, std::span<WindowAxis> axes) const;

  AutoPad auto_pad_;
  bool ceil_mode_;
  Dims kernel_, strides_, dilations_, output_padding_, output_shape_;
  std::vector<int64_t> pads_;  // may be too long for Dims
};

}  // namespace keel::sdk
