// Depthwise convolution. A strip of neighbouring output pixels stays in registers, a vector of channels at a
// time, so that each input pixel is loaded once per kernel row for all the windows that hold it. The strip
// then moves down, where most of its inputs are still in the first-level cache.
#include "conv/depthwise.hpp"

#include "simd/prefetch.hpp"
#include "simd/targets.hpp"
#include "simd/transpose.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "conv/depthwise.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/math-inl.hpp"
#include "simd/pin-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

// With seven weights and one input, these sums fill sixteen registers but one.
constexpr int kStrip = 7;

using Sums = Floats[kStrip];

// Floats: two cache lines.
constexpr int64_t kOutputAhead = 32;
// The most rows of a stripe.
constexpr int64_t kStripeRows = 8;

// The outputs under one strip: those from `column`, in some rows of one slice of the batch and the depth.
struct Stripe {
  int64_t slice, row_begin, row_end, column;
};

// Where the input holds a row.
int64_t row_offset(const ConvShape& shape, int64_t ring, int64_t slice, int64_t row) {
  const int64_t index = ring == 0 ? slice * shape.window.height().input + row : row % ring;
  return index * shape.window.width().input * shape.inputs;
}

// A window of known width and stride, without dilation, over whole vectors of channels. The last strip of a
// row steps back to be whole, so only the columns at a strip's edges can be padding.
template <int kKernel, int kStride>
class FixedWindow {
 public:
  static bool suits(const ConvShape& shape) {
    const auto& [depth, height, width] = shape.window.axes;
    return shape.inputs >= kLanes && shape.window.rank <= 2 && height.kernel <= kKernel &&
           height.stride <= kStride && height.dilation == 1 && width.kernel == kKernel &&
           width.stride == kStride && width.dilation == 1 && width.output >= kStrip &&
           width.pad_begin <= kEdge && width.origin(width.output - 1) + kKernel <= width.input + kEdge;
  }

  FixedWindow(const ConvShape& shape, const float* input, int64_t ring, const Stripe& stripe)
      : column_(std::min(stripe.column, shape.window.width().output - kStrip)),
        channels_(shape.inputs),
        kernel_rows_(shape.window.height().kernel),
        row_stride_(shape.window.height().stride) {
    const sdk::WindowAxis& height = shape.window.height();
    const int64_t origin = shape.window.width().origin(column_);
    inside_begin_ = -origin;
    inside_end_ = shape.window.width().input - origin;
    const int64_t top = height.origin(stripe.row_begin);
    for (int64_t y = top; y < height.origin(stripe.row_end - 1) + height.kernel; ++y) {
      const bool inside = y >= 0 && y < height.input;
      lines_[y - top] =
          inside ? input + row_offset(shape, ring, stripe.slice, y) + origin * channels_ : nullptr;
    }
  }

  int64_t column() const { return column_; }
  static int64_t lanes() { return kLanes; }

  // `row` counts from the stripe's first.
  HWY_INLINE void add(int64_t row, int64_t channel, const float* weights, Sums& sums) const {
    const float* const* line = lines_ + row * row_stride_;
    for (const float* const* end = line + kernel_rows_; line < end; ++line, weights += kKernel * kLanes) {
      if (HWY_UNLIKELY(!*line)) continue;
      Floats taps[kKernel];
      HWY_UNROLL(8)
      for (int k = 0; k < kKernel; ++k) taps[k] = load(weights + k * kLanes);
      const float* at = *line + channel;
      HWY_UNROLL(32)
      for (int column = 0; column < kColumns; ++column, at += channels_) {
        if (column < kEdge && HWY_UNLIKELY(column < inside_begin_)) continue;
        if (column >= kColumns - kEdge && HWY_UNLIKELY(column >= inside_end_)) continue;
        Floats x = load(at);
        pin(x);
        HWY_UNROLL(8)
        for (int i = 0; i < kStrip; ++i) {
          const int k = column - i * kStride;
          if (k >= 0 && k < kKernel) sums[i] = hn::MulAdd(x, taps[k], sums[i]);
        }
      }
    }
  }

 private:
  static constexpr int kColumns = (kStrip - 1) * kStride + kKernel;
  static constexpr int kEdge = kKernel / 2;

  int64_t column_, channels_, kernel_rows_, row_stride_, inside_begin_, inside_end_;
  const float* lines_[(kStripeRows - 1) * kStride + kKernel];  // null for padding
};

class AnyWindow {
 public:
  AnyWindow(const ConvShape& shape, const float* input, int64_t ring, const Stripe& stripe)
      : shape_(shape),
        input_(input),
        ring_(ring),
        stripe_(stripe),
        z_(stripe.slice % shape.window.depth().output),
        first_slice_(stripe.slice / shape.window.depth().output * shape.window.depth().input) {}

  int64_t column() const { return stripe_.column; }
  int64_t lanes() const { return shape_.inputs; }

