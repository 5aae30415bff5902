// Runs checks in child processes, so that a crash or a hang is a finding like any other.
#pragma once

#include "check/log.hpp"

namespace keel::command {

using Task = std::function<void(const Log&)>;

struct Supervision {
  std::set<std::string> checks;
  int jobs;
  double timeout;  // seconds, for one check of one case
};

// Deals the tasks out to `jobs` children, each of which ends with `finish`. One that has a finding, dies or
// hangs is replaced, from its next task on. The caller must have no threads, and no plugin loaded.
std::vector<Record> run_in_children(const std::vector<Task>& tasks, const Task& finish,
                                    const Supervision& supervision);

}  // namespace keel::command
