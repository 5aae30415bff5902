// Constant weights on the device, and the provider's own kernels that multiply by them. Products and
// convolutions both use these where they can, and NVIDIA's libraries on the same weights elsewhere.
#pragma once

#include <optional>

#include "layers/tiles.hpp"

namespace keel::cuda {

class Layer {
 public:
  struct Plan {
    int64_t rows;
    std::optional<Tiles::Plan> tiles;  // or else the rows are few
  };

  // `weights` are in host memory, laid out as `shape` says.
  Layer(const Builder& builder, const LayerShape& shape, const void* weights, const Activation& activation);

  const LayerShape& shape() const { return shape_; }
  const void* weights(int64_t part = 0) const { return weights_.data<char>() + part * shape_.part_bytes(); }
  // Whether it takes any number of rows, and windows.
  bool has_tiles() const { return tiles_.has_value(); }

  // Whether cuBLASLt should take a dense matrix of so many rows.
  bool is_slower_than_library(int64_t rows) const;

  // For a dense matrix, or for the windows over `batch` channels-last images. Nothing if no kernel suits.
  std::optional<Plan> plan(int64_t rows) const;
  std::optional<Plan> plan(int64_t batch, const Window& window) const;

  // False, with nothing queued, unless `input` starts on a multiple of 16 bytes.
  bool run(const Plan& plan, const void* input, std::span<const LayerResults::Part> parts, float alpha,
           const Frame& frame) const;

 private:
  LayerShape shape_;
  Activation activation_;
  bool library_competes_ = false;
  Reserved weights_;
  std::vector<Program> vectors_;  // for one row, and for a few
  std::optional<Tiles> tiles_;
};

}  // namespace keel::cuda
