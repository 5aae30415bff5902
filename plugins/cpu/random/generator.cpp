#include "random/generator.hpp"

#include <algorithm>

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "random/generator.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// After highway.h, which it needs.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Twister = std::mt19937;

constexpr hn::CappedTag<uint32_t, 16> kWords;
constexpr hn::Repartition<double, decltype(kWords)> kDoubles;
constexpr hn::RebindToUnsigned<decltype(kDoubles)> kPairs;
constexpr size_t kLanes = hn::MaxLanes(kWords), kDoubleLanes = kLanes / 2;
constexpr size_t kSize = Generator::kWords;

// Renews the state, and returns the new words, tempered. A word depends on its successor and on the word
// shift_size on, around the ring. The slack mirrors the first words, so that a vector can read across the
// end.
HWY_INLINE auto twist(uint32_t* state, size_t i) {
  const auto set = [](uint32_t bits) HWY_ATTR { return hn::Set(kWords, bits); };
  const auto joined =
      hn::BitwiseIfThenElse(set(1U << 31), hn::LoadU(kWords, state + i), hn::LoadU(kWords, state + i + 1));
  auto word =
      hn::Xor(hn::LoadU(kWords, state + (i + Twister::shift_size) % kSize), hn::ShiftRight<1>(joined));
  word = hn::Xor(word, hn::IfThenElseZero(hn::TestBit(joined, set(1)), set(Twister::xor_mask)));
  hn::StoreU(word, kWords, state + i);
  if (i == 0) hn::StoreU(word, kWords, state + kSize);
  word = hn::Xor(word, hn::ShiftRight<Twister::tempering_u>(word));
  word = hn::Xor(word, hn::And(hn::ShiftLeft<Twister::tempering_s>(word), set(Twister::tempering_b)));
  word = hn::Xor(word, hn::And(hn::ShiftLeft<Twister::tempering_t>(word), set(Twister::tempering_c)));
  return hn::Xor(word, hn::ShiftRight<Twister::tempering_l>(word));
}

// 27 bits of one word and 26 of the next make a number.
void make_uniform(uint32_t* state, double* made) {
  for (size_t i = 0; i < kSize; i += kLanes) {
    const auto pairs = hn::BitCast(kPairs, twist(state, i));
    const auto high = hn::ShiftLeft<21>(hn::And(pairs, hn::Set(kPairs, 0xFFFFFFE0)));
    const auto bits =
        hn::BitCast(hn::RebindToSigned<decltype(kPairs)>(), hn::Or(high, hn::ShiftRight<38>(pairs)));
    hn::StoreU(hn::Mul(hn::ConvertTo(kDoubles, bits), hn::Set(kDoubles, 0x1p-53)), kDoubles, made + i / 2);
  }
}

// Marsaglia's polar method: each pair of lanes is a point, and one inside the circle gives two numbers.
size_t make_normal(double* made) {
  const auto one = hn::Set(kDoubles, 1);
  const auto square = [](auto points) HWY_ATTR {
    const auto squares = hn::Mul(points, points);
    return hn::Add(squares, hn::Reverse2(kDoubles, squares));
  };
  size_t count = 0;
  for (size_t i = 0; i < kSize / 2; i += kDoubleLanes) {
    const auto points = hn::MulSub(hn::LoadU(kDoubles, made + i), hn::Set(kDoubles, 2), one);
    const auto inside = hn::And(hn::Lt(square(points), one), hn::Gt(square(points), hn::Zero(kDoubles)));
    hn::StoreU(hn::Compress(hn::Reverse2(kDoubles, points), inside), kDoubles, made + count);
    count += hn::CountTrue(kDoubles, inside);
  }
  for (size_t i = 0; i < count; i += kDoubleLanes) {
    const auto points = hn::LoadN(kDoubles, made + i, count - i);
    const auto factor =
        hn::Sqrt(hn::Div(hn::Mul(hn::Log(kDoubles, square(points)), hn::Set(kDoubles, -2)), square(points)));
    hn::StoreU(hn::Mul(points, factor), kDoubles, made + i);
  }
  return count;
}

}  // namespace

// Returns how many numbers it made.
size_t make_numbers(uint32_t* state, double* made, bool normal) {
  make_uniform(state, made);
  return normal ? make_normal(made) : kSize / 2;
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(make_numbers);

Generator::Generator(uint32_t seed) {
  for (uint32_t i = 0; i < kWords; ++i) {
    state_[i] = seed;
    seed = std::mt19937::initialization_multiplier * (seed ^ seed >> 30) + i + 1;
  }
}

void Generator::draw(std::span<double> values, bool normal) {
  while (!values.empty()) {
    if (next_ == end_) {
      next_ = 0;
      end_ = HWY_DYNAMIC_DISPATCH(make_numbers)(state_, made_, normal);
    }
    const size_t count = std::min(values.size(), end_ - next_);
    std::copy_n(made_ + next_, count, values.begin());
    next_ += count;
    values = values.subspan(count);
  }
}

}  // namespace keel::cpu
#endif
