// What the attention kernels share: the steps that adjust scores, and a softmax that is taken in parts.
#pragma once

#include "kernels/attention_parameters.hpp"
#include "kernels/packs.cuh"
#include "kernels/team.cuh"

namespace keel::cuda {

using StepKind = AttentionParameters::Step::Kind;

// The kinds of a kernel's steps, where they are known when it is compiled.
template <int... kKinds>
struct StepKinds {
  static constexpr int kCount = sizeof...(kKinds);
  static constexpr int kRoom = kCount > 0 ? kCount : 1;  // for arrays

  // Calls `visit(index, kind)` for each.
  template <class Visit>
  __device__ __forceinline__ static void each([[maybe_unused]] const Visit& visit) {
    [[maybe_unused]] int index = 0;
    (visit(index++, static_cast<StepKind>(kKinds)), ...);
  }
};

template <class T>
__device__ float step_operand(StepKind kind, const AttentionParameters::Step& step, int64_t at) {
  const void* data = step.operand.operand.data;
  if (kind == StepKind::kSoftcap) return 0;
  return kind == StepKind::kFillIfTrue || kind == StepKind::kFillIfFalse ? load<bool>(data, at)
                                                                         : load<T>(data, at);
}

__device__ inline float take_step(StepKind kind, float value, float score, float operand) {
  if (kind == StepKind::kSoftcap) return value * std::tanh(score / value);
  if (kind == StepKind::kFillIfTrue) return operand != 0 ? value : score;
  if (kind == StepKind::kFillIfFalse) return operand != 0 ? score : value;
  if (kind == StepKind::kAdd) return score + operand;
  return kind == StepKind::kMultiply ? score * operand : score / operand;
}

// Where one matrix of the batch starts in each tensor.
template <class Steps>
struct MatrixStarts {
  __device__ MatrixStarts(const AttentionParameters& p, int64_t matrix) {
    p.batch.split(matrix, [&](int axis, int64_t position) {
      const auto move = [&](int64_t& start, const AttentionParameters::Matrices& of) {
        start += position * of.operand.strides.along[axis];
      };
      move(q, p.q);
      move(k, p.k);
      move(v, p.v);
      move(output, p.output);
      repeat<2>([&](int i) {
        move(earlier[i], p.earlier[i]);
        move(fresh[i], p.fresh[i]);
      });
      Steps::each([&](int i, StepKind) { move(steps[i], p.steps[i].operand); });
    });
  }

  int64_t q = 0, k = 0, v = 0, output = 0, earlier[2] = {}, fresh[2] = {}, steps[Steps::kRoom] = {};
};

struct MaxOfNumbers {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

inline constexpr float kLog2E = 1.44269504F;

// e to the `score - most`, where `most` is the greatest score so far.
__device__ inline float weight_of(float score, float most) {
  return two_to_the((score - (most == -INFINITY ? 0 : most)) * kLog2E);
}

// A NaN among the scores shows in the total of the weights alone, so that the weighted sums show only those
// among the values.
__device__ inline float without_nan(float weight) { return fmaxf(weight, 0); }

// Some columns of a part: see part_pitch.
template <int kColumns>
struct AttentionPart {
  // Joins `count` parts, which lie `step` floats apart, from `column` on.
  template <int kSize>
  __device__ __forceinline__ static AttentionPart join(const float* first, int count, int step, int column) {
    constexpr int kTally = padded_size(kSize);
    AttentionPart joined{-INFINITY, 0, {}};
#pragma unroll 8
    for (int i = 0; i < count; ++i) joined.most = fmaxf(joined.most, first[i * step + kTally]);
#pragma unroll 8
    for (int i = 0; i < count; ++i) {
      const float* part = first + i * step;
      const float factor = count == 1 ? 1 : weight_of(part[kTally], joined.most);
      const auto sums = read_pack<kColumns>(part + column);
      joined.total += factor * part[kTally + 1];
      repeat<kColumns>([&](int c) { joined.sums.at[c] += without_nan(factor) * sums.at[c]; });
    }
    return joined;
  }

  // For a part that covers all the keys.
  template <class T>
  __device__ void write(const AttentionParameters& p, int64_t at) {
    const float factor = p.keys == 0 || (p.zeroes_nan && !(total > 0)) ? 0 : 1 / total;
    repeat<kColumns>([&](int c) { sums.at[c] *= factor; });
    store_pack<T>(const_cast<void*>(p.output.operand.data), at, sums);
  }

  float most, total;
  Pack<float, kColumns> sums;
};

// A warp takes each tile, and a thread each of its columns.
template <class T>
__device__ void summarize_mask(const MaskSummaryParameters& p) {
  using P = MaskSummaryParameters;
  const auto common = [](float a, float b) { return a == b ? a : NAN; };
  each_task(p.count, [&](int64_t tile) {
    int64_t matrix = tile;
    const int64_t column = Min{}(p.column_tiles.take(matrix) * P::kColumns + threadIdx.x, p.columns - 1);
    const int64_t first_row = p.row_tiles.take(matrix) * P::kRows;
    float values[P::kRows];
    repeat<P::kRows>([&](int r) {
      values[r] = load<T>(p.mask, (matrix * p.rows + Min{}(first_row + r, p.rows - 1)) * p.columns + column);
    });
    repeat<P::kRows>([&](int r) { values[0] = common(values[0], values[r]); });
    const float value = across_warp(values[0], common);
    if (threadIdx.x == 0) p.output[tile] = value;
  });
}

}  // namespace keel::cuda
