#include "ml/forest.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace keel::cpu {
namespace {

// The largest T that is at most `bound`, or below it; NaN if there is none.
template <class T>
T largest_within(double bound, bool strict) {
  constexpr T kLowest = -std::numeric_limits<T>::infinity();
  const T nearest = static_cast<T>(bound);
  if (strict ? nearest < bound : nearest <= bound) return nearest;
  return nearest == kLowest ? std::numeric_limits<T>::quiet_NaN() : std::nextafter(nearest, kLowest);
}

// Ordered like the numbers, with both zeros equal. No number gives the least or the largest word.
template <class Word, class T>
Word key_of(T number) {
  constexpr Word kSign = Word{1} << (8 * sizeof(Word) - 1);
  const auto bits = std::bit_cast<Word>(number + T{0});
  return bits & kSign ? ~bits : bits | kSign;
}

}  // namespace

template <class T>
Forest<T>::Forest(Trees trees) : trees_(std::move(trees)) {
  const auto is_ordered = [](const Trees::Node& node) {
    return node.test == Trees::kLeaf || (node.test <= Trees::kGreater && !std::isnan(node.threshold));
  };
  // A leaf's fork reads feature 0 too, which a model of leaves alone need not have.
  const bool fits = trees_.features > 0 && trees_.features < INT32_MAX / kWalks &&
                    trees_.nodes.size() + trees_.roots.size() < INT32_MAX / kPairWords;
  if (fits && !trees_.roots.empty() && std::ranges::all_of(trees_.nodes, is_ordered)) lay_out();
}

// Tree t starts in pair t. A node with several parents has a fork for each, and they share its children.
template <class T>
void Forest<T>::lay_out() {
  const bool dense = trees_.aggregate <= Trees::kSum && trees_.targets <= kDenseTargets;
  // For each node, where its children are, or else its number among the leaves.
  std::vector<uint32_t> places(trees_.nodes.size());
  size_t pairs = trees_.roots.size(), leaves = 0;
  for (size_t i = 0; i < places.size(); ++i)
    places[i] = trees_.nodes[i].test != Trees::kLeaf ? kPairWords * pairs++ : dense ? leaves++ : i;
  forks_.resize(pairs * kPairWords);
  dense_.resize(leaves);

  const auto write = [&](size_t at, uint32_t index) {
    const Trees::Node& node = trees_.nodes[index];
    Word* fork = &forks_[at];
    if (node.test == Trees::kLeaf) {
      fork[kThreshold] = ~Word{0};
      fork[kChildren] = at;
      fork[kLeaf] = places[index];
      return;
    }
    const T most =
        largest_within<T>(node.threshold, node.test == Trees::kLess || node.test == Trees::kAtLeast);
    fork[kThreshold] = std::isnan(most) ? 0 : key_of<Word>(most);
    fork[kFeature] = node.feature * kWalks;
    fork[kChildren] = places[index];
  };
  for (size_t tree = 0; tree < trees_.roots.size(); ++tree) write(tree * kPairWords, trees_.roots[tree]);
  for (uint32_t i = 0; i < places.size(); ++i) {
    const Trees::Node& node = trees_.nodes[i];
    if (node.test == Trees::kLeaf) {
      if (dense) count_votes(i, dense_[places[i]].data());
      continue;
    }
    const bool above = node.test == Trees::kAtLeast || node.test == Trees::kGreater;
    write(places[i] + above, node.if_true);
    write(places[i] + !above, node.if_false);
  }
}

template <class T>
int64_t Forest<T>::block_rows() const {
  constexpr int64_t kCachedKeys = 16 << 10;
  return std::clamp<int64_t>(kCachedKeys / (trees_.features + 1) / kWalks, 1, 64) * kWalks;
}

template <class T>
size_t Forest<T>::scratch_bytes(int64_t rows) const {
  if (forks_.empty()) return 0;
  return round_up(round_up(rows, kWalks) * (sizeof(Dense) + trees_.features * sizeof(Word)), KEEL_ALIGNMENT);
}

template <class T>
uint32_t Forest<T>::walk_carefully(uint32_t at, const T* row) const {
  for (;;) {
    const Trees::Node& node = trees_.nodes[at];
    if (node.test == Trees::kLeaf) return at;
    const double x = row[node.feature], t = node.threshold;
    const double* set = trees_.members.data() + node.first;
    const bool holds[] = {
        x <= t, x<t, x >= t, x> t, x == t, x != t,
        node.test == Trees::kMember && !std::isnan(x) && std::binary_search(set, set + node.count, x)};
    at = holds[node.test] || (node.missing_is_true && std::isnan(x)) ? node.if_true : node.if_false;
  }
}

