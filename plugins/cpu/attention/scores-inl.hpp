// What happens to a tile of attention scores before the softmax. Included once per target.
#if defined(KEEL_CPU_ATTENTION_SCORES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef KEEL_CPU_ATTENTION_SCORES_INL
#undef KEEL_CPU_ATTENTION_SCORES_INL
#else
#define KEEL_CPU_ATTENTION_SCORES_INL
#endif

#include <hwy/cache_control.h>

#include <keel/sdk/rules/attention.hpp>

#include "gemm/pack.hpp"
#include "normalization/softmax-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

// Rows have room for whole vectors.
struct Scores {
  float* row(int64_t index) const { return data + index * stride; }

  float* data;
  int64_t stride;
  int64_t rows;
  int64_t keys;
};

// The sums of the lanes of four vectors, whose 128-bit blocks already hold one part of each.
template <class Tag>
HWY_INLINE hn::Vec128<float> sum_blocks(Tag /*tag*/, hn::Vec<Tag> parts) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return parts;
  } else {
    const hn::Half<Tag> half;
    return sum_blocks(half, hn::Add(hn::LowerHalf(half, parts), hn::UpperHalf(half, parts)));
  }
}

HWY_INLINE hn::Vec128<float> sum_each(const Floats (&x)[4]) {
  const auto join = [](Floats a, Floats b) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(kFloats, a, b), hn::InterleaveUpper(kFloats, a, b));
  };
  return sum_blocks(kFloats, join(join(x[0], x[2]), join(x[1], x[3])));
}

// Scores for too few queries to repay packing K, whose depth must be contiguous. That waits for memory, so it
// fetches later keys meanwhile, and the rows of `v` that the next product needs.
inline void dot_products(const float* q, int64_t q_stride, const StridedMatrix& k, const StridedMatrix& v,
                         float scale, const Scores scores) {
  constexpr int64_t kKeys = 4, kKeysAhead = 12, kLine = 16;
  const hn::Full128<float> four;
  const int64_t depth = k.rows, width = v.column_stride == 1 ? v.columns : 0;
  for (int64_t key = 0; key < scores.keys; key += kKeys) {
    const float* columns[kKeys];
    HWY_UNROLL(4)
    for (int64_t j = 0; j < kKeys; ++j) {
      columns[j] = k.data + HWY_MIN(key + j, scores.keys - 1) * k.column_stride;
      for (int64_t i = 0; i < depth; i += kLine) hwy::Prefetch(columns[j] + kKeysAhead * k.column_stride + i);
      for (int64_t i = 0; i < width; i += kLine) hwy::Prefetch(v.data + (key + j) * v.row_stride + i);
    }
    for (int64_t row = 0; row < scores.rows; ++row) {
      Floats sums[kKeys] = {splat(0), splat(0), splat(0), splat(0)};
      for (int64_t i = 0; i < depth; i += kLanes) {
        const Floats query = load(q + row * q_stride + i, depth - i);
        HWY_UNROLL(4)
        for (int64_t j = 0; j < kKeys; ++j)
          sums[j] = hn::MulAdd(query, load(columns[j] + i, depth - i), sums[j]);
      }
      hn::StoreU(hn::Mul(sum_each(sums), hn::Set(four, scale)), four, scores.row(row) + key);
    }
  }
}

// `operand` is the step's element for the tile's first score. Its stride along the keys is 0 or 1.
inline void apply(const sdk::ScoreStep& step, const void* operand, const Scores scores) {
  const int64_t row_stride = step.strides[step.strides.size() - 2];
  const bool varies = step.strides.back() != 0;
  const auto each = [&](const auto& function) HWY_ATTR {
    for (int64_t row = 0; row < scores.rows; ++row) {
      float* x = scores.row(row);
      for (int64_t i = 0; i < scores.keys; i += kLanes) {
        store(function(load(x + i), row * row_stride + (varies ? i : 0), scores.keys - i), x + i);
      }
    }
  };
  const auto with_floats = [&](const auto& combine) HWY_ATTR {
    const auto* values = static_cast<const float*>(operand);
    each([&](Floats x, int64_t at, int64_t count)
             HWY_ATTR { return combine(x, varies ? load(values + at, count) : splat(values[at])); });
  };
  const Floats value = splat(step.value);
  switch (step.kind) {
    case sdk::ScoreStep::kAdd:
      return with_floats([](Floats x, Floats y) HWY_ATTR { return hn::Add(x, y); });
    case sdk::ScoreStep::kMultiply:
      return with_floats([](Floats x, Floats y) HWY_ATTR { return hn::Mul(x, y); });
    case sdk::ScoreStep::kDivide:
      return with_floats([](Floats x, Floats y) HWY_ATTR { return hn::Div(x, y); });
    case sdk::ScoreStep::kSoftcap:
      return each([&](Floats x, int64_t, int64_t)
                      HWY_ATTR { return hn::Mul(tanh(hn::Div(x, value)), value); });
    case sdk::ScoreStep::kFillIfTrue:
    case sdk::ScoreStep::kFillIfFalse:
      const auto* flags = static_cast<const uint8_t*>(operand);
      const bool fills_true = step.kind == sdk::ScoreStep::kFillIfTrue;
      return each([&](Floats x, int64_t at, int64_t count) HWY_ATTR {
        const hn::Rebind<uint8_t, FloatTag> bytes;
        const hn::RebindToUnsigned<FloatTag> words;
        const auto flag = !varies           ? hn::Set(bytes, flags[at])
                          : count >= kLanes ? hn::LoadU(bytes, flags + at)
                                            : hn::LoadN(bytes, flags + at, count);
        const auto is_false = hn::RebindMask(kFloats, hn::Eq(hn::PromoteTo(words, flag), hn::Zero(words)));
        return fills_true ? hn::IfThenElse(is_false, x, value) : hn::IfThenElse(is_false, value, x);
      });
  }
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
