// Convolution of an image with a few channels, as in a network's first layer. The rows under a row of windows
// are copied out channel by channel, with their padding, so a tile finds its pixels at fixed offsets.
#include "conv/algorithm.hpp"
#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "conv/stem.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

constexpr int kPixels = HWY_REGISTERS >= 32 ? 8 : 6;
constexpr int kMostVectors = 2;

// Enough for a whole last tile.
int64_t line_floats(const sdk::WindowAxis& width) {
  return round_up((width.output + kPixels) * width.stride + width.kernel, kColumnAlignment);
}

// Writes a line for each channel and kernel row, as the weights are ordered.
void copy_lines(const ConvShape& shape, const float* image, int64_t y, float* to) {
  const sdk::WindowAxis& height = shape.window.height();
  const sdk::WindowAxis& width = shape.window.width();
  const int64_t size = line_floats(width);
  const int64_t begin = std::min(width.pad_begin, size), end = std::min(begin + width.input, size);
  const auto clear = [&](int64_t from, int64_t until) HWY_ATTR {
    for (; from < until; from += kLanes) store(splat(0), to + from, until - from);
  };
  for (int64_t c = 0; c < shape.inputs; ++c) {
    for (int64_t k = 0, row = height.origin(y); k < height.kernel; ++k, row += height.dilation, to += size) {
      if (row < 0 || row >= height.input) {
        clear(0, size);
        continue;
      }
      clear(0, begin);
      clear(end, size);
      if (shape.planar_input) {
        const float* from = image + (c * height.input + row) * width.input;
        for (int64_t x = begin; x < end; x += kLanes, from += kLanes) {
          hwy::Prefetch(from + height.stride * width.input);
          store(load(from, end - x), to + x, end - x);
        }
      } else {
        const float* from = image + row * width.input * shape.inputs + c;
        for (int64_t x = begin; x < end; ++x, from += shape.inputs) to[x] = *from;
      }
    }
  }
}

// Computes some channels of `pixels` outputs. The tile has a piece for each line, `piece_stride` floats
// apart.
template <int kStride, int kVectors>
HWY_FLATTEN void convolve_row(Tile tile, const float* lines, int64_t pixels) {
  for (int64_t x = 0; x < pixels; x += kPixels, lines += kPixels * kStride) {
    Floats sums[kPixels][kVectors];
    HWY_UNROLL(16)
    for (int i = 0; i < kPixels * kVectors; ++i) sums[i / kVectors][i % kVectors] = splat(0);
    prefetch_output(tile.c, tile.c_stride, kPixels, kVectors * kLanes);
    const float* weights = tile.b;
    const auto add_tap = [&](const float* input) HWY_ATTR {
      HWY_UNROLL(16)
      for (int i = 0; i < kPixels * kVectors; ++i) {
        Floats& sum = sums[i / kVectors][i % kVectors];
        sum = hn::MulAdd(splat(input[i / kVectors * kStride]), load(weights + i % kVectors * kLanes), sum);
      }
      weights += tile.b_stride;
    };
    for (int64_t piece = 0; piece < tile.piece_count; ++piece) {
      const float* input = lines + piece * tile.piece_stride;
      const float* const end = input + tile.length;
      // Unrolled taps share broadcasts, for which sixteen registers are too few.
      for (; HWY_REGISTERS >= 32 && input + 3 <= end; input += 3) {
        HWY_UNROLL(3)
        for (int k = 0; k < 3; ++k) add_tap(input + k);
      }
      for (; input < end; ++input) add_tap(input);
    }
    // A partial tile goes by way of memory that has room for a whole one.
    constexpr int64_t kWidth = kVectors * kLanes;
    HWY_ALIGN float whole[kPixels * kWidth];
    float* const c = tile.c;
    const int64_t c_stride = tile.c_stride;
    const bool is_partial = x + kPixels > pixels;
    const auto copy_rest = [&](const float* from, int64_t from_stride, float* to,
                               int64_t to_stride) HWY_ATTR {
      for (int64_t i = 0; i < (pixels - x) * kVectors; ++i) {
        const int64_t row = i / kVectors, at = i % kVectors * kLanes,
                      lanes = kWidth - kLanes + tile.last_lanes - at;
        store(load(from + row * from_stride + at, lanes), to + row * to_stride + at, lanes);
      }
    };
    if (is_partial) {
      HWY_UNROLL(16)
      for (int i = 0; i < kPixels * kVectors; ++i) store(splat(0), whole + i * kLanes);
      if (tile.addend) copy_rest(tile.addend, c_stride, whole, kWidth);
      tile.addend = tile.c = whole;
      tile.addend_stride = tile.c_stride = kWidth;
    }
    store_tile(tile, sums);
    if (is_partial) return copy_rest(whole, kWidth, c, c_stride);
    tile.c += kPixels * c_stride;
    if (tile.addend) tile.addend += kPixels * c_stride;
  }
}

}  // namespace

