// MaxUnpool.
#include <algorithm>
#include <cstring>

#include "broadcast.hpp"
#include "conv/any_rank.hpp"
#include "operator.hpp"

namespace keel::cpu {
namespace {

class MaxUnpool {
 public:
  explicit MaxUnpool(Setup& node) : rule_(node) { node.reads_value(2); }

  // Returns the shape that the indices count in. ONNX's conformance tests have that be the one which the
  // attributes imply, and pad it at the end to a larger output_shape.
  Dims prepare(Shapes& shapes) const {
    const Tensor x = shapes.input(0);
    require(x.rank() >= 3, "the input must have a batch axis, a channel axis and a spatial axis");
    require(same(x.dims(), shapes.input(1).dims()), "the indices must have the shape of the input");
    const Dims indexed =
        AnyWindow::transposed(shapes, rule_, x.dims().subspan(2)).output_dims(x.dim(0), x.dim(1));
    const Dims dims = shapes.input(2) ? shapes.input(2).ints() : indexed;
    require(dims.size() == x.rank(), "output_shape is ", dims, ", but the input has rank ", x.rank());
    checked_product(dims);
    shapes.output(0).set(dims);
    return std::ranges::equal(indexed, dims, std::less_equal()) ? indexed : dims;
  }

  void run(const Dims& indexed, Frame& frame) const {
    const Tensor y = frame.output(0);
    const int64_t size = size_of(y.dtype()), count = product(indexed);
    const Dims strides = strides_of(y.dims());
    const bool padded = !same(indexed, y.dims());
    std::memset(y.data(), 0, y.bytes());
    const char* from = frame.input(0).data<char>();
    for (const int64_t index : frame.input(1).span<const int64_t>()) {
      require(index >= 0 && index < count, "index ", index, " is out of range for shape ", indexed);
      char* to = y.data<char>() + (padded ? offset_at(index, indexed, strides) : index) * size;
      size == 4 ? std::memcpy(to, from, 4) : std::memcpy(to, from, size);
      from += size;
    }
  }

 private:
  WindowRule rule_;
};

const Register<MaxUnpool> kMaxUnpool({"MaxUnpool", kFloats | kHalves});

}  // namespace
}  // namespace keel::cpu
