#include "conv/winograd_tiles.hpp"

#include "simd/targets.hpp"
#include "simd/transpose.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "conv/winograd_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "conv/winograd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

using namespace winograd;

// Walks over tiles without dividing, and gives each one's image and first output pixel.
struct Place {
  // Under dilation, that many tiles interleave, and the next lot starts where they all end.
  struct Step {
    Step(int64_t index, int64_t size, int64_t dilation)
        : index(index), phase(index % dilation), first((index - phase) * size + phase) {}

    // False, and back at the start, after the last of `count`.
    bool advance(int64_t count, int64_t size, int64_t dilation) {
      ++first;
      if (++phase == dilation) {
        phase = 0;
        first += (size - 1) * dilation;
      }
      if (++index == count) index = phase = first = 0;
      return index != 0;
    }

    int64_t index, phase, first;
  };

  Place(const Tiling& tiling, int64_t tile)
      : image(tile / tiling.tiles_x / tiling.tiles_y),
        y(tile / tiling.tiles_x % tiling.tiles_y, tiling.height, tiling.shape.window.height().dilation),
        x(tile % tiling.tiles_x, tiling.width, tiling.shape.window.width().dilation) {}

  void advance(const Tiling& tiling) {
    if (x.advance(tiling.tiles_x, tiling.width, tiling.shape.window.width().dilation)) return;
    if (!y.advance(tiling.tiles_y, tiling.height, tiling.shape.window.height().dilation)) ++image;
  }

  // The input pixel `row` and `column` steps into the tile, or `padding`.
  const float* input(const ConvShape& shape, const float* data, int64_t row, int64_t column,
                     const float* padding) const {
    const sdk::WindowAxis& height = shape.window.height();
    const sdk::WindowAxis& width = shape.window.width();
    const int64_t at_y = y.first - height.pad_begin + row * height.dilation;
    const int64_t at_x = x.first - width.pad_begin + column * width.dilation;
    const bool inside = at_y >= 0 && at_y < height.input && at_x >= 0 && at_x < width.input;
    return inside ? data + ((image * height.input + at_y) * width.input + at_x) * shape.inputs : padding;
  }

  int64_t image;
  Step y, x;
};

// Where a vector of output channels starts in the packed matrix of its block, for one input channel.
int64_t panel_offset(const Tiling& tiling, int64_t first, int64_t column, int64_t channel) {
  const int64_t panel = column - column % panel_width();
  const int64_t width = std::min(panel_width(), round_up(tiling.block_columns(first) - panel, kLanes));
  return panel * tiling.depth + channel * width + column - panel;
}

template <int kRows, int kColumns>
HWY_FLATTEN void input_tile(const Tiling& tiling, const Place& place, const float* input, const float* zeros,
                            int64_t first_column, float* to, int64_t plane_stride) {
  const float* pixels[kRows][kColumns];
  for (int row = 0; row < kRows; ++row) {
    for (int column = 0; column < kColumns; ++column) {
      pixels[row][column] = place.input(tiling.shape, input, row, first_column + column, zeros);
    }
  }
  const int64_t channels = tiling.shape.inputs;
  for (int64_t c = 0; c < channels; c += kLanes) {
    Floats half[kColumns][kRows];
    for (int column = 0; column < kColumns; ++column) {
      Floats d[kRows];
      HWY_UNROLL(10)
      for (int row = 0; row < kRows; ++row) d[row] = load(pixels[row][column] + c, channels - c);
      transform_input(d, half[column]);
    }
    float* plane = to + c;
    for (int row = 0; row < kRows; ++row) {
      Floats d[kColumns];
      Floats v[kColumns];
      HWY_UNROLL(10)
      for (int column = 0; column < kColumns; ++column) d[column] = half[column][row];
      transform_input(d, v);
      HWY_UNROLL(10)
      for (int column = 0; column < kColumns; ++column, plane += plane_stride) store(v[column], plane);
    }
  }
}

// Writes a vector of channels to pixels of one tile, with the bias, the residual and a clip.
struct TileWriter {
  HWY_INLINE void operator()(int64_t row, int64_t column, Floats sum) const {
    if (column >= columns) return;
    const int64_t at = row * row_stride + column * column_stride;
    sum = hn::Add(sum, bias);
    if (residual) sum = hn::Add(sum, load(residual + at, lanes));
    store(clip(sum, low, high), output + at, lanes);
  }

