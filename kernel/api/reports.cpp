// The C API: reports on a model and on the installed plugins, as JSON.
#include <nlohmann/json.hpp>
#include <set>

#include "planner/forecast.hpp"
#include "session/native_op.hpp"
#include "session/warm_up.hpp"

using namespace keel;
using namespace keel::host;

namespace {

using Json = nlohmann::ordered_json;

void send(const Json& report, keel_write_fn write, void* user) {
  const std::string bytes = report.dump(-1, ' ', false, Json::error_handler_t::replace);
  given(write, "write")(user, bytes.data(), bytes.size());
}

Json edge_names(const Graph& graph, const auto& list, const auto& id_of) {
  Json names = Json::array();
  for (const auto& entry : list) {
    if (const EdgeId id = std::invoke(id_of, entry); id != kNoEdge) names.push_back(graph.edges[id].name);
  }
  return names;
}

Json describe(const Graph& graph, const Kernel& kernel) {
  Json report{{"name", kernel.name},
              {"provider", kernel.provider ? kernel.provider->name() : "host"},
              {"nodes", Json::array()},
              {"ops", Json::array()},
              {"inputs", edge_names(graph, kernel.inputs, &keel_port::edge)},
              {"outputs", edge_names(graph, kernel.outputs, &keel_port::edge)}};
  for (const NodeId id : kernel.nodes) {
    report["nodes"].push_back(graph.nodes[id].name);
    report["ops"].push_back(graph.nodes[id].op_type);
  }
  return report;
}

class GraphReport {
 public:
  explicit GraphReport(const Runtime& runtime) : runtime_(runtime) {}

  // Without a program, it has only the claims.
  Json describe_graph(const Graph& graph, const Program* program, bool is_main) const {
    std::map<NodeId, const Control*> controls;
    Json report{{"name", graph.name}, {"nodes", Json::array()}};
    if (program) {
      report["segments"] = describe_parts(graph, *program, is_main);
      for (const Program::Part& part : program->parts) {
        if (part.control) controls[part.control->kernel->nodes[0]] = part.control.get();
      }
    }
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      const Node& node = graph.nodes[id];
      Json entry{{"name", node.name},
                 {"op", node.op_type},
                 {"domain", node.formula ? "" : node.domain},
                 {"provider", needs_provider(node) ? runtime_.providers()[node.provider]->name()
                              : node.constant      ? "constant"
                                                   : "host"},
                 {"inputs", edge_names(graph, node.inputs, std::identity())},
                 {"outputs", edge_names(graph, node.outputs, std::identity())},
                 {"refusals", Json::object()},
                 {"graphs", Json::array()}};
      for (const auto& [provider, reason] : node.refusals) entry["refusals"][provider] = reason;
      for (size_t i = 0; i < node.subgraphs.size(); ++i) {
        const Program* body = controls.contains(id) ? controls[id]->bodies[i].program.get() : nullptr;
        entry["graphs"].push_back(describe_graph(node.subgraphs[i].graph, body, false));
      }
      report["nodes"].push_back(std::move(entry));
    }
    return report;
  }

 private:
  // The copies are those of a run whose inputs and outputs are on the host.
  Json describe_parts(const Graph& graph, const Program& program, bool is_main) const {
    std::vector<std::vector<Space>> places(program.register_count);  // its own first; empty if that varies
    for (size_t input = 0; input < program.input_count && is_main; ++input) places[input] = {kHost};
    const bool has_devices =
        std::ranges::any_of(runtime_.providers(), [](const auto& other) { return other->space() != kHost; });
    const auto note_copy = [&](Json& copies, Register value, EdgeId edge, Space to) {
      if (!to || !has_devices || std::ranges::count(places[value], to) > 0) return;
      if (places[value].empty()) places[value].push_back(nullptr);
      copies.push_back({{"value", graph.edges[edge].name},
                        {"from", places[value][0] ? name_of(places[value][0]) : "any"},
                        {"to", name_of(to)}});
      places[value].push_back(to);
    };
    Json parts = Json::array();
    for (const Program::Part& part : program.parts) {
      Json entry{{"provider", part.segment ? name_of(part.segment->space) : "host"},
                 {"copies", Json::array()},
                 {"kernels", Json::array()}};
      if (part.control) entry["kernels"].push_back(describe(graph, *part.control->kernel));
      if (const Segment* segment = part.segment.get()) {
        for (const Import& in : segment->imports)
          note_copy(entry["copies"], in.from, segment->slots[in.slot].edge, segment->slots[in.slot].space);
        for (const Step& step : segment->steps) entry["kernels"].push_back(describe(graph, *step.kernel));
        for (const Export& out : segment->exports) places[out.to] = {segment->slots[out.slot].space};
      }
      parts.push_back(std::move(entry));
    }
    Json copies = Json::array();
    for (size_t i = 0; i < program.outputs.size() && is_main; ++i) {
      if (!graph.edges[graph.outputs[i]].constant)
        note_copy(copies, program.outputs[i], graph.outputs[i], kHost);
    }
    if (!copies.empty())
      parts.push_back({{"provider", "cpu"}, {"copies", copies}, {"kernels", Json::array()}});
    return parts;
  }

  const Runtime& runtime_;
};

Json describe_memory(const Runtime& runtime, const Program& program,
                     std::vector<std::optional<keel_tensor>> inputs, bool guessed) {
  Forecast memory{.complete = false};
  try {
    memory = forecast(program, std::move(inputs));
  } catch (const Error& error) {
    // Sizes that nobody asked for may well be too small for the model.
    if (!guessed || error.code() != KEEL_INVALID_ARGUMENT) throw;
  }
  int64_t weights = 0;
  for (const auto& allocator : runtime.allocators()) weights += allocator->reserved_bytes();
  Json report{{"complete", memory.complete}, {"weight_bytes", weights}, {"spaces", Json::array()}};
  for (const auto& [space, arena] : memory.arenas) {
    report["spaces"].push_back({{"space", name_of(space)},
                                {"arena_bytes", arena.bytes},
                                {"peak_live_bytes", arena.peak_live_bytes}});
  }
  return report;
}

