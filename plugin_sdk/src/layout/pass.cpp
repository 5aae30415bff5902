// The layout pass: decides which nodes run channels-last.
#include <algorithm>
#include <keel/sdk/layout/channels_last.hpp>
#include <keel/sdk/operator.hpp>
#include <keel/sdk/patterns/chain.hpp>
#include <keel/sdk/patterns/group_norm.hpp>
#include <keel/sdk/patterns/layer_norm.hpp>
#include <keel/sdk/rules/pooling.hpp>
#include <keel/sdk/rules/views.hpp>
#include <keel/sdk/schema.hpp>
#include <numeric>

#include "regrouping.hpp"

namespace keel::sdk {
namespace {

constexpr size_t kSliceAxes = 3;  // the input

// What the nodes read, other than from one another.
std::vector<Edge> inputs_of(std::span<const Node> nodes) {
  std::vector<Edge> inputs;
  for (const Node& node : nodes) {
    for (size_t i = 0; i < node.input_count(); ++i) {
      const Edge input = node.input(i);
      if (input && std::ranges::find(nodes, input.producer()) == nodes.end()) inputs.push_back(input);
    }
  }
  return inputs;
}

// Whether a Transpose moves axis 1 to the end, or else the last axis to 1.
bool moves_channels(Node node, bool to_last) {
  const Ints permutation = node.is("Transpose") ? node.get_ints("perm") : Ints();
  if (permutation.size() < 3 || permutation.size() > KEEL_MAX_RANK ||
      node.input(0).rank() != permutation.size()) {
    return false;
  }
  Dims moved = Dims::filled(permutation.size(), 0);
  std::iota(moved.begin(), moved.end(), 0);
  std::rotate(moved.begin() + 1, to_last ? moved.begin() + 2 : moved.end() - 1, moved.end());
  return same(permutation, moved);
}

bool is_elementwise(Node node) {
  // Before opset 7, broadcasting depended on the order of the axes.
  return Formula::describes(node) && !node.has("broadcast") && !(node.is("PRelu") && node.version() < 7);
}

bool joins_or_splits(Node node) { return (node.is("Concat") || node.is("Split")) && node.has("axis"); }

class LayoutPass {
 public:
  LayoutPass(Builder& builder, const ChannelsLastKernels& kernels)
      : builder_(builder),
        kernels_(kernels),
        layout_(builder, kernels),
        taken_(builder.raw()->node_count),
        wants_last_(taken_.size()) {}

  void run() {
    // Going backwards, the later of two convolutions gets the Add that joins them.
    for (auto node = builder_.nodes().rbegin(); node != builder_.nodes().rend(); ++node) {
      if (builder_.is_open(*node)) survey(*node);
    }
    if (std::ranges::find(wants_last_, true) == wants_last_.end()) return;
    if (kernels_.merge) kernels_.merge(builder_, convolutions_, taken_);
    for (const Node node : builder_.nodes()) {
      if (!is_channel_normalization(node) || taken_[node.id()]) continue;
      const ActivationPattern tail = match_activation(builder_, node.output(0));
      const bool is_free = std::ranges::none_of(tail.nodes, [&](Node member) { return taken_[member.id()]; });
      take((tails_[node.id()] = is_free ? tail : ActivationPattern()).nodes);
    }
    for (std::vector<Node>& chain : find_chains(builder_, taken_)) {
      take(chain);
      chains_.emplace(chain.back().id(), std::move(chain));
    }
    // A group of nodes gets its kernel at its last node, where all of its inputs exist.
    for (const Node node : builder_.nodes()) {
      if (const auto pattern = convolutions_.find(node.id()); pattern != convolutions_.end()) {
        add_convolution(pattern->second);
      } else if (const auto chain = chains_.find(node.id()); chain != chains_.end()) {
        carry_elementwise(chain->second);
      } else if (const auto norm = instance_norms_.find(node.id()); norm != instance_norms_.end()) {
        carry_instance_norm(norm->second);
      } else if (const auto group = group_norms_.find(node.id()); group != group_norms_.end()) {
        carry_group_norm(group->second);
      } else if (builder_.is_open(node) && !taken_[node.id()] && is_float(node.output(0))) {
        carry(node);
      }
    }
    layout_.finish();
  }

 private:
  bool is_float(Edge edge) const { return kernels_.dtypes.contains(edge.dtype()); }
  bool is_pooling(Node node) const {
    return is_float(node.input(0)) && PoolRule::suits_channels_last(builder_, node);
  }
  // BatchNormalization at inference.
  bool is_channel_normalization(Node node) const {
    return node.is("BatchNormalization") && is_float(node.input(0)) && node.output_count() == 1 &&
           node.get_int("training_mode", 0) == 0 && node.get_int("spatial", 1) != 0;
  }

