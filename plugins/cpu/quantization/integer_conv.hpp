// The kernel behind ConvInteger and QLinearConv. It computes with channels last: each task gathers the
// windows of a band of pixels as the rows of A, and multiplies them by the packed filters.
#pragma once

#include <memory>

#include <optional>

#include "conv/any_rank.hpp"
#include "movement/strided_copy.hpp"
#include "operator.hpp"
#include "quantization/integer_gemm.hpp"
#include "quantization/integer_ports.hpp"

namespace keel::cpu {

class IntegerConv {
 public:
  // The edges are those at ports.b and ports.b_zero. The attributes are those of the setup's first node.
  IntegerConv(Setup& node, const IntegerPorts& ports, Edge w, Edge w_zero, DType output,
              const Activation& activation = {});

  // What follows from the shape of the weights. A group's depth runs over taps, and then over channels.
  struct Filters {
    int64_t groups, inputs, outputs, taps;  // channels are those of one group
    bool is_depthwise() const { return groups > 1 && inputs == 1 && outputs == 1; }
    int64_t depth() const { return inputs * taps; }
    int64_t count() const { return groups * outputs * depth(); }
    int64_t packed_bytes() const;
  };

  struct Plan {
    AnyWindow window;
    Filters filters;
    std::optional<Window> low_rank;  // the same window, if it fits in one
    int64_t pixels = 0, band_rows = 0;
    int64_t row_bytes = 0;                                    // of one pixel's window in a band
    std::optional<StridedCopy> to_last, to_first;             // unless the two layouts are the same
    size_t x = 0, y = 0, bands = 0, packed = 0, scratch = 0;  // offsets in the workspace
  };

  Plan prepare(Shapes& shapes) const;
  void run(const Plan& plan, Frame& frame) const;

 private:
  Filters filters_of(Tensor w, Tensor w_zero) const;
  IntegerGemm describe_product(const Plan& plan, const Frame& frame) const;

  WindowRule rule_;
  int64_t groups_;
  IntegerPorts ports_;
  DType output_;
  Activation activation_;
  std::shared_ptr<Reserved> packed_;  // if the weights are constant
};

}  // namespace keel::cpu
