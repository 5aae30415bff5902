// Runs on made-up inputs, after which the first real ones find their plans and memory ready.
#pragma once

#include "session/session.hpp"

namespace keel::host {

// A shape for each input, unless even its rank is unknown. A free dimension that is not given takes the size
// given to its name, or 1.
std::vector<std::optional<std::vector<int64_t>>> complete_shapes(
    std::span<const Declaration> inputs, std::span<const keel_input_shape> given_shapes);

void warm_up(const Session& session, const Warmup& warmup);

}  // namespace keel::host
