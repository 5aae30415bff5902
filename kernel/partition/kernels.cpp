#include "partition/kernels.hpp"

#include "graph/view.hpp"
#include "partition/packing.hpp"
#include "partition/regions.hpp"

struct keel_builder {
  const keel::host::Graph& graph;
  keel::host::Provider* provider = nullptr;
  keel::host::Kernels kernels;
  // They join the graph afterwards, since plugins hold pointers into its edges.
  std::vector<keel::host::Edge> private_values;
  std::vector<bool> covered;

  size_t edge_count() const { return graph.edges.size() + private_values.size(); }
  const keel::host::Edge& edge(size_t id) const {
    return id < graph.edges.size() ? graph.edges[id] : private_values[id - graph.edges.size()];
  }
};

namespace keel::host {
namespace {

std::vector<keel_port> ports_of(const std::vector<EdgeId>& edges, uint32_t flags) {
  std::vector<keel_port> ports;
  ports.reserve(edges.size());
  for (const EdgeId edge : edges) ports.push_back({edge, flags});
  return ports;
}

std::unique_ptr<Kernel> host_kernel(const Node& node, NodeId id) {
  auto kernel = std::make_unique<Kernel>();
  kernel->formula = node.formula;
  kernel->name = node.op_type;
  kernel->label = node.label();
  kernel->nodes = {id};
  kernel->inputs = ports_of(node.inputs, node.formula ? KEEL_PORT_SHAPE_ONLY : KEEL_PORT_HANDLE);
  kernel->outputs = ports_of(node.outputs, node.formula ? KEEL_PORT_HOST : KEEL_PORT_DYNAMIC);
  return kernel;
}

void check_ports(const keel_builder& builder, Kernel& kernel) {
  for (keel_port& port : kernel.inputs) {
    if (port.edge == kNoEdge) continue;
    require(port.edge < builder.edge_count(), "it reads an edge that does not exist");
    const Type type = builder.edge(port.edge).type;
    if (is_container(type)) port.flags = KEEL_PORT_HANDLE;
    require((port.flags & KEEL_PORT_VALUE) == 0 || dtype_of(type) != DType::kString,
            "prepare cannot read strings");
  }
  for (keel_port& port : kernel.outputs) {
    if (port.edge == kNoEdge) continue;
    require(port.edge < builder.edge_count(), "it writes an edge that does not exist");
    const Edge& edge = builder.edge(port.edge);
    const bool own = port.edge >= builder.graph.edges.size() ||
                     (edge.producer != kNoNode &&
                      builder.graph.nodes[edge.producer].provider == builder.provider->index());
    require(own, "it writes '", edge.name, "', which is not an output of the provider's nodes");
    require(edge.type != nullptr, "the type of '", edge.name, "' is unknown: its operator needs a schema");
    if (is_container(edge.type)) port.flags = KEEL_PORT_DYNAMIC;
  }
}

// Keeps the kernels that the outputs depend on. A fusion can leave a formula without readers.
Kernels needed_kernels(const Graph& graph, Kernels kernels) {
  std::vector<std::unique_ptr<Kernel>*> producers(graph.edges.size());
  for (auto& kernel : kernels) {
    for (const keel_port& port : kernel->outputs) {
      if (port.edge == kNoEdge) continue;
      if (std::exchange(producers[port.edge], &kernel))
        raise(KEEL_FAILED, {"two kernels write '", graph.edges[port.edge].name, "'"});
    }
  }
  std::vector<bool> available(graph.edges.size());
  for (const EdgeId input : graph.inputs) available[input] = true;
  std::vector<bool> needed(kernels.size());
  for (std::vector<EdgeId> open = graph.outputs; !open.empty();) {
    const EdgeId edge = open.back();
    open.pop_back();
    if (edge == kNoEdge || available[edge] || graph.edges[edge].constant) continue;
    available[edge] = true;
    if (!producers[edge])
      raise(KEEL_FAILED, {"no kernel writes '", graph.edges[edge].name, "', but it is still needed"});
    needed[producers[edge] - kernels.data()] = true;
    for (const keel_port& port : (*producers[edge])->inputs) open.push_back(port.edge);
  }
  Kernels kept;
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (needed[i]) kept.push_back(std::move(kernels[i]));
  }
  return kept;
}

}  // namespace