  bool is_group_normalization(Node node) const {
    return kernels_.standardize && is_float(node.input(0)) &&
           (node.is("InstanceNormalization") || node.is("GroupNormalization"));
  }

  // Resize or Pad, with an argument for every axis.
  bool resizes(Node node) const {
    return kernels_.resizes_by_axes && !node.has("axes") &&
           (node.is("Resize") || (node.is("Pad") && !node.input(3)));
  }

  // The axes of a Slice, if they are known and it may run channels-last.
  Dims sliced_axes(Node node) const {
    if (!kernels_.resizes_by_axes || !node.is("Slice")) return {};
    const Edge given = node.input(kSliceAxes);
    if (!given.is_constant() || given.count() <= 0 || given.count() > KEEL_MAX_RANK) return {};
    return builder_.constant(given).tensor().ints();
  }

  void take(std::span<const Node> nodes) {
    for (const Node& node : nodes) taken_[node.id()] = true;
  }

  void take_channels_last(std::span<const Node> nodes) {
    take(nodes);
    for (const Node& node : nodes) wants_last_[node.id()] = true;
  }

  bool feeds_channels_last(Node node) const {
    for (size_t i = 0; i < node.output_count(); ++i) {
      for (size_t j = 0; node.output(i) && j < node.output(i).reader_count(); ++j) {
        if (wants_last_[node.output(i).reader(j).id()]) return true;
      }
    }
    return false;
  }

  void survey(Node node) {
    if (wants_last_[node.id()] || survey_group_norm(node)) return;
    if ((node.is("Conv") || node.is("ConvTranspose") || node.is("FusedConv", kMicrosoft)) &&
        is_float(node.input(0)) && WindowRule::fits(node)) {
      ConvPattern pattern = match_convolution(builder_, node, taken_);
      take_channels_last(pattern.nodes);
      convolutions_.emplace(pattern.output.producer().id(), std::move(pattern));
      return;
    }
    if (kernels_.standardize && node.is("ReduceMean") && is_float(node.input(0))) survey_instance_norm(node);
    const bool passes_through = regroups_pixels(builder_, node) || resizes(node) ||
                                is_group_normalization(node) || is_elementwise(node) ||
                                is_channel_normalization(node) || joins_or_splits(node) ||
                                (node.is("Slice") && feeds_channels_last(node) && !sliced_axes(node).empty());
    wants_last_[node.id()] =
        is_pooling(node) || moves_channels(node, true) || (passes_through && feeds_channels_last(node));
  }

  bool survey_group_norm(Node last) {
    if (!kernels_.standardize || !is_float(last.input(0))) return false;
    const std::optional<GroupNormPattern> pattern = match_group_norm(builder_, last);
    if (!pattern || !feeds_channels_last(last)) return false;
    take_channels_last(pattern->nodes);
    group_norms_.emplace(last.id(), *pattern);
    return true;
  }

  void survey_instance_norm(Node anchor) {
    std::optional<LayerNormPattern> pattern = match_layer_norm(builder_, anchor);
    if (!pattern || !may_be_instance_norm(*pattern)) return;
    if (pattern->residual) {
      pattern->x = pattern->nodes[0].output(0);
      pattern->nodes.erase(pattern->nodes.begin());
    }
    if (std::ranges::any_of(pattern->nodes, [&](Node member) { return taken_[member.id()]; })) return;
    take(pattern->nodes);
    instance_norms_.emplace(pattern->output.producer().id(), std::move(*pattern));
  }

  // The rank at which nodes with these inputs can run channels-last and spare a reorder, or zero.
  int carried_rank(std::span<const Edge> inputs) const {
    int rank = 0;
    for (const Edge input : inputs) rank = std::max(rank, layout_.produced_rank(input));
    for (const Edge input : inputs) {
      if (layout_.produced_rank(input) <= 0 && (input.rank() < 0 || input.rank() > rank)) return 0;
    }
    return rank >= 3 ? rank : 0;
  }

  // Whether a provider's planar kernel would spare two changes of layout, or vectors that are mostly empty.
  bool stays_planar(Edge input, Node last) const {
    constexpr int64_t kFewChannels = 8;
    const Ints dims = last.output(0).dims();
    return kernels_.add_planar_convolution && layout_.produced_rank(input) == 0 &&
           (!feeds_channels_last(last) || (dims.size() > 3 && dims[1] > 0 && dims[1] <= kFewChannels));
  }

