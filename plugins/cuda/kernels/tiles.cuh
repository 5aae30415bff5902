// A layer on Hopper's tensor cores. Each block computes one tile of the results: one thread has the copy
// engine fill a ring of stages, and each warpgroup multiplies 64 of the tile's rows.
#pragma once

#include "kernels/hopper.cuh"
#include "kernels/team.cuh"

namespace keel::cuda {

using namespace hopper;

// With kExact, float32 operands are each the sum of two TF32 numbers, and take three products.
template <class T, bool kExact, int kRows, int kColumns>
class Tile {
 public:
  static constexpr int kMultipliers = kRows / 64 * kWarpgroup;

  __device__ Tile(const TileParameters& p, char* memory) : p_(p), barriers_(shared_address(memory)) {
    memory_ = memory + TileParameters::kBarrierBytes + (-(barriers_ + TileParameters::kBarrierBytes) & 1023);
    int64_t index = blockIdx.x;
    share_ = p.shares.take(index);
    int64_t column_tile = p.column_tiles.take(index);
    row_ = static_cast<int>(index) * kRows;
    column_ = p.part_tiles.take(column_tile) * kColumns;
    part_ = column_tile;
    first_slice_ = portion(p.slices, share_);
    slices_ = portion(p.slices, share_ + 1) - first_slice_;
  }

  __device__ void initialize() const {
    if (threadIdx.x == kMultipliers) {
      prefetch_map(p_.weights);
      prefetch_map(p_.input);
    }
    if (threadIdx.x < p_.stages) {
      filled(threadIdx.x).initialize(1);
      emptied(threadIdx.x).initialize(kMultipliers / kWarp);
      publish_barriers();
    }
    __syncthreads();
  }

  // The weights are on their way while the kernel before this one still runs.
  __device__ void fill() const {
    const int early = min(p_.stages, slices_);
    for (int slice = 0; slice < early; ++slice) copy_weights(slice, slice);
    for (int slice = early; p_.prefetches && slice < slices_; ++slice) {
      const auto [channel, tap] = locate(slice);
      prefetch_box(p_.weights, channel, tap, weights_row());
    }
    int64_t image = row_;
    const int x = p_.width.output.take(image) * p_.width.stride - p_.width.pad;
    const int y = p_.height.output.take(image) * p_.height.stride - p_.height.pad;
    follow_earlier_kernels();

    Ring ring;
    for (int slice = 0; slice < slices_; ++slice, ring.advance(p_.stages)) {
      if (slice >= early) {
        emptied(ring.stage).wait(ring.parity ^ 1);
        copy_weights(slice, ring.stage);
      }
      const auto [channel, tap] = locate(slice);
      if (p_.windowed) {
        int64_t down = tap;
        const int right = p_.kernel_width.take(down);
        copy_taps(stage(ring.stage), p_.input, filled(ring.stage), channel, x, y, image,
                  right * p_.width.dilation, down * p_.height.dilation);
      } else {
        copy_box(stage(ring.stage), p_.input, filled(ring.stage), channel, row_);
      }
    }
  }

  template <class Functor>
  __device__ void compute() const {
    follow_earlier_kernels();
    prefetch_residual();
    float sums[kColumns / 2] = {};
    if constexpr (kExact) {
      multiply_exactly(sums);
    } else {
      multiply_plainly(sums);
    }

    // The stages are free once every warpgroup has read its last.
    synchronize_first<kMultipliers>();
    const int lane = threadIdx.x % kWarp;
    float* mine = staged(threadIdx.x / kWarp * 16 + lane / 4, lane % 4 * 2);
#pragma unroll
    for (int j = 0; j < kColumns / 8; ++j) {
      write_pack(mine + 8 * j, Pack<float, 2>{sums[4 * j], sums[4 * j + 1]});
      write_pack(mine + 8 * j + 8 * kPitch, Pack<float, 2>{sums[4 * j + 2], sums[4 * j + 3]});
    }
    const bool shared = p_.shares.value > 1;
    shared ? synchronize_cluster() : synchronize_first<kMultipliers>();
    if (p_.vectors) {
      finish<Functor, 4, kColumns == 32 ? 4 : 8>();
    } else {
      finish<Functor, 1, 1>();
    }
    if (shared) synchronize_cluster();  // a block's memory goes with it
  }

