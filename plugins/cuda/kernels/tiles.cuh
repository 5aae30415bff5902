// A layer on Hopper's tensor cores. Each block computes one tile of the results: one thread has the copy
// engine fill a ring of stages, and each warpgroup multiplies 64 of the tile's rows.
#pragma once

#include "kernels/hopper.cuh"

namespace keel::cuda {

using namespace hopper;

// With kExact, float32 operands are each the sum of two TF32 numbers, and take three products.
template <class T, bool kExact, int kRows, int kColumns>
class Tile {
 public:
  static constexpr int kMultipliers = kRows / 64 * kWarpgroup;

  __device__ Tile(const TileParameters& p, char* memory, uint64_t* barriers)
      : p_(p), memory_(memory + (-shared_address(memory) & 1023)), barriers_(shared_address(barriers)) {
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
      *reinterpret_cast<float2*>(mine + 8 * j) = {sums[4 * j], sums[4 * j + 1]};
      *reinterpret_cast<float2*>(mine + 8 * j + 8 * kPitch) = {sums[4 * j + 2], sums[4 * j + 3]};
    }
    const bool shared = p_.shares.value > 1;
    shared ? synchronize_cluster() : synchronize_first<kMultipliers>();
    if (p_.vectors) {
      finish<Functor, 4>();
    } else {
      finish<Functor, 1>();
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
  template <int kCount>
  struct alignas(kCount * sizeof(T)) Run {
    T values[kCount];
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
        asm volatile("prefetch.global.L2 [%0];" ::"l"(residual + int64_t{row} * p_.results.width + column));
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
    constexpr float kLargest = 0x1.FFCp127F;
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
        load_fragments(low[step], stage(ring.stage) + row + ((2 * step + lane / 16) ^ lane % 8) * 16);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const float x = __uint_as_float(low[step][i]);
          high[step][i] = (__float_as_uint(fminf(fmaxf(x, -kLargest), kLargest)) + 0x1000) & ~0x1FFFU;
          low[step][i] = __float_as_uint(x - __uint_as_float(high[step][i]));
          asm volatile("" : "+r"(high[step][i]), "+r"(low[step][i])::"memory");
        }
      }
      pin(partial);
      begin_products();
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        multiply(partial, low[step], b_high + step * kStep, step > 0);
        multiply(partial, high[step], b_low + step * kStep, 1);
      }
#pragma unroll
      for (int step = 0; step < kSteps; ++step) multiply(partial, high[step], b_high + step * kStep, 1);
      end_products<0>();
      pin(partial);
      release(ring.stage);
#pragma unroll
      for (int i = 0; i < kColumns / 2; ++i) sums[i] += partial[i];
    }
  }

  // Four staged sums, added up over the cluster in a fixed order.
  __device__ float4 total(int row, int column) const {
    if (p_.shares.value == 1) return *reinterpret_cast<const float4*>(staged(row, column));
    float4 sum{};
#pragma unroll 1
    for (int share = 0; share < p_.shares.value; share += 2) {
      const float4 a = load_from_block(share, shared_address(staged(row, column)));
      const float4 b = load_from_block(share + 1, shared_address(staged(row, column)));
      sum = {sum.x + (a.x + b.x), sum.y + (a.y + b.y), sum.z + (a.z + b.z), sum.w + (a.w + b.w)};
    }
    return sum;
  }

  // Each thread keeps to kCount columns, and has the loads of kBatch rows in flight.
  template <class Functor, int kCount>
  __device__ void finish() const {
    constexpr int kAcross = kColumns / kCount, kDown = kMultipliers / kAcross,
                  kBatch = kCount == 1      ? 1
                           : kColumns == 32 ? 4
                                            : 8;
    const LayerResults& results = p_.results;
    const LayerResults::Part part = results.parts[part_];
    const int column = threadIdx.x % kAcross * kCount;
    if (column_ + column >= results.width) return;
    const int rows = min(kRows, results.rows - row_), end = portion(rows, share_ + 1);
    const int64_t corner = int64_t{row_} * results.width + column_ + column;
    const auto at = [&](const void* data, int row) {
      return (Run<kCount>*)((T*)data + corner + int64_t{row} * results.width);
    };
    Run<kCount> bias{};
    if (part.bias)
      bias = *reinterpret_cast<const Run<kCount>*>(static_cast<const T*>(part.bias) + column_ + column);

#pragma unroll 1
    for (int first = portion(rows, share_) + threadIdx.x / kAcross; first < end; first += kBatch * kDown) {
      Run<kCount> residuals[kBatch] = {};
#pragma unroll
      for (int k = 0; k < kBatch; ++k) {
        if (part.residual && first + k * kDown < end) residuals[k] = *at(part.residual, first + k * kDown);
      }
#pragma unroll
      for (int k = 0; k < kBatch; ++k) {
        const int row = first + k * kDown;
        if (row >= end) break;
        const float4 four = total(row, column & ~3);
        const float sums[] = {kCount == 4 || column % 4 == 0 ? four.x
                              : column % 4 == 1              ? four.y
                              : column % 4 == 2              ? four.z
                                                             : four.w,
                              four.y, four.z, four.w};
        Run<kCount> finished;
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
          const float sum = results.alpha * sums[i] + widen(bias.values[i]) + widen(residuals[k].values[i]);
          finished.values[i] = cast<T>(apply<Functor>(results.activation, sum));
        }
        *at(part.output, row) = finished;
      }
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
  extern __shared__ char memory[];
  __shared__ uint64_t barriers[2 * TileParameters::kMostStages];
  const Block tile(p, memory, barriers);
  tile.initialize();
  if (threadIdx.x >= Block::kMultipliers) {
    if constexpr (kLends) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == Block::kMultipliers) tile.fill();
  } else {
    if constexpr (kLends) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    tile.template compute<Functor>();
  }
}

}  // namespace keel::cuda
