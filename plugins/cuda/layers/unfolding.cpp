#include "layers/unfolding.hpp"

#include <cstring>

#include "operators/channels_last.hpp"

namespace keel::cuda {
namespace {

constexpr int64_t kPiece = 16;

bool unfolds_whole(const ConvShape& filter, int64_t unit) {
  const WindowAxis& height = filter.window.height();
  return filter.window.taps() * filter.inputs * unit <= 2 * TileParameters::kSliceBytes ||
         height.stride >= height.kernel || !Tiles::follows({1, {{{}, {}, height}}});
}

}  // namespace

bool Unfolding::suits(const ConvShape& filter, DType dtype) {
  const bool awkward = filter.is_thin() || filter.inputs * size_of(dtype) % kPiece != 0;
  return awkward && filter.inputs > 0 && filter.window.rank <= 2 &&
         Tiles::run_on(*Device::current().gpu, dtype);
}

Unfolding::Unfolding(const ConvShape& filter, DType dtype)
    : whole_(unfolds_whole(filter, static_cast<int64_t>(size_of(dtype)))),
      values_(filter.inputs * (whole_ ? filter.window.taps() : filter.window.width().kernel)),
      layer_{dtype, 1, filter.outputs, whole_ ? 1 : filter.window.height().kernel,
             static_cast<int64_t>(round_up(values_, kPiece / size_of(dtype)))},
      program_("vectors", text("unfold<", type_name(dtype), ">"), KEEL_TAKES(UnfoldParameters)) {}

std::vector<char> Unfolding::padded(std::span<const char> weights) const {
  std::vector<char> padded(layer_.part_bytes());
  const size_t bytes = values_ * size_of(layer_.dtype);
  for (int64_t row = 0; row < layer_.width * layer_.taps; ++row)
    std::memcpy(&padded[row * layer_.channel_bytes()], &weights[row * bytes], bytes);
  return padded;
}

// Unfolding writes the padding too.
Window Unfolding::remaining(const Window& window) const {
  const auto done = [](const WindowAxis& axis) { return WindowAxis{axis.output, axis.output}; };
  WindowAxis height = whole_ ? done(window.height()) : window.height();
  height.input = (height.output - 1) * height.stride + height.extent();
  height.pad_begin = height.pad_end = 0;
  return {2, {{{}, height, done(window.width())}}};
}

size_t Unfolding::workspace_bytes(const ConvShape& shape) const {
  const auto reach = [](const WindowAxis& axis) { return axis.pad_begin + axis.input + axis.pad_end; };
  if (std::max({shape.window.input_size() * shape.inputs, reach(shape.window.height()),
                reach(shape.window.width())}) > INT32_MAX)
    refuse("an image of more than 2^31 values is not supported");
  return checked_product(Dims{shape.batch, remaining(shape.window).input_size(), layer_.channel_bytes()});
}

const void* Unfolding::run(const ConvShape& shape, const void* input, void* workspace,
                           const Frame& frame) const {
  const Window unfolded = remaining(shape.window);
  const Slides slides = slides_of(shape.window);
  const int64_t pieces = layer_.channel_bytes() / kPiece, pixels = shape.window.input_size();
  UnfoldParameters p{.count = shape.batch * unfolded.input_size() * pieces,
                     .pieces = Divisor::of(pieces),
                     .channels = Divisor::of(shape.inputs),
                     .kernel_width = Divisor::of(shape.window.width().kernel),
                     .values = values_,
                     .height = slides.axes[1],
                     .width = slides.axes[2],
                     .image_stride = pixels * shape.inputs,
                     .pixel_stride = shape.planar_input ? 1 : shape.inputs,
                     .channel_stride = shape.planar_input ? pixels : 1,
                     .input = input,
                     .output = workspace};
  if (!whole_) {
    p.height.output = Divisor::of(unfolded.height().input);
    p.height.stride = 1;
  }
  program_.each(p, frame);
  return workspace;
}

}  // namespace keel::cuda