 private:
  static constexpr int kSlice = TileParameters::kSliceBytes;
  static constexpr int kInputBytes = kRows * kSlice, kWeightBytes = kColumns * kSlice;
  static constexpr int kStageBytes = kInputBytes + (kExact ? 2 : 1) * kWeightBytes;
  static constexpr int kSteps = 4, kStep = kSlice / kSteps / 16;  // as descriptors count
  static constexpr int kPitch = kColumns + TileParameters::kRowPadding;

  struct Ring {
    int stage = 0;
    uint32_t parity = 0;

    __device__ void advance(int stages) {
      if (++stage < stages) return;
      stage = 0;
      parity ^= 1;
    }
  };
  struct Place {
    int channel, tap;
  };

  // Where a block's share of `count` things begins.
  __device__ int portion(int count, int share) const {
    int64_t quotient = count * share;
    p_.shares.take(quotient);
    return quotient;
  }
  __device__ Place locate(int slice) const {
    int64_t tap = first_slice_ + slice;
    const int channel = p_.tap_slices.take(tap) * (kSlice / sizeof(T));
    return {channel, static_cast<int>(tap)};
  }
  __device__ int weights_row() const { return part_ * p_.results.width + column_; }
  __device__ Barrier filled(int stage) const { return {barriers_ + 16 * stage}; }
  __device__ Barrier emptied(int stage) const { return {barriers_ + 16 * stage + 8}; }
  __device__ uint32_t stage(int index) const { return shared_address(memory_) + index * kStageBytes; }
  __device__ float* staged(int row, int column) const {
    return reinterpret_cast<float*>(memory_) + row * kPitch + column;
  }

  __device__ void copy_weights(int slice, int to) const {
    const auto [channel, tap] = locate(slice);
    filled(to).announce(kStageBytes);
    copy_box(stage(to) + kInputBytes, p_.weights, filled(to), channel, tap, weights_row());
  }

  __device__ void release(int stage) const {
    if (threadIdx.x % kWarp == 0) emptied(stage).arrive();
  }

  __device__ void prefetch_residual() const {
    constexpr int kLine = 128 / sizeof(T), kLines = (kColumns + kLine - 1) / kLine;
    const T* residual = static_cast<const T*>(p_.results.parts[part_].residual);
    if (!residual || share_ != 0) return;
    for (int i = threadIdx.x; i < kRows * kLines; i += kMultipliers) {
      const int row = row_ + i / kLines, column = column_ + i % kLines * kLine;
      if (row < p_.results.rows && column < p_.results.width)
        prefetch(residual + int64_t{row} * p_.results.width + column);
    }
  }

  __device__ void multiply_plainly(float (&sums)[kColumns / 2]) const {
    const uint32_t rows = threadIdx.x / kWarpgroup * 64 * kSlice;
    Ring ring;
    int last = 0, slice = 0;
    // The compiler makes each product wait for the last if anything else might define the sums meanwhile.
    pin(sums);
#pragma unroll 1
    do {
      const uint64_t a = describe_rows(stage(ring.stage) + rows);
      const uint64_t b = describe_rows(stage(ring.stage) + kInputBytes);
      filled(ring.stage).wait(ring.parity);
      begin_products();
#pragma unroll
      for (int step = 0; step < kSteps; ++step) multiply<T>(sums, a + step * kStep, b + step * kStep, 1);
      end_products<1>();
      if (slice > 0) release(last);
      last = ring.stage;
      ring.advance(p_.stages);
    } while (++slice < slices_);
    await_products<0>();
    pin(sums);
  }

