// Softmax, LogSoftmax and Hardmax.
#include <algorithm>
#include <cmath>

#include "normalization/lanes.hpp"

namespace keel::cpu {
namespace {

class AlongLanes {
 public:
  explicit AlongLanes(const Node& node) : rule_(node) {}

  Lanes prepare(Shapes& shapes) const {
    shapes.output(0).like(shapes.input(0)).may_overwrite(0);
    return rule_.lanes(shapes.input(0).dims());
  }

 private:
  SoftmaxRule rule_;
};

class Softmax : public AlongLanes {
 public:
  explicit Softmax(const Node& node) : AlongLanes(node), logarithm_(node.is("LogSoftmax")) {}

  void run(const Lanes& lanes, Frame& frame) const {
    if (frame.output(0).dtype() == DType::kFloat64) return run_doubles(lanes, frame);
    run_lanes(lane_loops(logarithm_ ? LaneFunction::kLogSoftmax : LaneFunction::kSoftmax), lanes, frame);
  }

 private:
  void run_doubles(const Lanes& lanes, const Frame& frame) const {
    for_each_lane<double>(lanes, frame, [&](Lane<const double> x, Lane<double> y) {
      double maximum = x[0], sum = 0;
      for (int64_t i = 1; i < lanes.length; ++i) maximum = std::max(maximum, x[i]);
      for (int64_t i = 0; i < lanes.length; ++i) {
        const double shifted = x[i] - maximum, term = std::exp(shifted);
        y[i] = logarithm_ ? shifted : term;
        sum += term;
      }
      const double log_sum = std::log(sum);
      for (int64_t i = 0; i < lanes.length; ++i) y[i] = logarithm_ ? y[i] - log_sum : y[i] / sum;
    });
  }

  bool logarithm_;
};

// Marks the first maximum. As in ArgMax, a NaN counts as one.
class Hardmax : public AlongLanes {
 public:
  using AlongLanes::AlongLanes;

  void run(const Lanes& lanes, Frame& frame) const {
    if (frame.output(0).dtype() == DType::kFloat32)
      return run_lanes(lane_loops(LaneFunction::kHardmax), lanes, frame);
    for_each_lane<double>(lanes, frame, [&](Lane<const double> x, Lane<double> y) {
      int64_t best = 0;
      for (int64_t i = 1; i < lanes.length && !std::isnan(x[best]); ++i) {
        if (!(x[i] <= x[best])) best = i;
      }
      for (int64_t i = 0; i < lanes.length; ++i) y[i] = i == best ? 1 : 0;
    });
  }
};

const Register<Softmax> kSoftmax({"Softmax", kFloats});
const Register<Softmax> kLogSoftmax({"LogSoftmax", kFloats});
const Register<Hardmax> kHardmax({"Hardmax", kFloats});

}  // namespace
}  // namespace keel::cpu
