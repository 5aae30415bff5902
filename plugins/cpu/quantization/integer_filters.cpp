#include "quantization/integer_filters.hpp"

#include <cstring>

namespace keel::cpu {
namespace {

using namespace sdk;

// Up to kStripColumns filters of one product.
struct Strip {
  Strip(const IntegerFilters& filters, int64_t index) : filters(filters), form(filters.packed_form()) {
    const int64_t column = index % form.strips() * kStripColumns;
    first = index / form.strips() * form.columns + column;
    columns = std::min(kStripColumns, form.columns - column);
    packed_offset = index * form.strip_bytes();
  }
  static int64_t count(const IntegerFilters& filters) {
    return filters.products() * filters.packed_form().strips();
  }

  // `codes` are this strip's weights, and `to` all that are packed.
  void pack(const uint8_t* codes, uint8_t* scratch, int8_t* to) const {
    const int64_t taps = filters.taps, inputs = filters.inputs;
    to += packed_offset;
    if (taps == 1 || inputs == 0)
      return pack_strip({codes, inputs, columns, 1, inputs, form.was_signed}, 0, to);
    const int64_t run_bytes = round_up(filters.run_length(), kQuad);
    if (run_bytes != filters.run_length())
      std::memset(scratch, form.was_signed ? 0 : 128, columns * form.depth);
    for (int64_t tap = 0; tap < taps; ++tap) {
      uint8_t* line = scratch + tap / filters.run_taps * run_bytes + tap % filters.run_taps * inputs;
      for (int64_t column = 0; column < columns; ++column, line += form.depth) {
        const uint8_t* from = codes + column * inputs * taps + tap;
#pragma GCC unroll 8
        for (int64_t channel = 0; channel < inputs; ++channel) line[channel] = from[channel * taps];
      }
    }
    pack_strip({scratch, form.depth, columns, 1, form.depth, form.was_signed}, 0, to);
  }

  void pack_depthwise(const uint8_t* codes, Each<uint8_t> zeros, int8_t* to) const {
    const auto value = [&](uint8_t code) { return filters.is_signed ? static_cast<int8_t>(code) : code; };
    std::memset(to + packed_offset, 0, form.strip_bytes());
    auto* const words = reinterpret_cast<uint32_t*>(to + packed_offset);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t tap = 0; tap < filters.taps; ++tap) {
        const int32_t weight = value(codes[column * filters.taps + tap]) - value(zeros[first + column]);
        words[tap * kStripColumns + column] = weight;
        words[filters.taps * kStripColumns + column] += weight;
      }
    }
  }

  IntegerFilters filters;
  PackedBytes form;
  int64_t first, columns, packed_offset;
};

}  // namespace

void IntegerFilters::pack(const uint8_t* codes, Each<uint8_t> zeros, uint8_t* scratch, int8_t* to,
                          const Threads& threads) const {
  threads.parallel_for(Strip::count(*this), [&](int64_t index, int worker) {
    const Strip strip(*this, index);
    const uint8_t* own = codes + strip.first * inputs * taps;
    is_depthwise() ? strip.pack_depthwise(own, zeros, to)
                   : strip.pack(own, scratch + worker * scratch_bytes(), to);
  });
}

Packing IntegerFilters::packing(const WeightReader& weights, const std::shared_ptr<Reserved>& to) const {
  const auto task = [filters = *this, weights, to](int64_t index, void* scratch) {
    const Strip strip(filters, index);
    const int64_t depth = filters.inputs * filters.taps;
    auto* codes = static_cast<uint8_t*>(scratch);
    weights.read(strip.first * depth, codes, strip.columns * depth);
    strip.pack(codes, codes + filters.scratch_bytes(), to->data<int8_t>());
  };
  return {Strip::count(*this), static_cast<size_t>(packed_bytes()), 2 * static_cast<size_t>(scratch_bytes()),
          task};
}

}  // namespace keel::cpu
