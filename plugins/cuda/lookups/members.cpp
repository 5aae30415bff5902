// Each operator that a look-up can have, on the shape rule of its own kernel.
#include <algorithm>
#include <cstring>
#include <keel/sdk/rules/generation.hpp>
#include <keel/sdk/rules/parts.hpp>
#include <keel/sdk/rules/rearrange.hpp>
#include <keel/sdk/rules/views.hpp>

#include "lookups/lookup.hpp"
#include "operators/elementwise.hpp"
#include "operators/gather.hpp"

namespace keel::cuda {
namespace {

// For a body that has no use for lanes.
constexpr const char* kAddLane = "      i += lane;\n";

// The most axes that are left of an edge's, once those of one are dropped.
int axes_of(Edge edge) {
  return std::max(static_cast<int>(edge.rank() - std::ranges::count(edge.dims(), 1)), 1);
}

class Maker {
 public:
  Maker(Builder& builder, Node node, int first)
      : node_(builder, node), output_(node.output(0)), first_(first) {}

  std::optional<Member> make() {
    if (!describe()) return {};
    for (const keel_port& port : node_.input_ports())
      member_.by_value.push_back((port.flags & KEEL_PORT_VALUE) != 0);
    return std::move(member_);
  }

 private:
  bool describe() {
    if (node_.is("Reshape")) return view<Reshape>();
    if (node_.is("Flatten")) return view<Flatten>();
    if (node_.is("Squeeze")) return view<Squeeze>();
    if (node_.is("Unsqueeze")) return view<Unsqueeze>();
    if (node_.is("Range")) return range();
    if (node_.is("Concat")) return concat();
    if (axes_of(output_) > Route::kMostAxes) return false;
    if (node_.is("Expand")) return walk<ExpandRule>();
    if (node_.is("Slice")) return walk<SliceRule>();
    if (node_.is("Transpose")) return walk<TransposeRule>();
    if (node_.is("Gather") || node_.is("GatherElements") || node_.is("GatherND")) return gather();
    return Formula::describes(node_) && formula();
  }

  int add_words(int count) { return first_ + std::exchange(member_.words, member_.words + count); }
  Route add_route(int axes) {
    Route route{0, axes};
    route.first = add_words(route.words());
    return route;
  }

  template <class Rule>
  bool view() {
    member_.is_view = true;
    member_.body = "      return x0(i + lane, 0);\n";
    member_.prepare = [rule = Rule(node_)](Shapes& shapes, int64_t*) { rule.prepare(shapes); };
    return true;
  }

  template <class Rule>
  bool walk() {
    const Route route = add_route(axes_of(output_));
    member_.body = text(kAddLane, "      return x0(", route.follow(), ", 0);\n");
    member_.prepare = [rule = Rule(node_), route](Shapes& shapes, int64_t* words) {
      const Walk walk = rule.prepare(shapes);
      Dims dims, strides;
      for (const Walk::Loop& loop : walk.loops()) {
        dims.push_back(loop.count);
        strides.push_back(loop.stride);
      }
      route.write(words, dims, strides.data(), walk.offset());
    };
    return true;
  }

  bool range() {
    const int at = add_words(2);
    member_.body =
        text("      return Add{}(p.words[", at, "], Mul{}(int64_t{i + lane}, p.words[", at + 1, "]));\n");
    member_.prepare = [rule = RangeRule(node_), at](Shapes& shapes, int64_t* words) {
      const RangeRule::Progression steps = rule.prepare(shapes);
      words[at] = steps.integer_start;
      words[at + 1] = steps.integer_delta;
    };
    return kIntegers.contains(output_.dtype());
  }

  bool concat() {
    const Route rows = add_route(2), columns = add_route(2);
    const auto count = static_cast<int>(node_.input_count());
    const int widths = add_words(count);
    member_.body = text(kAddLane, "      auto row = ", rows.follow(), ", column = ", columns.follow(),
                        ", width = row;\n");
    for (int part = 0; part < count; ++part) {
      const std::string element = text("return x", part, "(row * width + column, 0);\n");
      member_.body += text(
          "      width = p.words[", widths + part, "];\n      ",
          part + 1 == count ? element : text("if (column < width) ", element, "      column -= width;\n"));
    }
    member_.prepare = [=, rule = ConcatRule(node_)](Shapes& shapes, int64_t* words) {
      const Parts parts = rule.prepare(shapes);
      const auto unit = static_cast<int64_t>(size_of(shapes.input(0).dtype()));
      for (int part = 0; part < count; ++part)
        words[widths + part] = (parts.ends[part] - (part > 0 ? parts.ends[part - 1] : 0)) / unit;
      const Dims dims{parts.rows, parts.ends.back() / unit};
      rows.write(words, dims, Dims{1, 0}.data());
      columns.write(words, dims, Dims{0, 1}.data());
    };
    return true;
  }

