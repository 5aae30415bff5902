// The CPU's part in the SDK's layout pass.
#include "conv/kernels.hpp"
#include "elementwise/evaluator.hpp"
#include "normalization/layer_norm.hpp"
#include "planar/kernels.hpp"
#include "simd/transpose.hpp"

namespace keel::cpu {
namespace {

struct Reorder : ReorderRule {
  explicit Reorder(const ReorderRule& rule) : ReorderRule(rule) {}

  void run(const Matrices& matrices, Frame& frame) const {
    // Threads share out the pixels, as the kernels on either side do.
    constexpr int64_t kPixels = 64;
    constexpr int64_t kFloatsPerTask = 8192;
    const int64_t rows = matrices.rows;
    const int64_t columns = matrices.columns;
    const int64_t pixels = to_last() ? columns : rows;
    const int64_t channels = to_last() ? rows : columns;
    const int64_t blocks = ceil_div(pixels, kPixels);
    const auto transpose_blocks = [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) {
        const float* from = frame.input(0).data<float>() + block / blocks * rows * columns;
        float* to = frame.output(0).data<float>() + block / blocks * rows * columns;
        const int64_t first = block % blocks * kPixels;
        const int64_t count = std::min(kPixels, pixels - first);
        if (to_last()) {
          transpose_floats(from + first, columns, rows, count, to + first * rows, rows);
        } else {
          transpose_floats(from + first * columns, columns, count, columns, to + first, rows);
        }
      }
    };
    frame.threads().parallel_ranges(matrices.count * blocks, kFloatsPerTask / kPixels / channels,
                                    transpose_blocks);
  }
};

const Fusion kFusion(Fusion::kConvolution, [](Builder& builder) {
  cover_channels_last(builder, kChannelsLast);
  fuse_remaining_layer_norms(builder);
});

}  // namespace

const ChannelsLastKernels kChannelsLast{
    .dtypes = kFloat32Only,
    .reorder = [](Setup& setup, const ReorderRule& rule) { setup.create<Reorder>(rule); },
    .evaluate = [](Setup& setup, Formula formula) { setup.create<Evaluator>(std::move(formula)); },
    .pool = create_pooling,
    .normalize = create_channel_normalization,
    .add_convolution = add_convolution,
    .merge = merge_convolutions,
    .standardize = create_channel_standardization,
    .resizes_by_axes = true,
    .add_planar_convolution = add_planar_convolution};

}  // namespace keel::cpu
