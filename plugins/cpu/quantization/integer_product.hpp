// The kernel behind MatMulInteger, QLinearMatMul, QGemm, MatMulIntegerToFloat and DynamicQuantizeMatMul.
#pragma once

#include <memory>

#include <array>
#include <keel/sdk/rules/product.hpp>

#include "operator.hpp"
#include "quantization/integer_gemm.hpp"
#include "quantization/integer_ports.hpp"

namespace keel::cpu {

class IntegerProduct {
 public:
  // `b` is the edge at ports.b. The rule's attributes are those of the setup's first node. A float32 A is
  // quantised dynamically, and has no scale or zero point.
  IntegerProduct(Setup& node, const IntegerPorts& ports, Edge b, const Activation& activation,
                 WeightChain& chain);

  // How an input varies over the batch and, if it is a scale or a zero point, over the rows or the columns.
  struct Spread {
    Ints batch_strides;  // empty if it does not
    int64_t step = 0;
  };

  struct Plan {
    ProductShape shape;
    Spread a, a_scale, a_zero, b, b_scale, b_zero;
    int64_t addend_stride = 0, addend_step = 0;
    int64_t a_stride = 0;
    bool stages_a = false;
    size_t quantized = 0, staged = 0, packed = 0;  // offsets in the workspace
    IntegerBlocks blocks;                          // of each matrix in the batch
    bool is_parallel = false;
  };

  Plan prepare(Shapes& shapes) const;
  void run(const Plan& plan, Frame& frame) const;

 private:
  PackedBytes packed_form(Ints b) const;
  void pack(Tensor b, int8_t* to, const Threads& threads) const;
  void stage(const Plan& plan, Tensor a, const uint8_t* codes, uint8_t* to, const Threads& threads) const;
  IntegerGemm matrix_of(const Plan& plan, const Frame& frame, IntegerGemm first, int64_t index) const;

  ProductRule rule_;
  IntegerPorts ports_;
  Activation activation_;
  bool b_is_signed_;
  std::shared_ptr<Reserved> packed_;  // if B is constant
  std::shared_ptr<const PackedBytes> next_;
};

}  // namespace keel::cpu
