// keel inspect: how a model would run.
#include <fmt/ranges.h>

#include "files.hpp"
#include "reports/report.hpp"
#include "target.hpp"
#include "text/json.hpp"
#include "text/terminal.hpp"
#include "values/inputs.hpp"

namespace keel::command {
namespace {

void print_heading(const std::string& path, const Json& report) {
  const Json& metadata = report.at("metadata");
  std::vector<std::string> facts{fmt::format("IR version {}", metadata.value("ir_version", 0))};
  for (const auto& opset : members(metadata, "opsets").items()) {
    facts.push_back(
        fmt::format("{} opset {}", opset.key().empty() ? "ai.onnx" : opset.key(), opset.value().dump()));
  }
  const std::string producer = text_at(metadata, "producer");
  if (!producer.empty()) facts.push_back("made by " + producer);
  fmt::print("{}\n", escaped(fmt::format("{}: {}", path, fmt::join(facts, ", "))));
  fmt::print("Providers: {}\n", escaped(fmt::to_string(fmt::join(texts_at(report, "providers"), ", "))));
  if (report.contains("not_started")) {
    fmt::print("Only claims are shown, because a provider cannot start: {}\n",
               escaped(text_at(report, "not_started")));
  }
}

void print_values(std::string_view title, const Json& values) {
  Table rows;
  for (const Json& value : values) {
    const std::string type = text_at(value, "type");
    rows.push_back({text_at(value, "name"), type});
    if (!value.contains("shape")) continue;
    const std::string shape = fmt::format("[{}]", fmt::join(value.at("shape").get<Shape>(), ","));
    if (!type.ends_with(shape)) rows.back().push_back("planned as " + shape);
  }
  print_table(title, rows);
}

// The tables that cover a graph and all its subgraphs.
class GraphTables {
 public:
  explicit GraphTables(const Json& graph) { add(graph, ""); }

  void print() const {
    std::vector<std::string> counts;
    counts.reserve(node_counts_.size());
    for (const auto& [provider, count] : node_counts_)
      counts.push_back(fmt::format("{} {}", count, provider));
    print_table(fmt::format("Nodes: {}", fmt::join(counts, ", ")), nodes_);
    print_table(fmt::format("Fusions: {} of {}", fusions_.size(), counted(kernel_count_, "kernel")),
                fusions_);
    if (fusions_.empty() && kernel_count_ > 0)
      fmt::print("\nFusions: none of {}\n", counted(kernel_count_, "kernel"));
    print_table(fmt::format("Copies: {}", copies_.size()), copies_);
  }

 private:
  void add(const Json& graph, const std::string& indent) {
    for (const Json& segment : members(graph, "segments")) {
      add_segment(segment, indent.empty() ? "" : "in " + text_at(graph, "name"));
    }
    for (const Json& node : members(graph, "nodes")) {
      std::vector<std::string> refusals;
      for (const auto& refusal : members(node, "refusals").items()) {
        refusals.push_back(
            fmt::format("refused by {}: {}", refusal.key(), refusal.value().get<std::string>()));
      }
      ++node_counts_[text_at(node, "provider")];
      nodes_.push_back({text_at(node, "provider"), indent + operator_of(node), text_at(node, "name"),
                        fmt::to_string(fmt::join(refusals, "; "))});
      for (const Json& subgraph : members(node, "graphs")) {
        nodes_.push_back({"", indent + "  graph", text_at(subgraph, "name")});
        add(subgraph, indent + "    ");
      }
    }
  }

  void add_segment(const Json& segment, const std::string& place) {
    for (const Json& copy : members(segment, "copies")) {
      copies_.push_back(
          {text_at(copy, "from") + " -> " + text_at(copy, "to"), text_at(copy, "value"), place});
    }
    for (const Json& kernel : members(segment, "kernels")) {
      ++kernel_count_;
      const std::vector<std::string> nodes = texts_at(kernel, "nodes");
      if (nodes.size() < 2) continue;
      fusions_.push_back({text_at(kernel, "provider"), text_at(kernel, "name"), nodes[0],
                          fmt::to_string(fmt::join(texts_at(kernel, "ops"), " + "))});
    }
  }

  Table nodes_, fusions_, copies_;
  std::map<std::string, size_t> node_counts_;
  size_t kernel_count_ = 0;
};

void print_memory(const Json& memory) {
  Table rows{{"weights", size_text(memory.at("weight_bytes"))}};
  for (const Json& space : members(memory, "spaces")) {
    const int64_t arena = space.at("arena_bytes"), peak = space.at("peak_live_bytes");
    rows.push_back({text_at(space, "space") + " arena", size_text(arena)});
    if (peak == 0) continue;
    rows.back().push_back(fmt::format("{:.2f} times the peak of live bytes, {}",
                                      static_cast<double>(arena) / static_cast<double>(peak),
                                      size_text(peak)));
  }
  print_table(memory.value("complete", true) ? "Memory" : "Memory, without the sizes that depend on data",
              rows);
}

}  // namespace

void inspect(const Target& target, const InspectRequest& request) {
  const auto shapes = parse_shapes(request.shapes);
  const Deployment::Model model = model_of(target);
  const std::string text = keel::inspect(model.path, model.options, shapes);
  const Json report = Json::parse(text);
  if (!request.dot_file.empty()) write_file(request.dot_file, to_dot(report));
  if (request.json) return fmt::print("{}\n", printable_json(text));
  print_heading(model.path, report);
  print_values("Inputs", members(report, "inputs"));
  print_values("Outputs", members(report, "outputs"));
  GraphTables(report.at("graph")).print();
  if (report.contains("memory")) print_memory(report.at("memory"));
}

}  // namespace keel::command
