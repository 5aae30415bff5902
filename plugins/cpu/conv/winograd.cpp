// Winograd convolution. A task transforms a batch of tiles, multiplies at each position by one block of the
// weights, and transforms back, so the transformed data never leaves its core's cache.
#include "conv/staging.hpp"
#include "conv/winograd_tiles.hpp"

namespace keel::cpu {
namespace winograd {

Tiling::Tiling(const ConvShape& original, int form_index)
    : original(original),
      shape(original.is_thin() ? Staging(original, true).staged() : original),
      form_index(form_index),
      form(kForms[form_index]),
      height(form.rows + 1 - shape.window.height().kernel),
      width(form.columns + 1 - shape.window.width().kernel) {
  const auto tiles = [](const sdk::WindowAxis& axis, int64_t size) {
    return ceil_div(axis.output, std::max<int64_t>(size, 1) * axis.dilation) *
           std::min(axis.dilation, axis.output);
  };
  tiles_y = tiles(shape.window.height(), height);
  tiles_x = tiles(shape.window.width(), width);
}

int64_t Tiling::original_tap(int64_t y, int64_t x, int64_t channel) const {
  const sdk::WindowAxis& rows = original.window.height();
  const sdk::WindowAxis& columns = original.window.width();
  const int64_t phase = channel / original.inputs;
  const int64_t ky = y * rows.stride + phase / columns.stride;
  const int64_t kx = x * columns.stride + phase % columns.stride;
  return ky < rows.kernel && kx < columns.kernel ? ky * columns.kernel + kx : -1;
}

namespace {

// How the tiles are batched, and what a worker's scratch memory holds.
class Batches {
 public:
  Batches(const Tiling& tiling, int threads)
      : tiles_(tiling.count()),
        positions_(tiling.form.positions()),
        channels_(round_up(tiling.shape.inputs, kColumnAlignment)) {
    // Each batch reads all the weights, so it is as large as fits the second-level cache beside them.
    constexpr int64_t kCachedFloats = 96 << 10;
    constexpr int64_t kLeast = 5 * kTileRows;
    const int64_t most =
        std::clamp(kCachedFloats / (positions_ * (channels_ + kBlock)), kLeast, Blocking::kMaxRows);
    count_ = ceil_div(tiles_, most);
    if (count_ > 1 ||
        (ceil_div(tiling.shape.outputs, kBlock) % threads != 0 && tiles_ >= threads * kTileRows)) {
      count_ = std::min(round_up(count_, threads), tiles_);
    }
  }

  int64_t count() const { return count_; }
  int64_t begin(int64_t batch) const { return tiles_ * batch / count_; }

  int64_t zero_floats() const { return channels_; }
  // The first cache line records which batch the worker has transformed.
  int64_t worker_floats() const { return kColumnAlignment + positions_ * (plane(channels_) + plane(kBlock)); }
  Planes inputs(float* scratch) const { return {scratch + kColumnAlignment, channels_, plane(channels_)}; }
  Planes products(float* scratch) const {
    return {inputs(scratch).data + positions_ * plane(channels_), kBlock, plane(kBlock)};
  }

 private:
  // An odd number of cache lines, so that the planes fall in different cache sets.
  int64_t plane(int64_t columns) const { return ceil_div(tiles_, count_) * columns | kColumnAlignment; }

  int64_t tiles_, positions_, channels_, count_;
};

void convolve(const Tiling& tiling, const ConvCall& call, const sdk::Threads& threads) {
  const Batches batches(tiling, threads.count());
  float* zeros = call.workspace;
  std::fill_n(zeros, batches.zero_floats(), 0.0F);
  const auto scratch = [&](int worker) {
    return zeros + batches.zero_floats() + worker * batches.worker_floats();
  };
  const auto transformed = [&](int worker) { return reinterpret_cast<int64_t*>(scratch(worker)); };
  for (int worker = 0; worker < threads.count(); ++worker) *transformed(worker) = -1;

  // Workers that share a batch each transform it, which costs less than a barrier and a trip between caches.
  const int64_t blocks = ceil_div(tiling.shape.outputs, kBlock);
  threads.parallel_for(batches.count() * blocks, [&](int64_t task, int worker) {
    const int64_t batch = task / blocks;
    const int64_t first = task % blocks * kBlock;
    const int64_t first_tile = batches.begin(batch);
    const int64_t tiles = batches.begin(batch + 1) - first_tile;
    const Planes inputs = batches.inputs(scratch(worker));
    const Planes products = batches.products(scratch(worker));
    if (std::exchange(*transformed(worker), batch) != batch) {
      transform_inputs(tiling, call.input, zeros, first_tile, tiles, inputs);
    }
    // With the columns of padding, so that the output transform can read whole vectors.
    const int64_t columns = round_up(tiling.block_columns(first), vector_lanes());
    for (int position = 0; position < tiling.form.positions(); ++position) {
      gemm_block({.a = inputs.data + position * inputs.plane_stride,
                  .a_stride = inputs.row_stride,
                  .b = {call.packed + tiling.weights_at(first, position), tiling.shape.inputs, columns},
                  .c = products.data + position * products.plane_stride,
                  .c_stride = products.row_stride},
                 {0, tiles, 0, columns});
    }
    transform_outputs(tiling, call, products, first_tile, tiles, first);
  });
}

class Winograd final : public ConvAlgorithm {
 public:
  constexpr Winograd(int form_index, const char* name) : form_index_(form_index), name_(name) {}