  Floats bias, low, high;
  float* output;
  const float* residual;
  int64_t lanes, rows, columns, row_stride, column_stride;
};

// Recovers a vector of output channels' weights from the transformed ones.
class Recovery {
 public:
  Recovery(const Tiling& tiling, const float* packed, int64_t first, int64_t column)
      : tiling_(tiling), first_(first), column_(column) {
    for (int p = 0; p < tiling.form.positions(); ++p) {
      matrices_[p] = packed + tiling.weights_at(first, p);
      if (!tiling.paired) continue;
      const BalancedWeights weights({matrices_[p], tiling.depth, tiling.block_columns(first)},
                                    packed + tiling.notes_at(first, p));
      row_scales_[p] = weights.factors();
      column_scales_[p] = weights.column_scales();
    }
  }

  Floats weight(int ky, int kx, int64_t channel) const {
    const Form form = tiling_.form;
    const int64_t offset = panel_offset(tiling_, first_, column_, channel);
    Floats weight = splat(0);
    for (int y = 0, p = 0; y < form.rows; ++y) {
      Floats sum = splat(0);
      for (int x = 0; x < form.columns; ++x, ++p) {
        Floats transformed = load(matrices_[p] + offset);
        if (row_scales_[p]) transformed = hn::Mul(transformed, splat(row_scales_[p][channel]));
        if (column_scales_[p]) transformed = hn::Mul(transformed, load(column_scales_[p] + column_));
        sum = hn::MulAdd(transformed, splat(kRecovery[form.columns][kx][x]), sum);
      }
      weight = hn::MulAdd(sum, splat(kRecovery[form.rows][ky][y]), weight);
    }
    return weight;
  }

 private:
  const Tiling& tiling_;
  int64_t first_, column_;
  std::array<const float*, kMaxPoints * kMaxPoints> matrices_, row_scales_{}, column_scales_{};
};

// For a spoiled tile.
HWY_NOINLINE void convolve_directly(const Tiling& tiling, const ConvCall& call, const Place& place,
                                    int64_t first, int64_t column, const TileWriter& write) {
  const Recovery recovery(tiling, call.packed, first, column);
  const int64_t count = write.rows * write.columns, channels = tiling.shape.inputs;
  Floats sums[kMaxPoints * kMaxPoints];
  const float* pixels[kMaxPoints * kMaxPoints];
  std::fill_n(sums, count, splat(0));
  for (int ky = 0; ky < tiling.shape.window.height().kernel; ++ky) {
    for (int tap = 0; tap < tiling.shape.window.width().kernel; ++tap) {
      const int kx = static_cast<int>(tap % tiling.part_taps);
      const int64_t first_channel = tap / tiling.part_taps * channels;
      for (int64_t i = 0; i < count; ++i)
        pixels[i] =
            place.input(tiling.shape, call.input, i / write.columns + ky, i % write.columns + tap, nullptr);
      for (int64_t c = 0; c < channels; ++c) {
        if (tiling.original_tap(ky, kx, first_channel + c) < 0) continue;
        const Floats weight = recovery.weight(ky, kx, first_channel + c);
        for (int64_t i = 0; i < count; ++i) {
          if (pixels[i]) sums[i] = hn::MulAdd(splat(pixels[i][c]), weight, sums[i]);
        }
      }
    }
  }
  for (int64_t i = 0; i < count; ++i) write(i / write.columns, i % write.columns, sums[i]);
}

// Calls emit(row, column, sum) for the first `rows` rows of a tile's outputs.
template <int kRows, int kColumns, class Emit>
HWY_INLINE void transform_tile(const float* from, int64_t plane_stride, int64_t height, int64_t width,
                               int64_t rows, const Emit& emit) {
  Floats half[kRows][kColumns];
  for (int column = 0; column < kColumns; ++column) {
    Floats m[kRows];
    HWY_UNROLL(10)
    for (int row = 0; row < kRows; ++row) m[row] = load(from + (row * kColumns + column) * plane_stride);
    transform_output(m, height, [&](int row, Floats y) HWY_ATTR { half[row][column] = y; });
  }
  for (int64_t row = 0; row < rows; ++row) {
    transform_output(half[row], width, [&](int column, Floats y) HWY_ATTR { emit(row, column, y); });
  }
}

// Only a tile with products this large is checked for an outlier. Trained networks seldom reach it.
constexpr float kLargeProduct = 1 << 12;

