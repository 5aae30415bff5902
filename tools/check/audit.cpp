#include "check/audit.hpp"

#include <array>
#include <deque>

#include "error.hpp"
#include "intercept.hpp"

namespace keel::command {
namespace {

constexpr size_t kBand = 1024;
// A NaN in every type that has one, and then an ordinary number.
constexpr std::array<uint8_t, 2> kPoisons = {0xff, 0x3a};
// Libraries ask for workspaces of many megabytes, and use the start.
constexpr size_t kMostPoisoned = size_t{1} << 20;

// Memory in any space, with a guard band on each side.
class Guarded {
 public:
  Guarded(const Runtime& runtime, const Space& space, size_t size, size_t shift, size_t most_seen = SIZE_MAX)
      : runtime_(runtime),
        start_(kBand + shift),
        size_(size),
        seen_(std::min(size, most_seen)),
        block_(runtime.allocator(space.name())
                   .create_value(DType::kUint8, {static_cast<int64_t>(start_ + size + kBand)})) {}

  void* address() const { return static_cast<char*>(block_.data()) + start_; }

  // `contents` may be empty.
  void fill(uint8_t poison, const Bytes& contents) {
    poison_ = poison;
    Bytes image(start_ + seen_ + kBand, poison);
    std::ranges::copy(contents, image.begin() + start_);
    for_each_part(image, [&](const Value& here, const Value& there) { runtime_.copy(here, there); });
  }

  // Returns the contents, and says in `damage` where a band has changed.
  Bytes read(std::string& damage) const {
    Bytes image(start_ + seen_ + kBand);
    for_each_part(image, [&](const Value& here, const Value& there) { runtime_.copy(there, here); });
    const auto changed = [&](uint8_t byte) { return byte != poison_; };
    const auto begin = image.begin() + start_, end = image.end() - kBand;
    if (const auto first = std::find_if(image.begin(), begin, changed); first != begin)
      damage = fmt::format("{} bytes before the start", begin - first);
    if (const auto last = std::find_if(image.rbegin(), image.rbegin() + kBand, changed).base(); last != end)
      damage = fmt::format("{} bytes past the end", last - end);
    return {begin, end};
  }

 private:
  template <class Copy>
  void for_each_part(Bytes& image, const Copy& copy) const {
    if (seen_ == size_) return copy(bytes_of(image), block_);
    const size_t head = start_ + seen_;
    copy(bytes_at(image.data(), 0, head), bytes_at(block_.data(), 0, head, block_.space()));
    copy(bytes_at(image.data(), head, kBand), bytes_at(block_.data(), start_ + size_, kBand, block_.space()));
  }

  const Runtime& runtime_;
  size_t start_, size_, seen_;
  Value block_;
  uint8_t poison_ = 0;
};

Value bytes_in(const keel_tensor& tensor) {
  const Value view = view_of(tensor);
  return bytes_at(tensor.data, 0, view.bytes(), view.space());
}

}  // namespace

class Audit::StepAudit {
 public:
  StepAudit(Audit& audit, const keel_step& step)
      : audit_(audit),
        step_(step),
        runtime_(audit.session_.runtime()),
        addresses_(step.input_count + step.output_count + 1) {}

  void run() {
    for (size_t port = 0; port < step_.input_count + step_.output_count; ++port) place(port);
    if (step_.workspace_size > 0) {
      Copy& copy = copies_.emplace_back(
          Copy{{runtime_, *step_.space, step_.workspace_size, 0, kMostPoisoned}, "its workspace"});
      addresses_.back() = copy.memory.address();
    }
    run_over(0);
    if (audit_.placement_ == Placement::kApart) run_over(1);
    for (Copy& copy : copies_) {
      if (!copy.output) continue;
      if (copy.is_public && audit_.placement_ == Placement::kApart) find_poison(copy);
      if (!copy.after[0].empty()) runtime_.copy(bytes_of(copy.after[0]), bytes_in(*copy.output));
    }
  }

 private:
  struct Copy {
    Guarded memory;
    std::string label;
    const keel_tensor *input = nullptr, *output = nullptr;
    bool is_public = false;  // a private layout may have padding, which holds nothing
    Bytes before;
    std::array<Bytes, kPoisons.size()> after;
  };

