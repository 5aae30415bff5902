#include "graph/symbolic.hpp"

#include <algorithm>
#include <set>

namespace keel::host {
namespace {

// Past these, a sum or product is kept whole, so that a long chain of them stays linear in size.
constexpr size_t kMostTerms = 16;
constexpr size_t kMostFactors = 16;
// As checked_product allows.
constexpr int64_t kMostElements = int64_t{1} << 52;
constexpr int64_t kAboveAnySize = 2 * kMostElements;

int64_t wrapping_add(int64_t a, int64_t b) { return apply(Operation::kAdd, a, b); }
int64_t wrapping_multiply(int64_t a, int64_t b) { return apply(Operation::kMultiply, a, b); }

}  // namespace

int64_t apply(Operation operation, int64_t a, int64_t b) {
  switch (operation) {
    case Operation::kAdd:
      return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
    case Operation::kMultiply:
      return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
    case Operation::kDivide:
      require(b != 0, "a size is divided by zero");
      return b == -1 ? wrapping_multiply(a, -1) : a / b;
    case Operation::kMin:
      return std::min(a, b);
    case Operation::kMax:
      return std::max(a, b);
    case Operation::kBroadcast:
      return a == 1 ? b : a;
    case Operation::kOr:
      return a != 0 ? a : b;
    case Operation::kInt32:
      return static_cast<int32_t>(a);
    default:
      return a;
  }
}

void Formula::evaluate(const keel_tensor* const* inputs, int64_t* results) const {
  thread_local std::vector<int64_t> values;
  values.resize(instructions.size());
  for (size_t i = 0; i < instructions.size(); ++i) {
    const auto [operation, a, b] = instructions[i];
    values[i] = operation == Operation::kConstant ? a
                : operation == Operation::kSymbol ? sdk::Tensor(inputs[a]).dim(b)
                                                  : apply(operation, values[a], values[b]);
  }
  for (const size_t element : elements) *results++ = values[element];
}

uint32_t Symbols::atom_id(const Atom& atom) {
  const auto [entry, added] = atom_ids_.emplace(atom, atoms_.size());
  if (added) {
    const auto nonnegative = [&](Dim dim) { return is_nonnegative(dim); };
    atoms_.push_back(atom);
    atom_is_nonnegative_.push_back(atom.operation == Operation::kMax
                                       ? std::ranges::any_of(atom.operands, nonnegative)
                                       : atom.operation != Operation::kInt32 &&
                                             std::ranges::all_of(atom.operands, nonnegative));
  }
  return entry->second;
}

Dim Symbols::make(const Atom& atom) { return make(Polynomial{{{atom_id(atom)}, 1}}); }

Dim Symbols::make(Polynomial polynomial) {
  std::erase_if(polynomial, [](const auto& term) { return term.second == 0; });
  if (polynomial.empty()) return 0;
  if (const auto& [factors, coefficient] = *polynomial.begin(); polynomial.size() == 1) {
    if (factors.empty()) return coefficient;
    const Atom& first = atoms_[factors[0]];
    if (factors.size() == 1 && coefficient == 1 && first.operation == Operation::kGroup)
      return first.operands[0];
  }
  const auto [entry, added] = expression_ids_.emplace(polynomial, expressions_.size());
  if (added) {
    const bool nonnegative = std::ranges::all_of(polynomial, [&](const auto& term) {
      return term.second > 0 &&
             std::ranges::all_of(term.first, [&](uint32_t atom) { return atom_is_nonnegative_[atom]; });
    });
    expressions_.push_back({std::move(polynomial), nonnegative});
  }
  return Dim::expression(entry->second);
}

Symbols::Polynomial Symbols::expand(Dim dim) const {
  return dim.is_constant() ? Polynomial{{{}, dim.value}} : expressions_[dim.id].polynomial;
}

std::pair<Symbols::Factors, int64_t> Symbols::as_term(Dim dim) {
  const Polynomial polynomial = expand(dim);
  if (polynomial.size() == 1 && polynomial.begin()->first.size() < kMostFactors) return *polynomial.begin();
  return {{atom_id({Operation::kGroup, {dim}})}, 1};
}

const Symbols::Atom* Symbols::as_atom(Dim dim) const {
  const Polynomial& polynomial = expressions_[dim.id].polynomial;
  if (polynomial.size() != 1) return nullptr;
  const auto& [factors, coefficient] = *polynomial.begin();
  return factors.size() == 1 && coefficient == 1 ? &atoms_[factors[0]] : nullptr;
}

Dim Symbols::symbol(EdgeId edge, int axis) { return make(Atom{Operation::kSymbol, {edge, axis}}); }

Dim Symbols::add(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return wrapping_add(a.value, b.value);
  Polynomial sum = expand(a);
  for (const auto& [factors, coefficient] : expand(b)) sum[factors] = wrapping_add(sum[factors], coefficient);
  return sum.size() > kMostTerms ? make(Atom{Operation::kAdd, {a, b}}) : make(std::move(sum));
}

Dim Symbols::multiply(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return wrapping_multiply(a.value, b.value);
  if (a == -1 || b == -1) {
    Polynomial negated = expand(a == -1 ? b : a);
    for (auto& [factors, coefficient] : negated) coefficient = wrapping_multiply(coefficient, -1);
    return make(std::move(negated));
  }
  auto [factors, coefficient] = as_term(a);
  const auto [more, scale] = as_term(b);
  factors.insert(factors.end(), more.begin(), more.end());
  std::ranges::sort(factors);
  return make(Polynomial{{factors, wrapping_multiply(coefficient, scale)}});
}

Dim Symbols::product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim dim : dims) result = multiply(result, dim);
  return result;
}

