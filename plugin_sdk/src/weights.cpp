#include <keel/ext/weights.h>

#include <atomic>
#include <cstring>
#include <keel/sdk/threads.hpp>
#include <keel/sdk/weights.hpp>
#include <memory>
#include <vector>

namespace keel::sdk {
namespace {

const keel_weights* table_of(const keel_host* host) {
  return static_cast<const keel_weights*>(host->get_extension(host, KEEL_EXT_WEIGHTS));
}

struct Job {
  const keel_host* host;
  Packing packing;
  std::atomic<int64_t> done = 0;

  void run(int64_t task, void* scratch) {
    packing.task(task, scratch);
    if (++done == packing.tasks && packing.finish) packing.finish();
  }
};

void run_now(Job& job) {
  struct alignas(KEEL_ALIGNMENT) Line {
    char bytes[KEEL_ALIGNMENT];
  };
  const Threads threads(job.host);
  std::vector<std::unique_ptr<Line[]>> scratch(threads.count());
  threads.parallel_for(job.packing.tasks, [&](int64_t task, int worker) {
    if (!scratch[worker])
      scratch[worker] = std::make_unique_for_overwrite<Line[]>(job.packing.scratch_bytes / sizeof(Line) + 1);
    job.run(task, scratch[worker].get());
  });
}

}  // namespace

WeightReader::WeightReader(const Graph& graph, Edge edge)
    : graph_(graph),
      edge_(edge),
      table_(table_of(graph.host())),
      identity_(identify(graph, edge)),
      computed_(identity_ != 0 ? Value() : graph.constant(edge)) {}

uint64_t WeightReader::identify(const Graph& graph, Edge edge) {
  const keel_weights* table = table_of(graph.host());
  return table && edge.is_constant() ? table->identify(graph.raw(), edge.raw()) : 0;
}

void WeightReader::read(size_t offset, void* to, size_t bytes) const {
  if (!computed_) return check(graph_.host(), table_->read(graph_.raw(), edge_.raw(), offset, to, bytes));
  const Tensor tensor = computed_.tensor();
  require(offset <= tensor.bytes() && bytes <= tensor.bytes() - offset, "the bytes are outside the weight");
  if (bytes > 0) std::memcpy(to, tensor.data<char>() + offset, bytes);
}

void WeightReader::schedule(Packing packing) const {
  auto job = std::make_unique<Job>(graph_.host(), std::move(packing));
  if (computed_) return run_now(*job);
  keel_packing raw{.size = sizeof raw,
                   .task_count = job->packing.tasks,
                   .bytes = job->packing.bytes,
                   .scratch_size = job->packing.scratch_bytes,
                   .run =
                       [](void* self, int64_t task, void* scratch) {
                         Job& own = *static_cast<Job*>(self);
                         return guard(own.host, [&] { own.run(task, scratch); });
                       },
                   .destroy = [](void* self) { delete static_cast<Job*>(self); }};
  raw.self = job.release();
  check(graph_.host(), table_->defer(graph_.raw(), &raw));
}

}  // namespace keel::sdk
