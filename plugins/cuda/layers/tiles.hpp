// The host's side of kernels/tiles.cuh.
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
};

// How a layer's work is divided among blocks.
struct Tiling {
  struct Form {
    int rows, columns;
  };
  static constexpr Form kForms[] = {{64, 32}, {64, 64}, {64, 128}, {128, 64}, {128, 128}};

  // The one that a model of the device expects to be fastest.
  static Tiling choose(const LayerShape& shape, int64_t rows, bool exact, int multiprocessors);
  // With as many stages as fit in `room` bytes.
  static Tiling of(const LayerShape& shape, bool exact, int form, int shares, int room);
  static Resources resources(int form, bool exact);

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

  Tiling tiling(int64_t rows) const;
  void run(const Plan& plan, const void* input, const LayerResults& results, const Frame& frame) const;

 private:
  struct Variant {
    std::optional<Program> program;
    CUtensorMap weights;
  };

  CUtensorMapDataType element_type() const;
  CUtensorMap input_map(const Plan& plan, const void* input) const;

  Gpu* gpu_ = Device::current().gpu;
  LayerShape shape_;
  bool exact_;
  std::vector<Variant> variants_;  // for each form
};

}  // namespace keel::cuda
