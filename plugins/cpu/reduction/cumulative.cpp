// CumSum and CumProd. Running totals of floats are kept in float64, so long sums stay accurate.
#include <algorithm>
#include <keel/sdk/scalar/binary.hpp>

#include "operator.hpp"
#include "reduction/fold.hpp"

namespace keel::cpu {
namespace {

// Columns in a task. With less than a page of each row, threads prefetch the lines that others write.
constexpr int64_t kWidest = FloatScan::kWidest;

// Some columns of a matrix, in the order in which their rows are visited.
struct Strip {
  const void* in;
  void* out;
  int64_t first, step, rows, columns;
  bool exclusive;
};

template <class T>
using TotalOf = std::conditional_t<scalar::Real<T>, double, T>;

// Its fixed width, and its copy, let the compiler use vectors although `out` may be `in`.
template <int kWidth, class Combine, class T>
void accumulate(const T* in, T* out, TotalOf<T>* __restrict totals, bool exclusive) {
  T terms[kWidth];
  std::memcpy(terms, in, sizeof terms);
  const auto write = [&] {
    for (int i = 0; i < kWidth; ++i) out[i] = static_cast<T>(totals[i]);
  };
  if (exclusive) write();
  for (int i = 0; i < kWidth; ++i) totals[i] = Combine{}(totals[i], TotalOf<T>{terms[i]});
  if (!exclusive) write();
}

template <class Combine, class T>
void scan(const Strip& strip) {
  const auto* in = static_cast<const T*>(strip.in);
  auto* out = static_cast<T*>(strip.out);
  TotalOf<T> total = std::is_same_v<Combine, scalar::Mul> ? 1 : 0;
  if (strip.columns == 1) {
    for (int64_t r = 0, at = strip.first; r < strip.rows; ++r, at += strip.step) {
      const TotalOf<T> before = std::exchange(total, Combine{}(total, TotalOf<T>{in[at]}));
      out[at] = static_cast<T>(strip.exclusive ? before : total);
    }
    return;
  }
  if constexpr (std::is_same_v<T, float>) {
    return scan_floats({in + strip.first, out + strip.first, strip.rows, strip.columns, strip.step,
                        std::is_same_v<Combine, scalar::Mul>, strip.exclusive});
  }
  TotalOf<T> totals[kWidest];
  std::fill_n(totals, strip.columns, total);
  for (int64_t r = 0, at = strip.first; r < strip.rows; ++r, at += strip.step) {
    int64_t c = 0;
    for (; c + 4 <= strip.columns; c += 4)
      accumulate<4, Combine>(in + at + c, out + at + c, totals + c, strip.exclusive);
    for (; c < strip.columns; ++c)
      accumulate<1, Combine>(in + at + c, out + at + c, totals + c, strip.exclusive);
  }
}

// Integers wrap around, so signed ones give the same bits as unsigned ones.
template <class Combine>
auto scan_for(DType dtype) {
  if (dtype == DType::kFloat32) return &scan<Combine, float>;
  if (dtype == DType::kFloat64) return &scan<Combine, double>;
  return size_of(dtype) == 4 ? &scan<Combine, uint32_t> : &scan<Combine, uint64_t>;
}

class Cumulative {
 public:
  explicit Cumulative(Setup& node)
      : scan_((node.is("CumSum") ? scan_for<scalar::Add> : scan_for<scalar::Mul>)(node.input(0).dtype())),
        exclusive_(node.get_int("exclusive") != 0),
        reverse_(node.get_int("reverse") != 0) {
    node.reads_value(1);
  }

  struct Matrices {
    int64_t count, rows, columns;
  };

  Matrices prepare(Shapes& shapes) const {
    const Ints dims = shapes.input(0).dims();
    const int axis = normalize_axis(shapes.input(1).int_scalar(), dims.size());
    shapes.output(0).set(dims).may_overwrite(0);
    return {product(dims.first(axis)), dims[axis], product(dims.subspan(axis + 1))};
  }

  void run(const Matrices& matrices, Frame& frame) const {
    constexpr int64_t kTaskElements = 8192;
    const int64_t rows = matrices.rows;
    const int64_t columns = matrices.columns;
    const int64_t width = round_up(ceil_div(columns, ceil_div(columns, kWidest)), 16);
    const int64_t strips = ceil_div(columns, width);
    const int64_t grain = kTaskElements / (rows * std::min(columns, width));
    frame.threads().parallel_ranges(matrices.count * strips, grain, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t column = task % strips * width;
        const int64_t row = task / strips * rows + (reverse_ ? rows - 1 : 0);
        scan_({frame.input(0).data(), frame.output(0).data(), row * columns + column,
               reverse_ ? -columns : columns, rows, std::min(width, columns - column), exclusive_});
      }
    });
  }

 private:
  void (*scan_)(const Strip& strip);
  bool exclusive_, reverse_;
};

constexpr DTypes kTypes = kFloats | DTypes{DType::kInt32, DType::kInt64, DType::kUint32, DType::kUint64};
const Register<Cumulative> kCumSum({"CumSum", kTypes});
const Register<Cumulative> kCumProd({"CumProd", kTypes});

}  // namespace
}  // namespace keel::cpu
