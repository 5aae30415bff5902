// Attention at any size, layout and alignment, without tensor cores. It takes 32 keys at a time.
#pragma once

#include "kernels/attention_scores.cuh"

namespace keel::cuda {

// One block's task. Each warp owns kOwnRows queries. Its threads take a key each for the scores, and then
// kOwnColumns columns each for the output.
template <class T>
class AttentionTask {
  using P = AttentionParameters;
  static constexpr int kOwnRows = P::kRows / P::kWarps, kOwnColumns = P::kColumns / kWarp;
  static constexpr int kDepth = 64;  // of Q and K, in shared memory at once

 public:
  // The extra column puts the rows that a warp reads together in different banks.
  struct Tiles {
    alignas(16) float q[P::kRows][kDepth];
    alignas(16) float weights[P::kRows][kWarp];
    float k[kWarp][kDepth + 1];
    float v[kWarp][P::kColumns + 1];
  };

  __device__ AttentionTask(const P& p, Tiles& tiles, int64_t task) : p_(p), tiles_(tiles) {
    first_column_ = p.column_blocks.take(task) * P::kColumns;
    first_query_ = p.row_blocks.take(task) * P::kRows;
    matrix_ = task;
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) most_[r] = -INFINITY;
  }

  __device__ void run() {
    const int64_t keys = p_.causal ? Min{}(p_.keys, p_.past + first_query_ + P::kRows) : p_.keys;
    for (int64_t key = 0; key < keys; key += kWarp) {
      float scores[kOwnRows] = {};
      multiply(key, scores);
      adjust(key + threadIdx.x, scores);
      __syncthreads();  // until the last values and weights have been read
      weigh(scores);
      fetch(tiles_.v, p_.v, false, key, p_.keys, first_column_, p_.width);
      __syncthreads();
      accumulate();
    }
    write();
  }

 private:
  __device__ int own_row(int r) const { return threadIdx.y * kOwnRows + r; }
  __device__ int64_t start(const P::Matrices& of) const {
    return p_.batch.offset(matrix_, of.operand.strides);
  }

  // Copies part of a matrix, or of its transpose, with zeros beyond its edges.
  template <int kTileRows, int kPitch>
  __device__ void fetch(float (&tile)[kTileRows][kPitch], const P::Matrices& from, bool transposed,
                        int64_t first_row, int64_t rows, int64_t first_column, int64_t columns) const {
    constexpr int kTileColumns = kPitch / kWarp * kWarp;
    const int64_t down = transposed ? from.column : from.row, across = transposed ? from.row : from.column;
    const int64_t corner = start(from) + first_row * down + first_column * across;
#pragma unroll 4
    for (int i = threadIdx.y * kWarp + threadIdx.x; i < kTileRows * kTileColumns; i += P::kWarps * kWarp) {
      // Neighbouring threads read neighbouring elements.
      const int row = across == 1 ? i / kTileColumns : i % kTileRows;
      const int column = across == 1 ? i % kTileColumns : i / kTileRows;
      const bool inside = first_row + row < rows && first_column + column < columns;
      tile[row][column] = inside ? load<T>(from.operand.data, corner + row * down + column * across) : 0;
    }
  }

  __device__ void multiply(int64_t first_key, float (&scores)[kOwnRows]) const {
    for (int64_t first = 0; first < p_.depth; first += kDepth) {
      __syncthreads();  // until the last queries and keys have been read
      if (first_key == 0 || p_.depth > kDepth)
        fetch(tiles_.q, p_.q, false, first_query_, p_.queries, first, p_.depth);
      fetch(tiles_.k, p_.k, true, first_key, p_.keys, first, p_.depth);
      __syncthreads();
#pragma unroll 16
      for (int d = 0; d < kDepth; ++d) {
#pragma unroll
        for (int r = 0; r < kOwnRows; ++r) scores[r] += tiles_.q[own_row(r)][d] * tiles_.k[threadIdx.x][d];
      }
    }
  }

  __device__ void adjust(int64_t key, float (&scores)[kOwnRows]) const {
    bool seen[kOwnRows];
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
      const int64_t query = first_query_ + own_row(r);
      seen[r] = key < p_.keys && query < p_.queries && (!p_.causal || key <= p_.past + query);
      scores[r] = seen[r] ? scores[r] * p_.scale : -INFINITY;
    }
    KEEL_ROLLED
    for (int i = 0; i < p_.step_count; ++i) {
      const P::Step& step = p_.steps[i];
      const int64_t column = start(step.operand) + key * step.operand.column;
#pragma unroll
      for (int r = 0; r < kOwnRows; ++r) {
        const int64_t at = column + (first_query_ + own_row(r)) * step.operand.row;
        if (seen[r])
          scores[r] = take_step(step.kind, step.value, scores[r], step_operand<T>(step.kind, step, at));
      }
    }
  }

  // Turns scores into weights, relative to the greatest score so far.
  __device__ void weigh(const float (&scores)[kOwnRows]) {
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
      const float most = Max{}(most_[r], across_warp(scores[r], Max{}));
      const float shift = most == -INFINITY ? 0 : most;
      const float decay = std::exp(most_[r] - shift), weight = std::exp(scores[r] - shift);
      most_[r] = most;
      totals_[r] = totals_[r] * decay + weight;
      // A NaN among the scores shows in the total alone, so that the sums show only those among the values.
      tiles_.weights[own_row(r)][threadIdx.x] = is_nan(weight) ? 0 : weight;
#pragma unroll
      for (int c = 0; c < kOwnColumns; ++c) sums_[r][c] *= is_nan(decay) ? 0 : decay;
    }
  }

  __device__ void accumulate() {
#pragma unroll 8
    for (int key = 0; key < kWarp; ++key) {
#pragma unroll
      for (int r = 0; r < kOwnRows; ++r) {
#pragma unroll
        for (int c = 0; c < kOwnColumns; ++c)
          sums_[r][c] += tiles_.weights[own_row(r)][key] * tiles_.v[key][c * kWarp + threadIdx.x];
      }
    }
  }

  __device__ void write() const {
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
      const float total = across_warp(totals_[r], Add{});
      const bool zero = p_.keys == 0 || (p_.zeroes_nan && !(total > 0));
      const int64_t query = first_query_ + own_row(r);
#pragma unroll
      for (int c = 0; c < kOwnColumns; ++c) {
        const int64_t column = first_column_ + c * kWarp + threadIdx.x;
        if (query >= p_.queries || column >= p_.width) continue;
        store<T>(const_cast<void*>(p_.output.operand.data),
                 start(p_.output) + query * p_.output.row + column * p_.output.column,
                 zero ? 0 * sums_[r][c] : sums_[r][c] / total);
      }
    }
  }

  const P& p_;
  Tiles& tiles_;
  int64_t matrix_, first_query_, first_column_;
  float most_[kOwnRows];
  float totals_[kOwnRows] = {};  // of this thread's weights
  float sums_[kOwnRows][kOwnColumns] = {};
};

template <class T>
__device__ void attend(const AttentionParameters& p) {
  __shared__ typename AttentionTask<T>::Tiles tiles;
  for (int64_t task = blockIdx.x; task < p.count; task += gridDim.x) AttentionTask<T>(p, tiles, task).run();
}

}  // namespace keel::cuda
