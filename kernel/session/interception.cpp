// Hands a kernel to keel_run_options.intercept, in place of running it.
#include "session/segment_run.hpp"

namespace keel::host {
namespace {

struct StepView : keel_step {
  std::function<void(void* const*)> call;
};

bool is_movable(const keel_port& port, const keel_tensor* tensor) {
  return tensor && (port.flags & (KEEL_PORT_SHAPE_ONLY | KEEL_PORT_HANDLE | KEEL_PORT_DYNAMIC)) == 0 &&
         tensor->kind == KEEL_TENSOR && tensor->dtype != KEEL_STRING && !tensor->strides;
}

}  // namespace

void SegmentRun::intercept(const Plan::Call& call) {
  const Step& step = segment_.steps[call.step];
  const Kernel& kernel = *step.kernel;
  const Frame& frame = frames_[call.step];
  std::vector<keel_step_port> ports;
  ports.reserve(frame.input_count + frame.output_count);
  for (size_t i = 0; i < frame.input_count; ++i)
    ports.push_back({frame.inputs[i], "", 0, is_movable(kernel.inputs[i], frame.inputs[i])});
  for (size_t i = 0; i < frame.output_count; ++i) {
    const Plan::Place place = frame.outputs[i] ? plan_->places[segment_.outputs(step)[i]] : Plan::Place();
    ports.push_back({frame.outputs[i], kernel.output_names[i].c_str(), place.may_overwrite,
                     is_movable(kernel.outputs[i], frame.outputs[i]) && !place.is_view});
  }
  const auto run = [](const keel_step* self, void* const* addresses) {
    return guard([&] { static_cast<const StepView*>(self)->call(addresses); });
  };
  const StepView view{
      {sizeof(keel_step), kernel.name.c_str(), kernel.label.c_str(), kernel.creator->name().c_str(),
       ports.data(), frame.input_count, frame.output_count, segment_.space, call.workspace_size, run},
      [&](void* const* addresses) { call_at(call, addresses); }};
  context_->synchronize_except(nullptr);
  // The native ops that the kernel runs are part of it, and no steps of the model.
  keel_run_options& options = context_->options();
  const auto intercept = std::exchange(options.intercept, nullptr);
  const keel_code code = intercept(options.intercept_user, &view);
  options.intercept = intercept;
  check(code);
}

void SegmentRun::call_at(const Plan::Call& call, void* const* addresses) {
  Frame& frame = frames_[call.step];
  const size_t port_count = frame.input_count + frame.output_count;
  std::vector<std::pair<void**, void*>> replaced;
  for (size_t i = 0; addresses && i <= port_count; ++i) {
    const SlotId slot = i < port_count ? segment_.ports[segment_.steps[call.step].first_port + i] : kNoSlot;
    if (!addresses[i] || (i < port_count && slot == kNoSlot)) continue;
    void** address = i < port_count ? &tensors_[slot].data : &frame.workspace;
    replaced.emplace_back(address, std::exchange(*address, addresses[i]));
  }
  const keel_code code = guard([&] {
    device_->touch();
    this->call(call);
    device_->touch();
    context_->synchronize_except(nullptr);
  });
  // Backwards, since two ports may be one tensor.
  for (; !replaced.empty(); replaced.pop_back()) *replaced.back().first = replaced.back().second;
  check(code);
}

}  // namespace keel::host
