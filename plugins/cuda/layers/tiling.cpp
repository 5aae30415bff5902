// Which tiles a layer is cut into. No timing takes part, so a shape always gives the same sums.
#include <cmath>

#include "layers/tiles.hpp"

namespace keel::cuda {
namespace {

constexpr int kSharedBytes = 228 << 10, kReservedBytes = 1024;  // of a multiprocessor, and by each block

int stage_bytes(const Tiling::Form& form, bool exact) {
  return (form.rows + (exact ? 2 : 1) * form.columns) * TileParameters::kSliceBytes;
}

int room_for(int blocks) { return kSharedBytes / blocks - kReservedBytes; }

}  // namespace

Resources Tiling::resources(int index, bool exact) {
  const Form& form = kForms[index];
  const bool lends = form.streams() || (exact && form.rows == 128 && form.columns == 128);
  // As many as the sums leave registers for.
  constexpr int kResident[][5] = {{4, 4, 3, 3, 2}, {3, 3, 1, 1, 1}};
  return {.threads = lends ? 12 * kWarp : 2 * form.rows + kWarp,
          .resident_blocks = form.streams() ? 1 : kResident[exact ? 1 : 0][index],
          .shared_bytes = room_for(1),
          .waits_itself = true,
          .on_demand = form.streams()};
}

Tiling Tiling::of(const LayerShape& shape, bool exact, int index, int shares, int room) {
  const Form& form = kForms[index];
  const int stage = stage_bytes(form, exact);
  const int others = TileParameters::kSlackBytes + 8 * form.buffers * TileStreamParameters::kPatchBytes;
  const int fit = std::clamp((room - others) / stage, 2, TileParameters::kMostStages);
  if (form.streams()) return {index, 1, fit, fit * stage + others};
  const auto stages = static_cast<int>(std::min<int64_t>(fit, ceil_div(shape.slices(), shares)));
  const int sums = form.rows * (form.columns + TileParameters::kRowPadding) * int{sizeof(float)};
  return {index, shares, stages, std::max(stages * stage, sums) + others};
}

int Tiling::form_named(const std::string& name) {
  std::string known = "auto";
  if (name == known) return -1;
  for (int index = 0; index < std::ssize(kForms); ++index) {
    const Form& form = kForms[index];
    const char* kind = form.alternates ? "a" : (form.streams() ? "s" : "");
    const std::string own = text(form.rows, "x", form.columns, kind);
    if (name == own) return index;
    known += ", " + own;
  }
  fail("option 'tiles' is '", name, "', but must be one of ", known);
}

Tiling Tiling::choose(const LayerShape& shape, int64_t rows, const Limits& limits) {
  const auto [exact, may_stream, multiprocessors, wanted] = limits;
  const bool is_forced =
      wanted >= 0 && kForms[wanted].suits(exact) && (may_stream || !kForms[wanted].streams());
  if (is_forced && kForms[wanted].streams()) return of(shape, exact, wanted, 1, room_for(1));
  Tiling best{};
  double least = INFINITY;
  for (int index = 0; index < std::ssize(kForms); ++index) {
    const Form& form = kForms[index];
    if (is_forced ? index != wanted : form.streams()) continue;
    const int area = form.rows * form.columns;
    for (int shares = 1; shares <= 8 && shares <= shape.slices(); shares *= 2) {
      const double slice = std::max(stage_bytes(form, exact) / 50.0, area / 32.0 * (exact ? 3 : 1));
      const double block =
          double(ceil_div(shape.slices(), shares)) * slice + area / 8.0 + (shares > 1 ? 1200 : 0);
      const double cost = double(ceil_div(form.tiles(shape, rows) * shares, multiprocessors)) * block;
      if (cost >= least) continue;
      least = cost;
      best = of(shape, exact, index, shares, room_for(std::min(2, resources(index, exact).resident_blocks)));
    }
  }
  return best;
}

}  // namespace keel::cuda
