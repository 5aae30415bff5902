// Reads the attributes of the tree operators.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "ml/forest.hpp"

namespace keel::cpu {
namespace {

Ints sized(const Node& node, const std::string& name, size_t size, bool optional = false) {
  const Ints list = node.get_ints(name);
  require(list.size() == size || (optional && list.empty()), "attribute '", name, "' has ", list.size(),
          " entries, not ", size);
  return list;
}

std::vector<double> numbers(const Node& node, const std::string& name) {
  return Column(node, {name + "_as_tensor", name}).as<double>();
}

uint32_t index_below(int64_t index, int64_t bound, const char* what) {
  require(index >= 0 && index < bound, what, " ", index, " is out of range");
  return static_cast<uint32_t>(index);
}

// Finds nodes by their tree's id and their own.
class NodeIndex {
 public:
  NodeIndex(Ints trees, Ints ids) : trees_(trees), ids_(ids), sorted_(ids.size()) {
    const auto key = [&](uint32_t i) { return key_at(i); };
    std::iota(sorted_.begin(), sorted_.end(), 0);
    if (!std::ranges::is_sorted(sorted_, {}, key)) std::ranges::sort(sorted_, {}, key);
    if (const auto twin = std::ranges::adjacent_find(sorted_, {}, key); twin != sorted_.end())
      fail("tree ", trees[*twin], " has node ", ids[*twin], " twice");
  }

  uint32_t find(int64_t tree, int64_t id) {
    const std::pair wanted(tree, id);
    const auto is_at = [&](uint64_t place) {
      return place < sorted_.size() && key_at(sorted_[place]) == wanted;
    };
    // Ids mostly count through their tree, which is mostly the one asked for last.
    uint64_t place = tree_start_ + id;
    if (!is_at(place)) {
      place = std::ranges::lower_bound(sorted_, wanted, {}, [&](uint32_t i) { return key_at(i); }) -
              sorted_.begin();
      require(is_at(place), "tree ", tree, " has no node ", id);
      tree_start_ = place - id;
    }
    return sorted_[place];
  }

 private:
  std::pair<int64_t, int64_t> key_at(uint32_t i) const { return {trees_[i], ids_[i]}; }

