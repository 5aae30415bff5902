// A Concat that adds to a cache, which the host can then grow in place.
#include <keel/sdk/rules/append.hpp>

#include "movement/plane.hpp"
#include "movement/tiling.hpp"
#include "operator.hpp"

namespace keel::cpu {
namespace {

struct Append : AppendRule {
  using AppendRule::AppendRule;

  void run(const Plan& plan, Frame& frame) const {
    for (const RowCopy& copy : plan.copies(frame)) {
      if (copy.bytes == 0) continue;
      Tiling(1, copy.rows, copy.bytes, 1).for_each(frame.threads(), [&](const Tiling::Box& box) {
        copy_plane(copy.from + box.rows.begin * copy.from_pitch + box.columns.begin,
                   copy.to + box.rows.begin * copy.to_pitch + box.columns.begin, box.columns.size(), {},
                   {box.rows.size(), copy.from_pitch, copy.to_pitch});
      });
    }
  }
};

void fuse_appends(Builder& builder) {
  for (const Node node : builder.nodes()) {
    if (!builder.is_open(node) || !AppendRule::fits(node)) continue;
    Setup setup(builder, node);
    setup.create<Append>(setup);
  }
}

const Fusion kFusion(Fusion::kAttention, fuse_appends);

}  // namespace
}  // namespace keel::cpu
