#include <keel/sdk/patterns/group_norm.hpp>
#include <keel/sdk/patterns/matcher.hpp>

namespace keel::sdk {

std::optional<GroupNormPattern> match_group_norm(const Builder& builder, Node last) {
  const Matcher match(builder);
  const Node norm = match.is(last, "Reshape") ? match.before(last.input(0), "InstanceNormalization") : Node();
  const Node first = match.before(norm.input(0), "Reshape");
  if (!first) return std::nullopt;
  const Ints x = first.input(0).dims(), grouped = first.output(0).dims();
  if (x.size() < 3 || grouped.size() < 3 || grouped[0] != x[0] || grouped[1] <= 0 || x[1] <= 0 ||
      x[1] % grouped[1] != 0 || !same(last.output(0).dims(), x))
    return std::nullopt;
  return GroupNormPattern{{first, norm, last}, grouped[1]};
}

}  // namespace keel::sdk
