// float32 maxima and averages, one channel at a time.
#include <cmath>
#include <keel/sdk/rules/pooling.hpp>

#include "planar/kernels.hpp"
#include "planar/patches.hpp"
#include "planar/taps.hpp"
#include "reduction/fold.hpp"

namespace keel::cpu {
namespace {

constexpr int64_t kFloatsPerTask = 8192;

PoolShape state_output(const PoolRule& rule, Shapes& shapes) {
  const Ints dims = shapes.input(0).dims();
  require(dims.size() >= 2, "the input must have a batch axis and a channel axis");
  const PoolShape shape{dims[0], dims[1], rule.window(dims.subspan(2))};
  Dims output = dims.first(2);
  output.append(rule.output_dims(shape.window, dims.size() - 2));
  checked_product(output);
  shapes.output(0).set(output);
  return shape;
}

class GlobalPool {
 public:
  explicit GlobalPool(const Node& node)
      : rule_(node), loops_(find_vector_fold(rule_.kind == Pooling::kMax ? Fold::kMax : Fold::kSum, true)) {}

  PoolShape prepare(Shapes& shapes) const { return state_output(rule_, shapes); }

  void run(const PoolShape& shape, Frame& frame) const {
    const int64_t pixels = shape.window.input_size();
    const bool is_max = rule_.kind == Pooling::kMax;
    frame.threads().parallel_ranges(
        shape.batch * shape.channels, 4 * kFloatsPerTask / (pixels + 1), [&](int64_t begin, int64_t end) {
          for (; begin < end; begin += kMostTotals) {
            const int64_t count = std::min(end - begin, kMostTotals);
            double totals[kMostTotals];
            std::fill_n(totals, count, is_max ? -INFINITY : 0);
            if (pixels > 0)
              loops_.fold({frame.input(0).data<float>() + begin * pixels, count, pixels, pixels, totals});
            store_totals(totals, is_max ? 1 : 1 / static_cast<double>(pixels),
                         frame.output(0).data<float>() + begin, count);
          }
        });
  }

 private:
  PoolRule rule_;
  FoldLoops loops_;
};

class SlidingPool {
 public:
  explicit SlidingPool(const Node& node) : rule_(node) {}

  struct Plan {
    Patches patches;
    int64_t channels;  // of the whole batch
    int64_t floats;    // of workspace for each thread: results, divisors, pooled rows and a patch
    // If rows are pooled first, and then columns: the offsets of a column's taps.
    std::span<int64_t> column;
  };

  Plan prepare(Shapes& shapes) const {
    const PoolShape shape = state_output(rule_, shapes);
    if (shape.batch * shape.channels * shape.window.output_size() == 0) return {};
    Plan plan{{shapes, shape.window, 1}, shape.batch * shape.channels};
    const int64_t height = shape.window.height().kernel, width = shape.window.width().kernel;
    if (plan.patches.is_separable() && height * width > 2 * (height + width)) {
      plan.column = shapes.allocate<int64_t>(height);
      for (int64_t y = 0; y < height; ++y) plan.column[y] = plan.patches.offsets()[y * width];
    }
    plan.floats = 3 * plan.patches.plane_floats() + plan.patches.patch_floats();
    shapes.add_workspace(shapes.thread_count() * plan.floats * sizeof(float));
    return plan;
  }

  void run(const Plan& plan, Frame& frame) const {
    const Patches& patches = plan.patches;
    const Window& window = patches.window();
    const bool is_max = rule_.kind == Pooling::kMax;
    // A task pools one box of several channels, which share its divisors.
    const int64_t step = ceil_div(2 * kFloatsPerTask, patches.patch_floats());
    const int64_t boxes = patches.box_count();
    frame.threads().parallel_for(ceil_div(plan.channels, step) * boxes, [&](int64_t task, int worker) {
      float* const results = frame.workspace<float>() + worker * plan.floats;
      float* const divisors = results + patches.plane_floats();
      float* const rows = divisors + patches.plane_floats();
      float* const patch = rows + patches.plane_floats();
      const Patches::Box box = patches.box(task % boxes);
      const PatchTaps taps{patch, patches.offsets(), patches.places(box)};
      if (!is_max) count_taps(patches, box, divisors);
      const int64_t first = task / boxes * step;
      for (int64_t channel = first; channel < std::min(first + step, plan.channels); ++channel) {
        patches.fill(box, frame.input(0).data<float>() + channel * window.input_size(),
                     is_max ? -INFINITY : 0, patch);
        if (!plan.column.empty()) {
          pool_taps({patch, taps.offsets.first(window.width().kernel), taps.places + plan.column.back()},
                    is_max, nullptr, rows);
        }
        pool_taps(plan.column.empty() ? taps : PatchTaps{rows, plan.column, taps.places}, is_max, divisors,
                  results);
        patches.write(box, results, frame.output(0).data<float>() + channel * window.output_size());
      }
    });
  }

 private:
  void count_taps(const Patches& patches, const Patches::Box& box, float* counts) const {
    const auto taps = [&](const WindowAxis& axis, int64_t position) {
      const bool padded = rule_.kind == Pooling::kAverageWithPadding;
      return static_cast<float>(
          (padded ? axis.taps_on_padded(position) : axis.taps_on_input(position)).size());
    };
    const Window& window = patches.window();
    for (int64_t c = 0; c < box.columns; ++c) counts[c] = taps(window.width(), box.column + c);
    // The first row is scaled last, since the others are made from it.
    for (int64_t r = box.rows; r-- > 0;) {
      const float lines = taps(window.depth(), box.slice) * taps(window.height(), box.row + r);
      for (int64_t c = 0; c < box.columns; ++c) counts[r * patches.pitch() + c] = counts[c] * lines;
    }
  }

  PoolRule rule_;
};

}  // namespace

bool has_many_small_planes(Ints dims) {
  constexpr int64_t kMany = 16;
  constexpr double kSmall = 200;
  double pixels = 1;
  for (size_t axis = 2; axis < dims.size(); ++axis)
    pixels *= dims[axis] < 0 ? kSmall : static_cast<double>(dims[axis]);
  return dims.size() > 2 && dims[1] >= kMany && pixels < kSmall;
}

bool create_planar_pooling(Setup& node) {
  // A large window leaves few pixels for the lanes, and a long sum needs care.
  constexpr int64_t kMostTaps = 256;
  if (PoolRule(node).is_global()) {
    node.create<GlobalPool>(node);
    return true;
  }
  double taps = 1;
  for (const int64_t size : node.get_ints("kernel_shape")) taps *= static_cast<double>(size);
  if (taps > kMostTaps || has_many_small_planes(node.output(0).dims())) return false;
  node.create<SlidingPool>(node);
  return true;
}

}  // namespace keel::cpu
