// Cuts attention into tasks.
#include <algorithm>

#include "attention/attend.hpp"
#include "gemm/gemm.hpp"
#include "own_scratch.hpp"

namespace keel::cpu {
namespace {

// A block of packed keys, like one of values, holds about this many floats. On Zen 5, half of it adds
// 4% to an encoder of 1,500 tokens.
constexpr int64_t kBlockFloats = 32768;
// A multiple of every instruction set's panel width.
constexpr int64_t kKeyUnit = 64;
// Multiplications that repay waking another thread.
constexpr double kThreadWork = 1 << 17;

// The size of the parts when `size` is cut into equal ones of at most about `most`, in multiples of `unit`.
int64_t even_part(int64_t size, int64_t most, int64_t unit) {
  return round_up(ceil_div(size, ceil_div(size, most)), unit);
}

}  // namespace

AttentionPlan::AttentionPlan(const AttentionShape& whole, Shapes& shapes) : shape(whole) {
  shape.merge_shared_heads();
  const int64_t matrices = checked_product(shape.batch);
  if (matrices == 0 || shape.queries == 0 || shape.width == 0) return;
  const int64_t keys = std::max<int64_t>(shape.keys, 1);
  const int64_t fit = std::clamp(kBlockFloats / std::max(shape.depth, shape.width), kKeyUnit, 8 * kKeyUnit);
  block_keys = std::min(keys, even_part(keys, fit, kKeyUnit));
  // While a cache grows, a workspace of the same size lets the host keep its plan.
  const int64_t room = round_up(block_keys, kKeyUnit);
  // An odd number of cache lines spreads the rows over the cache's sets.
  score_stride = room | kColumnAlignment;

  threaded = static_cast<double>(matrices) * std::max(shape.queries, kTileRows) * keys *
                 (shape.depth + shape.width) >=
             kThreadWork;
  const int threads = threaded ? shapes.thread_count() : 1;
  int64_t parts = ceil_div(shape.queries, kTaskQueries);
  // A few tasks must divide among the threads, or some would idle.
  while (matrices * parts < 4 * threads && matrices * parts % threads != 0 &&
         shape.queries > 2 * kTileRows * parts) {
    ++parts;
  }
  task_queries = round_up(ceil_div(shape.queries, parts), kTileRows);

  v_offset = packed_floats(shape.depth, room);
  scores_offset = v_offset + packed_floats(room, shape.width);
  worker_floats = scores_offset + std::min(task_queries, kScoreRows) * score_stride;
  workspace = shapes.add_workspace(threads * worker_floats * sizeof(float));
}

void AttentionPlan::run(const AttentionData& data, const Frame& frame) const {
  if (worker_floats == 0) return;
  const int64_t parts = ceil_div(shape.queries, task_queries);
  Dims k = shape.k, v = shape.v;
  adapt_strides(data.k_tensor, k);
  adapt_strides(data.v_tensor, v);
  const Threads threads = threaded ? frame.threads() : Threads();
  threads.parallel_for(product(shape.batch) * parts, [&](int64_t task, int worker) {
    const int64_t first = task % parts * task_queries;
    attend({*this, data, frame, k, v, task / parts, first, std::min(task_queries, shape.queries - first),
            own_scratch(threads, frame.workspace<float>(workspace) + worker * worker_floats, worker_floats)});
  });
}

}  // namespace keel::cpu
