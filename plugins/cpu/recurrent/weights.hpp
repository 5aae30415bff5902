// The matrix products of a recurrent operator: packed for float32, and plain loops for float64.
#pragma once

#include <keel/sdk/kernel.hpp>

#include "movement/tiling.hpp"
#include "weights/matrices.hpp"

namespace keel::cpu {

// C = A B + bias, or C += A B + bias. The bias has one value a column, and may be null.
template <class T>
struct Multiplication {
  int64_t rows;
  const T* a;
  int64_t a_stride;
  T* c;
  int64_t c_stride;
  const T* bias;
  bool accumulates;
};

// Matrices B of one shape, ready to multiply.
template <class T>
struct WeightStack {
  const T* data;
  int64_t depth, columns;
  const float* paired = nullptr;  // see gemm/paired.hpp

  // Whether a product of so many rows may take its depth in parts.
  static constexpr bool splits_depth(int64_t rows) { return std::is_same_v<T, float> && rows == 1; }

  // Only the columns of `part`, which begins at a multiple of panel_width(), on the calling thread.
  void multiply(int64_t matrix, const Multiplication<T>& product, Interval part, Interval terms) const;
  // By the first matrix. The scratch is that of RecurrentWeights::scratch_bytes.
  void multiply(const Multiplication<T>& product, void* scratch, const sdk::Threads& threads) const;
};

// An input of shape [directions, gates * hidden, depth], as `count` matrices that each take as many of its
// rows for their columns. A constant is packed at load, and anything else in each run.
class RecurrentWeights {
 public:
  RecurrentWeights(sdk::Setup& node, size_t input, int64_t count);

  // Returns an offset in the workspace, for `get`.
  size_t prepare(sdk::Shapes& shapes) const;
  size_t scratch_bytes(int64_t rows, int threads) const;
  template <class T>
  WeightStack<T> get(const sdk::Frame& frame, size_t offset) const;

 private:
  size_t packed_bytes(sdk::Tensor weights) const;
  void pack_all(sdk::Tensor weights, float* memory, const sdk::Threads& threads) const;

  size_t input_;
  int64_t count_;
  std::shared_ptr<const ConstantMatrices> packed_;
};

}  // namespace keel::cpu
