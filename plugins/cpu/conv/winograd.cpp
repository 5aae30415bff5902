// Winograd convolution. A task transforms a batch of tiles, multiplies at each position by one block of the
// weights, and transforms back, so the transformed data never leaves its core's cache.
#include <vector>

#include "conv/staging.hpp"
#include "conv/winograd_tiles.hpp"
#include "own_scratch.hpp"

namespace keel::cpu {
namespace winograd {

namespace {

// The number of parts that leaves the fewest multiplications. Each part must start on a vector.
int64_t best_parts(const ConvShape& shape, Form form) {
  if (form.rows > 1 || shape.inputs % kColumnAlignment != 0) return 1;
  const int64_t taps = shape.window.width().kernel;
  const auto outputs = [&](int64_t parts) { return form.columns + 1 - ceil_div(taps, parts); };
  int64_t parts = ceil_div(taps, form.columns - 1);
  while (outputs(parts + 1) * parts > outputs(parts) * (parts + 1)) ++parts;
  return parts;
}

}  // namespace

Tiling::Tiling(const ConvShape& original, int form_index, bool paired)
    : original(original),
      shape(original.is_thin() ? Staging(original, true).staged() : original),
      form_index(form_index),
      form(kForms[form_index]),
      paired(paired),
      block(block_size(paired)),
      parts(best_parts(original, form)),
      part_taps(ceil_div(shape.window.width().kernel, parts)),
      depth(parts * shape.inputs),
      height(form.rows + 1 - shape.window.height().kernel),
      width(form.columns + 1 - part_taps) {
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
  const int64_t ky = parts > 1 ? y : y * rows.stride + phase / columns.stride;
  const int64_t kx = parts > 1 ? x + phase * part_taps : x * columns.stride + phase % columns.stride;
  return ky < rows.kernel && kx < columns.kernel ? ky * columns.kernel + kx : -1;
}

namespace {

// How the tiles are batched, and what a worker's scratch memory holds.
class Batches {
 public:
  Batches(const Tiling& tiling, int threads)
      : tiles_(tiling.count()),
        positions_(tiling.form.positions()),
        channels_(round_up(tiling.depth, kColumnAlignment)),
        columns_(round_up(tiling.block_columns(0), kColumnAlignment)) {
    // Each batch reads all the weights, so it is as large as fits the second-level cache beside them.
    constexpr int64_t kCachedFloats = 96 << 10;
    const int64_t least = (tiling.paired ? 6 : 5) * kTileRows;
    const int64_t most =
        std::clamp(kCachedFloats / (positions_ * (channels_ + columns_)), least, Blocking::kMaxRows);
    count_ = ceil_div(tiles_, most);
    if (count_ > 1 ||
        (ceil_div(tiling.shape.outputs, tiling.block) % threads != 0 && tiles_ >= threads * kTileRows)) {
      count_ = std::min(round_up(count_, threads), tiles_);
    }
    if (tiling.paired)
      scaled_floats_ = paired_workspace_bytes(ceil_div(tiles_, count_), tiling.depth, 1) / sizeof(float);
  }

  int64_t count() const { return count_; }
  int64_t begin(int64_t batch) const { return tiles_ * batch / count_; }

  int64_t zero_floats() const { return channels_; }
  // The first cache line records which batch the worker has transformed.
  int64_t worker_floats() const {
    return kColumnAlignment + positions_ * (plane(channels_) + plane(columns_)) + scaled_floats_;
  }
  float* scaled_rows(float* scratch) const { return scratch + worker_floats() - scaled_floats_; }
  Planes inputs(float* scratch) const { return {scratch + kColumnAlignment, channels_, plane(channels_)}; }
  Planes products(float* scratch) const {
    return {inputs(scratch).data + positions_ * plane(channels_), columns_, plane(columns_)};
  }

 private:
  // An odd number of cache lines, so that the planes fall in different cache sets.
  int64_t plane(int64_t columns) const { return ceil_div(tiles_, count_) * columns | kColumnAlignment; }

