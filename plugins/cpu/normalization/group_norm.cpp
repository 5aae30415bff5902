// GroupNormalization and InstanceNormalization.
#include <keel/sdk/rules/normalization.hpp>

#include "normalization/moments.hpp"
#include "operator.hpp"

namespace keel::cpu {
namespace {

class GroupNorm {
 public:
  explicit GroupNorm(const Node& node) : rule_(node) {}

  GroupNormRule::Shape prepare(Shapes& shapes) const {
    shapes.output(0).like(shapes.input(0)).may_overwrite(0);
    return rule_.shape(shapes.input(0).dims(), shapes.input(1).dims(), shapes.input(2).dims());
  }

  void run(const GroupNormRule::Shape& shape, Frame& frame) const {
    const int64_t length = shape.group_channels * shape.pixels;
    const int64_t scales = rule_.scales_groups ? 1 : shape.group_channels;
    frame.threads().parallel_ranges(
        shape.batch * shape.groups, 8192 / length, [&](int64_t begin, int64_t end) {
          dispatch<float, double>(frame.output(0).dtype(), [&]<class T>(T) {
            for (int64_t i = begin, count = 1; i < end; i += count) {
              const Standardization<T> group{.input = frame.input(0).data<T>() + i * length,
                                             .output = frame.output(0).data<T>() + i * length,
                                             .length = length,
                                             .epsilon = rule_.epsilon,
                                             .scale = frame.input(1).data<T>() + i % shape.groups * scales,
                                             .bias = frame.input(2).data<T>() + i % shape.groups * scales,
                                             .run = length / scales};
              if constexpr (std::is_same_v<T, float>) {
                if (length <= kLongestTogether) {
                  count = std::min(end - i, shape.groups - i % shape.groups);
                  standardize_rows(group, count, scales);
                  continue;
                }
              }
              standardize(group);
            }
          });
        });
  }

 private:
  GroupNormRule rule_;
};

const Register<GroupNorm> kGroupNormalization({"GroupNormalization", kFloats});
const Register<GroupNorm> kInstanceNormalization({"InstanceNormalization", kFloats});

}  // namespace
}  // namespace keel::cpu
