// Every check that is made of one case.
#pragma once

#include "check/case.hpp"
#include "check/log.hpp"
#include "check/subject.hpp"

namespace keel::command {

using Operators = std::set<std::string>;

// `claimed` is what the provider takes of the case. A finding ends the trial, since it would show in the
// checks after it too. Unless `thorough`, streams, concurrency and allocations are left out.
void try_case(const Case& tried, const Operators& claimed, bool thorough, Subject& subject, const Log& log);

}  // namespace keel::command
