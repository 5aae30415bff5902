#include "quantization/byte_pooling.hpp"

#include "quantization/bytes.hpp"
#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantization/byte_pooling.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "quantization/bytes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

// One line of the output. Lines count through the batch, and `shift` makes codes unsigned.
void max_line(const sdk::PoolShape& shape, const uint8_t* x, uint8_t shift, int64_t line, uint8_t* y) {
  const auto [depth, height, width] = shape.window.axes;
  const int64_t channels = shape.channels;
  const int64_t row = line % height.output, plane = line / height.output % depth.output;
  const int64_t first_slice = line / (height.output * depth.output) * depth.input + depth.origin(plane);
  const auto planes = depth.taps_on_input(plane), rows = height.taps_on_input(row);
  const Bytes flip = hn::Set(kUnsignedBytes, shift);
  y += line * width.output * channels;
  for (int64_t column = 0; column < width.output; ++column, y += channels) {
    const auto columns = width.taps_on_input(column);
    for (int64_t c = 0; c < channels; c += kByteLanes) {
      Bytes most = hn::Zero(kUnsignedBytes);
      for (int64_t d = planes.begin; d < planes.end; ++d) {
        const int64_t first_line = (first_slice + d * depth.dilation) * height.input + height.origin(row);
        for (int64_t h = rows.begin; h < rows.end; ++h) {
          const int64_t first = (first_line + h * height.dilation) * width.input + width.origin(column);
          for (int64_t w = columns.begin; w < columns.end; ++w) {
            const uint8_t* from = x + (first + w * width.dilation) * channels + c;
            most = hn::Max(most, hn::Xor(load_some(kUnsignedBytes, from, channels - c), flip));
          }
        }
      }
      store_some(hn::Xor(most, flip), kUnsignedBytes, y + c, channels - c);
    }
  }
}

// The means of `count` channels, whose pixels are `stride` apart.
void mean_run(const uint8_t* x, int64_t pixels, int64_t stride, int64_t count, ByteScaling scaling,
              float* y) {
  constexpr int64_t kExactTerms = 1 << 16;  // their sum has at most 24 bits
  const Words zero = hn::Set(kWords, static_cast<int32_t>(scaling.zero[0]));
  for (int64_t c = 0; c < count; c += kLanes) {
    Floats total = splat(0);
    for (int64_t first = 0; first < pixels; first += kExactTerms) {
      Words sum = hn::Zero(kWords);
      for (int64_t i = first; i < std::min(pixels, first + kExactTerms); ++i) {
        const Words codes = widen(load_some(kLaneBytes, x + i * stride + c, count - c), scaling.is_signed);
        sum = hn::Add(sum, hn::Sub(codes, zero));
      }
      total = hn::Add(total, hn::ConvertTo(kFloats, sum));
    }
    const Floats mean = hn::Div(total, splat(static_cast<float>(pixels)));
    store(hn::Mul(mean, splat(scaling.scale[0])), y + c, count - c);
  }
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

using namespace sdk;

HWY_EXPORT(max_line);
HWY_EXPORT(mean_run);

void ByteMaxPool::run(const PoolShape& shape, Frame& frame) {
  const Tensor x = frame.input(0), y = frame.output(0);
  const int64_t line_bytes = shape.window.width().output * shape.channels;
  const uint8_t shift = x.dtype() == DType::kInt8 ? 128 : 0;
  frame.threads().parallel_ranges(
      y.count() / line_bytes, kQuantizeGrain / line_bytes, [&](int64_t begin, int64_t end) {
        for (int64_t line = begin; line < end; ++line) {
          HWY_DYNAMIC_DISPATCH(max_line)(shape, x.data<uint8_t>(), shift, line, y.data<uint8_t>());
        }
      });
}

void ByteMean::run(const PoolShape& shape, Frame& frame) {
  constexpr int64_t kPart = KEEL_ALIGNMENT;  // channels
  const Tensor x = frame.input(0);
  const int64_t pixels = shape.window.input_size(), channels = shape.channels,
                parts = ceil_div(channels, kPart);
  const auto zero = static_cast<float>(frame.input(2) ? frame.input(2).real_at(0) : 0);
  const ByteScaling scaling{{frame.input(1).data<float>()}, {&zero}, x.dtype() == DType::kInt8};
  frame.threads().parallel_ranges(
      shape.batch * parts, kQuantizeGrain / kPart / (pixels + 1), [&](int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task) {
          const int64_t image = task / parts, first = task % parts * kPart;
          HWY_DYNAMIC_DISPATCH(mean_run)(x.data<uint8_t>() + image * pixels * channels + first, pixels,
                                         channels, std::min(kPart, channels - first), scaling,
                                         frame.output(0).data<float>() + image * channels + first);
        }
      });
}

}  // namespace keel::cpu
#endif
