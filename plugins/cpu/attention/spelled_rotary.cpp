// Runs a rotary embedding that a graph spells out as one kernel.
#include <keel/sdk/patterns/rotary.hpp>

#include "broadcast.hpp"
#include "operator.hpp"

namespace keel::cpu {
namespace {

// Floats that repay handing a task to another thread.
constexpr int64_t kGrain = 8192;

class SpelledRotary {
 public:
  using enum RotaryPattern::Port;

  struct Plan {
    Dims rows;
    int64_t size;
    Dims strides[3];
  };

  Plan prepare(Shapes& shapes) const {
    const Dims dims =
        broadcast(broadcast(shapes.input(kX).dims(), shapes.input(kCos).dims()), shapes.input(kSin).dims());
    checked_product(dims);
    shapes.output(0).set(dims);
    Plan plan{Ints(dims).first(dims.size() - 1), dims.back()};
    for (const auto port : {kX, kCos, kSin})
      plan.strides[port] = broadcast_strides(shapes.input(port).dims(), dims);
    return plan;
  }

  void run(const Plan& plan, Frame& frame) const {
    frame.threads().parallel_ranges(product(plan.rows), kGrain / plan.size, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const auto row_of = [&](size_t port) {
          return frame.input(port).data<float>() + offset_at(row, plan.rows, plan.strides[port]);
        };
        turn(row_of(kX), row_of(kCos), row_of(kSin), frame.output(0).data<float>() + row * plan.size,
             plan.size / 2);
      }
    });
  }

 private:
  static void turn(const float* x, const float* cos, const float* sin, float* __restrict y, int64_t half) {
    for (int64_t i = 0; i < half; ++i) y[i] = x[i] * cos[i] - x[half + i] * sin[i];
    for (int64_t i = half; i < 2 * half; ++i) y[i] = x[i] * cos[i] + x[i - half] * sin[i];
  }
};

void fuse_rotaries(Builder& builder) {
  for (const Node node : builder.nodes()) {
    if (!node.is("Add") || node.output(0).dtype() != DType::kFloat32) continue;
    if (const auto pattern = match_rotary(builder, node)) pattern->setup(builder).create<SpelledRotary>();
  }
}

const Fusion kFusion(Fusion::kAttention, fuse_rotaries);

}  // namespace
}  // namespace keel::cpu
