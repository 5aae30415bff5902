// Convolution as one matrix product per group. A row of the left matrix is the window of one output pixel,
// which the micro-kernel reads through pointers, so nothing is copied.
#include "conv/gate.hpp"
#include "conv/gather.hpp"
#include "conv/staging.hpp"
#include "gemm/panels.hpp"
#include "simd/transpose.hpp"

namespace keel::cpu {
namespace {

using sdk::WindowAxis;

bool needs_staging(const ConvShape& shape) {
  const WindowAxis& width = shape.window.width();
  return (shape.planar_input && shape.inputs > 1) ||
         (shape.is_thin() && width.dilation == 1 && touches_padding(width));
}

int64_t group_depth(const ConvShape& shape) { return shape.window.taps() * shape.group_inputs(); }
int64_t group_floats(const ConvShape& shape) {
  return packed_floats(group_depth(shape), shape.group_outputs());
}

void convolve(const ConvShape& shape, const ConvCall& call, const sdk::Threads& threads) {
  const Gather gather(shape);
  gather.start(call.workspace);

  // The groups lie side by side in one imagined product, each starting on a panel.
  const int64_t columns = shape.group_outputs();
  const int64_t group_width = shape.groups == 1 ? columns : round_up(columns, panel_width());
  const Blocking blocks(shape.output_pixels(), shape.groups * group_width, group_depth(shape),
                        threads.count());
  threads.parallel_for(blocks.count(), [&](int64_t task, int worker) {
    const Block block = blocks[task];
    const RowPieces windows = gather.find(call.input, block, call.workspace, worker);
    for (int64_t group = block.column_begin / group_width; group * group_width < block.column_end; ++group) {
      const int64_t first = group * columns;
      const Gemm product{.b = {call.packed + group * group_floats(shape), group_depth(shape), columns},
                         .c = call.output + first,
                         .c_stride = shape.outputs,
                         .epilogue = {.bias = call.bias ? call.bias + first : nullptr,
                                      .residual = call.residual ? call.residual + first : nullptr,
                                      .residual_stride = shape.outputs,
                                      .activation = call.activation}};
      const Block part{block.row_begin, block.row_end,
                       std::max<int64_t>(block.column_begin - group * group_width, 0),
                       std::min(block.column_end - group * group_width, columns)};
      gemm_block(product, part, {windows.pointers, windows.count, group * shape.group_inputs()});
    }
  });
}

class Direct final : public ConvAlgorithm {
 public:
  const char* name() const override { return "direct"; }

  int64_t packed_floats(const ConvShape& shape) const override { return shape.groups * group_floats(shape); }

  // packed_floats() pads to kColumnAlignment, which is more than a panel of 128-bit vectors.
  int64_t filter_step(const ConvShape& shape) const override {
    return shape.groups == 1 ? round_up(panel_width(), kColumnAlignment) : 0;
  }

  // Rows are ordered by tap and then channel, where ONNX has them by channel and then tap.
  void pack(const ConvShape& shape, const float* weights, float* packed,
            const sdk::Threads& threads) const override {
    const int64_t taps = shape.window.taps();
    const int64_t channels = shape.group_inputs();
    const int64_t depth = group_depth(shape);
    pack_panels(shape.groups, depth, shape.group_outputs(), packed, threads, [&](const PanelPart& panel) {
      const float* from = weights + (panel.matrix * shape.group_outputs() + panel.first) * depth;
      if (taps == 1 || channels == 1)
        return transpose_floats(from, depth, panel.columns, depth, panel.data, panel.width);
      constexpr int64_t kBlock = 64;  // no panel is wider
      float rows[kBlock][kBlock];
      for (int64_t first = 0, tap = 0, channel = 0; first < depth; first += kBlock) {
        const int64_t count = std::min(kBlock, depth - first);
        transpose_floats(from + first, depth, panel.columns, count, rows[0], kBlock);
        for (int64_t i = 0; i < count; ++i) {
          std::copy_n(rows[i], panel.columns, panel.data + (tap * channels + channel) * panel.width);
          if (++tap == taps) tap = 0, ++channel;
        }
      }
    });
  }

  int64_t workspace_floats(const ConvShape& shape, int threads) const override {
    if (!needs_staging(shape)) return Gather(shape).scratch_floats(threads);
    const Staging staging(shape, false);
    return staging.floats() + Gather(staging.staged()).scratch_floats(threads);
  }

  void run(const ConvShape& shape, const ConvCall& call, const sdk::Threads& threads) const override {
    if (call.gate) return convolve(shape, ungated(shape, call, threads), threads);
    if (!needs_staging(shape)) return convolve(shape, call, threads);
    const Staging staging(shape, false);
    convolve(staging.staged(), staging.stage(call, threads), threads);
  }
};

}  // namespace

const ConvAlgorithm& direct_convolution() {
  static constexpr Direct kDirect;
  return kDirect;
}

}  // namespace keel::cpu
