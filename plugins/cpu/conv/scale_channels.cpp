#include "conv/scale_channels.hpp"

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "conv/scale_channels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

// A row is all the channels of a pixel if they are adjacent, and otherwise all the pixels of a channel.
void scale_rows(const ChannelLayout layout, int64_t begin, int64_t end, const float* x, ChannelScales scales,
                float* y) {
  const bool across = layout.inner == 1;
  const int64_t size = across ? layout.channels : layout.inner;
  for (int64_t at = begin * size, channel = begin % layout.channels; at < end * size; at += size) {
    for (int64_t i = 0; i < size; i += kLanes) {
      const auto of = [&](const float* values)
                          HWY_ATTR { return across ? load(values + i, size - i) : splat(values[channel]); };
      const Floats centred = hn::Sub(load(x + at + i, size - i), of(scales.mean));
      store(hn::MulAdd(centred, of(scales.factor), of(scales.bias)), y + at + i, size - i);
    }
    if (++channel == layout.channels) channel = 0;
  }
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(scale_rows);

void scale_channels(const ChannelLayout& layout, const float* x, const ChannelScales& scales,
                    const Activation& activation, float* y, const sdk::Threads& threads) {
  constexpr int64_t kFloatsPerTask = 8192;
  const int64_t size = layout.inner == 1 ? layout.channels : layout.inner;
  const int64_t rows = layout.outer * layout.channels * layout.inner / size;
  threads.parallel_ranges(rows, kFloatsPerTask / size, [&](int64_t begin, int64_t end) {
    // The activation finds this many rows still in the first-level cache.
    for (const int64_t step = sdk::ceil_div(2048, size); begin < end; begin += step) {
      const int64_t count = std::min(step, end - begin);
      HWY_DYNAMIC_DISPATCH(scale_rows)(layout, begin, begin + count, x, scales, y);
      activate(activation, y + begin * size, y + begin * size, count * size);
    }
  });
}

}  // namespace keel::cpu
#endif
