// Decision trees, as all three tree operators describe them.
#pragma once

#include <array>

#include "ml/columns.hpp"

namespace keel::cpu {

// A node's attributes, checked. Nodes may be shared, but form no cycle.
struct Trees {
  // With TreeEnsemble's numbers.
  enum Test : uint8_t { kAtMost, kLess, kAtLeast, kGreater, kEqual, kNotEqual, kMember, kLeaf };
  enum Aggregate { kAverage, kSum, kMin, kMax };

  struct Node {
    Test test = kLeaf;
    bool missing_is_true = false;
    uint32_t feature = 0;
    uint32_t if_true = 0, if_false = 0;
    double threshold = 0;
    // A leaf's votes, or the members of a set.
    uint32_t first = 0, count = 0;
  };
  struct Vote {
    uint32_t target;
    double weight;
  };

  Trees(const sdk::Node& node, int64_t target_count);

  std::vector<Node> nodes;
  std::vector<uint32_t> roots;
  std::vector<Vote> votes;
  std::vector<double> members;
  Aggregate aggregate = kSum;
  int64_t targets;
  int64_t features = 0;

 private:
  void read_by_ids(const sdk::Node& node);
  void read_by_positions(const sdk::Node& node);
  void check();
};

// Trees laid out for walking, with features and scores of type `T`.
template <class T>
class Forest {
 public:
  // Walks that advance together, so that their loads overlap.
  static constexpr int kWalks = 8;

  explicit Forest(Trees trees);

  const Trees& trees() const { return trees_; }
  // The most rows that score() takes, a multiple of kWalks. They pass through one tree before the next.
  int64_t block_rows() const;
  size_t scratch_bytes(int64_t rows) const;
  // Writes trees().targets scores for each row. A target that gets no vote scores 0.
  void score(const T* table, int64_t rows, int64_t stride, T* scores, void* scratch) const;

 private:
  // Numbers become integers in the same order, whose comparison leaves a carry to add to an address.
  using Word = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  // Two siblings lie side by side in each field. A fork goes to `children`, or to the word after it if its
  // feature is above its threshold. A leaf leads to itself, so walks need no branch.
  enum Field { kThreshold = 0, kFeature = 2, kChildren = 4, kLeaf = 6, kPairWords = 8 };
  // Up to this many sums are kept whole for each leaf, and added as one vector.
  static constexpr int kDenseTargets = 4;
  using Dense = std::array<T, kDenseTargets>;

  void lay_out();
  // Walk i reads feature f at keys[f * kWalks + i * kStride].
  template <int kStride>
  void walk(size_t (&at)[kWalks], const Word* keys) const;
  template <class Count>
  void walk_all(const Word* keys, int64_t rows, const Count& count) const;
  uint32_t walk_carefully(uint32_t at, const T* row) const;
  void count_votes(uint32_t leaf, T* scores) const;

  Trees trees_;
  std::vector<Word> forks_;   // empty if a test is for equality
  std::vector<Dense> dense_;  // if not empty, kLeaf is an index of this, and not of the nodes
};

extern template class Forest<float>;
extern template class Forest<double>;

}  // namespace keel::cpu
