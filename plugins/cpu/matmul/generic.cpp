// MatMul and Gemm on float64 and integers.
#include <algorithm>
#include <cmath>
#include <keel/sdk/rules/product.hpp>
#include <limits>

#include "broadcast.hpp"
#include "matmul/generic_tiles.hpp"
#include "movement/plane.hpp"
#include "operator.hpp"

namespace keel::cpu {
namespace {

// Integers are multiplied and added as unsigned, so that overflow wraps.
template <class T>
using Wrapping =
    std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;

// alpha * product + beta * addend. Whole factors keep integers exact; with others the result is truncated.
template <class T>
T blend(double alpha, T product, double beta, T addend) {
  const double real = alpha * static_cast<double>(product) + beta * static_cast<double>(addend);
  if constexpr (std::is_integral_v<T>) {
    const auto whole = [](double x) { return std::abs(x) < 0x1p62 && x == std::trunc(x); };
    const auto wrap = [](double x) { return static_cast<Wrapping<T>>(static_cast<int64_t>(x)); };
    if (whole(alpha) && whole(beta)) return wrap(alpha) * product + wrap(beta) * addend;
    using Limits = std::numeric_limits<T>;
    if (!(real > static_cast<double>(Limits::min()))) return Limits::min();
    if (real >= static_cast<double>(Limits::max())) return Limits::max();
  }
  return static_cast<T>(real);
}

class GenericProduct {
 public:
  explicit GenericProduct(const Node& node) : rule_(node) {}

  ProductShape prepare(Shapes& shapes) const {
    const ProductShape shape = rule_.shape(shapes.input(0).dims(), shapes.input(1).dims());
    if (const Tensor c = shapes.input(2)) rule_.check_addend(c.dims(), shape);
    shapes.output(0).set(shape.output);
    if (rule_.transpose_b) shapes.add_workspace(shapes.input(1).bytes());
    return shape;
  }

  void run(const ProductShape& shape, Frame& frame) const {
    multiply(shape, frame);
    dispatch<double, int32_t, int64_t, uint32_t, uint64_t>(frame.output(0).dtype(), [&]<class T>(T) {
      T* y = frame.output(0).data<T>();
      const T zero = 0;
      const Tensor c = rule_.beta != 0 ? frame.input(2) : Tensor();
      if (!c && rule_.alpha == 1) return;
      broadcast_into(y, shape.output, c ? c.data<T>() : &zero, c ? c.dims() : Ints(),
                     [&](T& sum, T addend) { sum = blend(rule_.alpha, sum, c ? rule_.beta : 0, addend); });
    });
  }

 private:
  void multiply(const ProductShape& shape, Frame& frame) const {
    const DType dtype = frame.output(0).dtype();
    const int64_t rows = shape.rows, depth = shape.depth, columns = shape.columns, unit = size_of(dtype);
    const auto* a = frame.input(0).data<std::byte>();
    const auto* b = frame.input(1).data<std::byte>();
    if (rule_.transpose_b && depth > 0) {
      copy_plane(b, frame.workspace<std::byte>(), unit, {depth, unit, columns * unit},
                 {columns, depth * unit, unit});
      b = frame.workspace<std::byte>();
    }
    const Dims a_strides = broadcast_strides(ProductRule::batch_of(frame.input(0).dims()), shape.batch);
    const Dims b_strides = broadcast_strides(ProductRule::batch_of(frame.input(1).dims()), shape.batch);
    const int64_t row_step = rule_.transpose_a ? 1 : depth, depth_step = rule_.transpose_a ? rows : 1;
    // The rows of a band share a pass over B.
    const int64_t height =
        round_up(ceil_div(rows, round_up(ceil_div(rows, 128), frame.threads().count())), 4);
    const int64_t bands = ceil_div(rows, height);
    const int64_t grain = (1 << 18) / (std::min(rows, height) * depth * columns + 1);
    frame.threads().parallel_ranges(product(shape.batch) * bands, grain, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t matrix = index / bands, row = index % bands * height;
        multiply_generic(
            dtype, {a + (offset_at(matrix, shape.batch, a_strides) * rows * depth + row * row_step) * unit,
                    b + offset_at(matrix, shape.batch, b_strides) * depth * columns * unit,
                    frame.output(0).data<std::byte>() + (matrix * rows + row) * columns * unit,
                    std::min(height, rows - row), depth, columns, row_step, depth_step});
      }
    });
  }

  ProductRule rule_;
};

constexpr DTypes kTypes{DType::kFloat64, DType::kInt32, DType::kInt64, DType::kUint32, DType::kUint64};
const Register<GenericProduct> kMatMul({"MatMul", kTypes});
const Register<GenericProduct> kGemm({"Gemm", kTypes});

}  // namespace
}  // namespace keel::cpu
