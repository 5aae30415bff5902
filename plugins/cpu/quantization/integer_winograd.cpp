#include "quantization/integer_winograd.hpp"

#include <cstring>
#include <vector>

#include "own_scratch.hpp"

namespace keel::cpu {
namespace {

using namespace sdk;

constexpr int64_t kTaps = 9;
constexpr int64_t kSide = WinogradBand::kSide;

// One weight of two channels, for each filter of a strip.
using Pairs = std::array<int16_t, 2 * kStripColumns>;

// The filters' matrix. Its rows are Lavin and Gray's times 24, -6, -6, 24, 24 and 6.
void transform(const Pairs* taps, int64_t from_step, Pairs* points, int64_t to_step) {
  const Pairs a = taps[0], b = taps[from_step], c = taps[2 * from_step];
  Pairs rows[WinogradBand::kReach];
  for (size_t i = 0; i < a.size(); ++i) {
    rows[0][i] = static_cast<int16_t>(6 * a[i]);
    rows[1][i] = static_cast<int16_t>(a[i] + b[i] + c[i]);
    rows[2][i] = static_cast<int16_t>(a[i] - b[i] + c[i]);
    rows[3][i] = static_cast<int16_t>(a[i] + 2 * b[i] + 4 * c[i]);
    rows[4][i] = static_cast<int16_t>(a[i] - 2 * b[i] + 4 * c[i]);
    rows[5][i] = static_cast<int16_t>(6 * c[i]);
  }
  for (int64_t i = 0; i < WinogradBand::kReach; ++i) points[i * to_step] = rows[i];
}

// Takes one filter's codes and its centring for each of `zeros`. Returns whether their results fit in 26
// bits.
bool transform_strip(const uint8_t* codes, std::span<const int> zeros, uint8_t shift, int64_t inputs,
                     Pairs* to) {
  constexpr int64_t kStrips = kPanelColumns / kStripColumns, kReach = WinogradBand::kReach;
  const int64_t pairs = ceil_div(inputs, 2);
  std::array<int64_t, kStripColumns> norms{};
  for (int64_t pair = 0; pair < pairs; ++pair) {
    Pairs taps[kTaps]{}, half[kReach * 3];
    for (size_t column = 0; column < zeros.size(); ++column) {
      for (int64_t i = 0; i < std::min<int64_t>(2, inputs - 2 * pair); ++i) {
        const uint8_t* from = codes + (column * inputs + 2 * pair + i) * kTaps;
        for (int64_t tap = 0; tap < kTaps; ++tap) {
          const int weight = (from[tap] ^ shift) - zeros[column];
          taps[tap][2 * column + i] = static_cast<int16_t>(weight);
          norms[column] += std::abs(weight);
        }
      }
    }
    for (int64_t j = 0; j < 3; ++j) transform(taps + j, 3, half + j, 3);
    for (int64_t i = 0; i < kReach; ++i) {
      transform(half + 3 * i, 1, to + (i * kReach * pairs + pair) * kStrips, pairs * kStrips);
    }
  }
  return std::ranges::max(norms) * 255 < 1 << 25;
}

}  // namespace

bool IntegerWinograd::suits(const Node& node, Ints weights) {
  const auto are_ones = [&](const char* name) {
    return std::ranges::all_of(node.get_ints(name), [](int64_t value) { return value == 1; });
  };
  // With VNNI, larger weights take longer to fetch than the direct product takes.
  const int64_t most = multiplies_bytes() ? 128 * 128 : 256 * 256;
  return weights.size() == 4 && weights[2] == 3 && weights[3] == 3 && node.get_int("group", 1) == 1 &&
         are_ones("strides") && are_ones("dilations") && weights[0] >= 48 && weights[1] >= 32 &&
         weights[0] * weights[1] <= most;
}

IntegerWinograd::IntegerWinograd(const Setup& node, const WeightReader& weights, Each<uint8_t> zeros)
    : inputs_(weights.dims()[1]), outputs_(weights.dims()[0]) {
  const int64_t panels = ceil_div(outputs_, kPanelColumns), panel_bytes = WinogradBand::panel_bytes(inputs_);
  filters_ = std::make_shared<Transformed>();
  filters_->memory = node.reserve(panels * panel_bytes);
  const uint8_t shift = weights.dtype() == DType::kInt8 ? 128 : 0;
  std::vector<int> centres(outputs_);
  for (int64_t i = 0; i < outputs_; ++i) centres[i] = zeros[i] ^ shift;
  const auto task = [=, filters = filters_, inputs = inputs_](int64_t panel, void* scratch) {
    auto* to = reinterpret_cast<Pairs*>(filters->memory.data<char>() + panel * panel_bytes);
    for (int64_t column = 0; column < kPanelColumns; column += kStripColumns, ++to) {
      const int64_t first = std::min(panel * kPanelColumns + column, std::ssize(centres));
      const int64_t count = std::min(kStripColumns, std::ssize(centres) - first);
      if (count > 0) weights.read(first * inputs * kTaps, scratch, count * inputs * kTaps);
      if (!transform_strip(static_cast<uint8_t*>(scratch), std::span(centres).subspan(first, count), shift,
                           inputs, to)) {
        filters->is_exact = false;
      }
    }
  };
  weights.schedule({panels, static_cast<size_t>(panels * panel_bytes),
                    static_cast<size_t>(kStripColumns * inputs_ * kTaps), task});
}

std::optional<IntegerWinograd::Plan> IntegerWinograd::prepare(Shapes& shapes, Tensor x,
                                                              std::span<const WindowAxis> axes) const {
  const std::span tiled = shapes.allocate<WindowAxis>(2);
  for (size_t i = 0; i < 2; ++i) {
    tiled[i] = {axes[i].input,    ceil_div(axes[i].output, kSide), WinogradBand::kReach, kSide, 1,
                axes[i].pad_begin};
  }
  const int64_t tiles = x.dim(0) * tiled[0].output * tiled[1].output;
  const int64_t panels = ceil_div(outputs_, kPanelColumns), threads = shapes.thread_count();
  // Of the multiplications in whole tiles and panels, this share must be wanted. VNNI does 16 bits at half
  // speed.
  const double wanted = static_cast<double>(x.dim(0) * axes[0].output * axes[1].output) * outputs_ /
                        (static_cast<double>(tiles) * kSide * kSide * panels * kPanelColumns);
  constexpr int64_t kFewestTiles = 8;  // for a task to reuse the weights that it fetches
  if (!filters_->is_exact || wanted < (multiplies_bytes() ? 0.7 : 0.4) || tiles < kFewestTiles ||
      tiles * panels < kFewestTiles * threads) {
    return std::nullopt;
  }
  int64_t bands = ceil_div(tiles, WinogradBand::kMostTiles);
  while (bands * panels % threads != 0 && tiles / (bands + 1) >= kFewestTiles) ++bands;
  const size_t bytes = WinogradBand::scratch_bytes(inputs_, ceil_div(tiles, bands));
  return Plan{PaddedImage(shapes, x, tiled, true),   axes[0].output, axes[1].output, tiles, bands,
              shapes.add_workspace(threads * bytes), bytes};
}

void IntegerWinograd::run(const Plan& plan, Tensor x, uint8_t zero, const IntegerOutput& output,
                          const Frame& frame) const {
  const uint8_t* image = plan.image.stage(x, zero, frame);
  const int64_t panels = ceil_div(outputs_, kPanelColumns);
  const int64_t across = ceil_div(plan.width, kSide), down = ceil_div(plan.height, kSide);
  // A thread keeps to one panel if it can, since a band's weights outweigh its pixels.
  frame.threads().parallel_for(panels * plan.bands, [&](int64_t task, int worker) {
    const int64_t panel = task / plan.bands, band = task % plan.bands;
    const int64_t first = band * plan.tiles / plan.bands,
                  count = (band + 1) * plan.tiles / plan.bands - first;
    int64_t offsets[WinogradBand::kMostTiles];
    plan.image.window_offsets(first, std::span(offsets, count));
    WinogradBand::Tile tiles[WinogradBand::kMostTiles];
    for (int64_t i = 0; i < count; ++i) {
      const int64_t line = (first + i) / across, row = line % down * kSide,
                    column = (first + i) % across * kSide;
      tiles[i] = {image + offsets[i], (line / down * plan.height + row) * plan.width + column,
                  std::min(kSide, plan.height - row), std::min(kSide, plan.width - column)};
    }
    convolve_band({.tiles = std::span(tiles, count),
                   .inputs = inputs_,
                   .line_bytes = plan.image.tap_offset(WinogradBand::kReach),
                   .zero = static_cast<uint8_t>(zero ^ (x.dtype() == DType::kInt8 ? 128 : 0)),
                   .panel = filters_->memory.data<int8_t>() + panel * WinogradBand::panel_bytes(inputs_),
                   .column = panel * kPanelColumns,
                   .columns = std::min(kPanelColumns, outputs_ - panel * kPanelColumns),
                   .width = plan.width,
                   .scratch = own_scratch(
                       frame.threads(), frame.workspace<uint8_t>(plan.scratch + worker * plan.scratch_bytes),
                       plan.scratch_bytes)},
                  output);
  });
}

}  // namespace keel::cpu
