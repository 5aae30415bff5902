// One row is multiplied with three instructions a vector of weights: a code is masked where it lies in its
// word, converted, and multiplied by an input that was divided beforehand by the power of two that this
// leaves. Zero points and scales are applied once a block: sum a (q - z) s = (sum a q - z sum a) s.
//
// Two are enough where subnormal floats cost nothing. A masked code below bit 24 is one already, with the
// exact value code * 2^(place - 149), so the input is multiplied by 2^75 as well, and each block's sum by
// 2^74.
#include "quantization/block_weights.hpp"

#include <algorithm>
#include <string_view>

#include "simd/core.hpp"
#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantization/block_weights.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "quantization/bytes-inl.hpp"
#include "simd/halves-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kColumns = BlockWeights::kColumns;
constexpr int kVectors = kColumns / kLanes;
// On Zen 4, distances from 256 to 2048 words are within 5% of each other.
constexpr int64_t kPrefetchWords = 1024;

constexpr float kSubnormalInput = 0x1p75F, kSubnormalSum = 0x1p74F;

// The bit at which a code stands when it is multiplied. The last needs a shift and no mask.
constexpr int place_of(int64_t code, int64_t bits, bool subnormal) {
  const auto place = static_cast<int>(code * bits % 32);
  return place + bits == 32 ? 0 : (subnormal && place >= 24 ? place - 8 : place);
}

// A program may have told the processor to read subnormal floats as zero, as -ffast-math does.
class ReadingSubnormals {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
 public:
  ReadingSubnormals() {
    if ((state_ & kAsZero) != 0) _mm_setcsr(state_ & ~kAsZero);
  }
  ReadingSubnormals(const ReadingSubnormals&) = delete;
  ReadingSubnormals& operator=(const ReadingSubnormals&) = delete;
  ~ReadingSubnormals() {
    if ((state_ & kAsZero) != 0) _mm_setcsr(state_);
  }

 private:
  static constexpr unsigned kAsZero = 1 << 6;
  unsigned state_ = _mm_getcsr();
#endif
};

HWY_INLINE Words shifted_down(Words word, int bits) {
  const hn::RebindToUnsigned<WordTag> without_sign;
  return hn::BitCast(kWords, hn::ShiftRightSame(hn::BitCast(without_sign, word), bits));
}

// `at` counts from a panel's first zero point.
HWY_INLINE Floats load_zeros(const BlockWeights& b, const std::byte* zeros, int64_t at) {
  if (b.zero_bytes == BlockWeights::kMiddle) return splat(static_cast<float>(1 << (b.bits - 1)));
  if (b.zero_bytes == BlockWeights::kFloat) return load(reinterpret_cast<const float*>(zeros) + at);
  return hn::ConvertTo(kFloats,
                       widen(hn::LoadU(kLaneBytes, reinterpret_cast<const uint8_t*>(zeros) + at), false));
}

// `at` counts from a block's first scale.
HWY_INLINE Floats load_scales(const BlockWeights& b, const void* scales, int64_t at) {
  if (b.scale_type == sdk::DType::kFloat32) return load(static_cast<const float*>(scales) + at);
  return b.scale_type == sdk::DType::kBFloat16 ? load_halves(static_cast<const hwy::bfloat16_t*>(scales) + at)
                                               : load_halves(static_cast<const hwy::float16_t*>(scales) + at);
}

template <int kBits, bool kSubnormal = false>
HWY_NOINLINE void multiply_panel(BlockWeights b, int64_t panel, const float* a, float* out) {
  constexpr int kCodes = 32 / kBits;
  // Four chains of sums hide the latency of their additions.
  constexpr int kChains = kVectors < 4 ? 2 : 1;
  const auto* line = reinterpret_cast<const int32_t*>(b.block_at(panel, 0));
  const std::byte* zeros = b.zeros_at(panel, 0);
  const int64_t scale_words = kColumns * b.scale_bytes() / 4;
  Floats totals[kVectors];
  for (Floats& total : totals) total = splat(0);
  for (int64_t block = 0, blocks = b.blocks(); block < blocks; ++block, ++a, line += scale_words) {
    hwy::Prefetch(line + kPrefetchWords - kColumns / 2);
    Floats sums[kVectors * kChains];
    HWY_UNROLL(8)
    for (Floats& sum : sums) sum = splat(0);
    for (const float* end = a + b.block; a < end; a += kCodes, line += kColumns) {
      hwy::Prefetch(line + kPrefetchWords);
      hwy::Prefetch(line + kPrefetchWords + kColumns / 2);
      HWY_UNROLL(16)
      for (int code = 0; code < kCodes; ++code) {
        HWY_UNROLL(8)
        for (int v = 0; v < kVectors; ++v) {
          const Words word = hn::Load(kWords, line + v * kLanes);
          const int place = place_of(code, kBits, kSubnormal), shift = code * kBits - place;
          Words bits = shift > 0 ? shifted_down(word, shift) : word;
          if (code < kCodes - 1) bits = hn::And(bits, hn::Set(kWords, ((1 << kBits) - 1) << place));
          Floats& sum = sums[v * kChains + code % kChains];
          sum = hn::MulAdd(kSubnormal ? hn::BitCast(kFloats, bits) : hn::ConvertTo(kFloats, bits),
                           splat(a[code]), sum);
        }
      }
    }
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) {
      Floats sum = kChains == 1 ? sums[v] : hn::Add(sums[v * kChains], sums[v * kChains + kChains - 1]);
      if (kSubnormal) sum = hn::Mul(sum, splat(kSubnormalSum));
      const Floats centred =
          hn::NegMulAdd(load_zeros(b, zeros, block * kColumns + v * kLanes), splat(*a), sum);
      totals[v] = hn::MulAdd(centred, load_scales(b, line, v * kLanes), totals[v]);
    }
  }
  for (int v = 0; v < kVectors; ++v) store(totals[v], out + v * kLanes);
}

}  // namespace

