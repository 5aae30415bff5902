// Transposed convolution. One product per group gives what each input pixel adds at each tap, and then each
// run of output pixels gathers its own terms. A depthwise layer makes its terms as it gathers them.
#include "conv/algorithm.hpp"
#include "gemm/panels.hpp"
#include "simd/targets.hpp"
#include "simd/transpose.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "conv/transposed.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

// Calls visit(input, tap) for each pair that adds to `output` along one axis.
template <class Visit>
HWY_INLINE void for_each_source(const sdk::WindowAxis& axis, int64_t output, const Visit& visit) {
  for (int64_t input = std::min((output + axis.pad_begin) / axis.stride, axis.input - 1); input >= 0;
       --input) {
    const int64_t distance = output - axis.origin(input);
    if (distance >= axis.extent()) return;
    if (distance % axis.dilation == 0) visit(input, distance / axis.dilation);
  }
}

// to = a + b, where null stands for zeros.
HWY_INLINE void add(const float* a, const float* b, float* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const int64_t lanes = count - i;
    store(hn::Add(a ? load(a + i, lanes) : splat(0), b ? load(b + i, lanes) : splat(0)), to + i, lanes);
  }
}

// `to` has room for whole vectors up to `room`.
HWY_INLINE void add_products(const float* a, const float* b, float* to, int64_t count, int64_t room) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats sum = hn::MulAdd(load(a + i, count - i), load(b + i, count - i), load(to + i, room - i));
    store(sum, to + i, room - i);
  }
}

// Adds what a line of the input gives, by the row of taps from `first_tap`, to pixels [begin, end) of an
// output line, whose sums are `pitch` apart. The workspace holds the terms, as [input
// pixel][group][tap][channel].
HWY_INLINE void add_line(const ConvShape& shape, const ConvCall& call, int64_t line, int64_t first_tap,
                         int64_t begin, int64_t end, float* sums, int64_t pitch) {
  const sdk::WindowAxis width = shape.window.width();
  const int64_t channels = shape.group_outputs(), taps = shape.window.taps();
  // Then the terms of neighbouring taps follow one another, as their pixels do.
  const bool dense = shape.groups == 1 && width.dilation == 1;
  const bool depthwise = is_depthwise(shape);
  const int64_t first =
      std::max<int64_t>(begin + width.pad_begin - width.extent() + width.stride, 0) / width.stride;
  for (int64_t x = first; x < width.input && width.origin(x) < end; ++x) {
    const int64_t source = line * width.input + x;
    const auto [k_begin, k_end] =
        sdk::WindowAxis{.input = end - begin, .kernel = width.kernel, .dilation = width.dilation}
            .taps_on_input(width.origin(x) - begin);
    for (int64_t k = k_begin, count = dense ? k_end - k_begin : 1; k < k_end; k += count) {
      float* const to = sums + (width.origin(x) + k * width.dilation - begin) * pitch;
      if (depthwise) {
        add_products(call.input + source * shape.inputs, call.packed + (first_tap + k) * shape.inputs, to,
                     shape.inputs, pitch);
        continue;
      }
      for (int64_t group = 0; group < shape.groups; ++group) {
        const float* terms =
            call.workspace + ((source * shape.groups + group) * taps + first_tap + k) * channels;
        add(to + group * channels, terms, to + group * channels, count * channels);
      }
    }
  }
}

}  // namespace

