// Range, ConstantOfShape and EyeLike.
#include <algorithm>
#include <keel/sdk/convert.hpp>
#include <keel/sdk/rules/generation.hpp>

#include "elementwise/row.hpp"
#include "movement/plane.hpp"
#include "movement/tiling.hpp"
#include "operator.hpp"

namespace keel::cpu {
namespace {

class Range : public RangeRule {
 public:
  explicit Range(Setup& node) : RangeRule(node), add_(find_arithmetic_row("Add", node.output(0).dtype())) {}

  void run(const Progression& progression, Frame& frame) const {
    const Tensor output = frame.output(0);
    frame.threads().parallel_ranges(output.count(), 1 << 15, [&](int64_t begin, int64_t end) {
      dispatch<int64_t, int32_t, int16_t, float, double>(output.dtype(), [=, this]<class T>(T) {
        T* to = output.data<T>();
        if constexpr (std::is_integral_v<T>) {
          const uint64_t delta = progression.integer_delta;
          const uint64_t start = progression.integer_start + begin * delta;
          // A few numbers are counted out, and vectors then add a multiple of the step to those.
          const int64_t block = std::min<int64_t>(end - begin, 512);
          for (int64_t i = 0; i < block; ++i) to[begin + i] = start + i * delta;
          for (int64_t i = begin + block; i < end; i += block) {
            const T offset = (i - begin) * delta;
            add_.run({{{to + begin, 1}, {&offset, 0}}, to + i, std::min(block, end - i)});
          }
        } else {
          for (int64_t i = begin; i < end; ++i) to[i] = progression.real_start + i * progression.real_delta;
        }
      });
    });
  }

 private:
  RowFunction add_;
};

struct ConstantOfShape : ConstantOfShapeRule {
  explicit ConstantOfShape(Setup& node) : ConstantOfShapeRule(node) {}

  void run(Frame& frame) const {
    const Tensor output = frame.output(0);
    auto* to = output.data<std::byte>();
    fill_units(pattern().data(), to, pattern().size(), output.bytes() / pattern().size(), frame.threads());
    const int used = output.count() * bits_of(output.dtype()) % 8;
    if (used != 0) to[output.bytes() - 1] >>= 8 - used;
  }
};

class EyeLike {
 public:
  explicit EyeLike(Setup& node) : diagonal_(node.get_int("k")) {
    node.shape_only(0);
    const float one = 1;
    convert(DType::kFloat32, &one, node.output(0).dtype(), one_, 1);
  }

  void prepare(Shapes& shapes) const {
    const Tensor input = shapes.input(0);
    require(input.rank() == 2, "the input must be a matrix, but has shape ", input.dims());
    shapes.output(0).like(input);
  }

  void run(Frame& frame) const {
    const Tensor output = frame.output(0);
    const int64_t rows = output.dim(0), columns = output.dim(1), unit = size_of(output.dtype());
    auto* to = output.data<std::byte>();
    fill_units(kZeroElement, to, unit, rows * columns, frame.threads());
    if (diagonal_ <= -rows || diagonal_ >= columns) return;
    const int64_t row = std::max<int64_t>(-diagonal_, 0), column = std::max<int64_t>(diagonal_, 0);
    copy_plane(one_, to + (row * columns + column) * unit, unit, {},
               {std::min(rows - row, columns - column), 0, (columns + 1) * unit});
  }

 private:
  int64_t diagonal_;
  alignas(8) std::byte one_[8] = {};
};

const Register<Range> kRange({"Range", kFloats | (kSigned - DTypes{DType::kInt8})});
const Register<ConstantOfShape> kConstantOfShape({"ConstantOfShape"});
const Register<EyeLike> kEyeLike({"EyeLike"});

}  // namespace
}  // namespace keel::cpu