  HWY_INLINE void add(int64_t row, int64_t channel, const float* weights, Sums& sums) const {
    const auto& [depth, height, width] = shape_.window.axes;
    for (int64_t kz = 0, z = depth.origin(z_); kz < depth.kernel; ++kz, z += depth.dilation) {
      int64_t y = height.origin(stripe_.row_begin + row);
      for (int64_t ky = 0; ky < height.kernel; ++ky, y += height.dilation, weights += width.kernel * kLanes) {
        if (z >= 0 && z < depth.input && y >= 0 && y < height.input)
          add_line(input_ + row_offset(shape_, ring_, first_slice_ + z, y) + channel, weights, sums);
      }
    }
  }

 private:
  HWY_INLINE void add_line(const float* line, const float* weights, Sums& sums) const {
    const sdk::WindowAxis width = shape_.window.width();
    for (int64_t k = 0; k < width.kernel; ++k) {
      const Floats tap = load(weights + k * kLanes);
      int64_t x = width.origin(column()) + k * width.dilation;
      HWY_UNROLL(8)
      for (int i = 0; i < kStrip; ++i, x += width.stride) {
        if (x >= 0 && x < width.input) sums[i] = hn::MulAdd(load(line + x * lanes(), lanes()), tap, sums[i]);
      }
    }
  }

  const ConvShape& shape_;
  const float* input_;
  int64_t ring_;
  Stripe stripe_;
  int64_t z_, first_slice_;
};

template <class Body>
HWY_INLINE void for_each_pixel(const Body& body) {
  HWY_UNROLL(8)
  for (int i = 0; i < kStrip; ++i) body(i);
}

// The activations that follow depthwise layers in practice stay in registers.
HWY_INLINE void activate_strip(const Activation& activation, Sums& sums) {
  const Floats alpha = splat(activation.alpha);
  const Floats beta = splat(activation.beta);
  if (activation.kind == Activation::kClip) {
    for_each_pixel([&](int i) HWY_ATTR { sums[i] = clip(sums[i], alpha, beta); });
  } else if (activation.kind == Activation::kHardSwish) {
    for_each_pixel([&](int i) HWY_ATTR { sums[i] = hn::Mul(sums[i], hard_sigmoid(sums[i], alpha, beta)); });
  } else if (activation.kind == Activation::kSilu) {
    for_each_pixel([&](int i) HWY_ATTR { sums[i] = silu(sums[i]); });
  } else if (activation.kind != Activation::kNone) {
    HWY_ALIGN float values[kStrip * kLanes];
    for_each_pixel([&](int i) HWY_ATTR { store(sums[i], values + i * kLanes); });
    activate(activation, values, values, kStrip * kLanes);
    for_each_pixel([&](int i) HWY_ATTR { sums[i] = load(values + i * kLanes); });
  }
}

// Finishes pixels [begin, end) of a strip, short of the lanes that are `done`, and returns their sum.
HWY_NOINLINE Floats finish_part(const ConvCall& call, float* values, int64_t at, int64_t channels,
                                int64_t begin, int64_t end, int64_t done) {
  for (int64_t i = begin; call.residual && i < end; ++i) {
    float* value = values + i * kLanes;
    store(hn::Add(load(value), load(call.residual + at + i * channels, channels)), value);
  }
  activate(call.activation, values + begin * kLanes, values + begin * kLanes, (end - begin) * kLanes);
  Floats total = splat(0);
  for (int64_t i = begin; i < end; ++i) {
    float* to = call.output + at + i * channels;
    const Floats value = load(values + i * kLanes);
    store(done > 0 ? hn::IfThenElse(hn::FirstN(kFloats, done), load(to), value) : value, to, channels);
    total = hn::Add(total, value);
  }
  return total;
}

