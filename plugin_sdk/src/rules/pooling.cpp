#include <keel/sdk/layout/channels_last.hpp>
#include <keel/sdk/rules/pooling.hpp>

namespace keel::sdk {
namespace {

bool is_spatial_reduction(const Graph& graph, Node node) {
  if (!node.is("ReduceMean") && !node.is("ReduceMax")) return false;
  const int rank = node.input(0).rank();
  // A mean over one axis is more often part of a normalisation.
  if (rank < (node.is("ReduceMean") ? 4 : 3)) return false;
  const Edge given = node.input(1);
  if (given && !(given.is_constant() && given.count() == rank - 2)) return false;
  const Value constant = given ? graph.constant(given) : Value();
  const Ints axes = given ? Ints(constant.tensor().span<const int64_t>()) : node.get_ints("axes");
  uint32_t mask = 0;
  for (const int64_t axis : axes) mask |= axis >= -rank && axis < rank ? 1U << (axis + rank) % rank : 1U;
  return axes.size() == rank - 2 && mask == (1U << rank) - 4;
}

}  // namespace

PoolRule::PoolRule(const Node& node) : keeps_axes_(node.get_int("keepdims", 1) != 0) {
  if (node.is("MaxPool") || node.is("GlobalMaxPool") || node.is("ReduceMax")) {
    kind = Pooling::kMax;
  } else if (node.is("LpPool") || node.is("GlobalLpPool")) {
    kind = Pooling::kLp;
    p = node.version() < 2 ? node.get_float("p") : static_cast<double>(node.get_int("p"));
    require(p > 0, "p is ", p, ", but must be positive");
  } else if (node.get_int("count_include_pad", 0) != 0) {
    kind = Pooling::kAverageWithPadding;
  }
  if (!node.op_type().starts_with("Global") && !node.op_type().starts_with("Reduce")) sliding_.emplace(node);
}

void PoolRule::check_sliding(const Node& node) {
  WindowRule::check(node);
  [[maybe_unused]] const PoolRule rule(node);
}

bool PoolRule::suits_channels_last(const Graph& graph, Node node) {
  if ((node.is("MaxPool") && !node.output(1)) || node.is("AveragePool")) return WindowRule::fits(node);
  return node.is("GlobalMaxPool") || node.is("GlobalAveragePool") || is_spatial_reduction(graph, node);
}

Window PoolRule::window(Ints spatial) const {
  if (sliding_) return sliding_->slide(spatial);
  Window whole{.rank = 1};
  whole.axes.back() = {.input = product(spatial), .kernel = product(spatial)};
  return whole;
}

PoolShape PoolRule::prepare_channels_last(Shapes& shapes) const {
  const Tensor x = shapes.input(0);
  const Ints spatial = spatial_dims(x);
  const PoolShape shape{x.dim(0), x.dim(-1), window(spatial)};
  const Dims pooled = output_dims(shape.window, keeps_axes_ ? spatial.size() : 0);
  shapes.output(0).set(channels_last_dims(shape.batch, pooled, shape.channels));
  return shape;
}

}  // namespace keel::sdk
