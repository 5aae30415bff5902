#include "partition/packing.hpp"

#include "graph/view.hpp"
#include "providers/plugin.hpp"
#include "providers/thread_pool.hpp"

namespace keel::host {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

const GraphView& view_from(const keel_graph* graph) { return *static_cast<const GraphView*>(graph); }

// `body(index, worker)` may throw.
template <class Body>
void for_each_index(int threads, size_t count, const Body& body) {
  const keel_task_fn task = [](void* user, int64_t index, int32_t worker) {
    return guard([&] { (*static_cast<const Body*>(user))(index, worker); });
  };
  check(parallel_for(threads, static_cast<int64_t>(count), task, const_cast<Body*>(&body)));
}

}  // namespace

constexpr keel_weights kWeightServices{
    .size = sizeof(keel_weights),
    .identify = [](const keel_graph* graph, const keel_edge* edge) -> uint64_t {
      const Weight* weight = edge ? view_from(graph).stored(edge->id) : nullptr;
      return weight ? weight->serial : 0;
    },
    .read =
        [](const keel_graph* graph, const keel_edge* edge, uint64_t offset, void* to, size_t bytes) {
          return guard([&] {
            const Weight* weight = view_from(graph).stored(given(edge, "the edge")->id);
            require(weight != nullptr, "'", edge->name, "' is not a stored weight");
            require(offset <= weight->bytes() && bytes <= weight->bytes() - offset, "the bytes are outside '",
                    edge->name, "'");
            weight->read(offset, to, bytes);
          });
        },
    .defer =
        [](const keel_graph* graph, const keel_packing* packing) {
          return guard([&] {
            const std::shared_ptr<const keel_packing> owned(
                new keel_packing(read_table(given(packing, "the packing"))), [](const keel_packing* done) {
                  if (done->destroy) done->destroy(done->self);
                  delete done;
                });
            require(owned->run != nullptr, "the packing lacks run");
            view_from(graph).packings.push_back(owned);
          });
        }};

void run_packings(const std::vector<std::shared_ptr<const keel_packing>>& packings, int threads) {
  struct Task {
    const keel_packing* packing;
    int64_t index;
  };
  uint64_t total = 0;
  for (const auto& packing : packings) total += packing->bytes;
  // Each batch is worth waking a thread for, and they are small enough for all threads to end together.
  const uint64_t batch_bytes = std::clamp<uint64_t>(total / 16 / threads, 256 << 10, 2 * kHugePage);
  std::vector<std::vector<Task>> batches;
  uint64_t filled = batch_bytes;
  for (const auto& packing : packings) {
    for (int64_t index = 0; index < packing->task_count; ++index) {
      if (filled >= batch_bytes) {
        batches.emplace_back();
        filled = 0;
      }
      batches.back().push_back({packing.get(), index});
      filled += packing->bytes / packing->task_count;
    }
  }

  // The pages of a scratch block that no task touches cost nothing.
  int64_t scratch_size = 0;
  for (const auto& packing : packings) scratch_size = std::max<int64_t>(scratch_size, packing->scratch_size);
  std::vector<ValueRef> scratch(threads);
  for_each_index(threads, batches.size(), [&](int64_t batch, int worker) {
    if (!scratch[worker]) scratch[worker] = make_heap_tensor(DType::kUint8, Dims{scratch_size});
    for (const auto [packing, index] : batches[batch])
      check(packing->run(packing->self, index, scratch[worker]->raw.data));
  });
}

void read_in_parallel(const Weight& weight, void* to, int threads) {
  // Each piece fills one huge page.
  const size_t lead = reinterpret_cast<uintptr_t>(to) % kHugePage;
  const size_t end = lead + weight.bytes();
  if (weight.bytes() < kHugePage) return weight.read(to);
  for_each_index(threads, sdk::ceil_div(end, kHugePage), [&](size_t piece, int) {
    const size_t first = std::max(piece * kHugePage, lead) - lead;
    weight.read(first, static_cast<char*>(to) + first, std::min((piece + 1) * kHugePage, end) - lead - first);
  });
}

}  // namespace keel::host
