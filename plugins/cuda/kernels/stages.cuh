// A ring of stages in shared memory. One thread has the copy engine fill them with a layer's operands, and
// warpgroups multiply what they hold.
#pragma once

#include "kernels/hopper.cuh"
#include "kernels/team.cuh"

namespace keel::cuda {

using namespace hopper;

// Of a tile's results.
struct Corner {
  int row, column, part;
};

// With kExact, float32 operands are each the sum of two TF32 numbers, and take three products.
template <class T, bool kExact, int kRows, int kColumns>
class Stages {
 public:
  __device__ explicit Stages(const TileParameters& p) : p_(p) {
    char* memory = static_cast<char*>(shared_memory());
    barriers_ = shared_address(memory);
    memory_ = memory + TileParameters::kBarrierBytes + (-(barriers_ + TileParameters::kBarrierBytes) & 1023);
  }

  __device__ char* begin() const { return memory_; }
  __device__ char* end() const { return memory_ + p_.stages * kStageBytes; }
  // One of the barriers that the ring leaves to its user.
  __device__ Barrier spare(int index) const {
    return {filled(TileParameters::kMostStages).address + 8 * index};
  }

  // For the whole block. So many warps read each stage.
  __device__ void initialize(int readers) const {
    if (own_warp() == 0 && leads()) {
      prefetch_map(p_.weights);
      prefetch_map(p_.input);
#pragma unroll 1
      for (int stage = 0; stage < p_.stages; ++stage) {
        filled(stage).initialize(1);
        emptied(stage).initialize(readers);
      }
      publish_barriers();
    }
    __syncthreads();
  }

  __device__ Corner corner(int tile) const {
    int column_tile = p_.column_tiles.take(tile);
    const int column = p_.part_tiles.take(column_tile) * kColumns;
    return {tile * kRows, column, column_tile};
  }

  // Asks for `count` slices of a tile. The block's first weights are on their way while the kernel before
  // this one still runs.
  template <bool kIsFirst>
  __device__ void fill(const Corner& corner, int first, int count) {
    const int weights = corner.part * p_.results.width + corner.column;
    const int early = kIsFirst ? min(p_.stages, count) : 0;
    Slice slice(p_, first);
    if constexpr (kIsFirst) {
      Slice ahead = slice;
#pragma unroll 1
      for (int i = 0; i < early; ++i, ahead.advance(p_)) copy_weights(ahead, weights, i);
      for (int i = early; p_.prefetches && i < count; ++i, ahead.advance(p_))
        prefetch_box(p_.weights, ahead.channel, ahead.tap, weights);
    }
    int image = corner.row;
    const int x = p_.width.output.take(image) * p_.width.stride - p_.width.pad;
    const int y = p_.height.output.take(image) * p_.height.stride - p_.height.pad;
    if constexpr (kIsFirst) follow_earlier_kernels();

#pragma unroll 1
    for (int i = 0; i < count; ++i, slice.advance(p_), advance()) {
      if (i >= early) {
        emptied(at_).wait(parity_ ^ 1);
        copy_weights(slice, weights, at_);
      }
      if (p_.windowed) {
        copy_taps(stage(at_), p_.input, filled(at_), slice.channel, x, y, image,
                  slice.right * p_.width.dilation, slice.down * p_.height.dilation);
      } else {
        copy_box(stage(at_), p_.input, filled(at_), slice.channel, corner.row);
      }
    }
  }

  // A warpgroup's sums over the next `count` slices, for kBands times 64 rows from `row`. It calls `issued`
  // once the last slice has come.
  template <int kBands>
  __device__ void multiply(float (&sums)[kBands][kColumns / 2], int row, int count, const auto& issued) {
    if constexpr (kExact) {
      static_assert(kBands == 1);
      multiply_exactly(sums[0], row, count);
      issued();
    } else {
      multiply_plainly(sums, row, count, issued);
    }
  }

  // Passes over slices that another warpgroup multiplies.
  __device__ void skip(int count) {
    const unsigned ahead = at_ + count, turns = ahead / p_.stages;
    at_ = ahead - turns * p_.stages;
    parity_ ^= turns & 1;
  }

 private:
  static constexpr int kSlice = TileParameters::kSliceBytes;
  static constexpr int kInputBytes = kRows * kSlice, kWeightBytes = kColumns * kSlice;
  static constexpr int kStageBytes = kInputBytes + (kExact ? 2 : 1) * kWeightBytes;
  static constexpr int kSteps = 4, kStep = kSlice / kSteps / 16;  // as descriptors count

