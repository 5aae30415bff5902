#include "check/trial.hpp"

#include <future>
#include <latch>

#include "check/audit.hpp"
#include "check/leaks.hpp"
#include "error.hpp"
#include "values/elements.hpp"

namespace keel::command {
namespace {

using Values = std::vector<Value>;

// A sample, with what it gave when its shapes were new. Later checks must give that again.
struct Run : Sample {
  Values first, audited;
};

// The checks that repeat runs take this many samples.
constexpr size_t kRepeated = 5;

bool same_shape(const Value& a, const Value& b) {
  return a.kind() != KEEL_TENSOR || type_text(a) == type_text(b);
}

class Trial {
 public:
  Trial(const Case& tried, Subject& subject, const Log& log) : case_(tried), subject_(subject), log_(log) {}

  void run(const Operators& claimed, bool thorough) {
    if (!check("claims", &Trial::run_samples) || runs_.empty()) return;
    const bool compared = !runs_[0].expected.empty();
    for (const std::string& op : claimed) log_.send({compared ? Record::kCompared : Record::kRan, "", op});
    const bool contained = log_.check("guards", case_.name, [&] { report(overrun_); });
    if (!log_.check("inputs", case_.name, [&] { report(changed_input_); }) || !contained) return;
    const bool right = check("poison", &Trial::poison) && check("results", &Trial::results) &&
                       check("shapes", &Trial::shapes) && check("aliases", &Trial::aliases) &&
                       check("alignment", &Trial::alignment) && check("statistics", &Trial::statistics);
    if (right && thorough && check("streams", &Trial::streams) && check("leaks", &Trial::leaks) &&
        check("concurrency", &Trial::concurrency))
      check("allocations", &Trial::allocations);
  }

 private:
  bool check(const char* name, void (Trial::*body)()) {
    return log_.check(name, case_.name, [&] { (this->*body)(); });
  }

  static void report(const std::string& finding) {
    if (!finding.empty()) fail("{}", finding);
  }

  void expect(const Run& run, const Values& actual, const Values& expected, std::string_view when) const {
    const std::vector<IoInfo> declared = session_->outputs();
    for (size_t i = 0; i < actual.size(); ++i) {
      if (case_.random && type_text(actual[i]) == type_text(expected[i])) continue;
      const std::string found = difference(actual[i], expected[i], case_.tolerance);
      if (!found.empty()) fail("{}{}: output '{}' {}", run.label, when, declared[i].name, found);
    }
  }

  bool agree(const Values& actual, const Values& expected) const {
    return std::ranges::equal(actual, expected, [&](const Value& a, const Value& b) {
      return difference(a, b, case_.tolerance).empty();
    });
  }

  void expect_again(const Session& session, const Run& run, std::string_view when) const {
    expect(run, session.run(run.inputs), run.first, when);
  }

  std::span<const Run> repeated() const { return std::span(runs_).first(std::min(runs_.size(), kRepeated)); }

  Audit audit_with(Audit::Placement placement, int choice = 0) const {
    return {*session_, subject_.name(), case_.random ? std::nullopt : std::optional(case_.tolerance),
            placement, choice};
  }

  // Nothing if only the provider itself has the case's operators.
  std::optional<Session> load_reference() const {
    if (case_.reference_model.empty()) return std::nullopt;
    try {
      Session reference = Session::from_bytes(case_.reference_model, Options().fusion(false).threads(1));
      const std::vector<std::string> providers = reference.runtime().providers();
      if (std::count(providers.begin() + 1, providers.end(), subject_.name()) == 0) return reference;
    } catch (const Error& error) {
      if (error.code() != KEEL_UNSUPPORTED && !case_.guessed) fail("the reference fails: {}", error.what());
    }
    return std::nullopt;
  }

  void run_samples() {
    const std::optional<Session> reference = load_reference();
    session_ = Session::from_bytes(case_.model, subject_.options());
    for (Sample& sample : case_.samples(*session_)) {
      Run run{std::move(sample)};
      try {
        if (reference) run.expected = reference->run(run.inputs);
        run_first(run);
      } catch (const Error& error) {
        // A row's first shapes suit its operator. The others need not, unless the reference takes them.
        const bool may_not_suit = run.expected.empty() && (case_.guessed || !runs_.empty());
        if (may_not_suit && (reference || error.code() == KEEL_INVALID_ARGUMENT)) continue;
        fail("{}: {}{}", run.label, reference && run.expected.empty() ? "the reference fails: " : "",
             error.what());
      }
      runs_.push_back(std::move(run));
      if (runs_.back().first.empty()) break;
    }
    if (runs_.empty()) throw NotApplicable();
  }

