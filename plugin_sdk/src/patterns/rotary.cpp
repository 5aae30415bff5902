#include <algorithm>
#include <keel/sdk/patterns/matcher.hpp>
#include <keel/sdk/patterns/rotary.hpp>

namespace keel::sdk {
namespace {

int64_t last_dim(Edge edge) { return edge && edge.rank() > 0 ? edge.dims().back() : -1; }

// Whether `slice` takes the elements from `begin` up to `end` of the last axis.
bool takes(const Builder& builder, Node slice, int64_t begin, int64_t end) {
  double first = 0, last = 0, axis = 0, step = 1;
  const auto read = [&](size_t input, double& value) {
    return slice.input(input) && builder.constant_scalar(slice.input(input), value);
  };
  if (!read(1, first) || !read(2, last) || !read(3, axis) || (slice.input(4) && !read(4, step))) return false;
  const auto size = static_cast<double>(last_dim(slice.input(0)));
  const auto position = [&](double index) { return std::clamp(index < 0 ? index + size : index, 0.0, size); };
  return (axis == -1 || axis == slice.input(0).rank() - 1) && step == 1 &&
         position(first) == static_cast<double>(begin) && position(last) == static_cast<double>(end);
}

std::optional<RotaryPattern> match_sides(const Matcher& match, Node add, size_t straight_side,
                                         size_t turned_side) {
  const Node straight = match.before(add.input(straight_side), "Mul");
  const Node crossed = match.before(add.input(1 - straight_side), "Mul");
  const Node join = match.before(crossed.input(turned_side), "Concat");
  const Node negate = match.before(join.input(0), "Neg");
  const Node second = match.before(negate.input(0), "Slice"), first = match.before(join.input(1), "Slice");
  if (!straight || !first || !second || join.input_count() != 2) return {};

  const Edge x = first.input(0), cos = other_input(straight, x), sin = crossed.input(1 - turned_side);
  const int64_t size = last_dim(x), axis = join.get_int("axis", 1);
  if (second.input(0) != x || size <= 0 || size % 2 != 0 || last_dim(cos) != size || last_dim(sin) != size ||
      (axis != -1 && axis != x.rank() - 1) || !takes(match.builder(), first, 0, size / 2) ||
      !takes(match.builder(), second, size / 2, size)) {
    return {};
  }
  RotaryPattern pattern{{straight, first, second, negate, join, crossed, add}, {x, cos, sin}, add.output(0)};
  std::ranges::sort(pattern.nodes, {}, &Node::id);
  return pattern;
}

}  // namespace

std::optional<RotaryPattern> match_rotary(const Builder& builder, Node add) {
  const Matcher match(builder);
  for (size_t sides = 0; sides < 4 && match.is(add, "Add"); ++sides) {
    if (auto pattern = match_sides(match, add, sides / 2, sides % 2)) return pattern;
  }
  return {};
}

Setup RotaryPattern::setup(Builder& builder) const {
  Setup made(builder, "RotaryEmbedding", nodes);
  for (const Edge input : inputs) made.add_input(input.id());
  made.add_output(output.id());
  return made;
}

}  // namespace keel::sdk
