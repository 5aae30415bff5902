// The Reduce operators, ArgMax and ArgMin: a fold over the terms of each output, and a last step on its
// total.
#include <algorithm>
#include <deque>
#include <optional>

#include "cast/convert.hpp"
#include "movement/plane.hpp"
#include "movement/strided_copy.hpp"
#include "operator.hpp"
#include "reduction/schedule.hpp"

namespace keel::cpu {
namespace {

enum class Finish { kNothing, kMean, kRoot, kLog, kLogSumExp, kIndex };

struct Operator {
  const char* op_type;
  Fold fold;
  Finish finish = Finish::kNothing;
};

constexpr Operator kOperators[] = {
    {"ReduceSum", Fold::kSum},
    {"ReduceMean", Fold::kSum, Finish::kMean},
    {"ReduceLogSum", Fold::kSum, Finish::kLog},
    {"ReduceL1", Fold::kSumAbs},
    {"ReduceSumSquare", Fold::kSumSquares},
    {"ReduceL2", Fold::kSumSquares, Finish::kRoot},
    {"ReduceProd", Fold::kProduct},
    {"ReduceMax", Fold::kMax},
    {"ReduceMin", Fold::kMin},
    {"ReduceLogSumExp", Fold::kMax, Finish::kLogSumExp},  // a second fold sums exp(x - max)
    {"ArgMax", Fold::kMax, Finish::kIndex},
    {"ArgMin", Fold::kMin, Finish::kIndex},
};

// The total of no terms, for an input of type `dtype`.
template <class Total>
Total neutral(Fold fold, DType dtype) {
  if (fold != Fold::kMax && fold != Fold::kMin) return fold == Fold::kProduct ? 1 : 0;
  if constexpr (scalar::Real<Total>) {
    return fold == Fold::kMax ? -INFINITY : INFINITY;
  } else {
    const Total most =
        std::numeric_limits<Total>::max() >> (dtype == DType::kBool ? 63 : 64 - bits_of(dtype));
    return fold == Fold::kMin ? most : (std::is_signed_v<Total> ? ~most : 0);
  }
}

// Many small matrices, each folded down its columns, are faster side by side as one. If `axes` are such, this
// changes them to match the returned order of the input.
std::optional<Walk> join_small_matrices(ReducedAxes& axes) {
  constexpr int64_t kFewestMatrices = 16, kMostElements = 256;
  if (axes.dims.size() != 3 || axes.last_is_reduced) return std::nullopt;
  const int64_t count = axes.dims[0], rows = axes.dims[1], columns = axes.dims[2];
  if (count < kFewestMatrices || rows < 2 || columns < 2 || rows * columns > kMostElements)
    return std::nullopt;
  Walk walk;
  walk.nest(rows, columns);
  walk.nest(count, rows * columns);
  walk.nest(columns, 1);
  axes.dims = {rows, count * columns};
  return walk;
}

// Any input but float32 is first converted to the type of the totals: double, int64_t or uint64_t.
template <class Total>
class Reduce {
 public:
  Reduce(Setup& node, const Operator& op)
      : rule_(node),
        op_(op),
        dtype_(node.input(0).dtype()),
        folded_(dtype_ == DType::kFloat32 ? dtype_ : kDTypeOf<Total>),
        last_index_(node.get_int("select_last_index", 0) != 0) {}

  struct Plan {
    Schedule schedule;
    FoldLoops loops, exponentials;
    std::optional<StridedCopy> reorder;
    size_t converted, reordered, shared;  // in the workspace
  };

  Plan prepare(Shapes& shapes) const {
    ReducedAxes axes = rule_.prepare(shapes);
    const std::optional<Walk> walk = join_small_matrices(axes);
    Plan plan{Schedule(axes, op_.finish != Finish::kIndex && op_.finish != Finish::kLogSumExp)};
    if (walk) {
      plan.reorder.emplace(shapes, *walk, size_of(folded_));
      plan.reordered = shapes.add_workspace(shapes.input(0).count() * size_of(folded_));
    }
    const Schedule& schedule = plan.schedule;
    require(op_.finish != Finish::kIndex || schedule.terms() > 0 || schedule.outputs() == 0,
            "the axis is empty, so it has no index to give");
    plan.loops = loops(op_.fold, schedule.along_rows());
    if (op_.finish == Finish::kLogSumExp) plan.exponentials = loops(Fold::kSumExp, schedule.along_rows());
    if (folded_ != dtype_) plan.converted = shapes.add_workspace(shapes.input(0).count() * sizeof(Total));
    if (schedule.shares() > 1)
      plan.shared = shapes.add_workspace(schedule.shares() * schedule.outputs() * sizeof(Total));
    return plan;
  }

