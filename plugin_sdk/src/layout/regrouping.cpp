#include "regrouping.hpp"

#include <algorithm>
#include <keel/sdk/operator.hpp>
#include <keel/sdk/rules/views.hpp>

namespace keel::sdk {
namespace {

// The axes that a Squeeze or an Unsqueeze names, as they are numbered channels-last. Empty unless all are
// known, and spatial.
Dims spatial_axes(const Graph& graph, Node node) {
  const Edge given = node.input(1);
  const int64_t count = std::abs(node.input(0).rank() - node.output(0).rank());
  if (given && !(given.is_constant() && given.count() == count)) return {};
  if (!given && std::ssize(node.get_ints("axes")) != count) return {};
  const int rank = std::max(node.input(0).rank(), node.output(0).rank());
  Dims axes = given ? graph.constant(given).tensor().ints() : Dims(node.get_ints("axes"));
  for (int64_t& axis : axes) {
    if (axis < 0) axis += rank;
    if (axis < 2 || axis >= rank) return {};
    --axis;
  }
  return axes;
}

class ReshapePixels {
 public:
  explicit ReshapePixels(Setup& node)
      : shape_(node, "shape", 1), allow_zero_(node.get_int("allowzero", 0) != 0) {}

  void prepare(Shapes& shapes) const {
    Dims from = shapes.input(0).dims();
    std::rotate(from.begin() + 1, from.end() - 1, from.end());
    const Dims to = reshaped(from, shape_.dims(shapes), allow_zero_);
    shapes.output(0).set(channels_last_dims(to[0], Ints(to).subspan(2), to[1])).view_of(0);
  }

 private:
  ListArgument shape_;
  bool allow_zero_;
};

}  // namespace

bool regroups_pixels(const Graph& graph, Node node) {
  if (!node.is("Reshape") && !node.is("Squeeze") && !node.is("Unsqueeze")) return false;
  const Ints from = node.input(0).dims(), to = node.output(0).dims();
  if (from.size() < 3 || to.size() < 3) return false;
  return node.is("Reshape") ? same(from.first(2), to.first(2)) : !spatial_axes(graph, node).empty();
}

void add_pixel_regrouping(ChannelsLast& layout, Node node) {
  Setup setup(layout.builder(), std::string(node.op_type()), {&node, 1});
  setup.add_input(layout.read(node.input(0)));
  setup.add_output(layout.write(node.output(0), node.output(0).rank(), {&node, 1}));
  if (node.is("Reshape")) {
    if (node.input(1)) setup.add_input(node.input(1).id());
    return setup.create<ReshapePixels>(setup);
  }
  const Dims axes = spatial_axes(layout.builder(), node);
  create_with(setup, {"axes", axes.begin(), axes.size(), KEEL_ATTRIBUTE_INTS});
}

void create_with(Setup& setup, const keel_attribute& replacement) {
  const Node node = setup;
  std::vector<keel_attribute> attributes{replacement};
  for (const keel_attribute& attribute : node.attributes()) {
    if (std::string_view(attribute.name) != replacement.name) attributes.push_back(attribute);
  }
  keel_node changed = *node.raw();
  changed.attributes = attributes.data();
  changed.attribute_count = attributes.size();
  static_cast<Node&>(setup) = &changed;
  Registration::find(node).create(setup);
  static_cast<Node&>(setup) = node;
}

}  // namespace keel::sdk
