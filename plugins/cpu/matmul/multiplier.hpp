// The float32 product of a MatMul's or a Gemm's first two inputs: batches, transposes and packing.
#pragma once

#include <keel/sdk/rules/product.hpp>
#include <memory>

#include "gemm/gemm.hpp"
#include "operator.hpp"
#include "weights/matrices.hpp"

namespace keel::cpu {

class Multiplier {
 public:
  enum Port { kA, kB };

  struct Plan {
    ProductShape shape;
    Ints a_strides, b_strides;  // counted in matrices
    int64_t matrices = 1;
    int64_t rows = 0;
    // Each thread takes whole matrices. Otherwise they share each matrix in turn.
    bool by_matrix = false;
    // A variable B is read by dot products, or else where it lies as far as this column, and packed from
    // there.
    bool dots = false;
    int64_t first_packed = 0;
    // If not zero, threads take this many slices of its columns, and each packs its own.
    int64_t slices = 0;
    int64_t packed_share = 0;  // floats for each thread
    bool pairs = false;
    int64_t widened_columns = 0;  // of narrow weights, at a time; zero if they are read as they are
    size_t transposed_a = 0, packed_b = 0, scaled_a = 0;  // in the workspace
  };

  // Where a product looks for the weights of the one after it, to prefetch them.
  using Successor = std::shared_ptr<std::shared_ptr<const ConstantMatrices>>;

  // Packs a constant B, and lets the host drop the original. Products that are created in the order in which
  // they run may share a `chain`, which starts empty.
  explicit Multiplier(Setup& node, Successor* chain = nullptr, MatrixForm form = MatrixForm::kNarrow);

  const ProductRule& rule() const { return rule_; }
  Plan prepare(Shapes& shapes) const;
  // `c` and the epilogue's residual are dense, and hold every matrix of the product.
  void run(const Plan& plan, const Frame& frame, float* c, const Epilogue& epilogue) const;

 private:
  StridedMatrix b_matrix(const float* data, int64_t depth, int64_t columns) const;
  const float* rows_of_a(const Plan& plan, const Frame& frame) const;
  void multiply(const Plan& plan, const Frame& frame, const Gemm& product, const Threads& threads) const;
  static void multiply_variable(const Plan& plan, const Gemm& product, const StridedMatrix& b, float* packed,
                                const Threads& threads);
  void multiply_narrow(const Plan& plan, const Frame& frame, const Gemm& product) const;

  ProductRule rule_;
  std::shared_ptr<const ConstantMatrices> weights_;
  Successor successor_ = std::make_shared<Successor::element_type>();
};

// A copy in the plan's memory. A Dims has room for any rank, and a new shape pays for each page of its plan.
inline Ints kept(Shapes& shapes, Ints dims) {
  const std::span<int64_t> copy = shapes.allocate<int64_t>(dims.size());
  std::ranges::copy(dims, copy.begin());
  return copy;
}

}  // namespace keel::cpu
