#include "conv/gate.hpp"

#include "gemm/panels.hpp"
#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "conv/gate.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

void gate_pixels(const float* from, const float* gate, int64_t pixels, int64_t channels, float* to) {
  for (int64_t pixel = 0; pixel < pixels; ++pixel, from += channels, to += channels) {
    for (int64_t c = 0; c < channels; c += kLanes)
      store(hn::Mul(load(from + c, channels - c), load(gate + c, channels - c)), to + c, channels - c);
  }
}

void gate_panel(const float* from, const float* gate, int64_t rows, int64_t width, float* to) {
  for (int64_t row = 0; row < rows; ++row, from += width, to += width) {
    for (int64_t j = 0; j < width; j += kLanes) store(hn::Mul(load(from + j), splat(gate[row])), to + j);
  }
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {
namespace {

HWY_EXPORT(gate_pixels);
HWY_EXPORT(gate_panel);

// Every thread reads all of the weights, but only its own share of the input.
bool scales_weights(const ConvShape& shape, int threads) {
  return shape.outputs * threads < shape.output_pixels();
}

}  // namespace

int64_t gate_scratch_floats(const ConvShape& shape, int threads) {
  return packed_floats(shape.inputs, scales_weights(shape, threads) ? shape.outputs : shape.output_pixels());
}

const float* gated_factors(const ConvShape& shape, const ConvCall& call, const float* factors) {
  if (!factors) return call.gate;
  HWY_DYNAMIC_DISPATCH(gate_pixels)(factors, call.gate, 1, shape.inputs, call.gate_scratch);
  return call.gate_scratch;
}

ConvCall ungated(const ConvShape& shape, ConvCall call, const sdk::Threads& threads) {
  constexpr int64_t kFloatsPerTask = 8192;
  const int64_t channels = shape.inputs;
  if (scales_weights(shape, threads.count())) {
    for_each_panel(1, channels, shape.outputs, call.gate_scratch, threads, [&](const PanelPart& panel) {
      HWY_DYNAMIC_DISPATCH(gate_panel)(call.packed + panel.first * channels, call.gate, channels, panel.width,
                                       panel.data);
    });
    call.packed = call.gate_scratch;
  } else {
    threads.parallel_ranges(
        shape.output_pixels(), kFloatsPerTask / channels, [&](int64_t begin, int64_t end) {
          HWY_DYNAMIC_DISPATCH(gate_pixels)(call.input + begin * channels, call.gate, end - begin, channels,
                                            call.gate_scratch + begin * channels);
        });
    call.input = call.gate_scratch;
  }
  call.gate = nullptr;
  return call;
}

}  // namespace keel::cpu
#endif
