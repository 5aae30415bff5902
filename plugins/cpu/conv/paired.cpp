// Convolution as a paired product (gemm/paired.hpp), whose rows are the windows.
#include "conv/gate.hpp"
#include "conv/gather.hpp"
#include "gemm/balanced.hpp"

namespace keel::cpu {
namespace {

int64_t depth_of(const ConvShape& shape) { return shape.window.taps() * shape.inputs; }

// The packed weights are those of the direct algorithm, and then their notes.
int64_t notes_at(const ConvShape& shape) { return packed_floats(depth_of(shape), shape.outputs); }

// Those that qualify are in strips.
BalancedWeights weights_of(const ConvShape& shape, const float* packed) {
  return {{.data = packed, .rows = depth_of(shape), .columns = shape.outputs, .in_strips = true},
          packed + notes_at(shape)};
}

class Windows final : public RowFinder {
 public:
  Windows(const Gather& gather, const float* input, float* scratch)
      : gather_(gather), input_(input), scratch_(scratch) {
    gather.start(scratch);
  }

  RowPieces find(const Block& block, int worker) const override {
    return gather_.find(input_, block, scratch_, worker);
  }

 private:
  const Gather& gather_;
  const float* input_;
  float* scratch_;
};

class Paired final : public ConvAlgorithm {
 public:
  const char* name() const override { return "paired"; }

  int64_t packed_floats(const ConvShape& shape) const override {
    return notes_at(shape) + BalancedWeights::note_floats(depth_of(shape), shape.outputs);
  }

  void pack(const ConvShape& shape, const float* weights, float* packed,
            const sdk::Threads& /*threads*/) const override {
    pack_filters(shape, weights, 0, shape.outputs, packed);
    finish_packing(shape, packed);
  }

  int64_t filter_step(const ConvShape& shape) const override {
    return direct_convolution().filter_step(shape);
  }

  void pack_filters(const ConvShape& shape, const float* filters, int64_t first, int64_t count,
                    float* packed) const override {
    direct_convolution().pack_filters(shape, filters, first, count, packed);
    BalancedWeights::balance_columns(packed, depth_of(shape), first, count, packed + notes_at(shape));
  }

  void finish_packing(const ConvShape& shape, float* packed) const override {
    BalancedWeights::finish(packed, depth_of(shape), shape.outputs, packed + notes_at(shape));
    if (weights_of(shape, packed).qualify())
      PairedWeights::cut_into_strips(packed, depth_of(shape), shape.outputs, sdk::Threads());
  }

  int64_t workspace_floats(const ConvShape& shape, int threads) const override {
    const int64_t scaled =
        paired_workspace_bytes(shape.output_pixels(), depth_of(shape), threads) / sizeof(float);
    return std::max(Gather(shape).scratch_floats(threads) + scaled,
                    direct_convolution().workspace_floats(shape, threads));
  }

  void run(const ConvShape& shape, const ConvCall& call, const sdk::Threads& threads) const override {
    const BalancedWeights weights = weights_of(shape, call.packed);
    if (!weights.qualify()) return direct_convolution().run(shape, call, threads);
    const Gather gather(shape);
    const Windows windows(gather, call.input, call.workspace);
    PairedInput input{is_pointwise(shape) ? nullptr : &windows, weights.factors()};
    if (call.gate) input.factors = gated_factors(shape, call, input.factors);
    weights.multiply({.rows = shape.output_pixels(),
                      .a = call.input,
                      .a_stride = shape.inputs,
                      .c = call.output,
                      .c_stride = shape.outputs,
                      .epilogue = {.bias = call.bias,
                                   .residual = call.residual,
                                   .residual_stride = shape.outputs,
                                   .activation = call.activation}},
                     input, call.workspace + gather.scratch_floats(threads.count()), threads);
  }
};

}  // namespace

const ConvAlgorithm* paired_convolution(const ConvShape& expected) {
  static constexpr Paired kPaired;
  // Smaller products do not repay the scaling of their rows (Zen 4).
  const int64_t depth = depth_of(expected);
  const bool is_large = expected.outputs >= 64 && depth >= 48 && depth * expected.outputs >= 8192 &&
                        expected.output_pixels() >= 32;
  return is_large && expected.groups == 1 && !expected.is_thin() && pairing_pays() ? &kPaired : nullptr;
}

}  // namespace keel::cpu
