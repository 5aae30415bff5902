// RandomNormal, RandomUniform, their Like forms, Bernoulli and Multinomial.
#include <algorithm>
#include <bit>
#include <cmath>

#include "cast/convert.hpp"
#include "operator.hpp"
#include "random/generator.hpp"

namespace keel::cpu {
namespace {

constexpr int64_t kBlock = 256;

// These seeds are floats. A whole one means that integer, and no two others are alike.
std::optional<uint32_t> seed_of(const Node& node) {
  if (!node.has("seed")) return std::nullopt;
  const float seed = node.get_float("seed");
  const bool is_whole = seed >= 0 && seed < 0x1p32F && seed == std::trunc(seed);
  return is_whole ? static_cast<uint32_t>(seed) : std::bit_cast<uint32_t>(seed);
}

void read_reals(Tensor tensor, int64_t first, std::span<double> values) {
  convert_vectorised(tensor.dtype(), tensor.data<char>() + bytes_of(tensor.dtype(), first), DType::kFloat64,
                     values.data(), std::ssize(values));
}

// Writes `count` elements from `first` on, in blocks that `draw(int64_t first, std::span<double>)` fills.
template <class Draw>
void fill(Tensor output, int64_t first, int64_t count, const Draw& draw) {
  double block[kBlock];
  for (const int64_t end = first + count; first < end; first += kBlock) {
    const int64_t size = std::min(kBlock, end - first);
    draw(first, std::span(block, size));
    convert_vectorised(DType::kFloat64, block, output.dtype(),
                       output.data<char>() + bytes_of(output.dtype(), first), size);
  }
}

class Normal {
 public:
  explicit Normal(Setup& node) : mean_(node.get_float("mean")), scale_(node.get_float("scale")) {
    node.shape_only(0);
  }

  void draw(Generator& generator, const Frame&, int64_t, std::span<double> values) const {
    generator.normal(values);
    for (double& value : values) value = mean_ + scale_ * value;
  }

 private:
  double mean_, scale_;
};

class Uniform {
 public:
  explicit Uniform(Setup& node) : low_(node.get_float("low")), high_(node.get_float("high")) {
    node.shape_only(0);
  }

  void draw(Generator& generator, const Frame& frame, int64_t, std::span<double> values) const {
    generator.uniform(values);
    for (double& value : values) value = low_ + (high_ - low_) * value;
    // Rounding to the output's type can reach the upper bound, which is excluded. The lower one is short of
    // just that share.
    double narrowed[kBlock];
    convert_vectorised(DType::kFloat64, values.data(), frame.output(0).dtype(), narrowed, std::ssize(values));
    convert_vectorised(frame.output(0).dtype(), narrowed, DType::kFloat64, values.data(), std::ssize(values));
    for (double& value : values) value = low_ < high_ && value >= high_ ? low_ : value;
  }

 private:
  double low_, high_;
};

struct Bernoulli {
  explicit Bernoulli(const Node&) {}

  static void draw(Generator& generator, const Frame& frame, int64_t first, std::span<double> values) {
    double chances[kBlock];
    read_reals(frame.input(0), first, {chances, values.size()});
    generator.uniform(values);
    for (size_t i = 0; i < values.size(); ++i) values[i] = values[i] < chances[i];
  }
};

// Draws each element by itself, in the shape of the input or else that of the attribute.
template <class Distribution>
class Random {
 public:
  explicit Random(Setup& node)
      : distribution_(node), shape_(node.get_ints("shape")), generators_(seed_of(node)) {}

  void prepare(Shapes& shapes) const {
    shapes.output(0).set(shapes.input(0) ? shapes.input(0).dims() : Ints(shape_));
  }

  void run(Frame& frame) const {
    Generator generator = generators_.next();
    fill(frame.output(0), 0, frame.output(0).count(), [&](int64_t first, std::span<double> values) {
      distribution_.draw(generator, frame, first, values);
    });
  }

 private:
  Distribution distribution_;
  Dims shape_;
  Generators generators_;
};

class Multinomial {
 public:
  explicit Multinomial(const Node& node) : samples_(node.get_int("sample_size")), generators_(seed_of(node)) {
    require(samples_ >= 0, "sample_size is ", samples_, ", but must not be negative");
  }

  void prepare(Shapes& shapes) const {
    const Tensor x = shapes.input(0);
    require(x.rank() == 2 && x.dim(1) > 0, "the input is ", x.dims(), ", but must be [batch,classes]");
    shapes.output(0).set({x.dim(0), samples_});
    shapes.add_workspace(x.dim(1) * sizeof(double));
  }

  void run(Frame& frame) const {
    const Tensor x = frame.input(0);
    const std::span sums(frame.workspace<double>(), x.dim(1));
    Generator generator = generators_.next();
    for (int64_t row = 0; row < x.dim(0); ++row) {
      read_reals(x, row * x.dim(1), sums);
      const double largest = std::ranges::max(sums);
      double total = 0;
      for (double& logit : sums) logit = total += std::exp(logit - largest);
      require(total >= 1, "row ", row,
              " must have a finite log-probability, and none that is NaN or +infinity");
      fill(frame.output(0), row * samples_, samples_, [&](int64_t, std::span<double> classes) {
        generator.uniform(classes);
        for (double& drawn : classes) {
          drawn = std::upper_bound(sums.begin(), sums.end() - 1, drawn * total) - sums.begin();
        }
      });
    }
  }

 private:
  int64_t samples_;
  Generators generators_;
};

const Register<Random<Normal>> kRandomNormal({"RandomNormal", kFloats | kHalves});
const Register<Random<Normal>> kRandomNormalLike({"RandomNormalLike"});
const Register<Random<Uniform>> kRandomUniform({"RandomUniform", kFloats | kHalves});
const Register<Random<Uniform>> kRandomUniformLike({"RandomUniformLike"});
const Register<Random<Bernoulli>> kBernoulli({"Bernoulli", kFloats | kHalves});
const Register<Multinomial> kMultinomial({"Multinomial", kFloats | kHalves});

}  // namespace
}  // namespace keel::cpu
