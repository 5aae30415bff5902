#include "graph/symbolic.hpp"

#include <boost/test/unit_test.hpp>
#include <random>

using namespace keel::host;

namespace {

// The value of `dim` when edge 0 has the shape `sizes`.
int64_t evaluate(const Symbols& math, Dim dim, Ints sizes) {
  std::vector<EdgeId> inputs;
  const keel_tensor tensor = keel::sdk::describe(DType::kFloat32, sizes);
  const keel_tensor* pointer = &tensor;
  int64_t result = 0;
  math.compile({dim}, inputs).evaluate(&pointer, &result);
  return result;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(symbolic)

BOOST_AUTO_TEST_CASE(one_size_written_two_ways_is_equal) {
  Symbols math;
  const Dim batch = math.symbol(0, 0);
  const Dim past = math.symbol(0, 1);
  const Dim length = math.symbol(0, 2);
  const Dim total = math.add(past, length);
  BOOST_CHECK(math.subtract(total, length) == past);
  BOOST_CHECK(
      math.divide(math.product(DimList{batch, total, 384}), math.product(DimList{total, batch, 32})) == 12);
  BOOST_CHECK(math.divide(math.product(DimList{batch, total}), batch) == total);
  BOOST_CHECK(math.min(length, total) == length);
  BOOST_CHECK(math.broadcast(math.broadcast(batch, past), length) ==
              math.broadcast(past, math.broadcast(length, batch)));
  BOOST_CHECK(math.broadcast(batch, past) != batch);
}

BOOST_AUTO_TEST_CASE(a_reshape_entry_is_itself_only_if_nothing_is_empty) {
  Symbols math;
  const Dim entry = math.first_nonzero(math.symbol(0, 0), 6);
  BOOST_CHECK_EQUAL(evaluate(math, entry, Dims{0}), 6);
  BOOST_CHECK_EQUAL(evaluate(math, entry, Dims{4}), 4);
  BOOST_CHECK(math.unless_empty(entry) == math.symbol(0, 0));
}

BOOST_AUTO_TEST_CASE(simplifying_never_changes_a_value) {
  constexpr std::pair<Operation, Dim (Symbols::*)(Dim, Dim)> kOperations[] = {
      {Operation::kAdd, &Symbols::add},       {Operation::kMultiply, &Symbols::multiply},
      {Operation::kDivide, &Symbols::divide}, {Operation::kMin, &Symbols::min},
      {Operation::kMax, &Symbols::max},       {Operation::kOr, &Symbols::first_nonzero}};
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](size_t bound) { return static_cast<int64_t>(random() % bound); };
    const Dims sizes{below(3), below(9), 1 + below(9)};
    Symbols math;
    std::vector<std::pair<Dim, int64_t>> known{{-1, -1}, {0, 0}, {2, 2}, {-3, -3}, {12, 12}};
    for (int axis = 0; axis < 3; ++axis) known.emplace_back(math.symbol(0, axis), sizes[axis]);
    while (known.size() < 40) {
      const auto [a, a_value] = known[below(known.size())];
      const auto [b, b_value] = known[below(known.size())];
      const auto [operation, method] = kOperations[below(std::size(kOperations))];
      if ((operation == Operation::kDivide && b_value == 0) || std::abs(a_value) + std::abs(b_value) > 9999)
        continue;
      const auto [dim, value] = known.emplace_back((math.*method)(a, b), apply(operation, a_value, b_value));
      BOOST_REQUIRE_EQUAL(evaluate(math, dim, sizes), value);
      BOOST_REQUIRE(value >= 0 || !math.is_nonnegative(dim));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_shape_keeps_only_constants_that_a_tensor_can_have) {
  Symbols math;
  const Dim n = math.symbol(0, 0);
  const auto own = [&](int axis) { return math.symbol(1, axis); };
  const DimList largest{n, 1 << 26, 1, 1 << 26};
  BOOST_CHECK(math.shape_for(1, largest) == largest);
  BOOST_CHECK(math.shape_for(1, {n, 1 << 26, 1, (1 << 26) + 1}) == DimList({n, own(1), 1, own(3)}));
  BOOST_CHECK(math.shape_for(1, {0, INT64_MAX}) == DimList({0, own(1)}));
  BOOST_CHECK(math.shape_for(1, {3, INT64_MIN}) == DimList({3, own(1)}));
}

BOOST_AUTO_TEST_SUITE_END()