  // A weight's high part is what tensor cores see of it, and its low part follows in the stage. An input's
  // high part is finite, so that an infinity meets only the weight itself. Tensor cores round sums toward
  // zero, so each slice starts afresh, with its small terms.
  __device__ void multiply_exactly(float (&sums)[kColumns / 2]) const {
    const int lane = threadIdx.x % kWarp;
    const uint32_t row = (threadIdx.x / kWarp * 16 + lane % 16) * kSlice;
    float partial[kColumns / 2] = {};
    Ring ring;
    for (int slice = 0; slice < slices_; ++slice, ring.advance(p_.stages)) {
      const uint64_t b_high = describe_rows(stage(ring.stage) + kInputBytes);
      const uint64_t b_low = b_high + kWeightBytes / 16;
      filled(ring.stage).wait(ring.parity);
      uint32_t high[kSteps][4], low[kSteps][4];
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        const LeftFragment given = load_matrices(memory_ + ring.stage * kStageBytes + row +
                                                 ((2 * step + lane / 16) ^ lane % 8) * 16);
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
        multiply<T>(partial, low[step], b_high + step * kStep, step > 0);
        multiply<T>(partial, high[step], b_low + step * kStep, 1);
      }
#pragma unroll
      for (int step = 0; step < kSteps; ++step) multiply<T>(partial, high[step], b_high + step * kStep, 1);
      end_products<0>();
      pin(partial);
      release(ring.stage);
#pragma unroll
      for (int i = 0; i < kColumns / 2; ++i) sums[i] += partial[i];
    }
  }

  // Staged sums, added up over the cluster in a fixed order.
  template <int kCount>
  __device__ Pack<float, kCount> total(int row, int column) const {
    if (p_.shares.value == 1) return read_pack<kCount>(staged(row, column));
    const uint32_t address = shared_address(staged(row, column));
    Pack<float, kCount> sum{};
#pragma unroll 1
    for (int share = 0; share < p_.shares.value; share += 2) {
      const auto a = load_from_block<kCount>(share, address), b = load_from_block<kCount>(share + 1, address);
      repeat<kCount>([&](int i) { sum.at[i] += a.at[i] + b.at[i]; });
    }
    return sum;
  }

  // Each thread keeps to kCount columns, and has the loads of kBatch rows in flight.
  template <class Functor, int kCount, int kBatch>
  __device__ void finish() const {
    constexpr int kAcross = kColumns / kCount, kDown = kMultipliers / kAcross;
    const LayerResults& results = p_.results;
    const LayerResults::Part part = results.parts[part_];
    const int column = threadIdx.x % kAcross * kCount;
    if (column_ + column >= results.width) return;
    const int rows = min(kRows, results.rows - row_), end = portion(rows, share_ + 1);
    const auto place = [&](int row) { return int64_t{row_ + row} * results.width + (column_ + column); };
    Pack<float, kCount> bias{};
    if (part.bias) bias = load_pack<T, kCount>(part.bias, column_ + column);

#pragma unroll 1
    for (int first = portion(rows, share_) + threadIdx.x / kAcross; first < end; first += kBatch * kDown) {
      using Bits = Words<kCount * sizeof(T)>;
      Bits residuals[kBatch] = {};
      repeat<kBatch>([&](int k) {
        if (const int row = first + k * kDown; part.residual && row < end)
          residuals[k] = *reinterpret_cast<const Bits*>(static_cast<const T*>(part.residual) + place(row));
      });
      repeat<kBatch>([&](int k) {
        const int row = first + k * kDown;
        if (row >= end) return;
        Pack<float, kCount> sums = total<kCount>(row, column);
        const auto residual = widen(same_bits<Pack<T, kCount>>(residuals[k]));
        repeat<kCount>([&](int i) {
          sums.at[i] =
              apply<Functor>(results.activation, results.alpha * sums.at[i] + bias.at[i] + residual.at[i]);
        });
        store_pack<T>(part.output, place(row), sums);
      });
    }
  }

  const TileParameters& p_;
  char* memory_;
  uint32_t barriers_;
  int share_, row_, column_, part_, first_slice_, slices_;
};

template <class T, bool kExact, int kRows, int kColumns, class Functor>
__device__ void tiles(const TileParameters& p) {
  using Block = Tile<T, kExact, kRows, kColumns>;
  // Two sets of 64 sums need registers that the filler's whole warpgroup gives up.
  constexpr bool kLends = kExact && kRows == 128 && kColumns == 128;
  const Block tile(p, static_cast<char*>(shared_memory()));
  tile.initialize();
  if (threadIdx.x >= Block::kMultipliers) {
    if constexpr (kLends) lend_registers<40>();
    if (threadIdx.x == Block::kMultipliers) tile.fill();
  } else {
    if constexpr (kLends) borrow_registers<232>();
    tile.template compute<Functor>();
  }
}

}  // namespace keel::cuda
