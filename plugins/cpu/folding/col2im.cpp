// Col2Im, over any number of spatial axes.
#include <cstring>
#include <keel/sdk/window.hpp>
#include <vector>

#include "elementwise/row.hpp"
#include "operator.hpp"
#include "sampling/reals.hpp"

namespace keel::cpu {
namespace {

using Axes = std::span<const WindowAxis>;

// The blocks whose tap falls inside the image, along one axis. The steps are in numbers.
struct Reach {
  int64_t count, from_step, to_step;
};

template <class T>
void add_reaches(std::span<const Reach> reaches, const RowFunction& add, const T* from, T* to) {
  // Below this, a call costs more than vectors save.
  constexpr int64_t kLongRow = 8;
  const auto [count, from_step, to_step] = reaches[0];
  if (reaches.size() > 1) {
    for (int64_t i = 0; i < count; ++i)
      add_reaches(reaches.subspan(1), add, from + i * from_step, to + i * to_step);
  } else if (to_step == 1 && count >= kLongRow) {
    add.run({{{to, 1}, {from, 1}}, to, count});
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_step] += from[i * from_step];
  }
}

// Adds one tap of every block to the image. `from` is over the blocks, `to` over the image, and an element of
// either is `parts` numbers. `tap` has a position along each axis.
template <class T>
void add_tap(Axes axes, const int64_t* tap, int64_t parts, const RowFunction& add, const T* from, T* to) {
  Reach reaches[KEEL_MAX_RANK];
  int64_t from_step = parts, to_step = parts;
  for (size_t i = axes.size(); i-- > 0; from_step *= axes[i].output, to_step *= axes[i].input) {
    const WindowAxis& axis = axes[i];
    const int64_t first = axis.origin(0) + tap[i] * axis.dilation;
    const int64_t begin = first < 0 ? ceil_div(-first, axis.stride) : 0;
    const int64_t end = std::min(axis.output, ceil_div(axis.input - first, axis.stride));
    if (begin >= end) return;
    from += begin * from_step;
    to += (first + begin * axis.stride) * to_step;
    reaches[i] = {end - begin, from_step, axis.stride * to_step};
  }
  for (int64_t part = 0; part < parts; ++part)
    add_reaches({reaches, axes.size()}, add, from + part, to + part);
}

class Col2Im {
 public:
  explicit Col2Im(Setup& node)
      : strides_(node.get_ints("strides")),
        dilations_(node.get_ints("dilations")),
        pads_(node.get_ints("pads").begin(), node.get_ints("pads").end()) {
    node.reads_value(1);
    node.reads_value(2);
  }

  Axes prepare(Shapes& shapes) const {
    const Tensor x = shapes.input(0);
    const Dims image = shapes.input(1).ints(), block = shapes.input(2).ints();
    require(x.rank() == 3, "the input is ", x.dims(), ", but must have rank 3");
    require(!image.empty(), "image_shape must not be empty");
    require(!block.empty(), "block_shape must not be empty");
    const size_t rank = image.size();
    const auto pick = [](const char* name, Ints list, size_t length, size_t index, int64_t least) {
      require(list.empty() || list.size() == length, name, " is ", list, ", but must have ", length,
              " values");
      const int64_t value = list.empty() ? least : list[index];
      require(value >= least && value <= INT32_MAX, name, " is ", list, ", but each must be from ", least,
              " to ", INT32_MAX);
      return value;
    };
    const std::span axes = shapes.allocate<WindowAxis>(rank);
    Dims blocks;
    for (size_t i = 0; i < rank; ++i) {
      WindowAxis& axis = axes[i] = {.input = pick("image_shape", image, rank, i, 0),
                                    .kernel = pick("block_shape", block, rank, i, 1),
                                    .stride = pick("strides", strides_, rank, i, 1),
                                    .dilation = pick("dilations", dilations_, rank, i, 1),
                                    .pad_begin = pick("pads", pads_, 2 * rank, i, 0),
                                    .pad_end = pick("pads", pads_, 2 * rank, rank + i, 0)};
      const int64_t slack = axis.pad_begin + axis.input + axis.pad_end - axis.extent();
      require(slack >= 0, "block_shape ", block, " does not fit in image_shape ", image);
      blocks.push_back(axis.output = slack / axis.stride + 1);
    }
    const int64_t taps = checked_product(block);
    require(x.dim(1) % taps == 0 && x.dim(2) == checked_product(blocks), "the input is ", x.dims(),
            ", but the image has ", blocks, " blocks of ", taps, " elements");
    Dims dims{x.dim(0), x.dim(1) / taps};
    dims.append(image);
    shapes.output(0).set(dims);
    return axes;
  }

  void run(Axes axes, Frame& frame) const {
    const DType dtype = frame.output(0).dtype();
    if (dtype == DType::kBool) return fold<bool>(axes, frame);
    if (!kIntegers.contains(dtype)) {
      return real_type_of(dtype) == DType::kFloat32 ? fold<float>(axes, frame) : fold<double>(axes, frame);
    }
    // Sums wrap, so an integer's sign makes no difference.
    if (size_of(dtype) == 1) return fold<uint8_t>(axes, frame);
    if (size_of(dtype) == 2) return fold<uint16_t>(axes, frame);
    size_of(dtype) == 4 ? fold<uint32_t>(axes, frame) : fold<uint64_t>(axes, frame);
  }

 private:
  template <class T>
  static void fold(Axes axes, const Frame& frame) {
    const Tensor x = frame.input(0), y = frame.output(0);
    const int64_t parts = parts_of(y.dtype()), taps = x.dim(1) / y.dim(1);
    const int64_t blocks = x.dim(2) * parts, area = product(y.dims().subspan(2)) * parts;
    const RowFunction add = find_arithmetic_row(std::is_same_v<T, bool> ? "Or" : "Add", kDTypeOf<T>);
    const int64_t grain = (1 << 15) / (taps * blocks);
    frame.threads().parallel_ranges(y.dim(0) * y.dim(1), grain, [&](int64_t begin, int64_t end) {
      for (int64_t plane = begin; plane < end; ++plane) {
        T* image = y.data<T>() + plane * area;
        std::memset(image, 0, area * sizeof(T));
        int64_t tap[KEEL_MAX_RANK] = {};
        for (int64_t index = 0; index < taps; ++index) {
          add_tap(axes, tap, parts, add, x.data<T>() + (plane * taps + index) * blocks, image);
          for (size_t i = axes.size(); i-- > 0;) {
            if (++tap[i] < axes[i].kernel) break;
            tap[i] = 0;
          }
        }
      }
    });
  }

  Dims strides_, dilations_;
  std::vector<int64_t> pads_;
};

const Register<Col2Im> kCol2Im({"Col2Im", kFloats | kIntegers | kComplex | DTypes{DType::kBool}});

}  // namespace
}  // namespace keel::cpu
