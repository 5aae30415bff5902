#include "conv/bands.hpp"

#include <cmath>

#include "conv/depthwise.hpp"
#include "conv/gather.hpp"
#include "conv/pooling.hpp"
#include "own_scratch.hpp"

namespace keel::cpu {
namespace {

// A band's rows take about a quarter of a second-level cache.
constexpr int64_t kBandFloats = 64 << 10;

// Rows [begin, end) of one image's output. The input is still the whole image.
ConvShape band_of(ConvShape shape, int64_t begin, int64_t end) {
  sdk::WindowAxis& height = shape.window.axes[1];
  shape.batch = 1;
  height.pad_begin -= begin * height.stride;
  height.output = end - begin;
  return shape;
}

// That many rows of a pointwise convolution, in its input as in its output.
ConvShape pointwise_rows(const ConvShape& shape, int64_t rows) {
  ConvShape band = band_of(shape, 0, rows);
  band.window.axes[1].input = rows;
  return band;
}

int64_t input_row_floats(const ConvShape& shape) { return shape.window.width().input * shape.inputs; }
int64_t output_row_floats(const ConvShape& shape) { return shape.window.width().output * shape.outputs; }

}  // namespace

// A worker that goes on to the next band already has the rows that the two share.
struct alignas(KEEL_ALIGNMENT) Bands::Progress {
  int64_t next_task = -1;
  int64_t expanded_rows = 0;
};

Bands::Bands(const Stages& stages, int threads) : stages_(stages), threads_(threads) {
  const sdk::WindowAxis& height = middle().window.height();
  const int64_t row_floats = height.stride * input_row_floats(middle()) + output_row_floats(middle());
  bands_ = ceil_div(height.output, std::max<int64_t>(kBandFloats / (row_floats + 1), 1));
  if (middle().batch % threads != 0) bands_ = std::min(round_up(bands_, threads), height.output);
  const int64_t rows = ceil_div(height.output, std::max<int64_t>(bands_, 1));

  int64_t workspace = 0;
  if (const auto& [algorithm, shape] = stages[kExpansion]; algorithm) {
    ring_ = std::max<int64_t>(std::min((rows - 1) * height.stride + height.extent(), height.input), 1);
    workspace = algorithm->workspace_floats(band_of(shape, 0, ring_), 1);
  }
  const auto& [projection, shape] = stages[kProjection];
  if (projection)
    workspace = std::max(workspace, projection->workspace_floats(pointwise_rows(shape, rows), 1));

  const auto floats = [](int64_t count, int64_t each) {
    return round_up(sdk::checked_product(sdk::Dims{count, each}), kColumnAlignment);
  };
  expanded_ = sizeof(Progress) / sizeof(float);
  filtered_ = expanded_ + floats(ring_, input_row_floats(middle()));
  stage_workspace_ = filtered_ + floats(projection ? rows : 0, output_row_floats(middle()));
  worker_floats_ = stage_workspace_ + round_up(workspace, kColumnAlignment);
}

void Bands::expand(ConvCall call, int64_t image, int64_t begin, int64_t end, float* scratch) const {
  const auto& [algorithm, shape] = stages_[kExpansion];
  const float* input = call.input + image * shape.window.input_size() * shape.inputs;
  const bool pointwise = is_pointwise(shape) && !shape.planar_input;
  call.workspace = scratch + stage_workspace_;
  while (begin < end && shape.window.width().output > 0) {
    const int64_t rows = std::min(end - begin, ring_ - begin % ring_);
    call.input = input + (pointwise ? begin * input_row_floats(shape) : 0);
    call.output = scratch + expanded_ + begin % ring_ * output_row_floats(shape);
    algorithm->run(pointwise ? pointwise_rows(shape, rows) : band_of(shape, begin, begin + rows), call,
                   sdk::Threads());
    begin += rows;
  }
}

void Bands::run_band(const Calls& calls, int64_t task, float* sums, Progress& progress,
                     float* scratch) const {
  const sdk::WindowAxis& height = middle().window.height();
  const int64_t image = task / bands_, band = task % bands_;
  const int64_t begin = ceil_div(height.output * band, bands_),
                end = ceil_div(height.output * (band + 1), bands_);
  const auto placed = [&](ConvCall call, const ConvShape& shape) {
    const int64_t offset = (image * height.output + begin) * output_row_floats(shape);
    call.output += offset;
    if (call.residual) call.residual += offset;
    return call;
  };

  const auto& [projection, projected] = stages_[kProjection];
  ConvCall filter = projection ? calls[kDepthwise] : placed(calls[kDepthwise], middle());
  if (projection) filter.output = scratch + filtered_;
  if (stages_[kExpansion].algorithm) {
    const int64_t ready = progress.next_task == task && band > 0 ? progress.expanded_rows : 0;
    progress = {task + 1, std::clamp<int64_t>(height.origin(end - 1) + height.extent(), 0, height.input)};
    expand(calls[kExpansion], image, std::max(ready, height.origin(begin)), progress.expanded_rows, scratch);
    filter.input = scratch + expanded_;
  } else {
    filter.input += image * height.input * input_row_floats(middle());
  }

  if (sums) std::fill_n(sums, channels(), 0.0F);
  const float share = static_cast<float>(bands_) / static_cast<float>(middle().window.output_size());
  convolve_depthwise(band_of(middle(), begin, end), filter, {ring_, sums, share});
  if (!projection) return;
  ConvCall project = placed(calls[kProjection], projected);
  project.input = filter.output;
  project.workspace = scratch + stage_workspace_;
  projection->run(pointwise_rows(projected, end - begin), project, sdk::Threads());
}

void Bands::run(const Calls& calls, float* mean, float* workspace, const sdk::Threads& threads) const {
  if (middle().output_pixels() == 0) {
    if (mean) std::fill_n(mean, middle().batch * channels(), NAN);
    return;
  }
  for (int worker = 0; worker < threads_; ++worker) new (workspace + worker * worker_floats_) Progress;
  // Each band has sums of its own, so that the result does not depend on which thread took it.
  float* sums = workspace + threads_ * worker_floats_;
  threads.parallel_for(tasks(), [&](int64_t task, int worker) {
    float* const planned = workspace + worker * worker_floats_;
    run_band(calls, task, mean ? sums + task * channels() : nullptr, *reinterpret_cast<Progress*>(planned),
             own_scratch(threads, planned, worker_floats_));
  });
  if (!mean) return;
  PoolShape over_bands{middle().batch, channels(), {.rank = 1}};
  over_bands.window.axes.back() = {.input = bands_, .kernel = bands_};
  pool_channels_last(Pooling::kAverage, over_bands, sums, mean, sdk::Threads());
}

}  // namespace keel::cpu