  Ints trees_, ids_;
  std::vector<uint32_t> sorted_;
  uint64_t tree_start_ = 0;
};

}  // namespace

Trees::Trees(const sdk::Node& node, int64_t target_count) : targets(target_count) {
  require(targets > 0 && targets < INT32_MAX, "it has ", targets, " targets or classes");
  node.is("TreeEnsemble", kMl) ? read_by_positions(node) : read_by_ids(node);
  check();
}

void Trees::read_by_ids(const sdk::Node& node) {
  const Ints tree_ids = node.get_ints("nodes_treeids");
  const size_t size = tree_ids.size();
  const Ints ids = sized(node, "nodes_nodeids", size), feature_ids = sized(node, "nodes_featureids", size);
  const Ints if_true = sized(node, "nodes_truenodeids", size),
             if_false = sized(node, "nodes_falsenodeids", size);
  const Ints missing = sized(node, "nodes_missing_value_tracks_true", size, true);
  const auto modes = node.get_strings("nodes_modes");
  const std::vector<double> thresholds = numbers(node, "nodes_values");
  require(modes.size() == size && thresholds.size() == size, "each node needs a mode and a value");

  NodeIndex positions(tree_ids, ids);
  constexpr std::string_view kModes[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                         "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  nodes.resize(size);
  std::vector<bool> is_child(size);
  for (size_t i = 0; i < size; ++i) {
    if (text_of(modes[i]) == "LEAF") continue;
    const auto test = std::ranges::find(kModes, text_of(modes[i])) - kModes;
    require(test < std::ssize(kModes), "mode '", text_of(modes[i]), "' does not exist");
    nodes[i] = {static_cast<Test>(test),
                !missing.empty() && missing[i] != 0,
                index_below(feature_ids[i], INT32_MAX, "feature"),
                positions.find(tree_ids[i], if_true[i]),
                positions.find(tree_ids[i], if_false[i]),
                thresholds[i]};
    is_child[nodes[i].if_true] = is_child[nodes[i].if_false] = true;
  }
  std::map<int64_t, bool> rooted;
  for (size_t i = 0; i < size; ++i) {
    if (is_child[i] && i > 0 && tree_ids[i] == tree_ids[i - 1]) continue;
    bool& has_root = rooted[tree_ids[i]];
    if (!is_child[i] && !std::exchange(has_root, true)) roots.push_back(i);
  }
  require(roots.size() == rooted.size(), "a tree has a cycle");

  const std::string prefix = node.is("TreeEnsembleClassifier", kMl) ? "class_" : "target_";
  const std::vector<double> weights = numbers(node, prefix + "weights");
  const Ints vote_trees = sized(node, prefix + "treeids", weights.size());
  const Ints vote_nodes = sized(node, prefix + "nodeids", weights.size());
  const Ints vote_targets = sized(node, prefix + "ids", weights.size());
  std::vector<std::pair<uint32_t, uint32_t>> by_leaf(weights.size());
  for (size_t i = 0; i < weights.size(); ++i) by_leaf[i] = {positions.find(vote_trees[i], vote_nodes[i]), i};
  if (!std::ranges::is_sorted(by_leaf)) std::ranges::sort(by_leaf);
  votes.reserve(weights.size());
  for (const auto& [leaf, i] : by_leaf) {
    if (nodes[leaf].test != kLeaf) continue;  // old converters gave weights to inner nodes too
    if (nodes[leaf].count++ == 0) nodes[leaf].first = votes.size();
    votes.push_back({index_below(vote_targets[i], targets, "target"), weights[i]});
  }
  if (node.has("aggregate_function")) {
    aggregate =
        static_cast<Aggregate>(node.get_choice("aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"}));
  }
}

void Trees::read_by_positions(const sdk::Node& node) {
  const std::vector<double> thresholds = numbers(node, "nodes_splits"),
                            weights = numbers(node, "leaf_weights");
  const std::vector<int64_t> modes = Column(node, {"nodes_modes"}).as<int64_t>();
  const auto size = std::ssize(thresholds), leaves = std::ssize(weights);
  require(std::ssize(modes) == size, "each node needs a mode and a split");
  const Ints feature_ids = sized(node, "nodes_featureids", size);
  const Ints missing = sized(node, "nodes_missing_value_tracks_true", size, true);
  const Ints ids[] = {sized(node, "nodes_truenodeids", size), sized(node, "nodes_falsenodeids", size)};
  const Ints is_leaf[] = {sized(node, "nodes_trueleafs", size), sized(node, "nodes_falseleafs", size)};
  members = numbers(node, "membership_values");
  auto set = members.begin();
  for (int64_t i = 0; i < size; ++i) {
    const auto child = [&](int side) {
      return is_leaf[side][i] != 0 ? size + index_below(ids[side][i], leaves, "leaf")
                                   : index_below(ids[side][i], size, "node");
    };
    Node& added = nodes.emplace_back(
        static_cast<Test>(index_below(modes[i], kLeaf, "mode")), !missing.empty() && missing[i] != 0,
        index_below(feature_ids[i], INT32_MAX, "feature"), child(0), child(1), thresholds[i]);
    if (added.test != kMember) continue;
    // NaN ends each set.
    const auto end = std::find_if(set, members.end(), [](double member) { return std::isnan(member); });
    std::sort(set, end);
    added.first = set - members.begin();
    added.count = end - set;
    set = end + (end != members.end());
  }
  const Ints leaf_targets = sized(node, "leaf_targetids", leaves);
  for (int64_t i = 0; i < leaves; ++i) {
    nodes.push_back({.first = static_cast<uint32_t>(i), .count = 1});
    votes.push_back({index_below(leaf_targets[i], targets, "target"), weights[i]});
  }
  for (const int64_t root : node.get_ints("tree_roots")) roots.push_back(index_below(root, size, "root"));
  aggregate =
      static_cast<Aggregate>(index_below(node.get_int("aggregate_function"), kMax + 1, "aggregate_function"));
}

// Peels off nodes that have no parent left; a cycle stays behind.
void Trees::check() {
  std::vector<uint32_t> parents(nodes.size()), open;
  for (const Node& node : nodes) {
    if (node.test == kLeaf) continue;
    ++parents[node.if_true];
    ++parents[node.if_false];
    features = std::max<int64_t>(features, node.feature + 1);
  }
  open.reserve(nodes.size());
  for (uint32_t i = 0; i < nodes.size(); ++i) {
    if (parents[i] == 0) open.push_back(i);
  }
  for (size_t done = 0; done < open.size(); ++done) {
    const Node& node = nodes[open[done]];
    for (const uint32_t child : {node.if_true, node.if_false}) {
      if (node.test != kLeaf && --parents[child] == 0) open.push_back(child);
    }
  }
  require(open.size() == nodes.size(), "a tree has a cycle");
}

}  // namespace keel::cpu