  bool gather() {
    const Edge data = node_.input(0), indices = node_.input(1);
    const int64_t depth = node_.is("GatherND") && indices.rank() > 0 ? indices.dims().back() : 1;
    if (depth < 0 || depth > kMaxRank) return false;
    const int64_t axis = node_.get_int("axis", 0);
    const bool picks_rows = node_.is("Gather") && axis != -1 && axis != data.rank() - 1 && has_lanes(data);
    const int axes = std::min(axes_of(output_), node_.is("GatherElements") ? Route::kMostAxes : 3);
    const Route to_data = add_route(axes), to_indices = add_route(axes);
    const int picked = add_words(2 * static_cast<int>(depth));
    member_.body = text(picks_rows ? "" : kAddLane, "      auto at = ", to_data.follow(),
                        ", first = ", to_indices.follow(), ";\n      bool valid = true;\n");
    for (int k = 0; k < depth; ++k)
      member_.body += text("      at += check.pick<Index>(p.words + ", picked + 2 * k, ", x1(first + ", k,
                           ", 0), valid);\n");
    member_.body += text("      return valid ? x0(at, ", picks_rows ? "lane" : "0",
                         ") : ", type_name(data.dtype()), "{};\n");
    member_.prepare = [=, rule = gather_rule(node_)](Shapes& shapes, int64_t* words) {
      const GatherParameters p = rule(shapes);
      Dims dims;
      for (const Divisor& dim : std::span(p.box.dims, p.box.rank)) dims.push_back(dim.value);
      to_data.write(words, dims, p.data.strides.along);
      to_indices.write(words, dims, p.indices.strides.along);
      for (int k = 0; k < depth; ++k) {
        words[picked + 2 * k] = p.sizes[k];
        words[picked + 2 * k + 1] = p.steps[k];
      }
    };
    return true;
  }

  bool formula() {
    Formula formula(node_.builder(), node_);
    std::vector<std::pair<int, Route>> routes;
    const bool lanes =
        has_lanes(output_) && std::ranges::all_of(formula.inputs(), [](const Formula::Input& input) {
          return input.fit == Formula::Fit::kBroadcast;
        });
    member_.body = statements(formula, [&](int index) {
      const Edge input = node_.input(index);
      if (input.count() == 1) return text("x", index, "(0, 0)");
      const Route route = routes.emplace_back(index, add_route(axes_of(output_))).second;
      return lanes && has_lanes(input) ? text("x", index, "(", route.follow(), ", lane)")
                                       : text("x", index, "(", route.follow("i + lane"), ", 0)");
    });
    member_.prepare = [formula = std::move(formula), routes](Shapes& shapes, int64_t* words) {
      const Broadcast layout = formula.prepare(shapes);
      for (const auto& [index, route] : routes) route.write(words, layout.dims, layout.strides(index));
    };
    return true;
  }

  Setup node_;  // never submitted: the rules flag its ports
  Edge output_;
  int first_;
  Member member_;
};

}  // namespace

void Route::write(int64_t* all, Ints dims, const int64_t* strides, int64_t offset) const {
  const auto rank = static_cast<int>(dims.size());
  require(rank <= axes, "shape ", dims, " has more axes than the graph implies");
  int64_t* word = all + first;
  *word++ = offset;
  *word++ = rank > 0 ? strides[0] : 0;
  for (int axis = rank - 1; axis > rank - axes; --axis, word += 3) {
    const Divisor size = Divisor::of(axis > 0 ? dims[axis] : 1);
    std::memcpy(word, &size, sizeof size);
    word[2] = axis > 0 ? strides[axis] : 0;
  }
}

std::optional<Member> Member::of(Builder& builder, Node node, int first) {
  return Maker(builder, node, first).make();
}

}  // namespace keel::cuda