// The transforms spread an infinity or a NaN over its whole tile, and so the rounding error of an outlier,
// such as a mask of -1e9. That shows in the pixels whose windows miss it, which are far smaller.
template <int kRows, int kColumns>
HWY_NOINLINE bool is_spoiled(const Tiling& tiling, const float* from, int64_t plane_stride, Floats size,
                             int64_t rows, int64_t columns) {
  constexpr float kMostContrast = 1 << 9;
  if (!hn::AllTrue(kFloats, hn::IsFinite(size))) return true;
  float least = std::numeric_limits<float>::infinity();
  transform_tile<kRows, kColumns>(from, plane_stride, tiling.height, tiling.width, rows,
                                  [&](int64_t, int64_t column, Floats y) HWY_ATTR {
                                    if (column < columns)
                                      least = std::min(least, hn::ReduceMax(kFloats, hn::Abs(y)));
                                  });
  return least < hn::ReduceMax(kFloats, size) / kMostContrast;
}

template <int kRows, int kColumns>
HWY_FLATTEN void output_tile(const Tiling& tiling, const ConvCall& call, const Place& place,
                             const float* from, int64_t plane_stride, int64_t first) {
  const sdk::WindowAxis& height = tiling.shape.window.height();
  const sdk::WindowAxis& width = tiling.shape.window.width();
  if (place.y.first >= height.output || place.x.first >= width.output) return;
  const auto inside = [](const sdk::WindowAxis& axis, int64_t from, int64_t size) {
    return from + size * axis.dilation <= axis.output ? size : ceil_div(axis.output - from, axis.dilation);
  };
  const int64_t channels = tiling.shape.outputs;
  const int64_t start =
      ((place.image * height.output + place.y.first) * width.output + place.x.first) * channels + first;
  const bool clips = call.activation.kind == Activation::kClip;
  const int64_t tile_height = tiling.height;
  const int64_t tile_width = tiling.width;
  TileWriter write{.low = splat(clips ? call.activation.alpha : -std::numeric_limits<float>::infinity()),
                   .high = splat(clips ? call.activation.beta : std::numeric_limits<float>::infinity()),
                   .rows = inside(height, place.y.first, tile_height),
                   .columns = inside(width, place.x.first, tile_width),
                   .row_stride = height.dilation * width.output * channels,
                   .column_stride = width.dilation * channels};

  const int64_t columns = tiling.block_columns(first);
  for (int64_t c = 0; c < columns; c += kLanes) {
    write.lanes = columns - c;
    write.bias = call.bias ? load(call.bias + first + c, write.lanes) : splat(0);
    write.output = call.output + start + c;
    write.residual = call.residual ? call.residual + start + c : nullptr;
    const auto at = [&](int row, int column)
                        HWY_ATTR { return load(from + (row * kColumns + column) * plane_stride + c); };
    // Between them, the four corners depend on every input of the tile.
    const Floats size = hn::Abs(hn::Add(hn::Add(at(0, 0), at(0, kColumns - 1)),
                                        hn::Add(at(kRows - 1, 0), at(kRows - 1, kColumns - 1))));
    if (HWY_UNLIKELY(!hn::AllTrue(kFloats, hn::Lt(size, splat(kLargeProduct)))) &&
        is_spoiled<kRows, kColumns>(tiling, from + c, plane_stride, size, write.rows, write.columns)) {
      convolve_directly(tiling, call, place, first, c, TileWriter(write));
    } else {
      transform_tile<kRows, kColumns>(from + c, plane_stride, tile_height, tile_width, write.rows, write);
    }
  }
  if (clips || call.activation.kind == Activation::kNone) return;
  for (int64_t row = 0; row < write.rows; ++row) {
    float* output = call.output + start + row * write.row_stride;
    activate(call.activation, output, output, columns, write.columns, write.column_stride);
  }
}

template <size_t... kIndex>
constexpr auto make_stages(std::index_sequence<kIndex...>) {
  return std::array{std::pair{&input_tile<kForms[kIndex].rows, kForms[kIndex].columns>,
                              &output_tile<kForms[kIndex].rows, kForms[kIndex].columns>}...};
}

constexpr auto kStages = make_stages(std::make_index_sequence<kForms.size()>());

}  // namespace