  void add_convolution(const ConvPattern& pattern) {
    if (!stays_planar(pattern.input, pattern.output.producer()) ||
        !kernels_.add_planar_convolution(layout_, pattern))
      kernels_.add_convolution(layout_, pattern);
  }

  void carry(Node node) {
    const bool follows = layout_.produced_rank(node.input(0)) != 0;
    if (moves_channels(node, false) && feeds_channels_last(node)) return add_view(node, false);
    if (!wants_last_[node.id()]) return;
    if (moves_channels(node, true)) {
      if (follows) add_view(node, true);
    } else if (regroups_pixels(builder_, node)) {
      if (follows) add_pixel_regrouping(layout_, node);
    } else if (is_pooling(node)) {
      // Reductions have kernels of their own for the planar layout.
      if (follows || !(node.op_type().starts_with("Reduce") || stays_planar(node.input(0), node)))
        layout_.add_pooling(node);
    } else if (is_channel_normalization(node)) {
      if (follows) add_normalization(node, tails_[node.id()]);
    } else if (is_group_normalization(node)) {
      if (layout_.produced_rank(node.input(0)) >= 3) add_standardization({&node, 1}, node.input(0), nullptr);
    } else if (resizes(node)) {
      carry_resizing(node);
    } else if (node.is("Slice")) {
      carry_slice(node);
    } else if (joins_or_splits(node)) {
      carry_along_moved_axis(node);
    } else {
      carry_elementwise({&node, 1});
    }
  }

  void add_view(Node node, bool to_last) {
    Setup setup(builder_, "Transpose (view)", {&node, 1});
    layout_.serves({&node, 1});
    setup.add_input(to_last ? layout_.read(node.input(0)) : layout_.read_planar(node.input(0)));
    setup.add_output(to_last ? node.output(0).id()
                             : layout_.write(node.output(0), node.input(0).rank(), {&node, 1}));
    setup.create<Identity>();
  }

  void add_normalization(Node node, const ActivationPattern& tail) {
    std::vector<Node> nodes{node};
    nodes.insert(nodes.end(), tail.nodes.begin(), tail.nodes.end());
    Setup setup(builder_, "BatchNormalization", nodes);
    setup.add_input(layout_.read(node.input(0)));
    for (size_t i = 1; i < node.input_count(); ++i) setup.add_input(layout_.read_planar(node.input(i)));
    setup.add_output(layout_.write(nodes.back().output(0), layout_.produced_rank(node.input(0)), nodes));
    kernels_.normalize(setup, tail.activation);
  }

  void carry_instance_norm(const LayerNormPattern& pattern) {
    if (layout_.produced_rank(pattern.x) == 3 && wants_last_[pattern.output.producer().id()])
      add_standardization(pattern.nodes, pattern.x, &pattern.rule.epsilon);
  }

  void carry_group_norm(const GroupNormPattern& pattern) {
    const int rank = layout_.produced_rank(pattern.x());
    if (rank < 3) return;
    const float epsilon = pattern.norm().get_float("epsilon");
    const keel_attribute attributes[] = {{"epsilon", &epsilon, 1, KEEL_ATTRIBUTE_FLOAT},
                                         {"num_groups", &pattern.groups, 1, KEEL_ATTRIBUTE_INT}};
    keel_node as_one = *pattern.norm().raw();
    as_one.op_type = "GroupNormalization";
    as_one.version = 18;
    as_one.attributes = attributes;
    as_one.attribute_count = std::size(attributes);

    Setup setup(builder_, "GroupNormalization (channels-last)", pattern.nodes);
    static_cast<Node&>(setup) = &as_one;
    setup.add_input(layout_.read(pattern.x()));
    for (const size_t i : {1, 2}) setup.add_input(layout_.read_planar(pattern.norm().input(i)));
    setup.add_output(layout_.write(pattern.nodes.back().output(0), rank, pattern.nodes));
    kernels_.standardize(setup, nullptr);
  }

  void add_standardization(std::span<const Node> nodes, Edge x, const double* epsilon) {
    Setup setup(builder_, text(epsilon ? "InstanceNormalization" : nodes[0].op_type(), " (channels-last)"),
                nodes);
    setup.add_input(layout_.read(x));
    for (size_t i = 1; !epsilon && i < nodes[0].input_count(); ++i)
      setup.add_input(layout_.read_planar(nodes[0].input(i)));
    setup.add_output(layout_.write(nodes.back().output(0), layout_.produced_rank(x), nodes));
    kernels_.standardize(setup, epsilon);
  }

