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
            T* y = frame.output(0).data<T>();
            auto* indices = frame.output(1).data<int64_t>();
            for (int64_t i = begin; i < end; ++i) {
              int64_t index = -1;
              const T value = pool(window, i, x.data<T>(), index);
              if (y) y[i] = value;
              if (indices) indices[i] = column_major_ && index >= 0 ? column_major(window, index) : index;
            }
          });
        });
  }

 private:
  // `best` becomes the index of the first maximum, or of the first NaN.
  template <class T>
  T pool(const AnyWindow& window, int64_t output, const T* x, int64_t& best) const {
    if (rule_.kind == Pooling::kMax) {
      using Limits = std::numeric_limits<T>;
      auto most = static_cast<T>(Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
      window.for_each_tap(output, [&](int64_t, int64_t i) {
        if (best < 0 || (!(x[i] <= most) && !std::isnan(most))) most = x[best = i];
      });
      return most;
    }
    double sum = 0;
    int64_t taps = 0;
    window.for_each_tap(output, [&](int64_t, int64_t i) {
      sum += rule_.kind == Pooling::kLp ? power(std::abs(static_cast<double>(x[i]))) : x[i];
      ++taps;
    });
    if (rule_.kind == Pooling::kLp)
      return static_cast<T>(rule_.p == 2 ? std::sqrt(sum) : std::pow(sum, 1 / rule_.p));
    return static_cast<T>(sum / (rule_.kind == Pooling::kAverage ? taps : window.padded_taps(output)));
  }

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
