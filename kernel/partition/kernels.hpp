// The create stage: providers cover their nodes with kernels, and the host checks what they made.
#pragma once

#include "graph/constants.hpp"
#include "providers/runtime.hpp"

namespace keel::host {

// One step of a program: a provider's kernel, a formula, or If, Loop or Scan.
struct Kernel {
  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel() {
    if (table.destroy) table.destroy(table.self);
  }

  keel_kernel table{};  // only `self` and the functions are valid
  std::shared_ptr<Provider> creator;
  Provider* provider = nullptr;  // whose lane it runs on; null for the host's own steps
  std::shared_ptr<const Formula> formula;

  std::string name;
  std::string label;  // of its first node
  std::vector<NodeId> nodes;
  std::vector<keel_port> inputs, outputs;
  std::vector<std::string> output_names;  // empty where an output is no value of the model

  bool is_control_flow() const { return !provider && !formula; }
  // Where the kernel needs or leaves a port's data; null if it is content with any place.
  Space space_of(const keel_port& port) const;
};

using Kernels = std::vector<std::unique_ptr<Kernel>>;

// The kernels that a partitioned graph's outputs depend on, in no particular order. Providers'
// private values are added to the graph's edges. Throws Rejected if a region does not compile.
Kernels create_kernels(Graph& graph, Runtime& runtime, Operators& operators);

// For keel_host.
uint32_t add_private_value(keel_builder& builder, const char* name, DType dtype);
void add_kernel(keel_builder& builder, const keel_kernel& description);

}  // namespace keel::host