  // Between guard bands first: a kernel that writes out of bounds must not get at other memory.
  void run_first(Run& run) {
    if (log_.wants("guards")) {
      Audit audit = audit_with(Audit::Placement::kApart);
      run.audited = audit.run(run.inputs);
      const auto keep = [&](std::string& kept, const std::string& finding) {
        if (kept.empty() && !finding.empty()) kept = run.label + ": " + finding;
      };
      keep(overrun_, audit.overrun);
      keep(changed_input_, audit.changed_input);
      keep(poisoned_, audit.poisoned);
    }
    if (overrun_.empty() && changed_input_.empty()) run.first = session_->run(run.inputs);
  }

  void poison() {
    // An output of the wrong shape is the cause of what stays unwritten in it, and `results` names that.
    for (const Run& run : runs_) {
      if (log_.wants("results") && !case_.random && !run.expected.empty() &&
          !std::ranges::equal(run.audited, run.expected, same_shape))
        throw NotApplicable();
    }
    report(poisoned_);
    for (const Run& run : runs_) {
      // An ordinary run that is wrong is a finding of `results`.
      if (run.expected.empty() || agree(run.first, run.expected))
        expect(run, run.audited, run.first, ", with NaN in outputs and workspaces, and around inputs");
    }
  }

  void results() {
    if (runs_[0].expected.empty() || case_.random) throw NotApplicable();
    for (const Run& run : runs_) expect(run, run.first, run.expected, "");
  }

  void shapes() {
    // A kernel that remembers the last shapes, which were larger, would write out of bounds.
    Audit audit = audit_with(Audit::Placement::kApart);
    expect_audited(audit, runs_[0], ", after other inputs");
    // The same shapes come often enough for a provider to record and replay them.
    for (const size_t index : {0, 3, 0, 1, 0, 0, 1, 4, 3, 2})
      expect_again(*session_, runs_[index % runs_.size()], ", after other inputs");
  }

  void expect_audited(Audit& audit, const Run& run, std::string_view when) const {
    const Values outputs = audit.run(run.inputs);
    for (const std::string& finding : {audit.overrun, audit.changed_input}) {
      if (!finding.empty()) fail("{}{}: {}", run.label, when, finding);
    }
    expect(run, outputs, run.first, when);
  }

  // Runs in which each output yN comes back as the input pastN. The host lets such an output extend its input
  // in place, unless the caller looks at it. Empty if the case has no such input.
  Values fed_back(bool looks) const {
    constexpr int kTrips = 5;
    const std::vector<IoInfo> declared = session_->outputs();
    NamedValues inputs = runs_[0].inputs;
    Values outputs;
    for (int trip = 0; trip < kTrips; ++trip) {
      outputs = session_->run(inputs);
      bool fed = false;
      for (auto& [name, value] : inputs) {
        if (!name.starts_with("past")) continue;
        const auto output = std::ranges::find(declared, "y" + name.substr(4), &IoInfo::name);
        if (output == declared.end()) continue;
        value = outputs[output - declared.begin()];
        if (looks) value.view();
        fed = true;
      }
      if (!fed) return {};
    }
    return outputs;
  }

  void aliases() {
    const Values apart = case_.reference_model.empty() ? Values() : fed_back(true);
    if (!apart.empty()) expect(runs_[0], fed_back(false), apart, ", with outputs that extend their inputs");
    for (int choice = 0;; ++choice) {
      Audit audit = audit_with(Audit::Placement::kInPlace, choice);
      for (const Run& run : repeated()) expect_audited(audit, run, ", in place as may_overwrite allows");
      if (audit.overwrote) continue;
      if (choice == 0 && apart.empty()) throw NotApplicable();
      return;
    }
  }

  void alignment() {
    Audit audit = audit_with(Audit::Placement::kShifted);
    for (const Run& run : repeated()) expect_audited(audit, run, ", one element past aligned addresses");
  }

  void statistics() {
    const Runtime runtime = session_->runtime();
    const auto after_runs = [&] {
      for (const Run& run : repeated()) session_->run(run.inputs);
      std::map<std::string, int64_t> in_use;
      for (const std::string& name : runtime.allocator_names()) {
        runtime.allocator(name).trim();
        in_use[name] = runtime.allocator(name).stats()["InUse"];
      }
      return in_use;
    };
    const auto before = after_runs();
    for (const auto& [name, bytes] : after_runs()) {
      if (bytes > before.at(name))
        fail("InUse of {} grew from {} to {} in runs that had been made before", name, before.at(name),
             bytes);
    }
  }

  void leaks() {
    expect_no_leak("run", 16, [&] { session_->run(runs_[0].inputs); });
    expect_no_leak("session that is made, run and destroyed", 1,
                   [&] { Session::from_bytes(case_.model, subject_.options()).run(runs_[0].inputs); });
  }

