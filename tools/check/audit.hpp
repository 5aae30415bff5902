// Runs each of a provider's kernels on copies of its tensors, between guard bands.
#pragma once

#include "check/subject.hpp"
#include "values/compare.hpp"

namespace keel::command {

class Audit {
 public:
  enum class Placement {
    kApart,    // twice, over different poison
    kShifted,  // each tensor one element past an aligned address
    kInPlace   // each output over its `choice`th input among those that it may overwrite
  };

  // Without a tolerance, a kernel need not give the same results twice.
  Audit(const Session& session, std::string provider, std::optional<Tolerance> tolerance, Placement placement,
        int choice = 0)
      : session_(session),
        provider_(std::move(provider)),
        tolerance_(tolerance),
        placement_(placement),
        choice_(choice) {}

  // The model's outputs, as they come of kernels whose outputs, workspace and surroundings were NaN before.
  std::vector<Value> run(const NamedValues& inputs);

  // The first finding of each kind, or empty.
  std::string overrun, changed_input, poisoned;
  bool overwrote = false;  // whether kInPlace found an input to take

 private:
  class StepAudit;

  const Session& session_;
  std::string provider_;
  std::optional<Tolerance> tolerance_;
  Placement placement_;
  int choice_;
};

}  // namespace keel::command
