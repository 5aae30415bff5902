#include "session/replayer.hpp"

#include <algorithm>
#include <bit>

namespace keel::host {
namespace {

// Room for several shapes, each with the few sets of addresses that its outputs are recycled through.
constexpr size_t kMostEntries = 32;

bool needs_host(const keel_port& port) {
  return port.edge != kNoEdge && (port.flags & (KEEL_PORT_HOST | KEEL_PORT_HANDLE | KEEL_PORT_DYNAMIC)) != 0;
}

}  // namespace

std::unique_ptr<Replayer> Replayer::of(const Segment& segment) {
  Provider* provider = nullptr;
  for (const Step& step : segment.steps) {
    const Kernel& kernel = *step.kernel;
    if (kernel.formula) continue;
    provider = kernel.provider;
    if (!kernel.creator->replay() || !provider->replay() || !provider->replay()->begin) return nullptr;
    if (std::ranges::any_of(kernel.inputs, needs_host) || std::ranges::any_of(kernel.outputs, needs_host))
      return nullptr;
  }
  return provider ? std::make_unique<Replayer>(segment, *provider) : nullptr;
}

Replayer::Replayer(const Segment& segment, Provider& provider)
    : segment_(segment),
      provider_(provider.shared_from_this()),
      amends_(provider.replay()->hold && std::ranges::all_of(segment.steps, [&](const Step& step) {
                return step.kernel->formula || step.kernel->creator == provider_;
              })) {}

Replayer::~Replayer() {
  if (history_) provider_->replay()->forget(provider_->replay()->self, history_);
}

bool Replayer::launch(Context& context, const std::shared_ptr<const Plan>& plan,
                      std::span<const keel_tensor> tensors, const char* arena,
                      const std::function<void()>& execute) {
  if (plan->calls.size() < 2 || context.tracing()) return false;
  Device& device = context.device(segment_.space);
  addresses_.assign({&context, device.stream(), arena});
  const auto add = [&](const keel_tensor& tensor) {
    addresses_.push_back(tensor.data);
    for (int axis = 0; tensor.strides && axis < tensor.rank; ++axis)
      addresses_.push_back(std::bit_cast<const void*>(tensor.strides[axis]));
  };
  for (const Import& import : segment_.imports) {
    if (segment_.slots[import.slot].space == segment_.space) add(tensors[import.slot]);
  }
  for (const Plan::Buffer& buffer : plan->buffers) add(tensors[buffer.root]);

  auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return entry.plan == plan && entry.addresses == addresses_; });
  const bool again = found != entries_.end();
  if (!again) {
    if (entries_.size() < kMostEntries) entries_.emplace_back();
    found = entries_.end() - 1;
    found->recording.reset();
    found->attempted = false;
    found->plan = plan;
    found->addresses = addresses_;
  }
  std::rotate(entries_.begin(), found, found + 1);
  Entry& entry = entries_.front();
  if (again && !std::exchange(entry.attempted, true)) entry.recording = record(context, device, execute);
  if (!entry.recording) return !again && amend(device, execute);

  context.check_cancelled();
  const keel_replay& table = *provider_->replay();
  device.touch();
  explained([&] { return provider_->name(); },
            [&] { check(table.launch(table.self, entry.recording.get(), device.stream())); });
  device.hold(plan);
  return true;
}

bool Replayer::amend(Device& device, const std::function<void()>& execute) {
  // A second set of addresses is usual even where nothing changes, since outputs take turns with their
  // buffers.
  if (!amends_ || entries_.size() <= 2) return false;
  const keel_replay& table = *provider_->replay();
  const auto name = [&] { return provider_->name(); };
  explained(name, [&] { check(table.hold(table.self, device.stream(), &history_)); });
  try {
    execute();
  } catch (...) {
    table.release(table.self, history_, 1);
    throw;
  }
  device.touch();
  explained(name, [&] { check(table.release(table.self, history_, 0)); });
  return true;
}

Replayer::Recording Replayer::record(Context& context, Device& device,
                                     const std::function<void()>& execute) const {
  const keel_replay& table = *provider_->replay();
  Recording recording(nullptr, {&table});
  void* recorder = nullptr;
  std::string failure;
  const auto succeeds = [&](keel_code code) {
    if (code != KEEL_OK && failure.empty())
      failure = text("its steps run one by one, because recording them failed: ", take_error(code));
    return code == KEEL_OK;
  };
  if (succeeds(table.begin(table.self, device.stream(), &recorder))) {
    context.record_on(device, recorder);
    succeeds(guard(execute));
    context.record_on(device, nullptr);
    if (void* made = nullptr; succeeds(table.end(table.self, recorder, &made))) recording.reset(made);
  }
  if (failure.empty()) return recording;
  if (!context.cancelled())
    provider_->services()->log(provider_->services(), KEEL_LOG_WARNING, failure.c_str());
  return {};
}

}  // namespace keel::host
