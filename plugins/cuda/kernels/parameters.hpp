// What the host passes to each kernel: one struct, which both compilers lay out alike. Shapes travel here,
// so that a kernel is compiled once for its types and serves every shape.
#pragma once

#include "kernels/indexing.hpp"

namespace keel::cuda {

// What a kernel found wrong with its data. It is in host memory, and is read when the stream is waited for.
struct Fault {
  enum Kind : int32_t { kNone, kIndex, kDivisionByZero };

  int32_t kind;
  int64_t value, limit;
  const char* culprit;
};

struct FaultReporter {
  Fault* record;
  const char* culprit;  // the kernel's node, as text on the host
};

// A kernel reads only as many inputs as its formula has, so the host passes the largest of these to all.
template <int kInputs>
struct FormulaParameters {
  // Goes over to packs of `lanes` elements, if the box and the first `used` inputs allow.
  void pack(int used, int64_t lanes) {
    if (box.rank == 0 || box.dims[box.rank - 1].value % lanes != 0) return;
    auto bits = reinterpret_cast<uint64_t>(output);
    for (int i = 0; i < used; ++i) {
      if (inputs[i].strides.along[box.rank - 1] != 0) bits |= reinterpret_cast<uint64_t>(inputs[i].data);
    }
    packed = bits % 16 == 0;
    if (packed) count /= lanes;
  }

  int64_t count;
  bool packed;  // `count` is then in packs of neighbouring elements, which lie within the box's last axis
  Box box;
  void* output;
  FaultReporter fault;
  Operand inputs[kInputs];
};
// They must fit in a kernel's 4 KiB of parameters.
inline constexpr int kMaxFormulaInputs = 48;

// See lookups/lookup.hpp. As with a formula, the host passes the largest to all.
template <int kWords>
struct LookupParameters {
  int64_t count;
  void* output;
  FaultReporter fault;
  int64_t words[kWords];
};
inline constexpr int kMaxLookupWords = 500;

// Moves `count` units of `unit` bytes: 1, 2, 4, 8 or 16.
struct CopyParameters {
  int64_t count;
  int32_t unit;
  Box box;
  Operand from;
  void* to;
  Strides to_strides;
};

// Copies the matrices of `box`, whose columns are contiguous in `from`, and whose rows are in `to`.
struct TransposeParameters {
  static constexpr int kSide = kWarp;  // of a tile

  int64_t count;  // of tiles
  int32_t unit;
  Divisor row_tiles, column_tiles;
  int64_t rows, columns, from_pitch, to_pitch;
  Box box;
  Operand from;
  void* to;
  Strides to_strides;
};

struct FillParameters {
  int64_t count;
  int32_t unit;
  uint64_t pattern;
  void* output;
};

// Output i is at box.offset(i, data.strides) of the data, moved along `depth` further axes by as many
// indices, which start at box.offset(i, indices.strides).
struct GatherParameters {
  int64_t count;
  int32_t unit, depth;
  bool narrow_indices;
  Box box;
  Operand data, indices;
  int64_t sizes[kMaxRank], steps[kMaxRank];
  void* output;
  FaultReporter fault;
};

struct TriangleParameters {
  int64_t count;
  int32_t unit;
  bool upper;
  Divisor rows, columns;
  const void* input;
  const int64_t* diagonal;
  void* output;
};

struct RangeParameters {
  int64_t count;
  int64_t integer_start, integer_delta;
  double real_start, real_delta;
  void* output;
};

// For kernels in which a team of threads shares each lane: `length` elements that lie `inner` apart.
struct LaneParameters {
  int64_t count, length;
  Divisor inner;
  const void* input;
  void* output;

  KEEL_PORTABLE int64_t start(int64_t lane) const {
    const int64_t within = inner.take(lane);
    return lane * length * inner.value + within;
  }
};

struct ScanParameters {
  LaneParameters lanes;
  bool exclusive, reverse;
};

struct ReduceParameters {
  int64_t count, terms;
  Box kept, reduced;
  Strides kept_strides, reduced_strides;
  bool last_index;
  const void* input;
  void* output;
};

struct LayerNormParameters {
  enum Port { kX, kScale, kBias, kResidual, kPorts };

  int64_t count, length;
  Box rows, columns;
  Operand operands[kPorts];  // with strides over `rows`
  Strides column_strides[kPorts];
  double epsilon;
  bool centered;
  void* output;
  float *means, *inverses;
};

// The members of an activation's functor.
struct ActivationParameters {
  float alpha, beta;
};

// output = activation(sum of factors[i] * terms[i]): what a library call leaves undone.
struct FinishParameters {
  static constexpr int kTerms = 3;

  FormulaParameters<kTerms> terms;  // one without data is left out
  float factors[kTerms];
  ActivationParameters activation;
};

struct BatchNormParameters {
  int64_t count;
  Divisor channels, inner;
  const void *input, *scale, *bias, *mean, *variance;
  float epsilon;
  ActivationParameters activation;
  void* output;
};

// Pooling and convolution are channels-last, and so are the weights.
struct PoolParameters {
  int64_t count;
  Divisor channels;
  Slides window;
  bool counts_padding;
  const void* input;
  void* output;
};

// For a window over height and width that treats each channel alone, and whose size the kernel knows.
// A thread takes a pack of channels, in a run of neighbouring outputs.
struct PlaneWindowParameters {
  int64_t count;  // of threads
  Divisor packs, runs, rows;
  int32_t height, width, output_width, top, left;
  const void *input, *residual;
  const float *weights, *bias;  // of a depthwise convolution; the weights are [height, width, channels]
  ActivationParameters activation;
  void* output;
};

// A block of kPacks x kPixels threads takes a band of kPacks packs of channels, in `span` pixels of one
// image.
struct BandParameters {
  static constexpr int kPacks = 8, kPixels = kBlock / kPacks;
  static constexpr int kMostHidden = 1024;

  int64_t count;  // of blocks' tasks
  Divisor spans, bands;
  int64_t channels, pixels, span;
  const void* input;
  void* output;

  // Of squeeze-and-excite, whose layers go from the channels to `hidden` values, and back. `hidden` is padded
  // to whole packs, and the channels to whole bands.
  struct Layer {
    const void* weights;  // [bands, packs of inputs, outputs, lanes]
    const float* bias;
    ActivationParameters activation;
  };
  Layer squeeze, excite;
  int32_t hidden;
  float* shares;  // what each task adds to the hidden values
};

struct ConvParameters {
  int64_t count;
  Divisor outputs, group_outputs;
  int64_t inputs, group_inputs, taps;
  Slides window;
  const void *input, *weights, *bias, *residual;
  ActivationParameters activation;
  void* output;
};

}  // namespace keel::cuda
