// The host's side of kernels/tiles.cuh and kernels/tile_stream.cuh.
#pragma once

#include <keel/sdk/window.hpp>
#include <optional>

#include "kernels/layer_parameters.hpp"
#include "operator.hpp"

namespace keel::cuda {

// Weights of [parts][width][taps][channels]. Each part has results of its own.
struct LayerShape {
  DType dtype;
  int64_t parts, width, taps, channels;

  int64_t columns() const { return parts * width; }
  int64_t channel_bytes() const { return channels * static_cast<int64_t>(size_of(dtype)); }
  int64_t part_bytes() const { return width * taps * channel_bytes(); }
  int64_t tap_slices() const { return ceil_div(channel_bytes(), TileParameters::kSliceBytes); }
  int64_t slices() const { return taps * tap_slices(); }
};

// How a layer's work is divided among blocks.
struct Tiling {
  struct Form {
    int rows, columns;
    int buffers;  // of each warp, in a stream
    bool alternates;

    bool streams() const { return buffers > 0; }
    // Exact products need registers for two sets of sums.
    bool suits(bool exact) const { return !exact || (!alternates && rows * columns <= 128 * 128); }
    int64_t tiles(const LayerShape& shape, int64_t results) const {
      return ceil_div(results, rows) * shape.parts * ceil_div(shape.width, columns);
    }
  };
  static constexpr Form kForms[] = {{64, 32, 0, false},  {64, 64, 0, false},   {64, 128, 0, false},
                                    {128, 64, 0, false}, {128, 128, 0, false}, {128, 64, 4, true},
                                    {128, 128, 4, true}, {128, 192, 4, true},  {256, 64, 4, true},
                                    {128, 64, 4, false}, {128, 128, 4, false}, {128, 192, 4, false},
                                    {128, 256, 2, false}};

  // What a choice must respect, besides the layer's shape.
  struct Limits {
    bool exact, may_stream;
    int multiprocessors;
    int form;  // is taken wherever it suits, unless negative
  };

  // An index of kForms, or -1 for "auto".
  static int form_named(const std::string& name);
  // The one that a model of the device expects to be fastest.
  static Tiling choose(const LayerShape& shape, int64_t rows, const Limits& limits);
  // With as many stages as fit in `room` bytes.
  static Tiling of(const LayerShape& shape, bool exact, int index, int shares, int room);
  static Resources resources(int index, bool exact);

  int form, shares, stages, shared_bytes;
};

class Tiles {
 public:
  struct Plan {
    Tiling tiling;
    int64_t batch;
    std::optional<Window> window;
  };

  // `exact` says that TF32 remainders follow the float32 weights, which are on the device.
  Tiles(const Threads& threads, const LayerShape& shape, const void* weights, bool exact,
        const char* functor);

  static bool run_on(const Gpu& gpu, DType dtype) {
    return gpu.capability() == 90 && dtype != DType::kFloat64;
  }
  // Whether the copy engine can walk it.
  static bool follows(const Window& window);

  Tiling tiling(int64_t rows, bool may_stream = true) const;
  void run(const Plan& plan, const void* input, const LayerResults& results, const Frame& frame) const;

 private:
  struct Variant {
    std::optional<Program> program;
    TensorMap weights;
  };

  CUtensorMapDataType element_type() const;
  TensorMap input_map(const Plan& plan, int rows, const void* input) const;
  TensorMap patch_map(const void* results, int64_t rows) const;

  Gpu* gpu_ = Device::current().gpu;
  int form_ = Device::current().tile_form;
  LayerShape shape_;
  bool exact_;
  std::vector<Variant> variants_;  // for each form
};

}  // namespace keel::cuda
