// The oracles of convolution and pooling: their definitions as loops, in double precision.
#pragma once

#include <random>

#include "support/models.hpp"

namespace keel::test {

// The attributes of a sliding window, with a value for each spatial axis.
struct Sliding {
  Shape kernel, strides, dilations, pads_begin, pads_end;
  int64_t groups = 1;

  // The same on each axis.
  static Sliding uniform(size_t rank, int64_t kernel, int64_t stride, int64_t pad, int64_t dilation = 1);
  // As they are written between a node's angle brackets, without `groups`.
  std::string attributes() const;
};

Value naive_conv(const Value& x, const Value& weights, const Value& bias, const Sliding& sliding);
Value naive_conv_transpose(const Value& x, const Value& weights, const Value& bias, const Sliding& sliding);

enum class Pool { kMax, kAverage, kAverageWithPadding };
Value naive_pool(const Value& x, Pool kind, const Sliding& sliding);

// "[1,2,3]".
std::string list_text(const Shape& values);
// "float[2,3] name = {...}": an initializer that holds `value`.
std::string initializer(const std::string& name, const Value& value);
// What keel::inspect says about a graph in text syntax.
std::string inspect_graph(const std::string& graph, const Options& options = {});

// Seeded choices.
class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}
  int64_t between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(engine_() % (most - least + 1));
  }
  int64_t one_of(const Shape& choices) { return choices[engine_() % choices.size()]; }
  Value floats(const Shape& shape) { return random_floats(shape, engine_()); }

 private:
  std::mt19937 engine_;
};

}  // namespace keel::test