  int64_t tiles_, positions_, channels_, columns_, count_;
  int64_t scaled_floats_ = 0;
};

// Multiplies at each position by the block that starts at output channel `first`.
void multiply(const Tiling& tiling, const float* packed, int64_t first, int64_t tiles, const Planes& inputs,
              const Planes& products, float* scaled_rows) {
  // With the columns of padding, so that the output transform can read whole vectors.
  const int64_t columns = round_up(tiling.block_columns(first), vector_lanes());
  Gemm product{.rows = tiles,
               .a = inputs.data,
               .a_stride = inputs.row_stride,
               .b = {packed + tiling.weights_at(first, 0), tiling.depth, columns},
               .c = products.data,
               .c_stride = products.row_stride};
  const float* notes = packed + tiling.notes_at(first, 0);
  const int64_t note_floats = tiling.note_floats(columns);
  for (int position = 0; position < tiling.form.positions(); ++position, notes += note_floats) {
    if (const BalancedWeights weights(product.b, notes); tiling.paired && weights.qualify()) {
      weights.multiply(product, {.factors = weights.factors()}, scaled_rows, sdk::Threads());
    } else {
      gemm_block(product, {0, tiles, 0, columns});
    }
    product.a += inputs.plane_stride;
    product.b.data += packed_floats(tiling.depth, columns);
    product.c += products.plane_stride;
  }
}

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
  const int64_t blocks = ceil_div(tiling.shape.outputs, tiling.block);
  threads.parallel_for(batches.count() * blocks, [&](int64_t task, int worker) {
    const int64_t batch = task / blocks;
    const int64_t first = task % blocks * tiling.block;
    const int64_t first_tile = batches.begin(batch);
    const int64_t tiles = batches.begin(batch + 1) - first_tile;
    float* const own = own_scratch(threads, scratch(worker), batches.worker_floats());
    const Planes inputs = batches.inputs(own);
    const Planes products = batches.products(own);
    if (std::exchange(*transformed(worker), batch) != batch) {
      transform_inputs(tiling, call.input, zeros, first_tile, tiles, inputs);
    }
    multiply(tiling, call.packed, first, tiles, inputs, products, batches.scaled_rows(own));
    transform_outputs(tiling, call, products, first_tile, tiles, first);
  });
}

class Winograd final : public ConvAlgorithm {
 public:
  Winograd(int form_index, bool paired)
      : form_index_(form_index),
        paired_(paired),
        name_(sdk::text(paired ? "paired " : "", "winograd ", kForms[form_index].rows, "x",
                        kForms[form_index].columns)) {}

  const char* name() const override { return name_.c_str(); }

  int64_t packed_floats(const ConvShape& shape) const override {
    const Tiling tiling(shape, form_index_, paired_);
    const int64_t rest = shape.outputs % tiling.block;
    return shape.outputs / tiling.block * tiling.block_floats(tiling.block) +
           (rest > 0 ? tiling.block_floats(rest) : 0);
  }

  int64_t filter_step(const ConvShape& /*shape*/) const override { return block_size(paired_); }

  void pack(const ConvShape& shape, const float* weights, float* packed,
            const sdk::Threads& threads) const override {
    const Tiling tiling(shape, form_index_, paired_);
    threads.parallel_for(ceil_div(shape.outputs, tiling.block), [&](int64_t block, int) {
      transform_weights(tiling, weights, block * tiling.block, packed);
    });
  }

  int64_t workspace_floats(const ConvShape& shape, int threads) const override {
    const Batches batches(Tiling(shape, form_index_, paired_), threads);
    return (shape.is_thin() ? Staging(shape, true).floats() : 0) + batches.zero_floats() +
           threads * batches.worker_floats();
  }

  void run(const ConvShape& shape, const ConvCall& call, const sdk::Threads& threads) const override {
    convolve(Tiling(shape, form_index_, paired_),
             shape.is_thin() ? Staging(shape, true).stage(call, threads) : call, threads);
  }