  // Inputs arrive, runs are made and outputs leave on the caller's stream, and nothing waits until the end.
  void streams() {
    const Runtime runtime = session_->runtime();
    const Space space = subject_.space();
    const auto is_plain = [](const Value& v) {
      return v.kind() == KEEL_TENSOR && v.dtype() != DType::kString;
    };
    if (!std::ranges::all_of(runs_[0].first, is_plain) ||
        !std::ranges::all_of(runs_[0].inputs, is_plain, &NamedValues::value_type::second))
      throw NotApplicable();
    const std::optional<Stream> stream = subject_.stream_of(runtime);
    if (!stream) throw NotApplicable();
    std::map<std::string, Value> on_device;  // by name and type, so that inputs of one shape take turns
    Values held;
    std::vector<std::pair<const Run*, Values>> queued;
    IoBinding binding(*session_);  // it waits for the stream, and so goes before all that is in use there
    binding.set_stream(space, stream->raw());
    for (const IoInfo& output : session_->outputs()) binding.bind_output(output.name, space);
    for (const Run& run : repeated()) {
      for (const auto& [name, value] : run.inputs) {
        Value& there = on_device[name + type_text(value)];
        if (!there) there = runtime.allocator(space.name()).create_value(value.dtype(), value.shape());
        runtime.copy(value, there, stream->raw());
        binding.bind_input(name, there);
      }
      binding.run();
      Values& outputs = queued.emplace_back(&run, Values()).second;
      for (const auto& [name, value] : binding.outputs()) {
        runtime.copy(held.emplace_back(value),
                     outputs.emplace_back(Value::zeros(value.dtype(), value.shape())), stream->raw());
      }
    }
    stream->synchronize();
    binding.synchronize();
    for (const auto& [run, outputs] : queued) expect(*run, outputs, run->first, ", on the caller's stream");
  }

  // In a new session, so that kernels are prepared concurrently too.
  void concurrency() {
    constexpr int kThreads = 4, kRounds = 2;
    const Session session = Session::from_bytes(case_.model, subject_.options());
    std::latch ready(kThreads);
    std::vector<std::future<void>> threads;
    threads.reserve(kThreads);
    for (size_t thread = 0; thread < kThreads; ++thread) {
      threads.push_back(std::async(std::launch::async, [&, thread] {
        ready.arrive_and_wait();
        for (size_t i = 0; i < kRounds * runs_.size(); ++i)
          expect_again(session, runs_[(i + thread) % runs_.size()], ", beside other runs");
      }));
    }
    for (std::future<void>& thread : threads) thread.get();
  }

  // Returns whether there was enough memory.
  static bool fits(const std::function<void()>& action) {
    try {
      action();
      return true;
    } catch (const Error& error) {
      if (error.code() == KEEL_OUT_OF_MEMORY) return false;
      fail("short of memory, it fails with another code than KEEL_OUT_OF_MEMORY: {}", error.what());
    }
  }

  // Under ever higher limits, an ever later allocation is the one that fails.
  void allocations() {
    constexpr int64_t kFineUpTo = int64_t{1} << 16, kMost = int64_t{1} << 40;
    for (int64_t limit = 0; limit < kMost;
         limit = std::max<int64_t>(256, limit * (limit < kFineUpTo ? 4 : 32))) {
      const std::optional<Options> options = subject_.limited_to(limit);
      if (!options) throw NotApplicable();
      std::optional<Session> session;
      if (!fits([&] { session = Session::from_bytes(case_.model, *options); })) continue;
      const std::string when = fmt::format(", under a memory_limit of {}", limit);
      const auto run = [&] { expect_again(*session, runs_[0], when); };
      if (!fits(run)) continue;
      const Allocator allocator = session->allocator(subject_.space().name());
      Values rest;
      for (int64_t size = limit; size > 0; size /= 2)
        fits([&] { rest.push_back(allocator.create_value(DType::kUint8, {size})); });
      fits(run);
      rest.clear();
      allocator.trim();
      if (!fits(run)) fail("{}{}: it ran, but does not after a failed allocation", runs_[0].label, when);
      return;
    }
    fail("it runs under no memory_limit");
  }

  const Case& case_;
  Subject& subject_;
  const Log& log_;
  std::optional<Session> session_;
  std::vector<Run> runs_;
  std::string overrun_, changed_input_, poisoned_;
};

}  // namespace

void try_case(const Case& tried, const Operators& claimed, bool thorough, Subject& subject, const Log& log) {
  Trial(tried, subject, log).run(claimed, thorough);
}

}  // namespace keel::command