  struct Slice {
    static constexpr int kChannels = kSlice / sizeof(T);
    int channel, tap, right, down;

    __device__ Slice(const TileParameters& p, int index) {
      channel = p.tap_slices.take(index) * kChannels;
      tap = index;
      right = p.kernel_width.take(index);
      down = index;
    }
    __device__ void advance(const TileParameters& p) {
      if ((channel += kChannels) < int(p.tap_slices.value) * kChannels) return;
      channel = 0;
      ++tap;
      if (++right < int(p.kernel_width.value)) return;
      right = 0;
      ++down;
    }
  };

  __device__ Barrier filled(int stage) const { return {barriers_ + 16 * stage}; }
  __device__ Barrier emptied(int stage) const { return {barriers_ + 16 * stage + 8}; }
  __device__ uint32_t stage(int index) const { return shared_address(memory_) + index * kStageBytes; }

  __device__ void advance() {
    if (++at_ < p_.stages) return;
    at_ = 0;
    parity_ ^= 1;
  }

  __device__ void copy_weights(const Slice& slice, int row, int to) const {
    filled(to).announce(kStageBytes);
    copy_box(stage(to) + kInputBytes, p_.weights, filled(to), slice.channel, slice.tap, row);
  }

  __device__ void release(int stage) const {
    if (threadIdx.x % kWarp == 0) emptied(stage).arrive();
  }

  template <int kBands>
  __device__ void multiply_plainly(float (&sums)[kBands][kColumns / 2], int row, int count,
                                   const auto& issued) {
    int last = 0, slice = 0;
    // The compiler makes each product wait for the last if anything else might define the sums meanwhile.
    repeat<kBands>([&](int band) { pin(sums[band]); });
#pragma unroll 1
    do {
      const uint64_t a = describe_rows(stage(at_) + row * kSlice),
                     b = describe_rows(stage(at_) + kInputBytes);
      filled(at_).wait(parity_);
      begin_products();
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
#pragma unroll
        for (int band = 0; band < kBands; ++band)
          hopper::multiply<T>(sums[band], a + band * (64 * kSlice / 16) + step * kStep, b + step * kStep, 1);
      }
      end_products<1>();
      if (slice > 0) release(last);
      last = at_;
      advance();
    } while (++slice < count);
    issued();
    await_products<0>();
    release(last);
    repeat<kBands>([&](int band) { pin(sums[band]); });
  }

  // A weight's high part is what tensor cores see of it, and its low part follows in the stage. An input's
  // high part is finite, so that an infinity meets only the weight itself. Tensor cores round sums toward
  // zero, so each slice starts afresh, with its small terms.
  __device__ void multiply_exactly(float (&sums)[kColumns / 2], int first_row, int count) {
    const int lane = threadIdx.x % kWarp;
    const uint32_t row = (first_row + threadIdx.x % kWarpgroup / kWarp * 16 + lane % 16) * kSlice;
    float partial[kColumns / 2] = {};
    for (int slice = 0; slice < count; ++slice, advance()) {
      const uint64_t b_high = describe_rows(stage(at_) + kInputBytes);
      const uint64_t b_low = b_high + kWeightBytes / 16;
      filled(at_).wait(parity_);
      uint32_t high[kSteps][4], low[kSteps][4];
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        const LeftFragment given =
            load_matrices(memory_ + at_ * kStageBytes + row + ((2 * step + lane / 16) ^ lane % 8) * 16);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const auto x = same_bits<float>(given.at[i]);
          high[step][i] = (same_bits<uint32_t>(finite_for_tf32(x)) + 0x1000) & ~0x1FFFU;
          low[step][i] = same_bits<uint32_t>(x - same_bits<float>(high[step][i]));
        }
        pin(high[step]);
        pin(low[step]);
      }
      pin(partial);
      begin_products();
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        hopper::multiply<T>(partial, low[step], b_high + step * kStep, step > 0);
        hopper::multiply<T>(partial, high[step], b_low + step * kStep, 1);
      }
#pragma unroll
      for (int step = 0; step < kSteps; ++step)
        hopper::multiply<T>(partial, high[step], b_high + step * kStep, 1);
      end_products<0>();
      pin(partial);
      release(at_);
#pragma unroll
      for (int i = 0; i < kColumns / 2; ++i) sums[i] += partial[i];
    }
  }

  const TileParameters& p_;
  char* memory_;
  uint32_t barriers_;
  int at_ = 0;  // the next stage
  uint32_t parity_ = 0;
};

}  // namespace keel::cuda
