// Windows over any number of spatial axes, for the kernels that are not tuned to a rank.
#pragma once

#include <keel/sdk/stages.hpp>
#include <keel/sdk/window.hpp>

namespace keel::cpu {

class AnyWindow {
 public:
  AnyWindow() = default;
  // The axes must live as long as the plan.
  explicit AnyWindow(std::span<const sdk::WindowAxis> axes) : axes_(axes) {}

  // As WindowRule's functions of the same names.
  static AnyWindow slide(sdk::Shapes& shapes, const sdk::WindowRule& rule, sdk::Ints input,
                         sdk::Ints kernel = {}) {
    const std::span axes = shapes.allocate<sdk::WindowAxis>(input.size());
    rule.slide(input, kernel, axes);
    return AnyWindow(axes);
  }
  static AnyWindow transposed(sdk::Shapes& shapes, const sdk::WindowRule& rule, sdk::Ints input,
                              sdk::Ints kernel = {}) {
    const std::span axes = shapes.allocate<sdk::WindowAxis>(input.size());
    rule.transposed(input, kernel, axes);
    return AnyWindow(axes);
  }

  std::span<const sdk::WindowAxis> axes() const { return axes_; }
  int64_t input_size() const { return product(&sdk::WindowAxis::input); }
  int64_t output_size() const { return product(&sdk::WindowAxis::output); }
  int64_t taps() const { return product(&sdk::WindowAxis::kernel); }
  sdk::Dims output_dims(int64_t batch, int64_t channels) const {
    sdk::Dims dims{batch, channels};
    for (const sdk::WindowAxis& axis : axes_) dims.push_back(axis.output);
    return dims;
  }

  // Calls visit(tap, input pixel), in order, for each tap of an output pixel that falls on the input. Pixels
  // count through the batch.
  template <class Visit>
  void for_each_tap(int64_t pixel, const Visit& visit) const {
    int64_t position[KEEL_MAX_RANK];
    for (size_t i = axes_.size(); i-- > 0; pixel /= axes_[i].output) position[i] = pixel % axes_[i].output;
    walk(0, position, 0, pixel, visit);
  }

  // How many taps of an output pixel fall on the input or its padding.
  int64_t padded_taps(int64_t pixel) const {
    int64_t taps = 1;
    for (size_t i = axes_.size(); i-- > 0; pixel /= axes_[i].output) {
      taps *= axes_[i].taps_on_padded(pixel % axes_[i].output).size();
    }
    return taps;
  }

 private:
  int64_t product(int64_t sdk::WindowAxis::* size) const {
    int64_t result = 1;
    for (const sdk::WindowAxis& axis : axes_) result *= axis.*size;
    return result;
  }

  template <class Visit>
  void walk(size_t index, const int64_t* position, int64_t tap, int64_t pixel, const Visit& visit) const {
    const sdk::WindowAxis& axis = axes_[index];
    const auto [begin, end] = axis.taps_on_input(position[index]);
    tap *= axis.kernel;
    pixel = pixel * axis.input + axis.origin(position[index]);
    if (index + 1 == axes_.size()) {
      for (int64_t k = begin; k < end; ++k) visit(tap + k, pixel + k * axis.dilation);
    } else {
      for (int64_t k = begin; k < end; ++k)
        walk(index + 1, position, tap + k, pixel + k * axis.dilation, visit);
    }
  }

  std::span<const sdk::WindowAxis> axes_;
};

}  // namespace keel::cpu
