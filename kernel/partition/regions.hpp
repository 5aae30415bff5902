// The regions of providers that compile: keel/ext/regions.h.
#pragma once

#include "graph/view.hpp"
#include "partition/partition.hpp"

namespace keel::host {

// Each region's nodes, producers first, by the index of its provider. Only providers that offer the
// extension have an entry.
std::map<int, std::vector<std::vector<NodeId>>> find_regions(const Graph& graph, const Runtime& runtime);

// Has `provider` compile all its regions, and then throws Rejected if any of them failed.
void compile_regions(const Graph& graph, GraphView& view, const Provider& provider,
                     std::span<const std::vector<NodeId>> regions, keel_builder& builder);

// Not an Error, so that it passes whatever explains or defers those.
struct Rejected : std::exception {
  Rejections rejections;
};

}  // namespace keel::host
