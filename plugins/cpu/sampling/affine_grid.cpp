// AffineGrid. ONNX's own definition squeezes away a batch of one, and then fails.
#include <numeric>

#include "operator.hpp"

namespace keel::cpu {
namespace {

class AffineGrid {
 public:
  explicit AffineGrid(Setup& node) : aligns_corners_(node.get_int("align_corners") != 0) {
    node.reads_value(1);
  }

  void prepare(Shapes& shapes) const {
    const Ints theta = shapes.input(0).dims();
    const Dims size = shapes.input(1).ints();
    const int64_t rank = std::ssize(size) - 2;
    require(rank == 2 || rank == 3, "size is ", size, ", but must have 4 or 5 values");
    require(same(theta, Dims{size[0], rank, rank + 1}), "theta is ", theta, ", but must be ",
            Dims{size[0], rank, rank + 1});
    Dims dims{size[0]};
    dims.append(Ints(size).subspan(2));
    dims.push_back(rank);
    shapes.output(0).set(dims);
  }

  void run(Frame& frame) const {
    dispatch<float, double>(frame.output(0).dtype(), [&]<class T>(T) {
      frame.output(0).dim(-1) == 2 ? fill<T, 2>(frame) : fill<T, 3>(frame);
    });
  }

 private:
  // Where the elements of an axis lie, from -1 to 1.
  struct Axis {
    double first, step;
  };

  Axis axis_of(int64_t size) const {
    if (aligns_corners_) return {-1, size > 1 ? 2.0 / (size - 1) : 0};
    return {1.0 / size - 1, 2.0 / size};
  }

  template <class T, int kRank>
  void fill(const Frame& frame) const {
    constexpr int64_t kTaskPoints = 8192;
    const Tensor grid = frame.output(0);
    const int64_t width = grid.dim(-2);
    const Axis across = axis_of(width);
    frame.threads().parallel_ranges(
        grid.count() / (width * kRank), kTaskPoints / width, [&](int64_t begin, int64_t end) {
          for (int64_t row = begin; row < end; ++row) {
            double point[kRank] = {across.first};  // x comes first
            int64_t image = row;
            for (int i = 1; i < kRank; ++i) {
              const int64_t size = grid.dim(-2 - i);
              point[i] = axis_of(size).first + image % size * axis_of(size).step;
              image /= size;
            }
            const T* theta = frame.input(0).data<T>() + image * kRank * (kRank + 1);
            double places[kRank], steps[kRank];
            for (int i = 0; i < kRank; ++i, theta += kRank + 1) {
              places[i] = std::inner_product(point, point + kRank, theta, double{theta[kRank]});
              steps[i] = theta[0] * across.step;
            }
            T* to = grid.data<T>() + row * width * kRank;
            double offset = 0;
            for (int64_t x = 0; x < width; ++x, ++offset) {
              for (int i = 0; i < kRank; ++i) *to++ = static_cast<T>(places[i] + offset * steps[i]);
            }
          }
        });
  }

  bool aligns_corners_;
};

const Register<AffineGrid> kAffineGrid({"AffineGrid", kFloats});

}  // namespace
}  // namespace keel::cpu
