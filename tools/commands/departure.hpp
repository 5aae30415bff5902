// keel run --compare: the first kernel whose output departs from another provider's.
#pragma once

#include <keel/keel.hpp>

namespace keel::command {

// Runs both sessions of one model, and says how many values agree. Fails, naming the kernel, if one does not.
std::string compare_kernels(const Session& session, const Session& reference, const NamedValues& inputs,
                            std::optional<double> tolerance);

}  // namespace keel::command
