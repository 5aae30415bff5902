// Dimensions as integer expressions over sizes that are only known at run time.
#pragma once

#include <compare>
#include <map>
#include <optional>

#include "error.hpp"

namespace keel::host {

using EdgeId = uint32_t;
inline constexpr EdgeId kNoEdge = KEEL_NO_EDGE;

// An integer: a constant, or an expression in a graph's Symbols. Equal expressions have equal ids.
struct Dim {
  Dim(int64_t constant = 0) : value(constant) {}
  static Dim expression(uint32_t id) {
    Dim dim;
    dim.id = id;
    return dim;
  }
  bool is_constant() const { return id == 0; }
  auto operator<=>(const Dim&) const = default;

  int64_t value;
  uint32_t id = 0;
};

using DimList = std::vector<Dim>;

// Arithmetic wraps, as it does in a kernel.
enum class Operation : uint8_t {
  kConstant,
  kSymbol,  // one axis of one edge
  kAdd,
  kMultiply,
  kDivide,  // towards zero
  kMin,
  kMax,
  kBroadcast,
  kOr,     // the first, unless it is zero: how Reshape reads its target
  kInt32,  // the first, wrapped to 32 bits
  kGroup,  // a sum, used as a factor
};

int64_t apply(Operation operation, int64_t a, int64_t b);

// A straight-line program that computes a small integer tensor from its inputs' shapes.
struct Formula {
  // Operands are earlier instructions. A constant is `a`; a symbol is axis `b` of input `a`.
  struct Instruction {
    Operation operation;
    int64_t a, b;
  };

  // `results` must have room for every element.
  void evaluate(const keel_tensor* const* inputs, int64_t* results) const;

  std::vector<Instruction> instructions;
  std::vector<size_t> elements;
  std::vector<int64_t> dims;  // of the result: none, or the number of elements
};

// Keeps expressions as polynomials, so that most ways of writing one size come out the same.
class Symbols {
 public:
  Dim symbol(EdgeId edge, int axis);
  Dim add(Dim a, Dim b);
  Dim subtract(Dim a, Dim b) { return add(a, multiply(b, -1)); }
  Dim multiply(Dim a, Dim b);
  Dim product(std::span<const Dim> dims);
  Dim divide(Dim a, Dim b);
  Dim min(Dim a, Dim b);
  Dim max(Dim a, Dim b);
  // The size that two sizes broadcast to, in a run that succeeds.
  Dim broadcast(Dim a, Dim b);
  Dim first_nonzero(Dim a, Dim b);
  // Wraps to 32 bits. The size of a tensor's axis, or of several of them together, is taken to fit: graphs
  // from TensorFlow pass every size through int32, and would otherwise lose their shapes and with them their
  // fusions.
  Dim to_int32(Dim dim);

  // `dims` as the shape of `edge`. A negative constant becomes a symbol of that edge, and so do constants
  // that are too large, together, for any tensor. Every shape passes through here, so its constants can be
  // multiplied.
  DimList shape_for(EdgeId edge, DimList dims);

  // Notes that `dim` is the size of some tensor.
  void mark_size(Dim dim);
  // These are true only where it is certain.
  bool is_nonnegative(Dim dim) const;
  bool at_most(Dim a, Dim b) { return is_nonnegative(subtract(b, a)); }

  // Whether a coefficient is so large that 64 bits may wrap, which the rules above do not allow for.
  bool may_wrap(Dim dim) const;

  // What `dim` equals whenever no tensor is empty, which is often much simpler.
  Dim unless_empty(Dim dim);

  // `inputs` receives the edges whose shapes the formula reads.
  Formula compile(const DimList& elements, std::vector<EdgeId>& inputs) const;

 private:
  struct Atom {
    Operation operation;
    DimList operands;
    auto operator<=>(const Atom&) const = default;
  };
  using Factors = std::vector<uint32_t>;  // atoms, sorted
  using Polynomial = std::map<Factors, int64_t>;
  struct Expression {
    Polynomial polynomial;
    bool nonnegative = false;
    bool is_size = false;
  };

  Dim make(Polynomial polynomial);
  Dim make(const Atom& atom);
  Polynomial expand(Dim dim) const;
  // As one term: a sum becomes a single factor.
  std::pair<Factors, int64_t> as_term(Dim dim);
  uint32_t atom_id(const Atom& atom);
  const Atom* as_atom(Dim dim) const;
  Dim rebuild(const Atom& atom);

  // An expression's atoms refer only to expressions with smaller ids. Id 0 is unused.
  std::vector<Expression> expressions_{1};
  std::map<Polynomial, uint32_t> expression_ids_;
  std::vector<Atom> atoms_;
  std::vector<bool> atom_is_nonnegative_;
  std::map<Atom, uint32_t> atom_ids_;
  std::map<uint32_t, Dim> unless_empty_;
};

}  // namespace keel::host