template <class T>
template <int kStride>
[[gnu::always_inline]] inline void Forest<T>::walk(size_t (&at)[kWalks], const Word* keys) const {
  const Word* forks = forks_.data();
  for (Word thresholds = 0; thresholds != ~Word{0};) {
#pragma GCC unroll 16
    for (int step = 0; step < 2 * kWalks; ++step) {
      size_t& own = at[step % kWalks];
      const Word key = (keys + step % kWalks * kStride)[forks[own + kFeature]];
      own = forks[own + kChildren] + (forks[own + kThreshold] < key);
    }
    thresholds = ~Word{0};
#pragma GCC unroll 8
    for (const size_t own : at) thresholds &= forks[own + kThreshold];
  }
}

// Calls count(row, leaf) for each row and tree, with a row's trees in their order.
template <class T>
template <class Count>
void Forest<T>::walk_all(const Word* keys, int64_t rows, const Count& count) const {
  const int64_t trees = std::ssize(trees_.roots), whole = rows / kWalks * kWalks, features = trees_.features;
  const Word* leaves = forks_.data() + kLeaf;
  for (int64_t tree = 0; tree < trees && whole > 0; ++tree) {
    for (int64_t row = 0; row < whole; row += kWalks) {
      size_t at[kWalks];
#pragma GCC unroll 8
      for (size_t& own : at) own = tree * kPairWords;
      walk<1>(at, keys + row * features);
#pragma GCC unroll 8
      for (int i = 0; i < kWalks; ++i) count(row + i, leaves[at[i]]);
    }
  }
  // A row that is left over goes through several trees at once.
  for (int64_t row = whole; row < rows; ++row) {
    for (int64_t tree = 0; tree < trees; tree += kWalks) {
      size_t at[kWalks];
#pragma GCC unroll 8
      for (int i = 0; i < kWalks; ++i) at[i] = std::min(tree + i, trees - 1) * kPairWords;
      walk<0>(at, keys + whole * features + row - whole);
#pragma GCC unroll 8
      for (int i = 0; i < kWalks; ++i) {
        if (tree + i < trees) count(row, leaves[at[i]]);
      }
    }
  }
}

template <class T>
void Forest<T>::count_votes(uint32_t leaf, T* scores) const {
  const Trees::Node& node = trees_.nodes[leaf];
  for (const Trees::Vote& vote : std::span(trees_.votes).subspan(node.first, node.count)) {
    T& score = scores[vote.target];
    const auto weight = static_cast<T>(vote.weight);
    score = trees_.aggregate <= Trees::kSum   ? score + weight
            : trees_.aggregate == Trees::kMin ? std::fmin(score, weight)
                                              : std::fmax(score, weight);
  }
}

template <class T>
void Forest<T>::score(const T* table, int64_t rows, int64_t stride, T* scores, void* scratch) const {
  const int64_t targets = trees_.targets, features = trees_.features, tree_count = std::ssize(trees_.roots);
  const bool sums = trees_.aggregate <= Trees::kSum;
  const T start = sums ? T{0} : std::numeric_limits<T>::quiet_NaN();
  std::fill_n(scores, rows * targets, start);
  bool careful = forks_.empty();
  if (!careful) {
    auto* totals = static_cast<Dense*>(scratch);
    auto* keys = reinterpret_cast<Word*>(totals + round_up(rows, kWalks));
    for (int64_t row = 0; row < rows; ++row) {
      Word* own = keys + row / kWalks * kWalks * features + row % kWalks;
      for (int64_t i = 0; i < features; ++i) {
        careful |= std::isnan(table[row * stride + i]);
        own[i * kWalks] = key_of<Word>(table[row * stride + i]);
      }
    }
    if (dense_.empty()) {
      walk_all(keys, rows, [&](int64_t row, Word leaf) { count_votes(leaf, scores + row * targets); });
    } else {
      std::fill_n(totals, rows, Dense{});
      walk_all(keys, rows, [totals, votes = dense_.data()](int64_t row, Word leaf) {
        Dense sum = votes[leaf];
        for (int i = 0; i < kDenseTargets; ++i) sum[i] += totals[row][i];
        totals[row] = sum;
      });
      for (int64_t row = 0; row < rows; ++row)
        std::copy_n(totals[row].data(), targets, scores + row * targets);
    }
  }
  for (int64_t row = 0; careful && row < rows; ++row) {
    const T* own = table + row * stride;
    if (!forks_.empty() && std::none_of(own, own + features, [](T x) { return std::isnan(x); })) continue;
    std::fill_n(scores + row * targets, targets, start);
    for (const uint32_t root : trees_.roots) count_votes(walk_carefully(root, own), scores + row * targets);
  }
  if (trees_.aggregate == Trees::kSum) return;
  for (T& score : std::span(scores, rows * targets)) {
    score = sums ? score / std::max<int64_t>(tree_count, 1) : std::isnan(score) ? 0 : score;
  }
}

template class Forest<float>;
template class Forest<double>;

}  // namespace keel::cpu
