// Constant right-hand matrices, packed straight from the model's file.
#pragma once

#include <keel/sdk/node.hpp>
#include <memory>

#include "gemm/halves.hpp"

namespace keel::cpu {

// What else one large matrix may become.
enum class MatrixForm {
  kPlain,
  kNarrow,    // 16 bits, if they hold each weight exactly, whatever type the model states
  kBalanced,  // in strips if it pairs, and evenly sized if it only pairs so; see gemm/balanced.hpp
};

// The contents and all that follows them are there from the first `prepare` on, and not yet while kernels are
// created.
struct ConstantMatrices {
  bool is_narrow() const { return dtype != sdk::DType::kFloat32; }
  HalfMatrix halves() const { return {memory.data<uint16_t>(), dtype, rows, columns}; }
  // Unless it is narrow.
  PackedMatrix operator[](int64_t index) const {
    return {memory.data<float>() + index * packed_floats(rows, columns), rows, columns, 0, in_strips};
  }

  int64_t count, rows, columns;
  sdk::Reserved memory;
  sdk::Reserved paired;    // for one matrix that qualifies; see gemm/paired.hpp
  sdk::Reserved balanced;  // the notes of a matrix that is; only BalancedWeights can multiply by it
  sdk::DType dtype = sdk::DType::kFloat32;
  bool in_strips = false;
};

// The matrices in the last two axes of a float32 constant, or their transposes. Null if it has fewer axes,
// or is empty. All who ask for the same weight in the same form get the same copy, even in other subgraphs.
std::shared_ptr<const ConstantMatrices> pack_constant(const sdk::Graph& graph, sdk::Edge edge,
                                                      bool transposed, MatrixForm form);

// Likewise, with all its rows dealt into `count` matrices, each transposed. Null if they do not divide
// evenly.
std::shared_ptr<const ConstantMatrices> pack_row_groups(const sdk::Graph& graph, sdk::Edge edge,
                                                        int64_t count);

// What pack_constant has already given for the transpose of a matrix, or null.
std::shared_ptr<const ConstantMatrices> find_packed_transpose(const sdk::Graph& graph, sdk::Edge edge);

}  // namespace keel::cpu