  void carry_elementwise(std::span<const Node> nodes) {
    const Node last = nodes.back();
    const std::vector<Edge> inputs = inputs_of(nodes);
    const int rank = carried_rank(inputs);
    if (rank == 0 || !wants_last_[last.id()] || !is_float(last.output(0)) ||
        !std::ranges::all_of(inputs, [&](Edge input) { return is_float(input); }))
      return;

    Formula formula = nodes.size() == 1 ? Formula(builder_, last) : Formula(builder_, nodes);
    Setup setup(builder_, text(last.op_type(), " (channels-last)"), nodes);
    for (const Formula::Input& wanted : formula.inputs()) {
      const auto input = std::ranges::find(inputs, wanted.edge, &Edge::id);
      // A single number reads the same in either layout.
      const bool as_is = input == inputs.end() || (input->count() == 1 && layout_.produced_rank(*input) == 0);
      setup.add_input(as_is ? wanted.edge : layout_.read(*input, rank));
    }
    setup.add_output(layout_.write(last.output(0), rank, nodes));
    kernels_.evaluate(setup, std::move(formula));
  }

  static int64_t moved_axis(int64_t axis, int rank) {
    return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
  }

  void carry_resizing(Node node) {
    const int rank = layout_.produced_rank(node.input(0));
    if (rank < 3) return;
    Dims axes;
    for (int axis = 0; axis < rank; ++axis) axes.push_back(moved_axis(axis, rank));
    add_renumbered(node, 1, rank, {"axes", axes.begin(), axes.size(), KEEL_ATTRIBUTE_INTS});
  }

  void carry_slice(Node node) {
    const int rank = layout_.produced_rank(node.input(0));
    Dims axes = sliced_axes(node);
    if (rank < 3 || std::ranges::any_of(axes, [&](int64_t axis) { return axis < -rank || axis >= rank; }))
      return;
    for (int64_t& axis : axes) axis = moved_axis(normalize_axis(axis, rank), rank);
    add_renumbered(node, 1, rank, {"axes", axes.begin(), axes.size(), KEEL_ATTRIBUTE_INTS});
  }

  void carry_along_moved_axis(Node node) {
    const int rank = carried_rank(inputs_of({&node, 1}));
    const int64_t given = node.get_int("axis");
    const size_t tensors = node.is("Split") ? 1 : node.input_count();
    if (given < -rank || given >= rank) return;
    for (size_t i = 0; i < tensors; ++i) {
      if (!node.input(i) || std::max(node.input(i).rank(), layout_.produced_rank(node.input(i))) != rank)
        return;
    }
    const int64_t moved = moved_axis(normalize_axis(given, rank), rank);
    add_renumbered(node, tensors, rank, {"axis", &moved, 1, KEEL_ATTRIBUTE_INT});
  }

  // Runs the node's usual kernel on its first `tensors` inputs channels-last, and shows it one more
  // attribute.
  void add_renumbered(Node node, size_t tensors, int rank, const keel_attribute& replacement) {
    Setup setup(builder_, node);
    for (size_t i = 0; i < node.input_count(); ++i)
      setup.input_ports()[i].edge =
          i < tensors ? layout_.read(node.input(i)) : layout_.read_planar(node.input(i));
    if (node.is("Slice")) setup.input_ports()[kSliceAxes].edge = KEEL_NO_EDGE;
    for (size_t i = 0; i < node.output_count(); ++i) {
      setup.output_ports()[i].edge = layout_.write(node.output(i), rank, {&node, 1});
    }
    create_with(setup, replacement);
  }

  Builder& builder_;
  const ChannelsLastKernels& kernels_;
  ChannelsLast layout_;
  std::vector<bool> taken_;       // by node: part of one of the groups below
  std::vector<bool> wants_last_;  // by node: better off with channels-last inputs
  ConvPatterns convolutions_;
  std::map<uint32_t, std::vector<Node>> chains_;
  std::map<uint32_t, LayerNormPattern> instance_norms_;
  std::map<uint32_t, GroupNormPattern> group_norms_;
  std::map<uint32_t, ActivationPattern> tails_;  // by the BatchNormalization that each follows
};

}  // namespace

void cover_channels_last(Builder& builder, const ChannelsLastKernels& kernels) {
  LayoutPass(builder, kernels).run();
}

}  // namespace keel::sdk
