// Says whether a value agrees with its reference.
#pragma once

#include <keel/keel.hpp>
#include <optional>

namespace keel::command {

// A float may be off by atol + rtol * |reference|, and an integer by atol. NaN matches only NaN, and an
// infinity only itself. The defaults are those of ONNX's own tests.
struct Tolerance {
  double rtol = 1e-3;
  double atol = 1e-7;
  // If set, finite floats are judged together: by the norm of their errors over the norm of the reference.
  std::optional<double> max_relative_error;
  // A float may also be off by this times the root mean square of the reference's finite numbers.
  double rms_tolerance = 0;
  // An integer may also be off by this, as where a float was rounded to make it.
  int integer_steps = 0;
};

// The relative error that a few operations in `dtype` may come to. Other types than floats get float32's.
double precision_of(DType dtype);

// How the two differ, as the rest of a sentence about `actual`. Empty if they agree.
std::string difference(const Value& actual, const Value& expected, const Tolerance& tolerance);

}  // namespace keel::command
