// Convolution as a paired product (gemm/paired.hpp), on the windows copied out as rows.
//
// Pairing needs evenly sized columns, and a folded batch normalisation leaves output channels many orders of
// magnitude apart. So each column is brought to size by a power of two, which the epilogue takes out again.
#include "gemm/paired.hpp"

#include <cmath>

#include "conv/algorithm.hpp"
#include "gemm/panels.hpp"

namespace keel::cpu {
namespace {

int64_t depth_of(const ConvShape& shape) { return shape.window.taps() * shape.inputs; }

// Whether the input already is the matrix of windows.
bool is_pointwise(const ConvShape& shape) {
  return std::ranges::all_of(shape.window.axes, [](const sdk::WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
  });
}

// Offsets in the packed weights, which start with those of the direct algorithm.
struct Parts {
  explicit Parts(const ConvShape& shape)
      : column_scales(packed_floats(depth_of(shape), shape.outputs)),
        corrections(column_scales + round_up(shape.outputs, kColumnAlignment)),
        qualifies(corrections + PairedWeights::floats({nullptr, depth_of(shape), shape.outputs})) {}

  int64_t column_scales, corrections;
  int64_t qualifies;  // zero leaves everything to the direct algorithm
};

// A fixed width, which every panel's is a multiple of, lets the compiler use vectors.
constexpr int64_t kWidth = 4;
constexpr int64_t kWidest = 64;

// Calls visit(weight, column within the panel).
template <class Visit>
void for_each_element(const PanelPart& panel, int64_t rows, const Visit& visit) {
  for (int64_t i = 0; i < rows; ++i) {
    float* row = panel.data + i * panel.width;
    for (int64_t j = 0; j < panel.width; j += kWidth) {
      for (int64_t k = 0; k < kWidth; ++k) visit(row[j + k], j + k);
    }
  }
}

void equalize_columns(const PanelPart& panel, int64_t rows, float* scales) {
  float squares[kWidest] = {};
  float factors[kWidest];
  for_each_element(panel, rows, [&](float weight, int64_t j) { squares[j] += weight * weight; });
  for (int64_t j = 0; j < panel.width; ++j) {
    const int exponent = std::isnormal(squares[j]) ? std::ilogb(squares[j]) / 2 : 0;
    factors[j] = std::ldexp(1.0F, -exponent);
    scales[panel.first + j] = std::ldexp(1.0F, exponent);
  }
  for_each_element(panel, rows, [&](float& weight, int64_t j) { weight *= factors[j]; });
}

// The input pixel under a tap of an output pixel, or -1 in the padding. Pixels count through the batch.
int64_t source_pixel(const sdk::Window& window, int64_t pixel, int64_t tap) {
  int64_t source = 0;
  int64_t stride = 1;
  for (int i = sdk::kMaxSpatialRank - 1; i >= sdk::kMaxSpatialRank - window.rank; --i) {
    const sdk::WindowAxis& axis = window.axes[i];
    const int64_t at = axis.origin(pixel % axis.output) + tap % axis.kernel * axis.dilation;
    if (at < 0 || at >= axis.input) return -1;
    source += at * stride;
    stride *= axis.input;
    pixel /= axis.output;
    tap /= axis.kernel;
  }
  return source + pixel * stride;
}

// Writes the windows of `count` output pixels as rows, by tap and then channel.
void copy_windows(const ConvShape& shape, const float* input, int64_t first, int64_t count, float* to,
                  const sdk::Threads& threads) {
  threads.parallel_ranges(count, 8, [&](int64_t begin, int64_t end) {
    float* tap = to + begin * depth_of(shape);
    for (int64_t pixel = first + begin; pixel < first + end; ++pixel) {
      for (int64_t k = 0; k < shape.window.taps(); ++k, tap += shape.inputs) {
        const int64_t source = source_pixel(shape.window, pixel, k);
        if (source < 0) {
          std::fill_n(tap, shape.inputs, 0.0F);
        } else {
          std::copy_n(input + source * shape.inputs, shape.inputs, tap);
        }
      }
    }
  });
}

// The windows are copied this many at a time for each thread, to stay in its cache.
constexpr int64_t kRowsPerThread = 144;

// Offsets in the workspace, which starts with the paired product's own.
struct Scratch {
  Scratch(const ConvShape& shape, int threads)
      : rows(is_pointwise(shape) ? shape.output_pixels()
                                 : ceil_div(shape.output_pixels(),
                                            ceil_div(shape.output_pixels(), threads * kRowsPerThread))),
        windows(0) {
    // The last batch may be smaller, and yet be cut into larger bands.
    for (const int64_t batch : {rows, (shape.output_pixels() - 1) % rows + 1}) {
      windows =
          std::max<int64_t>(windows, paired_workspace_bytes(batch, depth_of(shape), threads) / sizeof(float));
    }
  }

