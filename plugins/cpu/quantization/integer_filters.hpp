// The 8-bit weights of a convolution, and their packed form: one PackedBytes for each group.
#pragma once

#include <keel/sdk/kernel.hpp>
#include <keel/sdk/weights.hpp>

#include "quantization/integer_gemm.hpp"

namespace keel::cpu {

// A filter's depth goes over taps, and then over channels. Channel counts are those of one group.
struct IntegerFilters {
  int64_t groups, inputs, outputs, taps;
  int64_t run_taps;  // how many at a time read adjacent bytes of a channels-last image
  bool is_signed;

  bool is_depthwise() const { return groups > 1 && inputs == 1 && outputs == 1; }
  int64_t runs() const { return inputs == 0 ? 0 : taps / run_taps; }
  int64_t run_length() const { return run_taps * inputs; }

  // A depthwise convolution is one product.
  int64_t products() const { return is_depthwise() ? 1 : groups; }
  PackedBytes packed_form(const int8_t* data = nullptr) const {
    return {data, runs() * sdk::round_up(run_length(), kQuad), is_depthwise() ? groups : outputs,
            is_signed || is_depthwise()};
  }
  int64_t packed_bytes() const { return sdk::checked_product(sdk::Dims{products(), packed_form().bytes()}); }
  // For each thread that packs.
  int64_t scratch_bytes() const { return packed_form().strip_bytes(); }

  void pack(const uint8_t* codes, Each<uint8_t> zeros, uint8_t* scratch, int8_t* to,
            const sdk::Threads& threads) const;
  // The same from the model's file, unless the filters are depthwise.
  sdk::Packing packing(const sdk::WeightReader& weights, const std::shared_ptr<sdk::Reserved>& to) const;
};

}  // namespace keel::cpu
