#include "recurrent/weights.hpp"

#include <algorithm>
#include <numeric>

#include "gemm/paired.hpp"
#include "recurrent/row_product.hpp"

namespace keel::cpu {
namespace {

using namespace sdk;

int64_t columns_of(Tensor weights, int64_t count) { return weights.dim(0) * weights.dim(1) / count; }

Gemm gemm_of(const WeightStack<float>& stack, int64_t matrix, const Multiplication<float>& product) {
  return {.rows = product.rows,
          .a = product.a,
          .a_stride = product.a_stride,
          .b = {stack.data + matrix * packed_floats(stack.depth, stack.columns), stack.depth, stack.columns},
          .c = product.c,
          .c_stride = product.c_stride,
          .epilogue = {.bias = product.bias,
                       .residual = product.accumulates ? product.c : nullptr,
                       .residual_stride = product.c_stride}};
}

}  // namespace

template <class T>
void WeightStack<T>::multiply(int64_t matrix, const Multiplication<T>& product, Interval part,
                              Interval terms) const {
  if constexpr (std::is_same_v<T, float>) {
    const Gemm whole = gemm_of(*this, matrix, product);
    if (splits_depth(product.rows)) {
      for (int64_t i = part.begin; i < part.end && (product.bias || !product.accumulates); ++i) {
        product.c[i] = (product.accumulates ? product.c[i] : 0) + (product.bias ? product.bias[i] : 0);
      }
      return add_row_product(product.a, whole.b, terms, part, product.c);
    }
    for (int64_t row = 0; row < product.rows; row += Blocking::kMaxRows) {
      gemm_block(whole, {row, std::min(row + Blocking::kMaxRows, product.rows), part.begin, part.end});
    }
  } else {
    for (int64_t column = part.begin; column < part.end; ++column) {
      const T* b = data + (matrix * columns + column) * depth;
      for (int64_t row = 0; row < product.rows; ++row) {
        T& c = product.c[row * product.c_stride + column];
        const T start = (product.accumulates ? c : 0) + (product.bias ? product.bias[column] : 0);
        c = std::transform_reduce(b, b + depth, product.a + row * product.a_stride, start);
      }
    }
  }
}

template <class T>
void WeightStack<T>::multiply(const Multiplication<T>& product, void* scratch, const Threads& threads) const {
  if constexpr (std::is_same_v<T, float>) {
    if (!paired || product.rows < kFewestPairedRows) return gemm(gemm_of(*this, 0, product), threads);
    paired_gemm(gemm_of(*this, 0, product), paired, {}, scratch, threads);
  } else {
    threads.parallel_ranges(columns, (1 << 15) / (product.rows * depth + 1), [&](int64_t begin, int64_t end) {
      multiply(0, product, {begin, end}, {0, depth});
    });
  }
}

RecurrentWeights::RecurrentWeights(Setup& node, size_t input, int64_t count) : input_(input), count_(count) {
  const Edge edge = node.input(input);
  if (!edge.is_constant() || edge.dtype() != DType::kFloat32) return;
  // A wrong shape is reported with all the others, by `prepare`.
  if (count > 0) packed_ = pack_row_groups(node.builder(), edge, count);
  if (packed_) node.shape_only(input);
}

size_t RecurrentWeights::prepare(Shapes& shapes) const {
  const Tensor weights = shapes.input(input_);
  return packed_ || weights.dtype() != DType::kFloat32 ? 0 : shapes.add_workspace(packed_bytes(weights));
}

size_t RecurrentWeights::scratch_bytes(int64_t rows, int threads) const {
  const bool pairs = packed_ && packed_->paired && rows >= kFewestPairedRows;
  return pairs ? paired_workspace_bytes(rows, packed_->rows, threads) : 0;
}

template <class T>
WeightStack<T> RecurrentWeights::get(const Frame& frame, size_t offset) const {
  const Tensor weights = frame.input(input_);
  WeightStack<T> stack{weights.data<T>(), weights.dim(2), columns_of(weights, count_)};
  if constexpr (std::is_same_v<T, float>) {
    if (!packed_) pack_all(weights, frame.workspace<float>(offset), frame.threads());
    stack.data = packed_ ? packed_->memory.data<float>() : frame.workspace<float>(offset);
    if (packed_ && packed_->paired) stack.paired = packed_->paired.data<float>();
  }
  return stack;
}

size_t RecurrentWeights::packed_bytes(Tensor weights) const {
  return count_ * packed_floats(weights.dim(2), columns_of(weights, count_)) * sizeof(float);
}

void RecurrentWeights::pack_all(Tensor weights, float* memory, const Threads& threads) const {
  const int64_t depth = weights.dim(2), columns = columns_of(weights, count_);
  for (int64_t i = 0; i < count_; ++i) {
    pack({weights.data<float>() + i * columns * depth, depth, columns, 1, depth},
         memory + i * packed_floats(depth, columns), threads);
  }
}

template struct WeightStack<float>;
template struct WeightStack<double>;
template WeightStack<float> RecurrentWeights::get(const Frame&, size_t) const;
template WeightStack<double> RecurrentWeights::get(const Frame&, size_t) const;

}  // namespace keel::cpu
