#include "planar/patches.hpp"

#include <numeric>

#include "movement/plane.hpp"

namespace keel::cpu {
namespace {

using sdk::ceil_div;
using sdk::WindowAxis;

constexpr int64_t kFloat = sizeof(float);
// A box's patches aim at this size, which leaves most of a second-level cache free.
constexpr int64_t kPatchFloats = 32 << 10;
constexpr int64_t kFewestPlaces = 512;
constexpr int64_t kMostPlaces = 1536;

int64_t phases_of(const WindowAxis& axis) {
  return std::min(axis.kernel, axis.stride / std::gcd(axis.stride, axis.dilation));
}

// Which of `count` positions, a stride apart from `first`, are on the input.
WindowAxis::Taps on_input(const WindowAxis& axis, int64_t first, int64_t count) {
  return WindowAxis{.input = axis.input, .kernel = count, .dilation = axis.stride}.taps_on_input(first);
}

void copy_rows(const float* from, float* to, CopyLoop rows, int64_t columns, int64_t step) {
  copy_plane(reinterpret_cast<const std::byte*>(from), reinterpret_cast<std::byte*>(to), kFloat,
             {rows.count, rows.from * kFloat, rows.to * kFloat}, {columns, step * kFloat, kFloat});
}

}  // namespace

Patches::Cut Patches::cut(const WindowAxis& axis, int64_t most) {
  Cut cut{.boxes = ceil_div(axis.output, most), .phases = phases_of(axis)};
  cut.size = ceil_div(axis.output, cut.boxes);
  cut.shift = axis.dilation / std::gcd(axis.stride, axis.dilation);
  // Taps that are further apart than a box is long share nothing.
  if (cut.shift > cut.size) cut.phases = axis.kernel;
  cut.halo = (axis.kernel - 1) / cut.phases * cut.shift;
  return cut;
}

Patches::Patches(sdk::Shapes& shapes, const sdk::Window& window, int64_t channels)
    : window_(window), channels_(channels) {
  const WindowAxis &height = window.height(), &width = window.width();
  const int64_t fewest_planes = channels * window.depth().kernel * phases_of(height) * phases_of(width);
  const int64_t places = std::clamp(kPatchFloats / fewest_planes, kFewestPlaces, kMostPlaces);
  // A box has several rows where neighbouring ones share input.
  across_ = cut(width, height.kernel > height.stride ? places / 4 : places);
  down_ = cut(height, std::max<int64_t>(places / pitch(), 1));
  plane_floats_ = sdk::round_up((down_.size + down_.halo) * pitch(), kSlack);

  const std::span offsets = shapes.allocate<int64_t>(channels * window.taps());
  auto next = offsets.begin();
  for (int64_t slice = 0; slice < channels * window.depth().kernel; ++slice) {
    for (int64_t y = 0; y < height.kernel; ++y) {
      for (int64_t x = 0; x < width.kernel; ++x) {
        const int64_t plane = (slice * down_.phases + y % down_.phases) * across_.phases + x % across_.phases;
        *next++ = plane * plane_floats_ + y / down_.phases * down_.shift * pitch() +
                  x / across_.phases * across_.shift;
      }
    }
  }
  offsets_ = offsets;
}

Patches::Box Patches::box(int64_t index) const {
  const int64_t line = index / across_.boxes;
  const int64_t row = line % down_.boxes * down_.size, column = index % across_.boxes * across_.size;
  return {line / down_.boxes, row, column, std::min(down_.size, window_.height().output - row),
          std::min(across_.size, window_.width().output - column)};
}

void Patches::fill(const Box& box, const float* input, float padding, float* patches) const {
  const WindowAxis &depth = window_.depth(), &height = window_.height(), &width = window_.width();
  const int64_t rows = box.rows + down_.halo, columns = box.columns + across_.halo;
  for (int64_t tap = 0; tap < depth.kernel; ++tap) {
    const int64_t z = depth.origin(box.slice) + tap * depth.dilation;
    for (int64_t i = 0; i < down_.phases; ++i) {
      const int64_t y = height.origin(box.row) + i * height.dilation;
      for (int64_t j = 0; j < across_.phases; ++j, patches += plane_floats_) {
        const int64_t x = width.origin(box.column) + j * width.dilation;
        const auto across = on_input(width, x, columns);
        const bool touches = z >= 0 && z < depth.input && across.size() > 0;
        const auto down = touches ? on_input(height, y, rows) : WindowAxis::Taps{0, 0};
        for (int64_t channel = 0; channel < channels_; ++channel) {
          float* const plane = patches + channel * planes() * plane_floats_;
          if (down.size() == 0) {
            std::fill_n(plane, rows * pitch(), padding);
            continue;
          }
          // The padding after one row joins that before the next.
          float* gap = plane;
          for (int64_t r = down.begin; r < down.end; gap = plane + r++ * pitch() + across.end)
            std::fill(gap, plane + r * pitch() + across.begin, padding);
          std::fill(gap, plane + rows * pitch(), padding);
          const int64_t line = (channel * depth.input + z) * height.input + y + down.begin * height.stride;
          copy_rows(input + line * width.input + x + across.begin * width.stride,
                    plane + down.begin * pitch() + across.begin,
                    {down.size(), height.stride * width.input, pitch()}, across.size(), width.stride);
        }
      }
    }
  }
}

int64_t Patches::start(const Box& box) const {
  return (box.slice * window_.height().output + box.row) * window_.width().output + box.column;
}

void Patches::write(const Box& box, const float* places, float* output) const {
  copy_rows(places, output + start(box), {box.rows, pitch(), window_.width().output}, box.columns, 1);
}

}  // namespace keel::cpu
