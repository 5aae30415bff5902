#include "deployment/limits.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/parser.h>

#include <map>
#include <sstream>

#include "error.hpp"

namespace keel::host {
namespace {

constexpr size_t kDeepest = 64;
// Each value counts as its text and one byte more.
constexpr uint64_t kMostBytes = 4 << 20;

// Parsing stops at the first excess.
struct Stop : std::exception {
  explicit Stop(Excess excess) : excess(std::move(excess)) {}
  Excess excess;
};

class Measurer final : public YAML::EventHandler {
  using Mark = YAML::Mark;
  using Anchor = YAML::anchor_t;
  using Style = YAML::EmitterStyle::value;

  void OnDocumentStart(const Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const Mark& mark, Anchor anchor) override { OnScalar(mark, "", anchor, ""); }
  void OnScalar(const Mark& mark, const std::string&, Anchor anchor, const std::string& value) override {
    add(mark, sizes_[anchor] = value.size());
  }
  // An alias within its own anchor finds no size yet; the reader does not follow such a cycle.
  void OnAlias(const Mark& mark, Anchor anchor) override { add(mark, sizes_[anchor]); }
  void OnSequenceStart(const Mark& mark, const std::string&, Anchor anchor, Style) override {
    open(mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapStart(const Mark& mark, const std::string&, Anchor anchor, Style) override { open(mark, anchor); }
  void OnMapEnd() override { close(); }

  void add(const Mark& mark, uint64_t bytes) {
    total_ += bytes + 1;
    if (total_ > kMostBytes)
      throw Stop(
          {mark, text("the file exceeds ", kMostBytes >> 20, " MiB here, with its aliases written out")});
  }
  void open(const Mark& mark, Anchor anchor) {
    add(mark, 0);
    open_.emplace_back(anchor, total_);
    if (open_.size() > kDeepest) throw Stop({mark, text("values are nested more than ", kDeepest, " deep")});
  }
  void close() {
    sizes_[open_.back().first] = total_ - open_.back().second;
    open_.pop_back();
  }

  uint64_t total_ = 0;
  std::map<Anchor, uint64_t> sizes_;
  std::vector<std::pair<Anchor, uint64_t>> open_;  // each with the total at its start
};

}  // namespace

std::optional<Excess> find_excess(const std::string& yaml) {
  std::istringstream stream(yaml);
  Measurer measurer;
  try {
    YAML::Parser(stream).HandleNextDocument(measurer);
  } catch (const Stop& stop) {
    return stop.excess;
  }
  return std::nullopt;
}

}  // namespace keel::host