void gather_terms(const ConvShape& shape, const ConvCall& call, int64_t begin, int64_t end) {
  constexpr int64_t kRunFloats = 4096;  // which stay in the first-level cache
  const sdk::WindowAxis& depth = shape.window.depth();
  const sdk::WindowAxis& height = shape.window.height();
  const sdk::WindowAxis& width = shape.window.width();
  // A partial vector that was just stored is slow to load, so short pixels are padded while they are summed.
  HWY_ALIGN float padded[kRunFloats];
  const bool pads = is_depthwise(shape) && shape.outputs % kLanes != 0 && shape.outputs < kRunFloats;
  const int64_t channels = shape.outputs, pitch = pads ? round_up(channels, kLanes) : channels;
  if (pads) std::fill_n(padded, kRunFloats, 0);
  for (int64_t run = 0; begin < end; begin += run) {
    const int64_t line = begin / width.output, x = begin % width.output;
    const int64_t slice = line / height.output;
    run = std::min({end - begin, width.output - x, std::max<int64_t>(kRunFloats / pitch, 1)});
    float* const output = call.output + begin * channels;
    float* const sums = pads ? padded : output;
    for (int64_t i = 0; i < run; ++i)
      add(call.bias, call.residual ? call.residual + (begin + i) * channels : nullptr, sums + i * pitch,
          channels);
    for_each_source(depth, slice % depth.output, [&](int64_t z, int64_t kz) HWY_ATTR {
      for_each_source(height, line % height.output, [&](int64_t y, int64_t ky) HWY_ATTR {
        add_line(shape, call, (slice / depth.output * depth.input + z) * height.input + y,
                 (kz * height.kernel + ky) * width.kernel, x, x + run, sums, pitch);
      });
    });
    for (int64_t i = 0; pads && i < run; ++i) add(sums + i * pitch, nullptr, output + i * channels, channels);
    activate(call.activation, output, output, run * channels);
  }
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {
namespace {

HWY_EXPORT(gather_terms);

int64_t group_columns(const ConvShape& shape) { return shape.window.taps() * shape.group_outputs(); }
int64_t group_floats(const ConvShape& shape) {
  return packed_floats(shape.group_inputs(), group_columns(shape));
}

class Transposed final : public ConvAlgorithm {
 public:
  const char* name() const override { return "transposed"; }

  int64_t packed_floats(const ConvShape& shape) const override {
    return shape.groups * (is_depthwise(shape) ? shape.window.taps() : group_floats(shape));
  }

  // Columns are ordered by tap and then channel, where ONNX has them by channel and then tap.
  void pack(const ConvShape& shape, const float* weights, float* packed,
            const sdk::Threads& threads) const override {
    const int64_t rows = shape.group_inputs();
    const int64_t columns = group_columns(shape);
    if (is_depthwise(shape))
      return transpose_floats(weights, columns, shape.groups, columns, packed, shape.groups);
    pack_panels(shape.groups, rows, columns, packed, threads, [&](const PanelPart& panel) {
      for (int64_t j = 0; j < panel.columns; ++j) {
        const int64_t tap = (panel.first + j) / shape.group_outputs();
        const int64_t channel = (panel.first + j) % shape.group_outputs();
        const float* from = weights + panel.matrix * rows * columns + channel * shape.window.taps() + tap;
        for (int64_t i = 0; i < rows; ++i) panel.data[i * panel.width + j] = from[i * columns];
      }
    });
  }

  int64_t workspace_floats(const ConvShape& shape, int /*threads*/) const override {
    if (is_depthwise(shape)) return 0;
    return sdk::checked_product(
        sdk::Dims{shape.batch, shape.window.input_size(), shape.window.taps(), shape.outputs});
  }

  void run(const ConvShape& shape, const ConvCall& call, const sdk::Threads& threads) const override {
    const int64_t columns = group_columns(shape);
    for (int64_t group = 0; group < shape.groups && !is_depthwise(shape); ++group) {
      gemm({.rows = shape.batch * shape.window.input_size(),
            .a = call.input + group * shape.group_inputs(),
            .a_stride = shape.inputs,
            .b = {call.packed + group * group_floats(shape), shape.group_inputs(), columns},
            .c = call.workspace + group * columns,
            .c_stride = shape.groups * columns},
           threads);
    }
    constexpr int64_t kFloatsPerTask = 4096;
    threads.parallel_ranges(
        shape.output_pixels(), kFloatsPerTask / shape.outputs,
        [&](int64_t begin, int64_t end) { HWY_DYNAMIC_DISPATCH(gather_terms)(shape, call, begin, end); });
  }
};

}  // namespace

const ConvAlgorithm& transposed_convolution() {
  static constexpr Transposed kTransposed;
  return kTransposed;
}

}  // namespace keel::cpu
#endif
