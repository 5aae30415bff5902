// DeformConv: for a block of outputs, samples what each tap reads, and multiplies the weights by that.
#include "conv/any_rank.hpp"
#include "gemm/gemm.hpp"
#include "operator.hpp"
#include "sampling/stencils.hpp"

namespace keel::cpu {
namespace {

class DeformConv {
 public:
  enum Port { kX, kWeights, kOffsets, kBias, kMask };

  struct Plan {
    AnyWindow window;
    // A worker's memory holds its stencils, its samples, and those of one group packed.
    size_t samples, packed, worker_bytes;
  };

  explicit DeformConv(const Node& node)
      : rule_(node), groups_(node.get_int("group", 1)), offset_groups_(node.get_int("offset_group", 1)) {
    require(groups_ > 0 && offset_groups_ > 0, "group and offset_group must be positive");
  }

  Plan prepare(Shapes& shapes) const {
    const Tensor x = shapes.input(kX), w = shapes.input(kWeights);
    require(x.rank() >= 3 && w.rank() == x.rank(),
            "the input and the weights must have one rank, of 3 or more");
    const int64_t channels = x.dim(1);
    require(channels % groups_ == 0 && channels / groups_ == w.dim(1) && w.dim(0) % groups_ == 0, "weights ",
            w.dims(), " do not fit ", channels, " channels in ", groups_, " groups");
    require(channels % offset_groups_ == 0, channels, " channels do not make ", offset_groups_,
            " offset groups");
    Plan plan{AnyWindow::slide(shapes, rule_, x.dims().subspan(2), w.dims().subspan(2))};
    const AnyWindow& window = plan.window;
    const int rank = x.rank() - 2;
    const auto expect = [&](Port port, const char* name, const Dims& dims) {
      if (const Tensor given = shapes.input(port)) {
        require(same(given.dims(), dims), name, " is ", given.dims(), ", but must be ", dims);
      }
    };
    const int64_t fields = checked_product(Dims{offset_groups_, window.taps()});
    expect(kOffsets, "offset", window.output_dims(x.dim(0), fields * rank));
    expect(kMask, "mask", window.output_dims(x.dim(0), fields));
    expect(kBias, "the bias", {w.dim(0)});
    shapes.output(0).set(window.output_dims(x.dim(0), w.dim(0)));

    const int64_t samples = checked_product(Dims{channels, window.taps(), kBlock});
    plan.samples = Stencils<double>::bytes(kSampler, rank, kBlock);
    plan.packed = plan.samples + bytes_of(x.dtype(), samples);
    plan.worker_bytes = plan.packed + samples / groups_ * sizeof(float);
    shapes.add_workspace(plan.worker_bytes * shapes.thread_count());
    return plan;
  }

  void run(const Plan& plan, Frame& frame) const {
    const int64_t points = plan.window.output_size(), blocks = ceil_div(points, kBlock);
    frame.threads().parallel_for(frame.input(kX).dim(0) * blocks, [&](int64_t task, int worker) {
      const int64_t first = task % blocks * kBlock;
      const Part part{task / blocks, first, std::min(kBlock, points - first), worker * plan.worker_bytes};
      dispatch<float, double>(frame.input(kX).dtype(), [&]<class T>(T) {
        sample<T>(plan, frame, part);
        multiply<T>(plan, frame, part);
      });
    });
  }

 private:
  static constexpr int64_t kBlock = 64;  // the widest panel of the GEMM
  static constexpr Sampler kSampler{{Filter::kLinear}};

  struct Part {
    int64_t image, first, count;
    size_t memory;
  };

  // Fills the samples, which are [channels, taps, kBlock].
  template <class T>
  void sample(const Plan& plan, const Frame& frame, const Part& part) const {
    const AnyWindow& window = plan.window;
    const Tensor x = frame.input(kX);
    const int64_t taps = window.taps(), points = window.output_size(), channels = x.dim(1) / offset_groups_;
    const int rank = x.rank() - 2;
    const T* mask = frame.input(kMask).data<T>();
    for (int64_t field = 0; field < offset_groups_ * taps; ++field) {
      const int64_t index = part.image * offset_groups_ * taps + field, tap = field % taps;
      const T* offsets = frame.input(kOffsets).data<T>() + index * rank * points;
      Stencils<T> stencils(kSampler, x.dims().subspan(2), part.count, frame.workspace(part.memory));
      for (int64_t point = part.first; point < part.first + part.count; ++point) {
        T position[KEEL_MAX_RANK];
        int64_t point_rest = point, tap_rest = tap;
        for (int i = rank; i-- > 0;) {
          const WindowAxis& axis = window.axes()[i];
          const int64_t undeformed =
              axis.origin(point_rest % axis.output) + tap_rest % axis.kernel * axis.dilation;
          position[i] = undeformed + offsets[i * points + point];
          point_rest /= axis.output;
          tap_rest /= axis.kernel;
        }
        stencils.add(position, mask ? mask[index * points + point] : 1);
      }
      const int64_t channel = field / taps * channels;
      stencils.read(x.data<T>() + (part.image * x.dim(1) + channel) * window.input_size(), channels,
                    frame.workspace<T>(part.memory + plan.samples) + (channel * taps + tap) * kBlock,
                    taps * kBlock);
    }
  }

  template <class T>
  void multiply(const Plan& plan, const Frame& frame, const Part& part) const {
    const Tensor w = frame.input(kWeights);
    const int64_t points = plan.window.output_size(), rows = w.dim(0) / groups_;
    const int64_t depth = w.dim(1) * plan.window.taps();
    const T* bias = frame.input(kBias).data<T>();
    for (int64_t group = 0; group < groups_; ++group) {
      const T* weights = w.data<T>() + group * rows * depth;
      const T* samples = frame.workspace<T>(part.memory + plan.samples) + group * depth * kBlock;
      T* y = frame.output(0).data<T>() + (part.image * w.dim(0) + group * rows) * points + part.first;
      for (int64_t row = 0; row < rows; ++row) {
        std::fill_n(y + row * points, part.count, bias ? bias[group * rows + row] : 0);
      }
      if constexpr (std::is_same_v<T, float>) {
        const PackedMatrix b =
            pack({samples, depth, part.count, kBlock}, frame.workspace<float>(part.memory + plan.packed));
        gemm({rows, weights, depth, b, y, points, {.residual = y, .residual_stride = points}});
      } else {
        for (int64_t row = 0; row < rows; ++row, y += points) {
          for (int64_t k = 0; k < depth; ++k) {
            for (int64_t i = 0; i < part.count; ++i)
              y[i] += weights[row * depth + k] * samples[k * kBlock + i];
          }
        }
      }
    }
  }

  WindowRule rule_;
  int64_t groups_;
  int64_t offset_groups_;
};

const Register<DeformConv> kDeformConv({"DeformConv", kFloats});

}  // namespace
}  // namespace keel::cpu
