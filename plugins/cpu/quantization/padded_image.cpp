#include "quantization/padded_image.hpp"

#include <cstring>

#include "quantization/bytes.hpp"

namespace keel::cpu {

using namespace sdk;

PaddedImage::PaddedImage(Shapes& shapes, Tensor x, std::span<const WindowAxis> axes, bool must_copy)
    : axes_(axes),
      sizes_(shapes.allocate<int64_t>(axes.size())),
      pitches_(shapes.allocate<int64_t>(axes.size() + 1)),
      is_copy_(must_copy || x.dtype() == DType::kInt8) {
  const auto reach = [](const WindowAxis& axis) { return (axis.output - 1) * axis.stride + axis.extent(); };
  for (const WindowAxis& axis : axes) is_copy_ = is_copy_ || axis.pad_begin != 0 || reach(axis) > axis.input;
  pitches_.back() = x.dim(-1);
  for (size_t i = axes.size(); i-- > 0;) {
    sizes_[i] = is_copy_ ? reach(axes[i]) : axes[i].input;
    pitches_[i] = checked_product(Dims{pitches_[i + 1], sizes_[i]});
  }
  if (is_copy_) copy_ = shapes.add_workspace(checked_product(Dims{x.dim(0), pitches_[0]}) + KEEL_ALIGNMENT);
}

int64_t PaddedImage::source_of(int64_t line) const {
  int64_t source = 0, pitch = 1;
  for (size_t i = axes_.size() - 1; i-- > 0; line /= sizes_[i]) {
    const int64_t position = line % sizes_[i] - axes_[i].pad_begin;
    if (position < 0 || position >= axes_[i].input) return -1;
    source += position * pitch;
    pitch *= axes_[i].input;
  }
  return source + line * pitch;
}

const uint8_t* PaddedImage::stage(Tensor x, uint8_t zero, const Frame& frame) const {
  const int64_t channels = pitches_.back(), line_bytes = sizes_.back() * channels;
  if (!is_copy_ || line_bytes == 0) return x.data<uint8_t>();
  const bool is_signed = x.dtype() == DType::kInt8;
  const uint8_t padding = zero ^ (is_signed ? 128 : 0);
  const WindowAxis& axis = axes_.back();
  const int64_t begin = std::clamp<int64_t>(axis.pad_begin, 0, sizes_.back()) * channels;
  const int64_t end = std::clamp<int64_t>(axis.pad_begin + axis.input, 0, sizes_.back()) * channels;
  auto* const image = frame.workspace<uint8_t>(copy_);
  const auto copy_lines = [&](int64_t first, int64_t last) {
    for (int64_t line = first; line < last; ++line) {
      uint8_t* const to = image + line * line_bytes;
      const int64_t source = source_of(line);
      if (source < 0 || begin == end) {
        std::memset(to, padding, line_bytes);
        continue;
      }
      const uint8_t* from = x.data<uint8_t>() + ((source * axis.input - axis.pad_begin) * channels + begin);
      std::memset(to, padding, begin);
      if (is_signed) {
        shift_to_unsigned(from, end - begin, to + begin);
      } else {
        std::memcpy(to + begin, from, end - begin);
      }
      std::memset(to + end, padding, line_bytes - end);
    }
  };
  frame.threads().parallel_ranges(x.dim(0) * pitches_[0] / line_bytes, kQuantizeGrain / line_bytes,
                                  copy_lines);
  return image;
}

int64_t PaddedImage::tap_offset(int64_t tap) const {
  int64_t offset = 0;
  for (size_t i = axes_.size(); i-- > 0; tap /= axes_[i].kernel) {
    offset += tap % axes_[i].kernel * axes_[i].dilation * pitches_[i + 1];
  }
  return offset;
}

void PaddedImage::window_offsets(int64_t pixel, std::span<int64_t> offsets) const {
  const WindowAxis& last = axes_.back();
  // The stride of a lone output may be too large to multiply.
  const int64_t step = last.output > 1 ? last.stride * pitches_.back() : 0;
  while (!offsets.empty()) {
    int64_t offset = 0, rest = pixel;
    for (size_t i = axes_.size(); i-- > 0; rest /= axes_[i].output) {
      offset += rest % axes_[i].output * axes_[i].stride * pitches_[i + 1];
    }
    offset += rest * pitches_[0];
    const int64_t count = std::min(std::ssize(offsets), last.output - pixel % last.output);
    for (int64_t i = 0; i < count; ++i) offsets[i] = offset + i * step;
    offsets = offsets.subspan(count);
    pixel += count;
  }
}

}  // namespace keel::cpu
