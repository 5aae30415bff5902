// Which tiles a layer is cut into. No timing takes part, so a shape always gives the same sums.
#include "layers/tiles.hpp"

namespace keel::cuda {
namespace {

constexpr int kSharedBytes = 228 << 10, kReservedBytes = 1024;  // of a multiprocessor, and by each block

int stage_bytes(Tiling::Form form, bool exact) {
  return (form.rows + (exact ? 2 : 1) * form.columns) * TileParameters::kSliceBytes;
}

int room_for(int blocks) { return kSharedBytes / blocks - kReservedBytes; }

}  // namespace

Resources Tiling::resources(int form, bool exact) {
  const auto [rows, columns] = kForms[form];
  const bool lends = exact && rows == 128 && columns == 128;
  // As many as the sums leave registers for.
  constexpr int kResident[][std::size(kForms)] = {{4, 4, 3, 3, 2}, {3, 3, 1, 1, 1}};
  return {.threads = 2 * rows + (lends ? 4 : 1) * kWarp,
          .resident_blocks = kResident[exact ? 1 : 0][form],
          .shared_bytes = room_for(1),
          .waits_itself = true};
}

Tiling Tiling::of(const LayerShape& shape, bool exact, int form, int shares, int room) {
  const auto [rows, columns] = kForms[form];
  const int64_t slices = ceil_div(shape.taps * shape.tap_slices(), shares);
  const int stage = stage_bytes(kForms[form], exact);
  const int fit = std::clamp((room - TileParameters::kSlackBytes) / stage, 2, TileParameters::kMostStages);
  const auto stages = static_cast<int>(std::min<int64_t>(fit, slices));
  const int sums = rows * (columns + TileParameters::kRowPadding) * int{sizeof(float)};
  return {form, shares, stages, std::max(stages * stage, sums) + TileParameters::kSlackBytes};
}

Tiling Tiling::choose(const LayerShape& shape, int64_t rows, bool exact, int multiprocessors) {
  const int64_t slices = shape.taps * shape.tap_slices();
  Tiling best{};
  double least = 0;
  for (int form = 0; form < std::ssize(kForms); ++form) {
    const auto [height, width] = kForms[form];
    const int64_t tiles = ceil_div(rows, height) * ceil_div(shape.width, width) * shape.parts;
    for (int shares = 1; shares <= 8 && shares <= slices; shares *= 2) {
      const double slice =
          std::max(stage_bytes(kForms[form], exact) / 50.0, height * width / 32.0 * (exact ? 3 : 1));
      const double block =
          double(ceil_div(slices, shares)) * slice + height * width / 8.0 + (shares > 1 ? 1200 : 0);
      const double cost = double(ceil_div(tiles * shares, multiprocessors)) * block;
      if (best.shares != 0 && cost >= least) continue;
      least = cost;
      best = of(shape, exact, form, shares, room_for(std::min(2, resources(form, exact).resident_blocks)));
    }
  }
  return best;
}

}  // namespace keel::cuda