// Leaves the partitioned graph in the model. Without `create`, no device is needed and there is no program.
std::unique_ptr<Program> place_nodes(Runtime& runtime, Model& model, bool create, Json& report) {
  declare_inputs(model.graph, model.inputs);
  RuntimeOperators operators(runtime);
  const Candidates candidates = session_candidates(runtime);
  std::unique_ptr<Program> program;
  if (create) {
    program = build_program(model.graph, runtime, operators, candidates);
  } else {
    model.graph = partition(model.graph, runtime, operators, candidates);
  }
  for (const auto& provider : runtime.providers()) report["providers"].push_back(provider->name());
  return program;
}

Json inspect(Runtime& runtime, Model model, std::span<const keel_input_shape> given_shapes) {
  const Metadata& metadata = model.metadata;
  Json report{{"metadata",
               {{"producer", metadata.producer_version.empty()
                                 ? metadata.producer_name
                                 : text(metadata.producer_name, " ", metadata.producer_version)},
                {"graph", metadata.graph_name},
                {"ir_version", metadata.ir_version},
                {"opsets", metadata.opsets}}},
              {"inputs", Json::array()},
              {"outputs", Json::array()}};
  const auto shapes = complete_shapes(model.inputs, given_shapes);
  std::vector<std::optional<keel_tensor>> inputs(shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    report["inputs"].push_back({{"name", model.inputs[i].name}, {"type", model.inputs[i].description()}});
    if (!shapes[i]) continue;
    report["inputs"].back()["shape"] = *shapes[i];
    inputs[i] = sdk::describe(dtype_of(model.inputs[i].type), *shapes[i]);
  }
  const bool started = guard([&] { runtime.start(); }) == KEEL_OK;
  if (!started) report["not_started"] = last_error();

  const auto program = place_nodes(runtime, model, started, report);
  const Graph& graph = model.graph;
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    if (const Type type = graph.edges[graph.outputs[i]].type) model.outputs[i].type = type;
    report["outputs"].push_back({{"name", model.outputs[i].name}, {"type", model.outputs[i].description()}});
  }
  report["graph"] = GraphReport(runtime).describe_graph(graph, program.get(), true);
  if (program)
    report["memory"] =
        describe_memory(runtime, *program, std::move(inputs), given_shapes.size() < shapes.size());
  return report;
}

void describe_plugin(const std::filesystem::path& file, Json& report) {
  const Plugin& plugin = Plugin::load(file);
  report["version"] = plugin.table.version ? plugin.table.version : "";
  report["description"] = plugin.table.description ? plugin.table.description : "";
  report["devices"] = Json::array();
  const keel_device_fn add = [](void* user, const keel_space* space, const char* description) {
    guard([&] {
      static_cast<Json*>(user)->push_back({{"space", name_of(intern(space))}, {"description", description}});
    });
  };
  // There is no provider yet, so of the services only errors are of use.
  const keel_host host{.size = sizeof host,
                       .abi_version = KEEL_ABI_VERSION,
                       .thread_count = 1,
                       .plugin_path = plugin.path.c_str(),
                       .fail = set_last_error,
                       .last_error = last_error};
  if (plugin.table.list_devices && plugin.table.list_devices(&host, add, &report["devices"]) != KEEL_OK) {
    report["device_error"] = last_error();
  }
  std::set<std::string> operators;
  for (const keel_operator* entry : plugin.operators()) {
    operators.insert(*entry->domain == '\0' ? entry->op_type : text(entry->domain, "::", entry->op_type));
  }
  report["operators"] = operators;
}

}  // namespace

keel_code keel_inspect(const char* path, const keel_options* options, const keel_input_shape* shapes,
                       size_t shape_count, keel_write_fn write, void* user) {
  return guard([&] {
    std::string label = given(path, "path");
    require(shapes || shape_count == 0, "shapes is null");
    Runtime runtime(options ? *options : keel_options());
    const auto report = [&] { return inspect(runtime, load_model(path_from(label)), {shapes, shape_count}); };
    send(explained([&] { return label; }, report), write, user);
  });
}

keel_code keel_inspect_claims(const void* bytes, size_t size, const keel_options* options,
                              keel_write_fn write, void* user) {
  return guard([&] {
    Runtime runtime(options ? *options : keel_options());
    Model model = load_model(std::string_view(static_cast<const char*>(given(bytes, "bytes")), size));
    Json report;
    place_nodes(runtime, model, false, report);
    report["graph"] = GraphReport(runtime).describe_graph(model.graph, nullptr, true);
    send(report, write, user);
  });
}

keel_code keel_list_plugins(const keel_options* options, keel_write_fn write, void* user) {
  return guard([&] {
    const Options settings = options ? *options : keel_options();
    Json report{{"folders", Json::array()}, {"plugins", Json::array()}};
    for (const auto& folder : plugin_folders(settings)) report["folders"].push_back(text_of(folder));
    for (const auto& installed : installed_plugins(settings)) {
      Json entry{{"name", installed.first}, {"path", text_of(installed.second)}};
      if (guard([&] { describe_plugin(installed.second, entry); }) != KEEL_OK) entry["error"] = last_error();
      report["plugins"].push_back(std::move(entry));
    }
    send(report, write, user);
  });
}