  void place(size_t port) {
    if (!step_.ports[port].movable) return;
    const keel_tensor& tensor = *step_.ports[port].tensor;
    const bool is_input = port < step_.input_count;
    const Value view = view_of(tensor);
    Copy* copy = is_input ? copy_of(&tensor) : overwritten_by(step_.ports[port]);
    if (!copy) {
      const size_t shift =
          audit_.placement_ == Placement::kShifted ? std::max<size_t>(sdk::size_of(view.dtype()), 1) : 0;
      copy = &copies_.emplace_back(Copy{{runtime_, view.space(), view.bytes(), shift}});
      copy->before.resize(is_input ? view.bytes() : 0);
      if (!copy->before.empty()) runtime_.copy(bytes_in(tensor), bytes_of(copy->before));
    }
    copy->label =
        is_input ? fmt::format("input {}", port) : fmt::format("output {}", port - step_.input_count);
    (is_input ? copy->input : copy->output) = &tensor;
    copy->is_public = *step_.ports[port].name != '\0';
    addresses_[port] = copy->memory.address();
  }

  Copy* copy_of(const keel_tensor* input) {
    const auto copy = std::ranges::find(copies_, input, &Copy::input);
    return input && copy != copies_.end() ? &*copy : nullptr;
  }

  // By the rules of keel_output_shape.may_overwrite.
  Copy* overwritten_by(const keel_step_port& output) {
    if (audit_.placement_ != Placement::kInPlace) return nullptr;
    const Value view = view_of(*output.tensor);
    int choice = audit_.choice_;
    for (Copy& copy : copies_) {
      bool allowed = copy.input && !copy.output && copy.before.size() == view.bytes() &&
                     view_of(*copy.input).space() == view.space();
      for (size_t i = 0; i < step_.input_count; ++i) {
        if (step_.ports[i].tensor == copy.input) allowed &= i < 32 && (output.may_overwrite >> i & 1) != 0;
      }
      if (!allowed || choice-- > 0) continue;
      audit_.overwrote = true;
      return &copy;
    }
    return nullptr;
  }

  void run_over(size_t poison) {
    for (Copy& copy : copies_) copy.memory.fill(kPoisons[poison], copy.before);
    detail::check(step_.run(&step_, addresses_.data()));
    for (Copy& copy : copies_) {
      std::string damage;
      copy.after[poison] = copy.memory.read(damage);
      if (!damage.empty()) note(audit_.overrun, fmt::format("wrote up to {} of {}", damage, copy.label));
      if (copy.input && !copy.output && copy.after[poison] != copy.before)
        note(audit_.changed_input, "changed " + copy.label);
    }
  }

  void find_poison(Copy& copy) {
    if (copy.after[0] == copy.after[1]) return;
    const Value output = view_of(*copy.output);
    const size_t width = std::max<size_t>(sdk::size_of(output.dtype()), 1);
    const auto is_poison = [&](size_t run, size_t offset) {
      return std::cmp_equal(
          std::count(&copy.after[run][offset], &copy.after[run][offset] + width, kPoisons[run]), width);
    };
    // An element that was written cannot equal both poisons.
    size_t count = 0, first = 0;
    for (size_t offset = 0; offset < output.bytes(); offset += width) {
      if (is_poison(0, offset) && is_poison(1, offset) && count++ == 0) first = offset;
    }
    if (count > 0) {
      note(audit_.poisoned, fmt::format("left {} of the {} bytes of {} unwritten, from byte {} on",
                                        count * width, copy.after[0].size(), copy.label, first));
    } else if (audit_.tolerance_) {
      const auto result = [&](size_t run) {
        return Value::wrap(copy.after[run].data(), output.dtype(), output.shape());
      };
      const std::string found = difference(result(0), result(1), *audit_.tolerance_);
      if (!found.empty())
        note(audit_.poisoned,
             fmt::format("reads bytes that it did not write and was not given: with NaN in them, {} {}",
                         copy.label, found));
    }
  }

  void note(std::string& finding, const std::string& what) const {
    if (finding.empty()) finding = fmt::format("kernel '{}' {}", step_.name, what);
  }

  Audit& audit_;
  const keel_step& step_;
  const Runtime runtime_;
  std::deque<Copy> copies_;
  std::vector<void*> addresses_;
};

std::vector<Value> Audit::run(const NamedValues& inputs) {
  return run_intercepted(session_, inputs, [&](const keel_step& step) {
    step.provider == provider_ ? StepAudit(*this, step).run() : detail::check(step.run(&step, nullptr));
  });
}

}  // namespace keel::command
