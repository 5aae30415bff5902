#include "elementwise/evaluator.hpp"

#include <algorithm>
#include <keel/sdk/convert.hpp>

namespace keel::cpu {
namespace {

// Several buffers of this size fit in the first-level cache. With AVX-512, a quarter of it made a chain of
// cheap steps 40% slower, and twice as much gained nothing.
constexpr int64_t kTileBytes = 4096;
// Work, in units of RowFunction::cost, that pays for handing a task to another thread.
constexpr int64_t kTaskCost = 32768;
// As many as a small tensor's run keeps on the stack.
constexpr size_t kFewSlots = 64;

}  // namespace

Evaluator::Evaluator(Formula formula) : formula_(std::move(formula)) {
  const auto& terms = formula_.terms();
  const size_t first_constant = formula_.inputs().size();
  const size_t first_step = first_constant + std::ranges::count(terms, "Constant", &Formula::Term::function);
  std::vector<int> slots;  // for each term
  for (const Formula::Term& term : terms) {
    widest_ = std::max(widest_, size_of(term.dtype));
    if (term.function == "Input") {
      slots.push_back(term.operands[0]);
    } else if (term.function == "Constant") {
      slots.push_back(first_constant + constants_.size());
      convert(DType::kFloat32, term.parameters, term.dtype, &constants_.emplace_back(), 1);
    } else {
      slots.push_back(first_step + steps_.size());
      const DType from = terms[term.operands[term.arity - 1]].dtype;
      Step& step = steps_.emplace_back();
      step.function = find_row_function(term.function, from);
      if (!step.function.run) refuse(term.function, " of ", from, " is not supported");
      step.row = {.parameters = {term.parameters[0], term.parameters[1]}, .from = from, .to = term.dtype};
      step.arity = term.arity;
      for (int i = 0; i < term.arity; ++i) step.operands[i] = slots[term.operands[i]];
      cost_ += step.function.cost;
    }
  }
  if (terms.back().function == "Input") steps_.clear();
  assign_buffers();
}

// A result never shares a buffer with its own operands, whose elements may be smaller, or repeat.
void Evaluator::assign_buffers() {
  const size_t first_step = slot_count() - steps_.size();
  std::vector<size_t> last_reader(slot_count());
  for (size_t i = 0; i < steps_.size(); ++i) {
    for (const int slot : std::span(steps_[i].operands, steps_[i].arity)) last_reader[slot] = i;
  }
  std::vector<size_t> busy_until;
  for (size_t i = 0; i + 1 < steps_.size(); ++i) {
    auto free = std::ranges::find_if(busy_until, [&](size_t step) { return step < i; });
    if (free == busy_until.end()) free = busy_until.emplace(free);
    *free = last_reader[first_step + i];
    steps_[i].buffer = static_cast<int>(free - busy_until.begin());
  }
  buffer_count_ = static_cast<int>(busy_until.size());
}

Evaluator::Plan Evaluator::prepare(Shapes& shapes) const {
  const Broadcast broadcast = formula_.prepare(shapes);
  if (steps_.empty()) shapes.output(0).view_of(formula_.terms().back().operands[0]);
  const bool flat = broadcast.dims.size() == 1;
  const bool one_task = shapes.thread_count() == 1 || broadcast.count * cost_ < 2 * kTaskCost;
  int64_t limit = kTileBytes / widest_;
  // With nothing to keep in the cache, tiles only serve to share out the work.
  if (flat && steps_.size() <= 1) limit = one_task ? broadcast.count : kTaskCost / cost_;
  if (!flat && steps_.size() <= 1) limit = std::clamp(broadcast.dims.back(), limit, kTaskCost);

  Plan plan{Tiles(broadcast, limit)};
  plan.whole = flat && plan.tiles.count() == 1 && slot_count() <= kFewSlots;
  plan.grain = one_task ? plan.tiles.count() : ceil_div(kTaskCost, cost_ * plan.tiles.largest());
  plan.buffer_size = round_up(plan.tiles.largest() * widest_ + Tiles::kSlack, KEEL_ALIGNMENT);
  const size_t inputs = formula_.inputs().size();
  size_t buffers = buffer_count_;
  for (size_t i = 0; i < inputs && !flat; ++i) buffers += plan.tiles.needs_buffer(i);
  const size_t tables = plan.whole ? 0 : slot_count() * sizeof(Slot) + inputs * sizeof(Tiles::Source);
  plan.worker_size = round_up(tables, KEEL_ALIGNMENT) + buffers * plan.buffer_size;
  shapes.add_workspace(plan.worker_size * (one_task ? 1 : shapes.thread_count()));
  return plan;
}

inline void Evaluator::run_steps(Slot* slots, char* buffers, size_t buffer_size, void* out,
                                 int64_t count) const {
  Slot* result = slots + formula_.inputs().size();
  for (const double& constant : constants_) *result++ = {0, &constant};
  for (const Step& step : steps_) {
    Row row = step.row;
    int64_t varies = 0;
    for (int i = 0; i < step.arity; ++i) {
      const Slot& slot = slots[step.operands[i]];
      row.in[i] = {slot.data, slot.step};
      varies |= slot.step;
    }
    // What is the same for the whole tile is computed once. The last result varies if any input does.
    row.count = varies ? count : 1;
    row.out = &step == &steps_.back() ? out : buffers + step.buffer * buffer_size;
    *result++ = {static_cast<int32_t>(varies), row.out};
    step.function.run(row);
  }
}

void Evaluator::run(const Plan& plan, Frame& frame) const {
  if (plan.whole) {
    const Broadcast& broadcast = plan.tiles.broadcast();
    Slot slots[kFewSlots];
    for (size_t i = 0; i < frame.input_count(); ++i) {
      slots[i] = {static_cast<int32_t>(broadcast.all_strides[i]), frame.input(i).data()};
    }
    return run_steps(slots, frame.workspace<char>(), plan.buffer_size, frame.output(0).data(),
                     broadcast.count);
  }
  const int64_t tiles = plan.tiles.count();
  if (tiles < 2 * plan.grain) return run_tiles(plan, frame, 0, tiles, frame.workspace<char>());
  const Threads threads = frame.threads();
  const int64_t tasks = std::min<int64_t>(tiles / plan.grain, 4 * threads.count());
  threads.parallel_for(tasks, [&](int64_t task, int worker) {
    run_tiles(plan, frame, tiles * task / tasks, tiles * (task + 1) / tasks,
              frame.workspace<char>(worker * plan.worker_size));
  });
}

// The workspace holds the slots and the sources at its start, and the buffers at its end.
void Evaluator::run_tiles(const Plan& plan, const Frame& frame, int64_t begin, int64_t end,
                          char* workspace) const {
  const Tiles& tiles = plan.tiles;
  const size_t inputs = formula_.inputs().size();
  auto* const slots = reinterpret_cast<Slot*>(workspace);
  auto* const sources = reinterpret_cast<Tiles::Source*>(slots + slot_count());
  char* const buffers = workspace + plan.worker_size - buffer_count_ * plan.buffer_size;
  char* spare = buffers;
  for (size_t i = 0; i < inputs; ++i) {
    if (tiles.needs_buffer(i)) spare -= plan.buffer_size;
    sources[i] = {frame.input(i).data<char>(), size_of(formula_.inputs()[i].dtype),
                  tiles.broadcast().strides(i), tiles.needs_buffer(i) ? spare : nullptr};
    slots[i].step = tiles.varies(sources[i]);
  }

  char* const out = frame.output(0).data<char>();
  const size_t out_bytes = size_of(steps_.back().row.to);
  Tiles::Cursor cursor;
  tiles.seek(cursor, begin);
  for (int64_t tile = begin; tile < end; ++tile, tiles.advance(cursor)) {
    for (size_t i = 0; i < inputs; ++i) slots[i].data = tiles.read(cursor, sources[i]);
    run_steps(slots, buffers, plan.buffer_size, out + cursor.offset * out_bytes, tiles.size(cursor));
  }
}

}  // namespace keel::cpu
