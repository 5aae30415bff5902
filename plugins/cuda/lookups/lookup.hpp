// A look-up is one kernel for a tree of the small operators that turn token numbers, masks and sizes into
// embeddings and attention masks. Each node becomes a function from the position of an element to its value,
// so only the last one's output reaches memory. Shapes travel as a list of words in the parameters.
#pragma once

#include <functional>
#include <optional>

#include "operator.hpp"

namespace keel::cuda {

// A size that the host computes, whose value `prepare` can read.
inline bool is_size(Edge edge) { return edge.producer().is("Sizes", "ai.keel.host"); }

// Where the elements of a dense tensor lie in another, in words: an offset, the outermost axis's stride, and
// a Divisor and a stride for each other axis, innermost first.
struct Route {
  static constexpr int kMostAxes = 4;

  int words() const { return 2 + 3 * (axes - 1); }
  // Device code for where an element leads.
  std::string follow(const char* element = "i") const {
    return text("follow<", axes, ">(p.words + ", first, ", ", element, ")");
  }
  void write(int64_t* all, Ints dims, const int64_t* strides, int64_t offset = 0) const;

  int first, axes;
};

// One node of a look-up.
struct Member {
  // Nothing if a look-up cannot have the node. It gets the words from `first` on.
  static std::optional<Member> of(Builder& builder, Node node, int first);

  // The output's elements are its first input's.
  bool is_view = false;
  // The inputs whose values `prepare` reads. The others are functions that `body` may call.
  std::vector<bool> by_value;
  int words = 0;
  // Device code that returns element `i + lane`, and calls `x0(i, lane)` for one of the first input. Where
  // `lane` is not zero, `i` and the last axis are multiples of kLookupLanes. What does not depend on the lane
  // is then computed once for all.
  std::string body;
  // States the output, and fills in the member's part of `words`.
  std::function<void(Shapes& shapes, int64_t* words)> prepare;
};

inline constexpr int kLookupLanes = 4;
inline bool has_lanes(Edge edge) {
  return edge.rank() > 0 && edge.dims().back() > 0 && edge.dims().back() % kLookupLanes == 0;
}

}  // namespace keel::cuda