template <class Window>
HWY_FLATTEN void convolve_stripe(const ConvShape& shape, const ConvCall& call, const DepthwiseExtras& extras,
                                 const Stripe& stripe) {
  const Window window(shape, call.input, extras.ring, stripe);
  const int64_t channels = shape.inputs, lanes = window.lanes(), taps = shape.window.taps();
  const int64_t width = shape.window.width().output, rows = stripe.row_end - stripe.row_begin;
  const int64_t begin = stripe.column - window.column(),
                end = std::min<int64_t>(kStrip, width - window.column());
  const int64_t start =
      ((stripe.slice * shape.window.height().output + stripe.row_begin) * width + window.column()) * channels;
  // Pixels that another strip has too must be left to it, and a residual may be the output.
  const bool is_plain = end - begin == kStrip && !call.residual;
  const Activation activation = call.activation;
  float* const output = call.output;

  for (int64_t c = 0; c < channels; c += kLanes) {
    // The last vector steps back over channels that are done.
    const int64_t from = std::max<int64_t>(std::min(c, channels - kLanes), 0);
    const Floats bias = call.bias ? load(call.bias + from, lanes) : splat(0);
    const float* weights = call.packed + c * taps;
    Floats total = splat(0);
    for (int64_t row = 0, at = start + from; row < rows; ++row, at += width * channels) {
      Sums sums;
      for_each_pixel([&](int i) HWY_ATTR { sums[i] = bias; });
      window.add(row, from, weights, sums);
      if (HWY_LIKELY(is_plain)) {
        activate_strip(activation, sums);
        float* to = output + at;
        for_each_pixel([&](int i) HWY_ATTR {
          store(sums[i], to, lanes);
          // The processor does not foresee these strides, and another core may hold the line.
          prefetch_to_write(to + kOutputAhead);
          total = hn::Add(total, sums[i]);
          to += channels;
        });
      } else {
        HWY_ALIGN float values[kStrip * kLanes];
        for_each_pixel([&](int i) HWY_ATTR { store(sums[i], values + i * kLanes); });
        total = hn::Add(total, finish_part(call, values, at, channels, begin, end, c - from));
      }
    }
    if (!extras.sums) continue;
    total = hn::IfThenZeroElse(hn::FirstN(kFloats, c - from), total);
    store(hn::MulAdd(total, splat(extras.sum_factor), load(extras.sums + from, lanes)), extras.sums + from,
          lanes);
  }
}

template <class... Windows>
auto* one_that_suits(const ConvShape& shape) {
  auto* chosen = &convolve_stripe<AnyWindow>;
  ((chosen = Windows::suits(shape) ? &convolve_stripe<Windows> : chosen), ...);
  return chosen;
}

auto* choose_stripe(const ConvShape& shape) {
  return one_that_suits<FixedWindow<3, 1>, FixedWindow<3, 2>, FixedWindow<5, 1>, FixedWindow<5, 2>,
                        FixedWindow<7, 1>>(shape);
}

}  // namespace

void depthwise_band(const ConvShape& shape, const ConvCall& call, const DepthwiseExtras& extras) {
  auto* const convolve = choose_stripe(shape);
  const int64_t rows = shape.window.height().output;
  for (int64_t row = 0; row < rows; row += kStripeRows) {
    for (int64_t column = 0; column < shape.window.width().output; column += kStrip)
      convolve(shape, call, extras, {0, row, std::min(rows, row + kStripeRows), column});
  }
}

void depthwise_whole(const ConvShape& shape, const ConvCall& call, const sdk::Threads& threads) {
  constexpr int64_t kWorkPerTask = 1 << 16;
  const int64_t rows = shape.window.height().output;
  const int64_t bands = std::min(round_up(ceil_div(rows, kStripeRows), threads.count()), rows);
  const int64_t strips = ceil_div(shape.window.width().output, kStrip);
  auto* const convolve = choose_stripe(shape);
  const auto convolve_stripes = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t band = i / strips % bands;
      convolve(shape, call, {},
               {i / strips / bands, ceil_div(rows * band, bands), ceil_div(rows * (band + 1), bands),
                i % strips * kStrip});
    }
  };
  threads.parallel_ranges(shape.batch * shape.window.depth().output * bands * strips,
                          ceil_div(kWorkPerTask, rows / bands * kStrip * shape.inputs * shape.window.taps()),
                          convolve_stripes);
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {
namespace {

HWY_EXPORT(depthwise_band);
HWY_EXPORT(depthwise_whole);

class Depthwise final : public ConvAlgorithm {
 public:
  const char* name() const override { return "depthwise"; }

  int64_t packed_floats(const ConvShape& shape) const override {
    return cpu::packed_floats(shape.window.taps(), shape.outputs);
  }

  // The taps of each vector of channels lie together.
  void pack(const ConvShape& shape, const float* weights, float* packed,
            const sdk::Threads& /*threads*/) const override {
    const int64_t taps = shape.window.taps(), lanes = vector_lanes();
    const int64_t count = std::min(lanes, shape.outputs);
    if (count < lanes) std::fill_n(packed, taps * lanes, 0.0F);
    for (int64_t c = 0; c < shape.outputs; c += lanes)
      transpose_floats(weights + std::min(c, shape.outputs - count) * taps, taps, count, taps,
                       packed + c * taps, lanes);
  }

  int64_t workspace_floats(const ConvShape& /*shape*/, int /*threads*/) const override { return 0; }

  void run(const ConvShape& shape, const ConvCall& call, const sdk::Threads& threads) const override {
    HWY_DYNAMIC_DISPATCH(depthwise_whole)(shape, call, threads);
  }
};

}  // namespace

const ConvAlgorithm& depthwise_convolution() {
  static constexpr Depthwise kDepthwise;
  return kDepthwise;
}

void convolve_depthwise(const ConvShape& shape, const ConvCall& call, const DepthwiseExtras& extras) {
  HWY_DYNAMIC_DISPATCH(depthwise_band)(shape, call, extras);
}

}  // namespace keel::cpu
#endif