// Each block becomes its divided inputs, and then their plain sum.
bool condition_one_row(const BlockWeights& b, const float* a, float* to) {
  constexpr int64_t kPeriod = 16;  // of the divisors, and a divisor of every block size
  HWY_ALIGN float factors[kPeriod];
  for (int64_t i = 0; i < kPeriod; ++i) {
    factors[i] =
        (b.subnormal ? kSubnormalInput : 1) / static_cast<float>(1U << place_of(i, b.bits, b.subnormal));
  }
  Floats magnitudes = splat(0);
  for (int64_t first = 0; first < b.depth; first += b.block, to += b.block + 1) {
    Floats sum = splat(0);
    for (int64_t i = 0; i < b.block; i += kLanes) {
      const int64_t left = b.depth - first - i;
      const Floats x = left > 0 ? load(a + first + i, left) : splat(0);
      store(hn::Mul(x, load(factors + i % kPeriod)), to + i);
      sum = hn::Add(sum, x);
      magnitudes = hn::Add(magnitudes, hn::Abs(x));
    }
    to[b.block] = hn::ReduceSum(kFloats, sum);
  }
  const float magnitude = hn::ReduceSum(kFloats, magnitudes);
  if (b.subnormal) return magnitude == 0 || (magnitude > 0x1p-20F && magnitude < 0x1p50F);
  return magnitude == 0 || (magnitude > 0x1p-60F && magnitude < 0x1p100F);
}

void multiply_one_row(const BlockWeights& b, int64_t panel, const float* conditioned, float* sums) {
  if (b.subnormal) {
    [[maybe_unused]] const ReadingSubnormals reading;
    return multiply_panel<4, true>(b, panel, conditioned, sums);
  }
  const auto multiply =
      b.bits == 4 ? multiply_panel<4> : (b.bits == 8 ? multiply_panel<8> : multiply_panel<2>);
  multiply(b, panel, conditioned, sums);
}

void expand_panel(BlockWeights b, int64_t panel, int64_t begin, int64_t end, float* to, int64_t stride) {
  const int64_t codes = 32 / b.bits;
  const Words mask = hn::Set(kWords, (1 << b.bits) - 1);
  const std::byte* zeros = b.zeros_at(panel, 0);
  for (int64_t block = begin / b.block; block * b.block < end; ++block) {
    const auto* words = reinterpret_cast<const int32_t*>(b.block_at(panel, block));
    const int64_t first = std::max(begin, block * b.block);
    const int64_t last = std::min(end, (block + 1) * b.block);
    for (int64_t j = 0; j < kColumns; j += kLanes) {
      const Floats scale = load_scales(b, words + b.words() * kColumns, j);
      const Floats zero = load_zeros(b, zeros, block * kColumns + j);
      const int32_t* line = words + (first - block * b.block) * b.bits / 32 * kColumns + j;
      for (int64_t row = first; row < last; row += codes, line += kColumns) {
        hwy::Prefetch(line + kPrefetchWords);
        Words word = hn::Load(kWords, line);
        for (int64_t i = 0; i < codes; ++i, word = shifted_down(word, b.bits)) {
          const Floats code = hn::ConvertTo(kFloats, hn::And(word, mask));
          store(hn::Mul(hn::Sub(code, zero), scale), to + (row - begin + i) * stride + j);
        }
      }
    }
  }
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(condition_one_row);
HWY_EXPORT(multiply_one_row);
HWY_EXPORT(expand_panel);

bool subnormals_pay() {
  // It takes a fifth off a product on Zen 4, and a tenth on Zen 5. Intel's cores take a microcode assist for
  // each.
  return core() != Core::kOther;
}

bool condition_row(const BlockWeights& b, const float* a, float* conditioned) {
  return HWY_DYNAMIC_DISPATCH(condition_one_row)(b, a, conditioned);
}

void multiply_row(const BlockWeights& b, int64_t panel, const float* conditioned, float* sums) {
  HWY_DYNAMIC_DISPATCH(multiply_one_row)(b, panel, conditioned, sums);
}

void expand_rows(const BlockWeights& b, int64_t panel, int64_t begin, int64_t end, float* to,
                 int64_t stride) {
  HWY_DYNAMIC_DISPATCH(expand_panel)(b, panel, begin, end, to, stride);
}

}  // namespace keel::cpu
#endif
