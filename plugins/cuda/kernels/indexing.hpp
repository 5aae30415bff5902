// Index arithmetic, as both host and device code.
#pragma once

#include <keel/sdk/scalar/portable.hpp>

// Left alone, the device's compiler unrolls the loops over axes, and takes many times as long.
#ifdef __CUDACC__
#define KEEL_ROLLED _Pragma("unroll 1")
#else
#define KEEL_ROLLED
#endif

namespace keel::cuda {

inline constexpr int kMaxRank = 8;
inline constexpr int kWarp = 32;
inline constexpr int kBlock = 256;  // the most threads in a block

// A positive divisor. A GPU has no instruction to divide, so dividends below 2^31 are multiplied instead.
struct Divisor {
  int64_t value;
  uint32_t multiplier;
  uint32_t shift;

  // Zero counts as one: nothing indexes an empty axis.
  KEEL_PORTABLE static Divisor of(int64_t value) {
    if (value <= 1) return {1, 0, 0};
    if (value > INT32_MAX) return {value, 0, 31};
    uint32_t shift = 0;
    while (int64_t{1} << shift < value) ++shift;
    const int64_t excess = (int64_t{1} << shift) - value;
    return {value, static_cast<uint32_t>((excess << 32) / value + 1), shift};
  }

  // Leaves the quotient in `index`, which is not negative, and returns the remainder.
  KEEL_PORTABLE int32_t take(int32_t& index) const {
    const auto given = static_cast<uint32_t>(index);
    const uint32_t quotient = (static_cast<uint32_t>(uint64_t{given} * multiplier >> 32) + given) >> shift;
    index = static_cast<int32_t>(quotient);
    return static_cast<int32_t>(given - quotient * static_cast<uint32_t>(value));
  }
  KEEL_PORTABLE int64_t take(int64_t& index) const {
    if (index > INT32_MAX) {
      const int64_t rest = index % value;
      index /= value;
      return rest;
    }
    auto narrow = static_cast<int32_t>(index);
    const auto rest = static_cast<uint32_t>(take(narrow));
    index = static_cast<uint32_t>(narrow);
    return rest;
  }
};

// In elements, for each axis of a Box.
struct Strides {
  int64_t along[kMaxRank];
};

// The axes that a flat index counts through, outermost first.
struct Box {
  int rank;
  Divisor dims[kMaxRank];

  // Calls `visit(axis, position)` for each axis, innermost first.
  template <class Visit>
  KEEL_PORTABLE void split(int64_t index, const Visit& visit) const {
    KEEL_ROLLED
    for (int axis = rank - 1; axis > 0; --axis) visit(axis, dims[axis].take(index));
    if (rank > 0) visit(0, index);
  }

  KEEL_PORTABLE int64_t offset(int64_t index, const Strides& strides) const {
    int64_t sum = 0;
    split(index, [&](int axis, int64_t position) { sum += position * strides.along[axis]; });
    return sum;
  }
};

// A tensor as a kernel reads it. `data` is null for one that is left out.
struct Operand {
  const void* data;
  Strides strides;
};

// One spatial axis of a convolution or a pooling.
struct Slide {
  Divisor output;
  int64_t input, kernel, stride, dilation, pad_begin, pad_end;

  struct Taps {
    int64_t origin;  // where tap 0 falls
    int64_t begin, end;
  };

  // The taps of an output that fall on the input, or with `padded` on the input or its padding.
  KEEL_PORTABLE Taps taps(int64_t position, bool padded = false) const {
    const int64_t origin = position * stride - pad_begin;
    const int64_t end = taps_before((padded ? input + pad_end : input) - origin);
    return {origin, padded ? 0 : taps_before(-origin), end};
  }

  KEEL_PORTABLE int64_t taps_before(int64_t distance) const {
    if (distance <= 0) return 0;
    const int64_t count = dilation == 1 ? distance : (distance + dilation - 1) / dilation;
    return count < kernel ? count : kernel;
  }
};

// Depth, height and width.
struct Slides {
  Slide axes[3];

  // Calls `visit(input pixel, tap)` for the taps of an output pixel that fall on the input. Pixels count
  // through the batch.
  template <class Visit>
  KEEL_PORTABLE void visit(int64_t pixel, const Visit& visit) const {
    const Slide::Taps x = axes[2].taps(axes[2].output.take(pixel));
    const Slide::Taps y = axes[1].taps(axes[1].output.take(pixel));
    const Slide::Taps z = axes[0].taps(axes[0].output.take(pixel));
    for (int64_t i = z.begin; i < z.end; ++i) {
      const int64_t plane = pixel * axes[0].input + z.origin + i * axes[0].dilation;
      for (int64_t j = y.begin; j < y.end; ++j) {
        const int64_t row = plane * axes[1].input + y.origin + j * axes[1].dilation;
        for (int64_t k = x.begin; k < x.end; ++k) {
          visit(row * axes[2].input + x.origin + k * axes[2].dilation,
                (i * axes[1].kernel + j) * axes[2].kernel + k);
        }
      }
    }
  }

  // What an average divides by.
  KEEL_PORTABLE int64_t count(int64_t pixel, bool padded) const {
    int64_t product = 1;
    for (int axis = 2; axis >= 0; --axis) {
      const Slide::Taps taps = axes[axis].taps(axes[axis].output.take(pixel), padded);
      product *= taps.end - taps.begin;
    }
    return product;
  }
};

}  // namespace keel::cuda
