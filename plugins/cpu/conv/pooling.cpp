#include "conv/pooling.hpp"

#include <limits>

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "conv/pooling.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

constexpr int kWideVectors = 4;
// Sums are taken in runs of at most this many pixels, so that rounding does not pile up over an image.
constexpr int64_t kRun = 256;

template <bool kMax>
HWY_INLINE Floats combine(Floats a, Floats b) {
  return kMax ? hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b)) : hn::Add(a, b);
}

// Pools kVectors vectors of channels, of which `lanes` exist, in the window of one pixel.
template <bool kMax, int kVectors>
HWY_INLINE void pool_vectors(const PoolShape& shape, const PoolWindow& window, float divisor,
                             const float* input, int64_t lanes, float* output) {
  const Floats neutral = splat(kMax ? -std::numeric_limits<float>::infinity() : 0);
  const int64_t step = shape.window.width().dilation * shape.channels;
  Floats totals[kVectors];
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) totals[v] = neutral;
  for (int64_t row = 0; row < window.rows(); ++row) {
    const float* first = input + window.row_start(row) * shape.channels;
    for (int64_t begin = 0; begin < window.row_length(); begin += kRun) {
      Floats runs[kVectors];
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) runs[v] = kMax ? totals[v] : neutral;
      for (int64_t x = begin; x < std::min(begin + kRun, window.row_length()); ++x) {
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v)
          runs[v] = combine<kMax>(runs[v], load(first + x * step + v * kLanes, lanes));
      }
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) totals[v] = kMax ? runs[v] : hn::Add(totals[v], runs[v]);
    }
  }
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    store(kMax ? totals[v] : hn::Div(totals[v], splat(divisor)), output + v * kLanes, lanes);
  }
}

// Pools parts [begin, end) of the output, where each pixel is cut into parts of `part_size` channels.
template <bool kMax>
HWY_FLATTEN void pool_parts(const PoolShape& shape, bool with_padding, const float* input, float* output,
                            int64_t part_size, int64_t begin, int64_t end) {
  const int64_t parts = sdk::ceil_div(shape.channels, part_size);
  int64_t pixel = begin / parts;
  int64_t c = begin % parts * part_size;
  for (int64_t part = begin; part < end;) {
    const PoolWindow window(shape.window, pixel);
    const float divisor = kMax ? 1 : static_cast<float>(window.size(with_padding));
    const int64_t stop = parts == 1 ? std::min(end, part + window.alike()) : part + 1;
    for (const float* from = input; part < stop;
         ++part, from += shape.window.width().stride * shape.channels) {
      const int64_t last = std::min(c + part_size, shape.channels);
      float* to = output + pixel * shape.channels;
      for (; c + kWideVectors * kLanes <= last; c += kWideVectors * kLanes) {
        pool_vectors<kMax, kWideVectors>(shape, window, divisor, from + c, kLanes, to + c);
      }
      for (; c < last; c += kLanes) pool_vectors<kMax, 1>(shape, window, divisor, from + c, last - c, to + c);
      if (last == shape.channels) {
        c = 0;
        ++pixel;
      }
    }
  }
}

}  // namespace

void pool(Pooling kind, const PoolShape& shape, const float* input, float* output,
          const sdk::Threads& threads) {
  constexpr int64_t kWorkPerTask = 1 << 15;
  // Threads share out the channels too when there are few pixels, as in global pooling.
  const int64_t pixels = shape.batch * shape.window.output_size();
  const int64_t part_size = pixels >= 4 * threads.count() ? shape.channels : kWideVectors * kLanes;
  auto* const pool_range = kind == Pooling::kMax ? &pool_parts<true> : &pool_parts<false>;
  threads.parallel_ranges(
      pixels * sdk::ceil_div(shape.channels, part_size),
      kWorkPerTask / part_size / std::max<int64_t>(shape.window.taps(), 1), [&](int64_t begin, int64_t end) {
        pool_range(shape, kind == Pooling::kAverageWithPadding, input, output, part_size, begin, end);
      });
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(pool);

void pool_channels_last(Pooling kind, const PoolShape& shape, const float* input, float* output,
                        const sdk::Threads& threads) {
  HWY_DYNAMIC_DISPATCH(pool)(kind, shape, input, output, threads);
}

}  // namespace keel::cpu
#endif
