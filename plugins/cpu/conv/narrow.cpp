// Convolution to a few output channels, as in a network's last layer. A vector of them would be mostly empty,
// so vectors run along the window instead, and are summed at the end.
#include "conv/gather.hpp"
#include "simd/targets.hpp"
#include "simd/transpose.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "conv/narrow.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

// Computes `count` output pixels from `first`, short of the activation.
void dot_windows(const ConvShape& shape, const ConvCall& call, const RowPieces& windows, int64_t first,
                 int64_t count) {
  constexpr int kPixels = 8;
  const int64_t depth = shape.window.taps() * shape.inputs, length = depth / windows.count;
  for (int64_t row = 0; row < count; row += kPixels) {
    const int64_t pixels = std::min<int64_t>(kPixels, count - row);
    for (int64_t channel = 0; channel < shape.outputs; ++channel) {
      Floats sums[kPixels];
      HWY_UNROLL(8)
      for (Floats& sum : sums) sum = splat(0);
      for (int64_t piece = 0; piece < windows.count; ++piece) {
        const float* weights = call.packed + channel * depth + piece * length;
        const float* inputs[kPixels];
        HWY_UNROLL(8)
        for (int i = 0; i < kPixels; ++i)
          inputs[i] = windows.pointers[piece * count + row + (i < pixels ? i : 0)];
        for (int64_t k = 0; k < length; k += kLanes) {
          const Floats weight = load(weights + k, length - k);
          HWY_UNROLL(8)
          for (int i = 0; i < kPixels; ++i)
            sums[i] = hn::MulAdd(load(inputs[i] + k, length - k), weight, sums[i]);
        }
      }
      const float bias = call.bias ? call.bias[channel] : 0;
      HWY_UNROLL(8)
      for (int i = 0; i < kPixels; ++i) {
        if (i >= pixels) break;
        const int64_t at = (first + row + i) * shape.outputs + channel;
        call.output[at] = hn::ReduceSum(kFloats, sums[i]) + bias + (call.residual ? call.residual[at] : 0);
      }
    }
  }
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {
namespace {

HWY_EXPORT(dot_windows);

class Narrow final : public ConvAlgorithm {
 public:
  const char* name() const override { return "narrow"; }

  int64_t packed_floats(const ConvShape& shape) const override {
    return shape.outputs * shape.window.taps() * shape.inputs;
  }

  // Each filter is ordered by tap and then channel.
  void pack(const ConvShape& shape, const float* weights, float* packed,
            const sdk::Threads& /*threads*/) const override {
    const int64_t taps = shape.window.taps();
    for (int64_t at = 0; at < packed_floats(shape); at += taps * shape.inputs)
      transpose_floats(weights + at, taps, shape.inputs, taps, packed + at, shape.inputs);
  }

  int64_t workspace_floats(const ConvShape& shape, int threads) const override {
    return Gather(shape).scratch_floats(threads);
  }

  void run(const ConvShape& shape, const ConvCall& call, const sdk::Threads& threads) const override {
    const Gather gather(shape);
    gather.start(call.workspace);
    threads.parallel_for(ceil_div(shape.output_pixels(), Blocking::kMaxRows), [&](int64_t task, int worker) {
      const int64_t first = task * Blocking::kMaxRows;
      const int64_t count = std::min(Blocking::kMaxRows, shape.output_pixels() - first);
      const RowPieces windows = gather.find(call.input, {first, first + count}, call.workspace, worker);
      HWY_DYNAMIC_DISPATCH(dot_windows)(shape, call, windows, first, count);
      float* output = call.output + first * shape.outputs;
      activate(call.activation, output, output, count * shape.outputs);
    });
  }
};

}  // namespace

const ConvAlgorithm* narrow_convolution(const ConvShape& shape) {
  static constexpr Narrow kNarrow;
  const bool suits = shape.groups == 1 && shape.outputs * 4 <= vector_lanes() &&
                     shape.inputs >= vector_lanes() && !shape.is_thin() && shape.window.taps() > 1;
  return suits ? &kNarrow : nullptr;
}

}  // namespace keel::cpu
#endif
