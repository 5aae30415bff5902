#include "device/queues.hpp"

#include <keel/sdk/rules/gather.hpp>
#include <set>

#include "device/launches.hpp"

namespace keel::cuda {
namespace {

using namespace sdk;

// While this thread records: the stream that stands in, and the one that the recording is for.
thread_local struct {
  void* recorder = nullptr;
  void* stream = nullptr;
} recording;

}  // namespace

Queues::Queues(const keel_host* host, const Device& device) : host_(host), device_(device) {
  replay_ = {.size = sizeof replay_,
             .self = this,
             .begin =
                 [](void* self, void* stream, void** recorder) {
                   auto& queues = *static_cast<Queues*>(self);
                   return guard(queues.host_, [&] { *recorder = queues.begin(stream); });
                 },
             .end =
                 [](void* self, void* recorder, void** made) {
                   auto& queues = *static_cast<Queues*>(self);
                   return guard(queues.host_, [&] { *made = queues.end(recorder); });
                 },
             .launch =
                 [](void* self, void* made, void* stream) {
                   auto& queues = *static_cast<Queues*>(self);
                   return guard(queues.host_, [&] { queues.launch(made, stream); });
                 },
             .destroy =
                 [](void* self, void* made) {
                   static_cast<Queues*>(self)->device_.gpu->release(
                       [&] { driver().cuGraphExecDestroy(static_cast<CUgraphExec>(made)); });
                 },
             .hold =
                 [](void* self, void* stream, void** history) {
                   auto& queues = *static_cast<Queues*>(self);
                   return guard(queues.host_, [&] {
                     if (!*history) *history = new LaunchHistory(*queues.device_.gpu);
                     static_cast<LaunchHistory*>(*history)->hold(static_cast<CUstream>(stream));
                   });
                 },
             .release =
                 [](void* self, void* history, int32_t failed) {
                   auto& queues = *static_cast<Queues*>(self);
                   return guard(queues.host_,
                                [&] { failed ? LaunchHistory::drop() : queues.release(history); });
                 },
             .forget =
                 [](void* self, void* history) {
                   static_cast<Queues*>(self)->device_.gpu->release(
                       [&] { delete static_cast<LaunchHistory*>(history); });
                 }};
}

void* Queues::create_stream() {
  const Gpu::Current current(*device_.gpu);
  CUstream stream = nullptr;
  check_cuda(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  return stream;
}

void Queues::destroy_stream(void* stream) noexcept {
  device_.gpu->release([&] { driver().cuStreamDestroy(static_cast<CUstream>(stream)); });
}

void Queues::synchronize(void* stream) {
  const Gpu::Current current(*device_.gpu);
  check_cuda(driver().cuStreamSynchronize(static_cast<CUstream>(stream)), "finish the queued work");
  Fault& record = device_.gpu->fault(static_cast<CUstream>(stream));
  if (record.kind == Fault::kNone) return;
  const Fault fault = std::exchange(record, {});
  try {
    if (fault.kind == Fault::kIndex) fail_index(fault.value, fault.limit);
    fail("integer division by zero");
  } catch (const Error& error) {
    raise(error.code(), {fault.culprit, ": ", error.what()});
  }
}

void* Queues::begin(void* stream) {
  const Gpu::Current current(*device_.gpu);
  void* recorder = begin_capture(*device_.gpu);
  recording = {recorder, stream};
  return recorder;
}

void* Queues::end(void* recorder) {
  recording = {};
  const Gpu::Current current(*device_.gpu);
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  CUresult result = end_capture(*device_.gpu, static_cast<CUstream>(recorder), graph);
  if (result == CUDA_SUCCESS) result = driver().cuGraphInstantiate(&executable, graph, 0);
  if (graph) driver().cuGraphDestroy(graph);
  check_cuda(result, "build a CUDA graph");
  ++graphs_;
  return executable;
}

void Queues::launch(void* graph, void* stream) {
  const Gpu::Current current(*device_.gpu);
  check_cuda(driver().cuGraphLaunch(static_cast<CUgraphExec>(graph), static_cast<CUstream>(stream)),
             "launch a CUDA graph");
  ++launches_;
}

void Queues::release(void* history) {
  const LaunchHistory::Outcome outcome = static_cast<LaunchHistory*>(history)->release();
  if (outcome == LaunchHistory::Outcome::kNewGraph) ++graphs_;
  if (outcome != LaunchHistory::Outcome::kKernels) ++launches_;
}

void Queues::get_stats(const ReportStat& report) const {
  report("NumGraphs", graphs_);
  report("NumGraphLaunches", launches_);
}

FaultSite::FaultSite(const std::string& label) {
  static std::mutex mutex;
  static auto& labels = *new std::set<std::string>;
  const std::scoped_lock lock(mutex);
  label_ = labels.insert(label).first->c_str();
}

std::string FaultSite::label_of(const Node& node) {
  return text("node '", node.name().empty() ? node.output(0).name() : node.name(), "' (", node.op_type(),
              ")");
}

FaultReporter FaultSite::reporter(Gpu& gpu, const Frame& frame) const {
  const bool recorded = recording.recorder && frame.stream() == recording.recorder;
  return {&gpu.fault(static_cast<CUstream>(recorded ? recording.stream : frame.stream())), label_};
}

}  // namespace keel::cuda
