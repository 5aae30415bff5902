// LpNormalization. A lane of zeros stays zero.
#include <cmath>

#include "normalization/lanes.hpp"

namespace keel::cpu {
namespace {

class LpNorm {
 public:
  explicit LpNorm(const Node& node) : axis_(node.get_int("axis")), order_(node.get_int("p")) {
    require(order_ == 1 || order_ == 2, "p is ", order_, ", but must be 1 or 2");
  }

  Lanes prepare(Shapes& shapes) const {
    shapes.output(0).like(shapes.input(0)).may_overwrite(0);
    return Lanes::along(shapes.input(0).dims(), axis_);
  }

  void run(const Lanes& lanes, Frame& frame) const {
    if (frame.output(0).dtype() == DType::kFloat32) {
      return run_lanes(lane_loops(order_ == 1 ? LaneFunction::kL1Norm : LaneFunction::kL2Norm), lanes, frame);
    }
    for_each_lane<double>(lanes, frame, [&](Lane<const double> x, Lane<double> y) {
      double sum = 0;
      for (int64_t i = 0; i < lanes.length; ++i) sum += order_ == 1 ? std::abs(x[i]) : x[i] * x[i];
      const double norm = order_ == 1 ? sum : std::sqrt(sum);
      for (int64_t i = 0; i < lanes.length; ++i) y[i] = norm == 0 ? 0 : x[i] / norm;
    });
  }

 private:
  int64_t axis_;
  int64_t order_;
};

const Register<LpNorm> kLpNormalization({"LpNormalization", kFloats});

}  // namespace
}  // namespace keel::cpu
