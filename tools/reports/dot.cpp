#include <fmt/format.h>

#include "reports/report.hpp"
#include "text/terminal.hpp"

namespace keel::command {
namespace {

// Within a label, Graphviz gives quotes, backslashes and HTML's entities a meaning.
std::string label(std::string_view first_line, std::string_view second_line = "") {
  std::string text = "label=\"";
  for (const char letter : escaped(first_line) + (second_line.empty() ? "" : "\n" + escaped(second_line))) {
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter == '\n' ? "\\n" : letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return text + '"';
}

// Names may repeat in a file.
std::string key_of(const Json& name, const Json& op) { return name.dump() + op.dump(); }

// Not the same as their providers, which may share a space.
std::map<std::string, std::string> spaces_of_nodes(const Json& graph) {
  std::map<std::string, std::string> spaces;
  for (const Json& segment : members(graph, "segments")) {
    for (const Json& kernel : members(segment, "kernels")) {
      const Json &names = members(kernel, "nodes"), &ops = members(kernel, "ops");
      for (size_t i = 0; i < names.size(); ++i)
        spaces[key_of(names[i], ops[i])] = text_at(segment, "provider");
    }
  }
  return spaces;
}

// Vertices are numbered, so that names appear only in labels.
class Drawing {
 public:
  std::string draw(const Json& report) {
    Scope scope;
    for (const Json& input : members(report, "inputs")) {
      scope.sources[text_at(input, "name")] = terminal(input);
    }
    add_graph(report.at("graph"), scope);
    for (const Json& output : members(report, "outputs")) {
      connect(scope, text_at(output, "name"), "cpu", terminal(output));
    }
    return "digraph keel {\nnode [shape=box, style=filled, fillcolor=white];\n" + vertices_ + edges_ + "}\n";
  }

 private:
  struct Scope {
    std::map<std::string, int> sources;                         // by value
    std::map<std::pair<std::string, std::string>, int> copies;  // by value and destination
  };

  int vertex(const std::string& attributes) {
    vertices_ += fmt::format("n{} [{}];\n", count_, attributes);
    return count_++;
  }

  int terminal(const Json& value) {
    return vertex(label(text_at(value, "name"), text_at(value, "type")) + ", shape=ellipse");
  }

  const char* colour(const std::string& provider) {
    static constexpr const char* kColours[] = {"lightblue", "palegreen", "khaki",
                                               "plum",      "wheat",     "lightgrey"};
    return kColours[colours_.emplace(provider, colours_.size()).first->second % std::size(kColours)];
  }

  // A reader takes the copy that is in its own space, if there is one. Weights have no source to draw.
  void connect(const Scope& scope, const std::string& value, const std::string& space, int reader) {
    const auto copy = scope.copies.find({value, space == "host" ? "cpu" : space});
    const auto source = scope.sources.find(value);
    if (copy != scope.copies.end() && copy->second != reader) {
      edges_ += fmt::format("n{} -> n{};\n", copy->second, reader);
    } else if (source != scope.sources.end() && !value.empty()) {
      edges_ += fmt::format("n{} -> n{};\n", source->second, reader);
    }
  }

  void open_cluster(const std::string& attributes) {
    vertices_ += fmt::format("subgraph cluster_{} {{\n{};\n", count_++, attributes);
  }

  // Neighbours in the order of execution that share a provider make one partition.
  std::vector<int> add_nodes(const Json& nodes, Scope& scope) {
    std::vector<int> numbers;
    std::optional<std::string> partition;
    for (const Json& node : nodes) {
      const std::string provider = text_at(node, "provider");
      if (provider != partition) {
        if (partition) vertices_ += "}\n";
        open_cluster(label(provider));
        partition = provider;
      }
      numbers.push_back(
          vertex(label(operator_of(node), text_at(node, "name")) + ", fillcolor=" + colour(provider)));
      for (const std::string& output : texts_at(node, "outputs")) scope.sources[output] = numbers.back();
    }
    if (partition) vertices_ += "}\n";
    return numbers;
  }

  void add_copies(const Json& graph, Scope& scope) {
    for (const Json& segment : members(graph, "segments")) {
      for (const Json& copy : members(segment, "copies")) {
        const std::string value = text_at(copy, "value"), from = text_at(copy, "from"),
                          to = text_at(copy, "to");
        const int number = vertex(label(fmt::format("copy {} -> {}", from, to), value) +
                                  ", shape=hexagon, fillcolor=salmon");
        connect(scope, value, from, number);
        scope.copies[{value, to}] = number;
      }
    }
  }

  void add_graph(const Json& graph, Scope& scope) {
    const Json& nodes = members(graph, "nodes");
    const std::vector<int> numbers = add_nodes(nodes, scope);
    add_copies(graph, scope);
    auto spaces = spaces_of_nodes(graph);
    for (size_t i = 0; i < nodes.size(); ++i) {
      // If, Loop and Scan take values where they are.
      const std::string space =
          members(nodes[i], "graphs").empty() ? spaces[key_of(nodes[i].at("name"), nodes[i].at("op"))] : "";
      for (const std::string& input : texts_at(nodes[i], "inputs")) connect(scope, input, space, numbers[i]);
      for (const Json& subgraph : members(nodes[i], "graphs")) {
        open_cluster(label(text_at(subgraph, "name")));
        const int entry = vertex("shape=point");
        edges_ += fmt::format("n{} -> n{} [style=dashed];\n", numbers[i], entry);
        Scope inner = scope;
        add_graph(subgraph, inner);
        vertices_ += "}\n";
      }
    }
  }

  std::string vertices_;
  std::string edges_;  // apart, because an edge inside a cluster would pull both its ends into it
  std::map<std::string, size_t> colours_;
  int count_ = 0;
};

}  // namespace

std::string to_dot(const Json& report) { return Drawing().draw(report); }

}  // namespace keel::command