int64_t stem_scratch_floats(const ConvShape& shape) {
  return shape.inputs * shape.window.height().kernel * line_floats(shape.window.width());
}

// `row` counts through the batch.
void convolve_stem_row(const ConvShape& shape, const ConvCall& call, int64_t row, float* lines) {
  static constexpr std::array kKernels{&convolve_row<1, 1>, &convolve_row<1, 2>, &convolve_row<2, 1>,
                                       &convolve_row<2, 2>};
  const sdk::WindowAxis& height = shape.window.height();
  const sdk::WindowAxis& width = shape.window.width();
  copy_lines(shape, call.input + row / height.output * shape.window.input_size() * shape.inputs,
             row % height.output, lines);
  const PackedMatrix weights{call.packed, shape.window.taps() * shape.inputs, shape.outputs};
  float* const output = call.output + row * width.output * shape.outputs;
  const bool clips = call.activation.kind == Activation::kClip;
  Tile tile{.piece_stride = line_floats(width),
            .piece_count = shape.inputs * height.kernel,
            .length = width.kernel,
            .c_stride = shape.outputs,
            .alpha = 1,
            .addend_stride = shape.outputs,
            .clip = clips ? &call.activation : nullptr};
  for (int64_t column = 0; column < shape.outputs; column += kMostVectors * kLanes) {
    const int64_t columns = std::min(kMostVectors * kLanes, shape.outputs - column);
    const int64_t vectors = ceil_div(columns, kLanes);
    const Panel panel = panel_at(weights, 0, column - column % kPanelWidth);
    tile.b = panel.data + column % kPanelWidth;
    tile.b_stride = panel.stride;
    tile.c = output + column;
    tile.addend = call.residual ? call.residual + (tile.c - call.output) : nullptr;
    tile.last_lanes = columns - (vectors - 1) * kLanes;
    tile.bias = call.bias ? call.bias + column : nullptr;
    kKernels[(width.stride - 1) * kMostVectors + vectors - 1](tile, lines, width.output);
  }
  if (!clips) activate(call.activation, output, output, width.output * shape.outputs);
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {
namespace {

HWY_EXPORT(stem_scratch_floats);
HWY_EXPORT(convolve_stem_row);

class Stem final : public ConvAlgorithm {
 public:
  const char* name() const override { return "stem"; }

  int64_t packed_floats(const ConvShape& shape) const override {
    return cpu::packed_floats(shape.window.taps() * shape.inputs, shape.outputs);
  }

  void pack(const ConvShape& shape, const float* weights, float* packed,
            const sdk::Threads& /*threads*/) const override {
    const int64_t depth = shape.window.taps() * shape.inputs;
    cpu::pack(StridedMatrix{weights, shape.outputs, depth, depth}.transposed(), packed);
  }

  int64_t workspace_floats(const ConvShape& shape, int threads) const override {
    return threads * HWY_DYNAMIC_DISPATCH(stem_scratch_floats)(shape);
  }

  void run(const ConvShape& shape, const ConvCall& call, const sdk::Threads& threads) const override {
    constexpr int64_t kRowsPerTask = 4;
    const int64_t rows = shape.batch * shape.window.height().output, scratch = workspace_floats(shape, 1);
    threads.parallel_for(ceil_div(rows, kRowsPerTask), [&](int64_t task, int worker) {
      for (int64_t row = task * kRowsPerTask; row < std::min(rows, (task + 1) * kRowsPerTask); ++row)
        HWY_DYNAMIC_DISPATCH(convolve_stem_row)(shape, call, row, call.workspace + worker * scratch);
    });
  }
};

}  // namespace

const ConvAlgorithm* stem_convolution(const ConvShape& shape) {
  static constexpr Stem kStem;
  const sdk::WindowAxis& width = shape.window.width();
  // A kernel as wide as the image, as over a row of embeddings, leaves too few pixels in a row for a tile.
  const bool suits = shape.is_thin() && shape.window.rank == 2 && shape.window.taps() > 1 &&
                     width.output >= 6 && width.stride <= 2 && width.dilation == 1;
  return suits ? &kStem : nullptr;
}

}  // namespace keel::cpu
#endif