Space Kernel::space_of(const keel_port& port) const {
  if ((port.flags & (KEEL_PORT_HOST | KEEL_PORT_VALUE)) != 0) return kHost;
  if ((port.flags & (KEEL_PORT_SHAPE_ONLY | KEEL_PORT_HANDLE)) != 0 || !provider) return nullptr;
  return provider->space();
}

uint32_t add_private_value(keel_builder& builder, const char* name, DType dtype) {
  builder.private_values.push_back({name ? name : "", tensor_type(dtype)});
  return builder.edge_count() - 1;
}

void add_kernel(keel_builder& builder, const keel_kernel& description) {
  auto kernel = std::make_unique<Kernel>();
  const keel_kernel& table = kernel->table = read_table(&description, "keel_kernel");
  kernel->creator = builder.provider->shared_from_this();
  kernel->name = table.name ? table.name : "kernel";
  explained([&] { return text("kernel '", kernel->name, "'"); },
            [&] {
              require(table.prepare && table.run, "it lacks prepare or run");
              kernel->provider =
                  table.runs_on ? &builder.provider->runtime().provider(table.runs_on) : builder.provider;
              kernel->inputs.assign(table.inputs, table.inputs + table.input_count);
              kernel->outputs.assign(table.outputs, table.outputs + table.output_count);
              check_ports(builder, *kernel);
              for (const keel_node* view : std::span(table.nodes, table.node_count)) {
                const Node& node = builder.graph.nodes.at(given(view, "a node")->id);
                require(node.provider == builder.provider->index(), "it covers ", node.label(),
                        ", which the provider has not claimed");
                require(!builder.covered[view->id], "it covers ", node.label(),
                        ", which another kernel does");
                kernel->nodes.push_back(view->id);
              }
            });
  for (const keel_port& port : kernel->outputs)
    kernel->output_names.push_back(port.edge < builder.graph.edges.size() ? builder.edge(port.edge).name
                                                                          : "");
  for (const NodeId id : kernel->nodes) builder.covered[id] = true;
  kernel->label = kernel->nodes.empty() ? text("kernel '", kernel->name, "'")
                                        : builder.graph.nodes[kernel->nodes[0]].label();
  builder.kernels.push_back(std::move(kernel));
}

Kernels create_kernels(Graph& graph, Runtime& runtime, Operators& operators) {
  keel_builder builder{.graph = graph, .covered = std::vector<bool>(graph.nodes.size())};
  {
    GraphView view(graph, operators);
    std::map<int, std::vector<const keel_node*>> claimed;
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      const Node& node = graph.nodes[id];
      if (needs_provider(node)) {
        claimed[node.provider].push_back(&view.node(id));
        view.node(id).owner = runtime.providers()[node.provider]->services();
      } else if (!node.constant) {
        builder.kernels.push_back(host_kernel(node, id));
      }
    }
    const auto regions = find_regions(graph, runtime);
    for (const auto& entry : claimed) {
      builder.provider = runtime.providers()[entry.first].get();
      const keel_provider& table = builder.provider->table();
      explained([&] { return builder.provider->name(); },
                [&] {
                  if (const auto own = regions.find(entry.first); own != regions.end()) {
                    compile_regions(graph, view, *builder.provider, own->second, builder);
                  } else {
                    check(table.create_kernels(table.self, &view, entry.second.data(), entry.second.size(),
                                               &builder));
                  }
                  for (const keel_node* node : entry.second) {
                    if (!builder.covered[node->id])
                      raise(KEEL_FAILED, {"no kernel covers ", graph.nodes[node->id].label()});
                  }
                  run_packings(std::exchange(view.packings, {}), builder.provider->services()->thread_count);
                });
    }
  }
  for (Edge& edge : builder.private_values) graph.add_edge(std::move(edge));
  return needed_kernels(graph, std::move(builder.kernels));
}

}  // namespace keel::host
