#include "quantization/bytes.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantization/bytes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "quantization/bytes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

// It divides, because multiplying by the reciprocal moves values across ties.
void quantize_run(const float* x, int64_t count, ByteScaling scaling, uint8_t* y) {
  int64_t i = 0;
  if (scaling.scale.step == 0 && scaling.zero.step == 0) {
    const Encoder encoder(splat(scaling.zero[0]), scaling.is_signed);
    const Floats scale = splat(scaling.scale[0]);
    for (; i + kByteLanes <= count; i += kByteLanes) {
      const auto steps = [&](int v) HWY_ATTR { return hn::Div(load(x + i + v * kLanes), scale); };
      hn::StoreU(encoder.four_vectors(steps), kUnsignedBytes, y + i);
    }
  }
  for (; i < count; i += kLanes) {
    const int64_t left = count - i;
    const Floats steps = hn::Div(load(x + i, left), load_some(kFloats, scaling.scale.from(i), left));
    const Floats zero = load_some(kFloats, scaling.zero.from(i), left);
    store_some(Encoder(zero, scaling.is_signed).codes(steps), kLaneBytes, y + i, left);
  }
}

void dequantize_run(const uint8_t* x, int64_t count, ByteScaling scaling, float* y) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const int64_t left = count - i;
    const Floats codes = hn::ConvertTo(kFloats, widen(load_some(kLaneBytes, x + i, left), scaling.is_signed));
    const Floats steps = hn::Sub(codes, load_some(kFloats, scaling.zero.from(i), left));
    store(hn::Mul(steps, load_some(kFloats, scaling.scale.from(i), left)), y + i, left);
  }
}

void shift_run(const uint8_t* x, int64_t count, uint8_t* y) {
  int64_t i = 0;
  for (; i + kByteLanes <= count; i += kByteLanes) {
    hn::StoreU(hn::Xor(hn::LoadU(kUnsignedBytes, x + i), hn::Set(kUnsignedBytes, 128)), kUnsignedBytes,
               y + i);
  }
  for (; i < count; ++i) y[i] = x[i] ^ 128;
}

// The least and the greatest of the elements and zero.
std::array<float, 2> range_of(const float* x, int64_t count) {
  // Two chains of each hide the latency of a comparison.
  Floats low[2] = {splat(0), splat(0)}, high[2] = {splat(0), splat(0)};
  const auto include = [&](int chain, Floats value) HWY_ATTR {
    low[chain] = at_most(low[chain], value);
    high[chain] = at_least(high[chain], value);
  };
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    include(0, load(x + i));
    include(1, load(x + i + kLanes));
  }
  for (; i < count; i += kLanes) include(0, load(x + i, count - i));
  return {hn::ReduceMin(kFloats, hn::Min(low[0], low[1])), hn::ReduceMax(kFloats, hn::Max(high[0], high[1]))};
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(quantize_run);
HWY_EXPORT(dequantize_run);
HWY_EXPORT(shift_run);
HWY_EXPORT(range_of);

void quantize_bytes(const float* x, int64_t count, const ByteScaling& scaling, uint8_t* y) {
  HWY_DYNAMIC_DISPATCH(quantize_run)(x, count, scaling, y);
}

void dequantize_bytes(const uint8_t* x, int64_t count, const ByteScaling& scaling, float* y) {
  HWY_DYNAMIC_DISPATCH(dequantize_run)(x, count, scaling, y);
}

void shift_to_unsigned(const uint8_t* x, int64_t count, uint8_t* y) {
  HWY_DYNAMIC_DISPATCH(shift_run)(x, count, y);
}

DynamicScaling quantize_dynamically(const float* x, int64_t count, uint8_t* y, const sdk::Threads& threads) {
  constexpr int64_t kMostPieces = 64;
  const int64_t pieces =
      std::clamp<int64_t>(count / kQuantizeGrain, 1, std::min<int64_t>(threads.count(), kMostPieces));
  const auto start = [&](int64_t piece) { return count * piece / pieces; };
  std::array<float, 2> ranges[kMostPieces];
  threads.parallel_for(pieces, [&](int64_t piece, int) {
    ranges[piece] = HWY_DYNAMIC_DISPATCH(range_of)(x + start(piece), start(piece + 1) - start(piece));
  });
  float low = 0;
  float high = 0;
  for (const auto& range : std::span(ranges, pieces)) {
    low = std::min(low, range[0]);
    high = std::max(high, range[1]);
  }
  const float scale = high == low ? 1 : (high - low) / 255;
  const float zero = std::nearbyint(std::fmin(std::fmax(-low / scale, 0.0F), 255.0F));
  threads.parallel_for(pieces, [&](int64_t piece, int) {
    quantize_bytes(x + start(piece), start(piece + 1) - start(piece), {{&scale}, {&zero}}, y + start(piece));
  });
  return {scale, static_cast<uint8_t>(zero)};
}

}  // namespace keel::cpu
#endif