Dim Symbols::divide(Dim a, Dim b) {
  if (b == 1) return a;
  if (b != 0 && a.is_constant() && b.is_constant()) return apply(Operation::kDivide, a.value, b.value);
  const auto [above, numerator] = as_term(a);
  const auto [below, denominator] = as_term(b);
  if (denominator > 0 && numerator % denominator == 0 && std::ranges::includes(above, below)) {
    Factors left;
    std::ranges::set_difference(above, below, std::back_inserter(left));
    return make(Polynomial{{left, numerator / denominator}});
  }
  return make(Atom{Operation::kDivide, {a, b}});
}

Dim Symbols::min(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return std::min(a.value, b.value);
  if (b.value >= kAboveAnySize || at_most(a, b)) return a;
  if (a.value >= kAboveAnySize || at_most(b, a)) return b;
  return make(Atom{Operation::kMin, {std::min(a, b), std::max(a, b)}});
}

Dim Symbols::max(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return std::max(a.value, b.value);
  if (at_most(a, b)) return b;
  if (at_most(b, a)) return a;
  return make(Atom{Operation::kMax, {std::min(a, b), std::max(a, b)}});
}

Dim Symbols::broadcast(Dim a, Dim b) {
  if (a == b || b == 1) return a;
  if (a == 1 || b.is_constant()) return b;
  if (a.is_constant()) return a;
  std::set<Dim> sizes;
  for (const Dim dim : {a, b}) {
    const Atom* atom = as_atom(dim);
    if (atom && atom->operation == Operation::kBroadcast && atom->operands.size() < kMostTerms) {
      sizes.insert(atom->operands.begin(), atom->operands.end());
    } else {
      sizes.insert(dim);
    }
  }
  return make(Atom{Operation::kBroadcast, {sizes.begin(), sizes.end()}});
}

Dim Symbols::first_nonzero(Dim a, Dim b) {
  if (a.is_constant()) return a == 0 ? b : a;
  // A multiple of `a` is zero whenever `a` is.
  if (b == 0 || at_most(1, a) || std::ranges::includes(as_term(b).first, as_term(a).first)) return a;
  return make(Atom{Operation::kOr, {a, b}});
}

Dim Symbols::to_int32(Dim dim) {
  if (dim.is_constant()) return static_cast<int32_t>(dim.value);
  const Atom* atom = as_atom(dim);
  if (expressions_[dim.id].is_size || (atom && atom->operation == Operation::kInt32)) return dim;
  const auto [factors, coefficient] = as_term(dim);
  const Atom& first = atoms_[factors[0]];
  const bool counts_elements = coefficient == 1 && std::ranges::adjacent_find(factors) == factors.end() &&
                               std::ranges::all_of(factors, [&](uint32_t factor) {
                                 return atoms_[factor].operation == Operation::kSymbol &&
                                        atoms_[factor].operands[0] == first.operands[0];
                               });
  return counts_elements ? dim : make(Atom{Operation::kInt32, {dim, 0}});
}

