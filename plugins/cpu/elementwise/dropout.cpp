// Dropout: nothing in inference, and in training a new mask on each run.
#include <algorithm>

#include "cast/convert.hpp"
#include "operator.hpp"
#include "random/generator.hpp"

namespace keel::cpu {
namespace {

class Dropout {
 public:
  explicit Dropout(Setup& node)
      : ratio_(node.get_float("ratio", 0.5F)),
        training_(node.get_int("is_test", 1) == 0),
        generators_(node.has("seed") ? std::optional<uint32_t>(node.get_int("seed")) : std::nullopt) {
    node.reads_value(2);
  }

  // Returns whether it trains.
  bool prepare(Shapes& shapes) const {
    const bool training = shapes.input(2) ? shapes.input(2).int_scalar() != 0 : training_;
    OutputShape output = shapes.output(0).like(shapes.input(0));
    training ? output.may_overwrite(0) : output.view_of(0);
    shapes.output(1).like(shapes.input(0));
    return training;
  }

  void run(bool training, Frame& frame) const {
    if (training) return drop(frame);
    bool kept[kBlock];
    std::ranges::fill(kept, true);
    for (int64_t done = 0, count = frame.input(0).count(); done < count; done += kBlock) {
      write(DType::kBool, kept, frame.output(1), done, std::min(kBlock, count - done));
    }
  }

 private:
  static constexpr int64_t kBlock = 256;

  static void write(DType dtype, const void* block, Tensor to, int64_t first, int64_t count) {
    if (to)
      convert_vectorised(dtype, block, to.dtype(), to.data<char>() + bytes_of(to.dtype(), first), count);
  }

  double ratio(Tensor given) const {
    double value = ratio_;
    if (given) {
      require(given.count() == 1, "the ratio must be one number, but has shape ", given.dims());
      convert_vectorised(given.dtype(), given.data(), DType::kFloat64, &value, 1);
    }
    require(value >= 0 && value < 1, "the ratio is ", value, ", but must be at least 0 and below 1");
    return value;
  }

  void drop(const Frame& frame) const {
    const Tensor data = frame.input(0);
    const double dropped = ratio(frame.input(1));
    Generator generator = generators_.next();
    const double factors[] = {0, 1 / (1 - dropped)};
    double values[kBlock], draws[kBlock];
    bool kept[kBlock];
    for (int64_t done = 0, count = data.count(); done < count; done += kBlock) {
      const int64_t size = std::min(kBlock, count - done);
      convert_vectorised(data.dtype(), data.data<char>() + bytes_of(data.dtype(), done), DType::kFloat64,
                         values, size);
      generator.uniform({draws, draws + size});
      for (int64_t i = 0; i < size; ++i) {
        kept[i] = draws[i] >= dropped;
        values[i] *= factors[kept[i] ? 1 : 0];
      }
      write(DType::kFloat64, values, frame.output(0), done, size);
      write(DType::kBool, kept, frame.output(1), done, size);
    }
  }

  float ratio_;
  bool training_;
  Generators generators_;
};

const Register<Dropout> kDropout({"Dropout"});

}  // namespace
}  // namespace keel::cpu
