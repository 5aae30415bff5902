#include "planner/blame.hpp"

namespace keel::host {

std::string name_result(const Segment& segment, const Plan& plan, SlotId slot) {
  const std::string tensor = text(name_of(segment.slots[slot].type), plan.places[slot].shape());
  for (const Step& step : segment.steps) {
    const auto outputs = segment.outputs(step);
    const size_t index = std::ranges::find(outputs, slot) - outputs.begin();
    if (index == outputs.size()) continue;
    const auto& names = step.kernel->output_names;
    const bool named = index < names.size() && !names[index].empty();
    return text(step.kernel->label, ", for ", named ? text("'", names[index], "'") : "a result", " of ",
                tensor);
  }
  return "a value of " + tensor;
}

std::string name_largest_in_arena(const Segment& segment, const Plan& plan) {
  const auto bytes = [](const Plan::Place& place) { return place.root == Plan::kArena ? place.bytes : 0; };
  const auto place = std::ranges::max_element(plan.places, {}, bytes);
  const auto call = std::ranges::max_element(plan.calls, {}, &Plan::Call::workspace_size);
  if (call != plan.calls.end() && call->workspace_size > bytes(*place))
    return text(segment.steps[call->step].kernel->label, ", for its workspace");
  return name_result(segment, plan, place - plan.places.begin());
}

}  // namespace keel::host
