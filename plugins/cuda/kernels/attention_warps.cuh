// The two products of attention_tiled.cuh, by each warp on its own: compute capability 8.0 and later.
#pragma once

#include "kernels/attention_tiled.cuh"

namespace keel::cuda {

// With kExact, each float is split into two TF32 terms, and three products of those keep float32's accuracy.
template <class T, bool kExact, int kSize, AttentionTiling kTiling>
class WarpProducts {
  static constexpr int kLanes = kLanesOf<T>, kPadded = padded_size(kSize);
  static constexpr int kStrips = kTiling.strips, kOwnKeys = kTiling.warp_keys;
  static constexpr int kDepth = 2 * kLanes;  // of one instruction's product
  static constexpr int kDepths = (kSize + kDepth - 1) / kDepth;
  using Scores = SumFragment[kStrips][kOwnKeys / 8];
  using Sums = SumFragment[kStrips][kPadded / 32][4];

 public:
  static constexpr int kPitch = part_pitch(kSize, sizeof(T));
  static constexpr bool kWarpsAreFree = true;

  __device__ static T* aligned(void* shared) { return static_cast<T*>(shared); }
  __device__ static int place(int /*rows*/, int row, int column) { return row * kPitch + column; }
  __device__ static void publish_copies() {}

  __device__ void load_queries(const T* queries, int first) {
    const T* own = queries + (first + lane() % 16) * kPitch + lane() / 16 * kLanes;
    repeat<kStrips>([&](int s) {
      repeat<kDepths>(
          [&](int d) { queries_[s][d] = Terms<4>::of(load_matrices(own + s * 16 * kPitch + d * kDepth)); });
    });
  }

  __device__ void multiply(const T* keys, Scores& scores) const {
    const T* own = keys + (lane() / 16 * 8 + lane() % 8) * kPitch + lane() / 8 % 2 * kLanes;
    repeat<kDepths>([&](int d) {
      repeat<kOwnKeys / 16>([&](int pair) {
        const auto right = Terms<4>::of(load_matrices(own + pair * 16 * kPitch + d * kDepth));
        repeat<kStrips>([&](int s) {
          repeat<2>(
              [&](int half) { add_product(scores[s][2 * pair + half], queries_[s][d], right, 2 * half); });
        });
      });
    });
  }

  // Tensor cores round their sums toward zero, so those of each stage start afresh.
  __device__ void accumulate(const T* values, const Scores& weights, const float (&decays)[kStrips][2],
                             Sums& sums) const {
    Terms<4> left[kStrips][kOwnKeys / kDepth];
    repeat<kStrips>([&](int s) {
      repeat<kOwnKeys / kDepth>([&](int d) { left[s][d] = left_of(&weights[s][d * kDepth / 8]); });
    });
    repeat<kPadded / 32>([&](int band) {
      SumFragment fresh[kStrips][4] = {};
      repeat<kOwnKeys / kDepth>([&](int d) {
        const Terms<8> right = right_of(values + d * kDepth * kPitch + band * 32);
        repeat<kStrips>(
            [&](int s) { repeat<4>([&](int i) { add_product(fresh[s][i], left[s][d], right, 2 * i); }); });
      });
      repeat<kStrips>([&](int s) {
        repeat<16>([&](int i) {
          float& sum = sums[s][band][i / 4].at[i % 4];
          sum = sum * decays[s][i % 4 / 2] + fresh[s][i / 4].at[i % 4];
        });
      });
    });
  }

 private:
  // An operand as the tensor cores take it. An upper term is finite, so that an infinity never meets a zero
  // that only the splitting made.
  template <int kWords>
  struct Terms {
    __device__ static Terms of(const Pack<uint32_t, kWords>& words) {
      Terms terms{words};
      if constexpr (!kIsHalf<T>) {
        repeat<kWords>([&](int i) {
          const auto x = same_bits<float>(words.at[i]);
          terms.upper.at[i] = kExact ? same_bits<uint32_t>(finite_for_tf32(x)) & 0xFFFFE000 : to_tf32(x);
          terms.lower.at[i] = same_bits<uint32_t>(x - same_bits<float>(terms.upper.at[i]));
        });
      }
      return terms;
    }

    Pack<uint32_t, kWords> upper, lower;
  };

  // The right matrix is words `at` and `at + 1`.
  template <int kWords>
  __device__ static void add_product(SumFragment& sums, const Terms<4>& left, const Terms<kWords>& right,
                                     int at) {
    if constexpr (kExact) {
      multiply_add<T>(sums, left.lower, right.upper.at[at], right.upper.at[at + 1]);
      multiply_add<T>(sums, left.upper, right.lower.at[at], right.lower.at[at + 1]);
    }
    multiply_add<T>(sums, left.upper, right.upper.at[at], right.upper.at[at + 1]);
  }

  __device__ static int lane() { return threadIdx.x; }
  __device__ static int g() { return lane() / 4; }
  __device__ static int t() { return lane() % 4; }

  // The weights of kDepth keys as a left matrix. With floats, this thread's keys 2t and 2t + 1 stand for t
  // and t + 4, so that none has to change lanes.
  __device__ static Terms<4> left_of(const SumFragment* weights) {
    const float* w = weights[0].at;
    if constexpr (kIsHalf<T>) {
      return Terms<4>::of(narrowed<T>(weights));
    } else {
      return Terms<4>::of(same_bits<LeftFragment>(SumFragment{w[0], w[2], w[1], w[3]}));
    }
  }

  // Four right matrices, from kDepth rows of 32 values. With floats, matrix i has every fourth column from i
  // on, so that a thread's are neighbours.
  __device__ static Terms<8> right_of(const T* values) {
    Pack<uint32_t, 8> words;
    repeat<2>([&](int half) {
      if constexpr (kIsHalf<T>) {
        const auto pair = load_matrices<true>(values + lane() % 16 * kPitch + half * 16 + lane() / 16 * 8);
        repeat<4>([&](int i) { words.at[4 * half + i] = pair.at[i]; });
      } else {
        const auto row = read_pack<4>(values + (2 * t() + half) * kPitch + 4 * g());
        repeat<4>([&](int i) { words.at[2 * i + half] = same_bits<uint32_t>(row.at[i]); });
      }
    });
    return Terms<8>::of(words);
  }

  Terms<4> queries_[kStrips][kDepths];
};

}  // namespace keel::cuda
