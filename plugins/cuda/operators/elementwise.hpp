#pragma once

#include <functional>
#include <keel/sdk/rules/formula.hpp>

#include "operator.hpp"

namespace keel::cuda {

// Device code that returns one element of the formula, and reports to `p.fault`. `input` gives the
// expression for one element of an input.
std::string statements(const Formula& formula, const std::function<std::string(int)>& input);

// Ends `setup` with a kernel that evaluates the formula.
void evaluate(Setup& setup, Formula formula);

}  // namespace keel::cuda
