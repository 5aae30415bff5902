// The inner loops: each applies one scalar function to a run of elements, and knows nothing of shapes.
#pragma once

#include <keel/sdk/dtype.hpp>

namespace keel::cpu {

struct Operand {
  const void* data;
  int64_t step;  // 1, or 0 to repeat one element; some operand of a row has 1, unless its count is 1
};

struct Row {
  Operand in[3];
  void* out;  // may be an operand whose step is 1 and whose elements have the same size
  int64_t count;
  float parameters[2];
  sdk::DType from, to;  // the types of the last operand and of the result
};

struct RowFunction {
  void (*run)(const Row& row) = nullptr;
  int cost = 1;  // roughly, the time for an element, where a vectorised float32 addition takes 1
};

// Each takes a function's name in a formula and the type of its last operand, and has a null `run` for those
// that it lacks. The first two are vectorised, and serve the hot types.
RowFunction find_arithmetic_row(std::string_view function, sdk::DType dtype);
RowFunction find_function_row(std::string_view function, sdk::DType dtype);
RowFunction find_scalar_row(std::string_view function, sdk::DType dtype);

// The fastest of the three.
inline RowFunction find_row_function(std::string_view function, sdk::DType dtype) {
  for (const auto find : {find_arithmetic_row, find_function_row, find_scalar_row}) {
    if (const RowFunction found = find(function, dtype); found.run) return found;
  }
  return {};
}

}  // namespace keel::cpu