DimList Symbols::shape_for(EdgeId edge, DimList dims) {
  double count = 1;
  for (const Dim dim : dims) count *= static_cast<double>(std::max<int64_t>(dim.value, 1));
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    const int64_t size = dims[axis].value;
    if (size < 0 || (size > 1 && count > kMostElements)) dims[axis] = symbol(edge, axis);
  }
  return dims;
}

void Symbols::mark_size(Dim dim) {
  if (!dim.is_constant()) expressions_[dim.id].nonnegative = expressions_[dim.id].is_size = true;
}

bool Symbols::is_nonnegative(Dim dim) const {
  return dim.is_constant() ? dim.value >= 0 : expressions_[dim.id].nonnegative;
}

bool Symbols::may_wrap(Dim dim) const {
  return std::ranges::any_of(expressions_[dim.id].polynomial, [](const auto& term) {
    return term.second != static_cast<int32_t>(term.second);
  });
}

Dim Symbols::rebuild(const Atom& atom) {
  if (atom.operation == Operation::kSymbol) return make(atom);
  Dim result = unless_empty(atom.operands[0]);
  if (atom.operation == Operation::kOr) return result;
  if (atom.operation == Operation::kInt32) return to_int32(result);
  for (const Dim operand : std::span(atom.operands).subspan(1)) {
    const Dim next = unless_empty(operand);
    result = atom.operation == Operation::kAdd      ? add(result, next)
             : atom.operation == Operation::kDivide ? divide(result, next)
             : atom.operation == Operation::kMin    ? min(result, next)
             : atom.operation == Operation::kMax    ? max(result, next)
                                                    : broadcast(result, next);
  }
  return result;
}

Dim Symbols::unless_empty(Dim dim) {
  if (dim.is_constant()) return dim;
  if (const auto known = unless_empty_.find(dim.id); known != unless_empty_.end()) return known->second;
  Dim sum = 0;
  for (const auto& [factors, coefficient] : expand(dim)) {
    Dim term = coefficient;
    for (const uint32_t atom : factors) term = multiply(term, rebuild(Atom(atoms_[atom])));
    sum = add(sum, term);
  }
  return unless_empty_[dim.id] = sum;
}

Formula Symbols::compile(const DimList& elements, std::vector<EdgeId>& inputs) const {
  std::map<uint32_t, size_t> results;  // of each expression that is needed
  for (DimList open = elements; !open.empty();) {
    const Dim dim = open.back();
    open.pop_back();
    if (dim.is_constant() || !results.emplace(dim.id, 0).second) continue;
    for (const auto& [factors, coefficient] : expressions_[dim.id].polynomial) {
      for (const uint32_t atom : factors)
        open.insert(open.end(), atoms_[atom].operands.begin(), atoms_[atom].operands.end());
    }
  }

  Formula formula;
  const auto emit = [&](Operation operation, int64_t a, int64_t b = 0) {
    formula.instructions.push_back({operation, a, b});
    return formula.instructions.size() - 1;
  };
  const auto result_of = [&](Dim dim) {
    return dim.is_constant() ? emit(Operation::kConstant, dim.value) : results.at(dim.id);
  };
  const auto emit_atom = [&](const Atom& atom) {
    if (atom.operation == Operation::kSymbol) {
      auto input = std::ranges::find(inputs, atom.operands[0].value);
      if (input == inputs.end()) input = inputs.insert(input, atom.operands[0].value);
      return emit(Operation::kSymbol, input - inputs.begin(), atom.operands[1].value);
    }
    size_t result = result_of(atom.operands[0]);
    for (const Dim operand : std::span(atom.operands).subspan(1))
      result = emit(atom.operation, result, result_of(operand));
    return result;
  };
  for (auto& [id, result] : results) {
    std::optional<size_t> sum;
    for (const auto& [factors, coefficient] : expressions_[id].polynomial) {
      size_t term = emit(Operation::kConstant, coefficient);
      for (const uint32_t atom : factors) term = emit(Operation::kMultiply, term, emit_atom(atoms_[atom]));
      sum = sum ? emit(Operation::kAdd, *sum, term) : term;
    }
    result = *sum;
  }
  for (const Dim element : elements) formula.elements.push_back(result_of(element));
  return formula;
}

}  // namespace keel::host
