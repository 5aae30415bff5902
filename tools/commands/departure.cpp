#include "commands/departure.hpp"

#include <fmt/ranges.h>

#include <deque>

#include "error.hpp"
#include "intercept.hpp"
#include "text/terminal.hpp"
#include "values/compare.hpp"

namespace keel::command {
namespace {

// Rounding errors grow from kernel to kernel.
constexpr double kLeastTolerance = 1e-3;
constexpr size_t kMostListed = 4;

// Runs the step, and returns copies on the host of its outputs that are dense tensors of the model.
NamedValues outputs_of(const keel_step& step, const Runtime& runtime) {
  detail::check(step.run(&step, nullptr));
  NamedValues outputs;
  for (const keel_step_port& port : std::span(step.ports + step.input_count, step.output_count)) {
    if (*port.name == '\0' || port.tensor->kind != KEEL_TENSOR || port.tensor->strides) continue;
    const Value view = view_of(*port.tensor);  // which holds a copy of strings already
    const bool is_text = view.dtype() == DType::kString;
    outputs.emplace_back(port.name, is_text ? view : Value::zeros(view.dtype(), view.shape()));
    if (!is_text) runtime.copy(view, outputs.back().second);
  }
  return outputs;
}

class Comparison {
 public:
  Comparison(const Session& reference, const NamedValues& inputs, std::optional<double> tolerance)
      : name_(reference.runtime().providers()[0]), tolerance_(tolerance) {
    final_ = run_intercepted(reference, inputs, [&](const keel_step& step) {
      for (auto& [name, value] : outputs_of(step, reference.runtime())) {
        // Whatever follows from a narrow float is no more precise than that.
        precision_ = std::max(precision_, precision_of(value.dtype()));
        expected_[name].emplace_back(std::move(value), tolerance_.value_or(precision_));
      }
    });
  }

  std::string run(const Session& session, const NamedValues& inputs) {
    const std::vector<Value> outputs =
        run_intercepted(session, inputs, [&](const keel_step& step) { visit(step, session.runtime()); });
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string found = departure(outputs[i], final_[i], tolerance_.value_or(precision_));
      if (found.empty()) continue;
      fail("the model's output '{}' departs from {}'s, though no kernel's does: it {}{}",
           session.outputs()[i].name, name_, found, unseen_text());
    }
    return fmt::format("{} of {} agree with {}", counted(compared_, "output"), counted(steps_, "kernel"),
                       name_);
  }

 private:
  static std::string departure(const Value& actual, const Value& expected, double tolerance) {
    const bool quantised =
        actual.kind() == KEEL_TENSOR && sdk::DTypes{DType::kInt8, DType::kUint8}.contains(actual.dtype());
    return difference(actual, expected,
                      {.rtol = tolerance, .rms_tolerance = tolerance, .integer_steps = quantised ? 1 : 0});
  }

  void visit(const keel_step& step, const Runtime& runtime) {
    ++steps_;
    const size_t before = compared_;
    for (const auto& [name, value] : outputs_of(step, runtime)) {
      auto& queue = expected_[name];  // a loop's body makes one value many times
      if (queue.empty()) continue;
      const std::string found = departure(value, queue.front().first, queue.front().second);
      if (!found.empty()) {
        fail("kernel {}, '{}' for {} on {}, is the first to depart from {}: '{}' {}{}", steps_, step.name,
             step.detail, step.provider, name_, name, found, unseen_text());
      }
      queue.pop_front();
      ++compared_;
    }
    unseen_.emplace_back(step.detail);
    if (compared_ > before) unseen_.clear();
  }

  std::string unseen_text() const {
    if (unseen_.empty()) return "";
    const bool many = unseen_.size() > kMostListed;
    return fmt::format(
        ". The cause may be in the {} before, whose outputs {} does not have in that form: {}{}",
        counted(unseen_.size(), "kernel"), name_,
        fmt::join(std::span(unseen_).first(many ? kMostListed : unseen_.size()), ", "),
        many ? "... (--no-fusion may narrow that down)" : "");
  }

  std::string name_;
  std::optional<double> tolerance_;
  double precision_ = kLeastTolerance;
  std::map<std::string, std::deque<std::pair<Value, double>>> expected_;
  std::vector<Value> final_;
  std::vector<std::string> unseen_;  // the kernels since the last that could be compared
  size_t steps_ = 0, compared_ = 0;
};

}  // namespace

std::string compare_kernels(const Session& session, const Session& reference, const NamedValues& inputs,
                            std::optional<double> tolerance) {
  return Comparison(reference, inputs, tolerance).run(session, inputs);
}

}  // namespace keel::command