// For the group that starts `column` channels into the block at `first`.
void winograd_weights(const Tiling& tiling, const float* weights, int64_t first, int64_t column,
                      float* packed) {
  const Form form = tiling.form;
  const int rows = static_cast<int>(tiling.shape.window.height().kernel);
  const int columns = static_cast<int>(tiling.part_taps);
  const Matrix along_y = filter_matrix(form.rows, rows);
  const Matrix along_x = filter_matrix(form.columns, columns);
  const int64_t taps = tiling.original.window.taps();
  const int64_t depth = tiling.original.inputs * taps;
  const int64_t outputs = std::min(kGroup, tiling.block_columns(first) - column);
  const int64_t plane_stride = packed_floats(tiling.depth, tiling.block_columns(first));
  float* const matrices = packed + tiling.weights_at(first, 0);
  // The last row stays zero, for the taps that folding or cutting has made up.
  float by_tap[kMaxTaps + 1][kGroup] = {};
  for (int64_t c = 0; c < tiling.depth; ++c) {
    transpose_floats(weights + (first + column) * depth + c % tiling.original.inputs * taps, depth, outputs,
                     taps, by_tap[0], kGroup);
    const float* tap_at[kMaxPoints][kMaxPoints];
    for (int y = 0; y < rows; ++y) {
      for (int x = 0; x < columns; ++x) {
        const int64_t tap = tiling.original_tap(y, x, c);
        tap_at[x][y] = by_tap[tap < 0 ? kMaxTaps : tap];
      }
    }
    for (int64_t output = 0; output < outputs; output += kLanes) {
      float* to = matrices + panel_offset(tiling, first, column + output, c);
      for (int p = 0; p < form.rows; ++p) {
        Floats half[kMaxPoints];
        for (int x = 0; x < columns; ++x) {
          Floats sum = splat(0);
          for (int y = 0; y < rows; ++y)
            sum = hn::MulAdd(load(tap_at[x][y] + output), splat(along_y[p][y]), sum);
          half[x] = sum;
        }
        for (int q = 0; q < form.columns; ++q, to += plane_stride) {
          Floats sum = splat(0);
          for (int x = 0; x < columns; ++x) sum = hn::MulAdd(half[x], splat(along_x[q][x]), sum);
          store(sum, to);
        }
      }
    }
  }
}

void winograd_inputs(const Tiling& tiling, const float* input, const float* zeros, int64_t first_tile,
                     int64_t tiles, const Planes& to) {
  Place place(tiling, first_tile);
  for (int64_t i = 0; i < tiles; ++i, place.advance(tiling)) {
    for (int64_t part = 0; part < tiling.parts; ++part) {
      kStages[tiling.form_index].first(tiling, place, input, zeros, part * tiling.part_taps,
                                       to.data + i * to.row_stride + part * tiling.shape.inputs,
                                       to.plane_stride);
    }
  }
}

void winograd_outputs(const Tiling& tiling, const ConvCall& call, const Planes& from, int64_t first_tile,
                      int64_t tiles, int64_t first) {
  Place place(tiling, first_tile);
  for (int64_t i = 0; i < tiles; ++i, place.advance(tiling)) {
    kStages[tiling.form_index].second(tiling, call, place, from.data + i * from.row_stride, from.plane_stride,
                                      first);
  }
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(winograd_weights);
HWY_EXPORT(winograd_inputs);
HWY_EXPORT(winograd_outputs);

void winograd::transform_weights(const Tiling& tiling, const float* weights, int64_t first, float* packed) {
  const int64_t columns = tiling.block_columns(first);
  for (int64_t column = 0; column < columns; column += kGroup)
    HWY_DYNAMIC_DISPATCH(winograd_weights)(tiling, weights, first, column, packed);
  for (int position = 0; tiling.paired && position < tiling.form.positions(); ++position) {
    float* matrix = packed + tiling.weights_at(first, position);
    float* notes = packed + tiling.notes_at(first, position);
    BalancedWeights::balance_columns(matrix, tiling.depth, 0, columns, notes);
    BalancedWeights::finish(matrix, tiling.depth, columns, notes);
  }
}

void winograd::transform_inputs(const Tiling& tiling, const float* input, const float* zeros,
                                int64_t first_tile, int64_t tiles, const Planes& to) {
  HWY_DYNAMIC_DISPATCH(winograd_inputs)(tiling, input, zeros, first_tile, tiles, to);
}

void winograd::transform_outputs(const Tiling& tiling, const ConvCall& call, const Planes& from,
                                 int64_t first_tile, int64_t tiles, int64_t first) {
  HWY_DYNAMIC_DISPATCH(winograd_outputs)(tiling, call, from, first_tile, tiles, first);
}

}  // namespace keel::cpu
#endif