  void run(const Plan& plan, Frame& frame) const {
    const Schedule& schedule = plan.schedule;
    const void* input = frame.input(0).data();
    if (folded_ != dtype_) {
      convert_in_parallel(frame.threads(), dtype_, input, folded_, frame.workspace(plan.converted),
                          frame.input(0).count());
      input = frame.workspace(plan.converted);
    }
    if (plan.reorder) {
      plan.reorder->run(static_cast<const std::byte*>(input), frame.workspace<std::byte>(plan.reordered),
                        frame.threads());
      input = frame.workspace(plan.reordered);
    }
    frame.threads().parallel_ranges(schedule.task_count(), schedule.grain(), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) run_task(plan, schedule.task(i), input, frame);
    });
    if (schedule.shares() > 1) join_shares(schedule, frame.workspace<Total>(plan.shared), frame.output(0));
  }

 private:
  FoldLoops loops(Fold fold, bool along_rows) const {
    return folded_ == DType::kFloat32 ? find_vector_fold(fold, along_rows)
                                      : find_scalar_fold(fold, along_rows, folded_);
  }

  void run_task(const Plan& plan, const Schedule::Task& task, const void* input, const Frame& frame) const {
    const Schedule& schedule = plan.schedule;
    Total own[kMostTotals];
    Total* totals = own;
    if (schedule.shares() > 1)
      totals = frame.workspace<Total>(plan.shared) + task.share * schedule.outputs() + task.first_output;
    double shifts[kMostTotals];
    FoldMatrix matrix{};
    const auto fold = [&](const FoldLoops& with, Total start) {
      fill_units(reinterpret_cast<const std::byte*>(&start), reinterpret_cast<std::byte*>(totals),
                 sizeof(Total), task.outputs);
      for (int64_t i = 0; i < schedule.matrix_count(); ++i) {
        matrix = schedule.matrix(task, i, input, size_of(folded_));
        matrix.totals = totals;
        matrix.shifts = shifts;
        with.fold(matrix);
      }
    };
    fold(plan.loops, neutral<Total>(op_.fold, dtype_));
    if (op_.finish == Finish::kIndex) {
      return plan.loops.locate(matrix, last_index_, frame.output(0).data<int64_t>() + task.first_output);
    }
    if (op_.finish == Finish::kLogSumExp) {
      for (int64_t i = 0; i < task.outputs; ++i) shifts[i] = std::isfinite(totals[i]) ? totals[i] : 0;
      fold(plan.exponentials, 0);
      for (int64_t i = 0; i < task.outputs; ++i) totals[i] = std::log(totals[i]) + shifts[i];
    }
    if (schedule.shares() == 1)
      finish({totals, totals + task.outputs}, schedule.terms(), frame.output(0), task.first_output);
  }

  void join_shares(const Schedule& schedule, Total* totals, Tensor output) const {
    const int64_t outputs = schedule.outputs();
    const Fold join = op_.fold == Fold::kSumAbs || op_.fold == Fold::kSumSquares ? Fold::kSum : op_.fold;
    find_scalar_fold(join, false, kDTypeOf<Total>)
        .fold({totals + outputs, schedule.shares() - 1, outputs, outputs, totals});
    finish({totals, totals + outputs}, schedule.terms(), output, 0);
  }

  void finish(std::span<Total> totals, int64_t terms, Tensor output, int64_t first) const {
    if constexpr (scalar::Real<Total>) {
      if (op_.finish == Finish::kRoot) take_roots(totals.data(), totals.size());
      if (op_.finish == Finish::kLog) {
        for (Total& total : totals) total = std::log(total);
      }
      if (dtype_ == DType::kFloat32) {
        const double scale = op_.finish == Finish::kMean ? 1.0 / terms : 1;
        return store_totals(totals.data(), scale, output.data<float>() + first, totals.size());
      }
    }
    if (op_.finish == Finish::kMean) {
      for (Total& total : totals) total = scalar::Div{}(total, static_cast<Total>(terms));
    }
    convert(kDTypeOf<Total>, totals.data(), dtype_, output.data<char>() + first * size_of(dtype_),
            totals.size());
  }

  ReductionRule rule_;
  Operator op_;
  DType dtype_, folded_;
  bool last_index_;
};

void create(Setup& node) {
  const Operator& op = *std::ranges::find(kOperators, node.op_type(), &Operator::op_type);
  const DType dtype = node.input(0).dtype();
  const bool real =
      op.finish == Finish::kRoot || op.finish == Finish::kLog || op.finish == Finish::kLogSumExp;
  if (real || kFloats.contains(dtype)) return node.create<Reduce<double>>(node, op);
  kSigned.contains(dtype) ? node.create<Reduce<int64_t>>(node, op) : node.create<Reduce<uint64_t>>(node, op);
}

const std::deque<Registration> kRegistered = [] {
  std::deque<Registration> all;
  for (const Operator& op : kOperators)
    all.emplace_back(Signature{op.op_type, kFloats | kIntegers | DTypes{DType::kBool}}, create);
  return all;
}();

}  // namespace
}  // namespace keel::cpu
