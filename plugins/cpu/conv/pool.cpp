// MaxPool, AveragePool, LpPool and their global forms. float32 maxima and averages have vector kernels; the
// other types and ranks, norms and indices share one plain loop.
#include <cmath>

#include "conv/any_rank.hpp"
#include "conv/kernels.hpp"
#include "conv/pooling.hpp"
#include "planar/kernels.hpp"

namespace keel::cpu {
namespace {

class ChannelsLastPool {
 public:
  explicit ChannelsLastPool(const Node& node) : rule_(node) {}

  PoolShape prepare(Shapes& shapes) const { return rule_.prepare_channels_last(shapes); }

  void run(const PoolShape& shape, Frame& frame) const {
    pool_channels_last(rule_.kind, shape, frame.input(0).data<float>(), frame.output(0).data<float>(),
                       frame.threads());
  }

 private:
  PoolRule rule_;
};

// Each channel of each image is pooled on its own.
class PlainPool {
 public:
  explicit PlainPool(const Node& node)
      : rule_(node), window_(node), column_major_(node.get_int("storage_order", 0) != 0) {}

  AnyWindow prepare(Shapes& shapes) const {
    const Ints dims = shapes.input(0).dims();
    require(dims.size() >= 2, "the input must have a batch axis and a channel axis");
    if (rule_.is_global()) {
      Dims output = dims.first(2);
      output.append(Dims::filled(dims.size() - 2, 1));
      shapes.output(0).set(output);
      const std::span whole = shapes.allocate<WindowAxis>(1);
      whole[0] = rule_.window(dims.subspan(2)).width();
      return AnyWindow(whole);
    }
    const AnyWindow window = AnyWindow::slide(shapes, window_, dims.subspan(2));
    for (const size_t output : {0, 1}) shapes.output(output).set(window.output_dims(dims[0], dims[1]));
    return window;
  }

  void run(const AnyWindow& window, Frame& frame) const {
    constexpr int64_t kWorkPerTask = 4096;
    const Tensor x = frame.input(0);
    const int64_t count = x.dim(0) * x.dim(1) * window.output_size();
    frame.threads().parallel_ranges(
        count, kWorkPerTask / (window.taps() + 1), [&](int64_t begin, int64_t end) {
          dispatch<float, double, int8_t, uint8_t>(x.dtype(), [&]<class T>(T) {
            const int64_t width = window.axes().back().output;
            for (int64_t run = 0; begin < end; begin += run) {
              run = std::min({end - begin, width - begin % width, kRun});
              rule_.kind == Pooling::kMax ? find_maxima<T>(window, begin, run, frame)
                                          : add_up<T>(window, begin, run, frame);
            }
          });
        });
  }

 private:
  // Neighbours in a row of the output, which share the walk over the other axes.
  static constexpr int64_t kRun = 256;

  // Calls visit(i, input pixel) for the taps of output `first + i`, in order, for each i below `count`.
  template <class Visit>
  static void for_each_tap(const AnyWindow& window, int64_t first, int64_t count, const Visit& visit) {
    const WindowAxis width = window.axes().back();
    const auto visit_line = [&](int64_t /*tap*/, int64_t line) {
      for (int64_t i = 0, x = first % width.output; i < count; ++i, ++x) {
        const auto [begin, end] = width.taps_on_input(x);
        for (int64_t k = begin; k < end; ++k)
          visit(i, line * width.input + width.origin(x) + k * width.dilation);
      }
    };
    if (window.axes().size() == 1) return visit_line(0, first / width.output);
    AnyWindow(window.axes().first(window.axes().size() - 1)).for_each_tap(first / width.output, visit_line);
  }

  // An index is that of the first maximum, or of the first NaN.
  template <class T>
  void find_maxima(const AnyWindow& window, int64_t first, int64_t count, const Frame& frame) const {
    using Limits = std::numeric_limits<T>;
    constexpr auto kLeast = static_cast<T>(Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
    const T* x = frame.input(0).data<T>();
    int64_t best[kRun];
    std::fill_n(best, count, -1);
    for_each_tap(window, first, count, [&](int64_t i, int64_t pixel) {
      const int64_t held = best[i] < 0 ? pixel : best[i];
      // Arithmetic, because a branch on the data would be mispredicted.
      best[i] = held + (pixel - held) * (!(x[pixel] <= x[held]) & !std::isnan(x[held]));
    });
    T* y = frame.output(0).data<T>();
    auto* indices = frame.output(1).data<int64_t>();
    for (int64_t i = 0; i < count; ++i) {
      if (y) y[first + i] = best[i] < 0 ? kLeast : x[best[i]];
      if (indices)
        indices[first + i] = column_major_ && best[i] >= 0 ? column_major(window, best[i]) : best[i];
    }
  }

  template <class T>
  void add_up(const AnyWindow& window, int64_t first, int64_t count, const Frame& frame) const {
    const T* x = frame.input(0).data<T>();
    double sums[kRun], taps[kRun];
    std::fill_n(sums, count, 0);
    std::fill_n(taps, count, 0);
    for_each_tap(window, first, count, [&](int64_t i, int64_t pixel) {
      sums[i] += rule_.kind == Pooling::kLp ? power(std::abs(static_cast<double>(x[pixel]))) : x[pixel];
      ++taps[i];
    });
    for (int64_t i = 0; i < count; ++i) {
      if (rule_.kind == Pooling::kAverageWithPadding)
        taps[i] = static_cast<double>(window.padded_taps(first + i));
      frame.output(0).data<T>()[first + i] =
          static_cast<T>(rule_.kind == Pooling::kLp ? root(sums[i]) : sums[i] / taps[i]);
    }
  }

  double root(double x) const { return rule_.p == 2 ? std::sqrt(x) : std::pow(x, 1 / rule_.p); }
  double power(double x) const { return rule_.p == 2 ? x * x : rule_.p == 1 ? x : std::pow(x, rule_.p); }

  // Reverses the order of the spatial axes in an index.
  static int64_t column_major(const AnyWindow& window, int64_t index) {
    int64_t reversed = 0;
    for (auto axis = window.axes().rbegin(); axis != window.axes().rend(); ++axis) {
      reversed = reversed * axis->input + index % axis->input;
      index /= axis->input;
    }
    return index * window.input_size() + reversed;
  }

  PoolRule rule_;
  WindowRule window_;
  bool column_major_;
};

void check(const Node& node) { [[maybe_unused]] const PoolRule rule(node); }

void create(Setup& node) {
  if (node.input(0).dtype() == DType::kFloat32 && PoolRule::suits_channels_last(node.builder(), node)) {
    if (!create_planar_pooling(node)) create_lone_pooling(node, kChannelsLast);
  } else {
    node.create<PlainPool>(node);
  }
}

const Registration kMaxPool({"MaxPool", kFloats | DTypes{DType::kInt8, DType::kUint8}}, create, check);
const Registration kAveragePool({"AveragePool", kFloats}, create, check);
const Registration kLpPool({"LpPool", kFloats}, create, check);
const Registration kGlobalMaxPool({"GlobalMaxPool", kFloats}, create);
const Registration kGlobalAveragePool({"GlobalAveragePool", kFloats}, create);
const Registration kGlobalLpPool({"GlobalLpPool", kFloats}, create);

}  // namespace

void create_pooling(Setup& setup) { setup.create<ChannelsLastPool>(setup); }

}  // namespace keel::cpu
