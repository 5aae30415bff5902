// The two products of attention_tiled.cuh, by four warps together: 16-bit floats on compute capability 9.0.
#pragma once

#include "kernels/attention_tiled.cuh"
#include "kernels/hopper.cuh"

namespace keel::cuda {

// Matrices lie in bands of 64 columns, whose rows are swizzled as the tensor cores expect.
template <class T, int kSize, AttentionTiling kTiling>
class WarpgroupProducts {
  static constexpr int kBand = 64, kBands = padded_size(kSize) / kBand, kKeys = kTiling.warp_keys;
  static constexpr int kDepth = 16, kDepths = (kSize + kDepth - 1) / kDepth;
  using Scores = SumFragment[1][kKeys / 8];
  using Sums = SumFragment[1][2 * kBands][4];

 public:
  static constexpr int kPitch = kBands * kBand;
  static constexpr bool kWarpsAreFree = false;

  __device__ static T* aligned(void* shared) {
    return static_cast<T*>(shared) +
           -hopper::shared_address(shared) % AttentionTiling::kAlignment / sizeof(T);
  }
  __device__ static int place(int rows, unsigned row, unsigned column) {
    return (column / kBand * rows + row) * kBand + (column % kBand ^ row % 8 * 8);
  }
  __device__ static void publish_copies() { hopper::publish_stores(); }

  // They stay in shared memory: NVRTC 13.0 reuses the registers of a product's left matrix, although a loop's
  // next turn needs them again.
  __device__ void load_queries(const T* queries, int first) {
    queries_ = hopper::describe_rows(hopper::shared_address(queries + first / 64 * 64 * kBand));
  }

  __device__ void multiply(const T* keys, Scores& scores) {
    float sums[kKeys / 2];
    const uint64_t first = hopper::describe_rows(hopper::shared_address(keys));
    hopper::begin_products();
    repeat<kDepths>([&](int d) {
      hopper::multiply<T>(sums, queries_ + place(kTiling.rows(), 0, d * kDepth) / 8,
                          first + place(kKeys, 0, d * kDepth) / 8, d > 0);
    });
    hopper::end_products<0>();
    hopper::pin(sums);
    repeat<kKeys / 2>([&](int i) { scores[0][i / 4].at[i % 4] = sums[i]; });
  }

  __device__ void accumulate(const T* values, const Scores& weights, const float (&decays)[1][2],
                             Sums& totals) const {
    LeftFragment left[kKeys / kDepth];
    repeat<kKeys / kDepth>([&](int d) {
      left[d] = narrowed<T>(&weights[0][2 * d]);
      hopper::pin(left[d].at);
    });
    float sums[kBands][kBand / 2];
    const auto total = [&](int band, int i) -> float& {
      return totals[0][2 * band + i / 16][i / 4 % 4].at[i % 4];
    };
    repeat<kBands>([&](int band) {
      repeat<kBand / 2>([&](int i) { sums[band][i] = total(band, i) * decays[0][i % 4 / 2]; });
      hopper::pin(sums[band]);
    });
    const uint64_t first = hopper::describe_rows(hopper::shared_address(values));
    hopper::begin_products();
    repeat<kKeys / kDepth>([&](int d) {
      repeat<kBands>([&](int band) {
        hopper::multiply<T>(sums[band], left[d].at, first + place(kKeys, d * kDepth, band * kBand) / 8, 1);
      });
    });
    hopper::end_products<0>();
    repeat<kBands>([&](int band) {
      hopper::pin(sums[band]);
      repeat<kBand / 2>([&](int i) { total(band, i) = sums[band][i]; });
    });
  }

 private:
  uint64_t queries_ = 0;
};

}  // namespace keel::cuda
