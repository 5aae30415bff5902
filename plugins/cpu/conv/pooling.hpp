// float32 pooling on channels-last tensors.
#pragma once

#include <keel/sdk/rules/pooling.hpp>

namespace keel::cpu {

using sdk::Pooling;
using sdk::PoolShape;

// The window of one output pixel, clipped to the input.
class PoolWindow {
 public:
  // `pixel` counts through the batch.
  PoolWindow(const sdk::Window& window, int64_t pixel) : window_(window) {
    for (int i = sdk::kMaxSpatialRank - 1; i >= 0; --i) {
      const sdk::WindowAxis& axis = window.axes[i];
      position_[i] = axis.output == 1 ? 0 : pixel % axis.output;
      if (axis.output > 1) pixel /= axis.output;
      taps_[i] = axis.taps_on_input(position_[i]);
    }
    image_ = pixel;
  }

  // What an average divides by.
  int64_t size(bool with_padding) const {
    int64_t size = 1;
    for (int i = 0; i < sdk::kMaxSpatialRank; ++i) {
      size *= (with_padding ? window_.axes[i].taps_on_padded(position_[i]) : taps_[i]).size();
    }
    return size;
  }

  // How many pixels of the row, from this one on, have these same taps.
  int64_t alike() const {
    const sdk::WindowAxis& width = window_.width();
    if (row_length() < width.kernel) return 1;
    const int64_t room = width.input - width.extent() - width.origin(position_[2]);
    return std::min(room / width.stride + 1, width.output - position_[2]);
  }

  // Each row holds this many input pixels, a dilation apart.
  int64_t row_length() const { return taps_[2].size(); }
  int64_t rows() const { return row_length() == 0 ? 0 : taps_[0].size() * taps_[1].size(); }

  // The first input pixel of a row, counting through the batch.
  int64_t row_start(int64_t row) const {
    const bool flat = taps_[0].size() == 1;
    const std::array<int64_t, 3> steps{flat ? 0 : row / taps_[1].size(), flat ? row : row % taps_[1].size(),
                                       0};
    int64_t pixel = image_;
    for (int i = 0; i < sdk::kMaxSpatialRank; ++i) {
      const sdk::WindowAxis& axis = window_.axes[i];
      pixel = pixel * axis.input + axis.origin(position_[i]) + (taps_[i].begin + steps[i]) * axis.dilation;
    }
    return pixel;
  }

 private:
  const sdk::Window& window_;
  int64_t image_;
  std::array<int64_t, sdk::kMaxSpatialRank> position_;
  std::array<sdk::WindowAxis::Taps, sdk::kMaxSpatialRank> taps_;
};

// Any kind but kLp. A NaN in a window is its maximum.
void pool_channels_last(Pooling kind, const PoolShape& shape, const float* input, float* output,
                        const sdk::Threads& threads);

}  // namespace keel::cpu