  int64_t rows;
  int64_t windows;
};

class Paired final : public ConvAlgorithm {
 public:
  const char* name() const override { return "paired"; }

  int64_t packed_floats(const ConvShape& shape) const override { return Parts(shape).qualifies + 1; }

  void pack(const ConvShape& shape, const float* weights, float* packed,
            const sdk::Threads& /*threads*/) const override {
    pack_filters(shape, weights, 0, shape.outputs, packed);
    finish_packing(shape, packed);
  }

  int64_t filter_step(const ConvShape& /*shape*/) const override { return panel_width(); }

  void pack_filters(const ConvShape& shape, const float* filters, int64_t first, int64_t count,
                    float* packed) const override {
    const int64_t depth = depth_of(shape);
    direct_convolution().pack_filters(shape, filters, first, count, packed);
    for_each_panel(1, depth, count, packed + first * depth, sdk::Threads(), [&](const PanelPart& panel) {
      equalize_columns(panel, depth, packed + Parts(shape).column_scales + first);
    });
  }

  void finish_packing(const ConvShape& shape, float* packed) const override {
    const Parts parts(shape);
    const int64_t depth = depth_of(shape);
    const bool qualifies =
        PairedWeights::measure({packed, depth, shape.outputs}, packed + parts.corrections, sdk::Threads());
    packed[parts.qualifies] = qualifies ? 1 : 0;
    if (qualifies) return;
    for_each_panel(1, depth, shape.outputs, packed, sdk::Threads(), [&](const PanelPart& panel) {
      float scales[kWidest];
      std::copy_n(packed + parts.column_scales + panel.first, panel.width, scales);
      for_each_element(panel, depth, [&](float& weight, int64_t j) { weight *= scales[j]; });
    });
  }

  int64_t workspace_floats(const ConvShape& shape, int threads) const override {
    const Scratch scratch(shape, threads);
    return std::max(scratch.windows + (is_pointwise(shape) ? 0 : scratch.rows * depth_of(shape)),
                    direct_convolution().workspace_floats(shape, threads));
  }

  void run(const ConvShape& shape, const ConvCall& call, const sdk::Threads& threads) const override {
    const Parts parts(shape);
    if (call.packed[parts.qualifies] == 0) return direct_convolution().run(shape, call, threads);
    const Scratch scratch(shape, threads.count());
    const int64_t depth = depth_of(shape);
    float* windows = call.workspace + scratch.windows;
    for (int64_t begin = 0; begin < shape.output_pixels(); begin += scratch.rows) {
      const int64_t rows = std::min(scratch.rows, shape.output_pixels() - begin);
      if (!is_pointwise(shape)) copy_windows(shape, call.input, begin, rows, windows, threads);
      const Gemm product{
          .rows = rows,
          .a = is_pointwise(shape) ? call.input : windows,
          .a_stride = depth,
          .b = {call.packed, depth, shape.outputs},
          .c = call.output + begin * shape.outputs,
          .c_stride = shape.outputs,
          .epilogue = {.bias = call.bias,
                       .residual = call.residual ? call.residual + begin * shape.outputs : nullptr,
                       .residual_stride = shape.outputs,
                       .activation = call.activation,
                       .column_scales = call.packed + parts.column_scales}};
      if (rows < kFewestPairedRows) {
        gemm(product, threads);
      } else {
        paired_gemm(product, call.packed + parts.corrections, {}, call.workspace, threads);
      }
    }
  }
};

}  // namespace

const ConvAlgorithm* paired_convolution(const ConvShape& expected) {
  static constexpr Paired kPaired;
  // Narrower products do not repay the scaling of their rows (Zen 4).
  const bool is_large =
      expected.outputs >= 256 && depth_of(expected) >= 128 && expected.output_pixels() >= 32;
  return is_large && expected.groups == 1 && !expected.is_thin() && pairing_pays() ? &kPaired : nullptr;
}

}  // namespace keel::cpu