 private:
  int form_index_;
  bool paired_;
  std::string name_;
};

// Ten points and pairing round more, which only pays where arithmetic is the limit. Wider layers than this
// come where sequences and images are small, and wait for their weights.
bool is_slim(const Tiling& tiling) { return tiling.shape.outputs <= 256; }

// With fewer tiles a product waits for its weights, which two axes make far larger. With fewer channels it
// does not repay the scaling of its rows (Zen 4).
bool should_pair(const Tiling& tiling) {
  const int64_t outputs = tiling.shape.outputs;
  return tiling.count() >= (tiling.form.rows == 1 ? 24 : 128) && tiling.depth >= 96 && outputs >= 96 &&
         is_slim(tiling) && outputs % kColumnAlignment == 0 && pairing_pays();
}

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
  return along(tiling.form.rows, tiling.height) && along(tiling.form.columns, tiling.width) &&
         (tiling.form.columns < kMaxPoints || is_slim(tiling));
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
  const auto inputs = static_cast<double>(tiling.depth);
  const auto padded_inputs = static_cast<double>(round_up(tiling.depth, kColumnAlignment));
  const auto outputs = static_cast<double>(round_up(tiling.shape.outputs, kColumnAlignment));
  const double transforms = kInputTransform * padded_inputs + kOutputTransform * outputs;
  return tiling.form.positions() *
         (inputs * outputs * weight_time(tiling.count()) + static_cast<double>(tiling.count()) * transforms);
}

int64_t direct_weights(const ConvShape& shape) {
  return packed_floats(shape.window.taps() * shape.inputs, shape.outputs);
}

double direct_time(const ConvShape& shape) {
  return static_cast<double>(direct_weights(shape)) * weight_time(shape.output_pixels());
}

// Keeps the direct algorithm's weights behind Winograd's, and chooses on each run. A model of sequences may
// be fed a recording or a few frames, and those would only wait for the larger weights.
class WinogradOrDirect final : public ConvAlgorithm {
 public:
  WinogradOrDirect(int form_index, bool paired) : winograd_(form_index, paired), form_index_(form_index) {}

  static bool suits(const ConvShape& shape) {
    constexpr int64_t kMostWeights = 64 << 10;  // to keep twice
    return shape.window.rank == 1 && !shape.is_thin() && direct_weights(shape) <= kMostWeights;
  }

  const char* name() const override { return winograd_.name(); }

  int64_t packed_floats(const ConvShape& shape) const override {
    return winograd_.packed_floats(shape) + direct_convolution().packed_floats(shape);
  }

  void pack(const ConvShape& shape, const float* weights, float* packed,
            const sdk::Threads& threads) const override {
    winograd_.pack(shape, weights, packed, threads);
    direct_convolution().pack(shape, weights, packed + winograd_.packed_floats(shape), threads);
  }

  int64_t workspace_floats(const ConvShape& shape, int threads) const override {
    return (is_short(shape) ? direct_convolution() : winograd_).workspace_floats(shape, threads);
  }

  void run(const ConvShape& shape, const ConvCall& call, const sdk::Threads& threads) const override {
    if (!is_short(shape)) return winograd_.run(shape, call, threads);
    ConvCall direct = call;
    direct.packed += winograd_.packed_floats(shape);
    direct_convolution().run(shape, direct, threads);
  }

 private:
  bool is_short(const ConvShape& shape) const {
    return direct_time(shape) < winograd_time(Tiling(shape, form_index_, false));
  }

  Winograd winograd_;
  int form_index_;
};

template <class Algorithm>
const ConvAlgorithm* algorithm(int form_index, bool paired) {
  static const auto kAll = [] {
    std::vector<Algorithm> all;
    all.reserve(2 * kForms.size());
    for (int index = 0; index < 2 * std::ssize(kForms); ++index) all.emplace_back(index / 2, index % 2 == 1);
    return all;
  }();
  return &kAll[2 * form_index + (paired ? 1 : 0)];
}

}  // namespace
}  // namespace winograd

const ConvAlgorithm* winograd_convolution(const ConvShape& expected) {
  using namespace winograd;
  if (!is_eligible(expected)) return nullptr;

  // More points mean larger weights and more rounding, which a small gain does not pay for. On one axis,
  // both grow more slowly.
  const double margin = expected.window.rank == 1 ? 0.9 : 0.85;
  const auto find = WinogradOrDirect::suits(expected) ? algorithm<WinogradOrDirect> : algorithm<Winograd>;
  double best_time = direct_time(expected);
  const ConvAlgorithm* best = nullptr;
  for (size_t index = 0; index < kForms.size(); ++index) {
    const Tiling tiling(expected, static_cast<int>(index), false);
    if (!fits(tiling) || winograd_time(tiling) >= margin * best_time) continue;
    best_time = winograd_time(tiling);
    best = find(tiling.form_index, should_pair(tiling));
  }
  return best;
}

}  // namespace keel::cpu