  const char* name() const override { return name_; }

  int64_t packed_floats(const ConvShape& shape) const override {
    const Tiling tiling(shape, form_index_);
    return tiling.form.positions() * cpu::packed_floats(tiling.shape.inputs, shape.outputs);
  }

  int64_t filter_step(const ConvShape& /*shape*/) const override { return kBlock; }

  void pack(const ConvShape& shape, const float* weights, float* packed,
            const sdk::Threads& threads) const override {
    const Tiling tiling(shape, form_index_);
    threads.parallel_for(ceil_div(shape.outputs, kBlock), [&](int64_t block, int) {
      transform_weights(tiling, weights, block * kBlock, packed);
    });
  }

  int64_t workspace_floats(const ConvShape& shape, int threads) const override {
    const Batches batches(Tiling(shape, form_index_), threads);
    return (shape.is_thin() ? Staging(shape, true).floats() : 0) + batches.zero_floats() +
           threads * batches.worker_floats();
  }

  void run(const ConvShape& shape, const ConvCall& call, const sdk::Threads& threads) const override {
    convolve(Tiling(shape, form_index_), shape.is_thin() ? Staging(shape, true).stage(call, threads) : call,
             threads);
  }

 private:
  int form_index_;
  const char* name_;
};

constexpr std::array<Winograd, kForms.size()> kAlgorithms{{{0, "winograd 4x4"},
                                                           {1, "winograd 6x6"},
                                                           {2, "winograd 8x8"},
                                                           {3, "winograd 1x6"},
                                                           {4, "winograd 1x8"}}};

bool is_eligible(const ConvShape& shape) {
  const auto& [depth, height, width] = shape.window.axes;
  if (shape.groups != 1 || shape.inputs == 0 || shape.window.rank > 2 || shape.window.taps() > kMaxTaps)
    return false;
  if (height.stride == 1 && width.stride == 1) return true;
  return shape.is_thin() && height.dilation == 1 && width.dilation == 1 && height.stride <= height.kernel &&
         width.stride <= width.kernel;
}

bool fits(const Tiling& tiling) {
  const auto along = [](int points, int64_t outputs) {
    return points == 1 ? outputs == 1 : outputs >= 2 && outputs < points;
  };
  return along(tiling.form.rows, tiling.height) && along(tiling.form.columns, tiling.width);
}

// The time that each weight takes to multiply `rows` rows, in multiplications. One arrives from memory in the
// time of about eleven (two Zen 4 cores), and most of the shorter time hides behind the longer.
double weight_time(int64_t rows) {
  constexpr double kFromMemory = 11;
  const auto arithmetic = static_cast<double>(rows);
  return std::max(arithmetic, kFromMemory) + 0.25 * std::min(arithmetic, kFromMemory);
}

double winograd_time(const Tiling& tiling) {
  // Per channel and position of a tile, measured on Zen 4.
  constexpr double kInputTransform = 7;
  constexpr double kOutputTransform = 9;
  const auto inputs = static_cast<double>(tiling.shape.inputs);
  const auto padded_inputs = static_cast<double>(round_up(tiling.shape.inputs, kColumnAlignment));
  const auto outputs = static_cast<double>(round_up(tiling.shape.outputs, kColumnAlignment));
  const double transforms = kInputTransform * padded_inputs + kOutputTransform * outputs;
  return tiling.form.positions() *
         (inputs * outputs * weight_time(tiling.count()) + static_cast<double>(tiling.count()) * transforms);
}

}  // namespace
}  // namespace winograd

const ConvAlgorithm* winograd_convolution(const ConvShape& expected) {
  using namespace winograd;
  if (!is_eligible(expected)) return nullptr;

  // More points mean larger weights and more rounding, which a small gain does not pay for.
  constexpr double kMargin = 0.85;
  const int64_t weights = packed_floats(expected.window.taps() * expected.inputs, expected.outputs);
  double best_time = static_cast<double>(weights) * weight_time(expected.output_pixels());
  const ConvAlgorithm* best = nullptr;
  for (size_t index = 0; index < kForms.size(); ++index) {
    const Tiling tiling(expected, static_cast<int>(index));
    if (!fits(tiling) || winograd_time(tiling) >= kMargin * best_time) continue;
    best_time = winograd_time(tiling);
    best = &kAlgorithms[index];
  }
  return best;
}

}  // namespace keel::cpu
