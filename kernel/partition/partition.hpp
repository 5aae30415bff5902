// Which provider runs each node.
#pragma once

#include <functional>

#include "graph/constants.hpp"
#include "providers/runtime.hpp"

namespace keel::host {

// Which of the runtime's providers may claim nodes.
using Candidates = std::function<bool(const Provider&)>;

// The providers that the user named and, unless fallback is off, all others.
Candidates session_candidates(const Runtime& runtime);

// Why a provider does not get a node that it would claim, by the node's serial: its region did not compile.
using Rejections = std::map<std::pair<uint64_t, const Provider*>, std::string>;

// Analyses a copy of `graph`, and gives each node to the first candidate that claims it. An operator
// that a provider refuses is offered to it again as its function body, and stays expanded only if all
// of that is claimed. Fails on a node that nobody claims. No device is opened.
Graph partition(const Graph& graph, Runtime& runtime, Operators& operators, const Candidates& candidates,
                const Rejections& rejections = {});

// Whether a node is a provider's to run, and not the host's or a constant.
inline bool needs_provider(const Node& node) {
  return !node.constant && !node.formula && !node.is_control_flow();
}

}  // namespace keel::host
