// RNN, GRU and LSTM. One matrix product gives the inputs' part of every gate at every step, and then the
// steps run in order.
#include <algorithm>

#include "gemm/gemm.hpp"
#include "operator.hpp"
#include "recurrent/lockstep.hpp"
#include "recurrent/step.hpp"

namespace keel::cpu {
namespace {

// How threads share the steps. Either each takes a direction and a group of sequences through all of them, or
// they meet after each step, and each keeps its slice of the recurrent weights in its own cache.
struct Sharing {
  int64_t groups = 0;  // zero for the second way
  int64_t slices = 1;
  int64_t slice_units = 0;
};

Sharing share_steps(const RecurrentLayer& layer, const RecurrentLayer::Extents& size, int64_t threads) {
  // The multiplications that repay a meeting, and those that repay waking a thread.
  constexpr int64_t kStepWork = 1 << 15;
  constexpr int64_t kRunWork = 1 << 17;
  // Weights that fit a second-level cache with room to spare.
  constexpr int64_t kCachedWeights = 1 << 17;
  const int64_t weights = layer.gates * size.hidden * size.hidden;
  const int64_t wanted = ceil_div(threads, layer.directions);
  const double step_work = static_cast<double>(weights) * size.batch;
  const Sharing alone{.slice_units = size.hidden};
  if (threads == 1 || step_work * size.steps < kRunWork) return alone;

  const int64_t groups =
      std::clamp<int64_t>(weights <= kCachedWeights ? size.batch : size.batch / kTileRows, 1, wanted);
  const int64_t slices = std::min<double>({static_cast<double>(wanted), step_work / kStepWork,
                                           static_cast<double>(ceil_div(size.hidden, panel_width()))});
  if (slices <= groups || layer.joins_gates()) return {groups, 1, size.hidden};
  const int64_t units = round_up(ceil_div(size.hidden, slices), panel_width());
  return {0, ceil_div(size.hidden, units), units};
}

struct Plan {
  RecurrentLayer::Extents size;
  Sharing sharing;
  size_t input_weights, recurrent_weights, scratch, bias, gates, states,
      lockstep;  // offsets in the workspace
};

template <class T>
class Unrolling {
 public:
  Unrolling(const RecurrentLayer& layer, const Plan& plan, const Frame& frame, const WeightStack<T>& weights)
      : layer_(layer),
        plan_(plan),
        size_(plan.size),
        frame_(frame),
        weights_(weights),
        width_(layer.gates * size_.hidden),
        lengths_(frame.input(RecurrentLayer::kLengths).data<int32_t>()) {
    for (int64_t i = 0; lengths_ && i < size_.batch; ++i) {
      require(lengths_[i] >= 0 && lengths_[i] <= size_.steps, "sequence length ", lengths_[i],
              " is not from 0 to ", size_.steps);
    }
  }

  void project_inputs(const WeightStack<T>& weights) const {
    const T* given = frame_.input(RecurrentLayer::kBias).data<T>();
    T* bias = given ? frame_.workspace<T>(plan_.bias) : nullptr;
    // The recurrent bias joins the input's, except where GRU resets it.
    const int64_t joined = layer_.linear_before_reset ? 2 * size_.hidden : width_;
    for (int64_t direction = 0; given && direction < layer_.directions; ++direction, given += 2 * width_) {
      T* sums = std::transform(given, given + joined, given + width_, bias + direction * width_, std::plus());
      std::copy(given + joined, given + width_, sums);
    }
    weights.multiply({size_.steps * size_.batch, frame_.input(RecurrentLayer::kX).data<T>(), size_.inputs,
                      frame_.workspace<T>(plan_.gates), layer_.directions * width_, bias, false},
                     frame_.workspace(plan_.scratch), frame_.threads());
  }

  void run() const {
    const int64_t groups = plan_.sharing.groups;
    if (groups == 0) return unroll({0, layer_.directions}, {0, size_.batch});
    frame_.threads().parallel_for(layer_.directions * groups, [&](int64_t task, int) {
      const int64_t direction = task / groups, group = task % groups;
      unroll({direction, direction + 1}, {size_.batch * group / groups, size_.batch * (group + 1) / groups});
    });
  }

 private:
  // The hidden state is in the first two by turns.
  static constexpr int kCarried = 2;

  T* state(int64_t which, int64_t direction, int64_t sequence) const {
    return frame_.workspace<T>(plan_.states) +
           ((which * layer_.directions + direction) * size_.batch + sequence) * size_.hidden;
  }

  // Calls `body(direction, sequence, offset in an initial or final state)`.
  template <class Body>
  void each_state(Interval directions, Interval sequences, const Body& body) const {
    for (int64_t d = directions.begin; d < directions.end; ++d) {
      for (int64_t s = sequences.begin; s < sequences.end; ++s) {
        body(d, s, (layer_.batch_first ? s * layer_.directions + d : d * size_.batch + s) * size_.hidden);
      }
    }
  }

  void copy_or_zero(const T* from, int64_t offset, T* to) const {
    from ? std::copy_n(from + offset, size_.hidden, to) : std::fill_n(to, size_.hidden, 0);
  }

  void unroll(Interval directions, Interval sequences) const {
    each_state(directions, sequences, [&](int64_t d, int64_t s, int64_t offset) {
      copy_or_zero(frame_.input(RecurrentLayer::kInitialHidden).data<T>(), offset, state(0, d, s));
      copy_or_zero(frame_.input(RecurrentLayer::kInitialCell).data<T>(), offset, state(kCarried, d, s));
    });
    const int64_t slices = plan_.sharing.slices, units = plan_.sharing.slice_units;
    const int64_t phases = layer_.phases(), rounds = size_.steps * phases;
    const auto run_task = [&](int64_t round, int64_t task, const auto& await) {
      const int64_t first = task % slices * units;
      step_of(directions.begin + task / slices, sequences, {first, std::min(first + units, size_.hidden)},
              round / phases)
          .run(round % phases, await);
    };
    if (slices > 1) {
      Lockstep(frame_.workspace(plan_.lockstep), directions.size() * slices).run(frame_, rounds, run_task);
    } else {
      for (int64_t round = 0; round < rounds; ++round) {
        if (round % 64 == 63) frame_.check_cancelled();
        for (int64_t task = 0; task < directions.size(); ++task) run_task(round, task, [] {});
      }
    }
    each_state(directions, sequences, [&](int64_t d, int64_t s, int64_t offset) {
      // A sequence of no steps ends in zeros, as in ONNX Runtime.
      const bool ran = (lengths_ ? lengths_[s] : size_.steps) > 0;
      if (T* to = frame_.output(RecurrentLayer::kFinalHidden).data<T>()) {
        copy_or_zero(ran ? state(size_.steps % 2, d, s) : nullptr, 0, to + offset);
      }
      if (T* to = frame_.output(RecurrentLayer::kFinalCell).data<T>()) {
        copy_or_zero(ran ? state(kCarried, d, s) : nullptr, 0, to + offset);
      }
    });
  }

  RecurrentStep<T> step_of(int64_t direction, Interval sequences, Interval units, int64_t count) const {
    const int64_t hidden = size_.hidden, first = sequences.begin, directions = layer_.directions;
    const int64_t time = layer_.backward(direction) ? size_.steps - 1 - count : count;
    const int64_t row = layer_.batch_first ? first * size_.steps + time : time * size_.batch + first;
    const int64_t row_stride = layer_.batch_first ? size_.steps * directions : directions;
    const T* bias = frame_.input(RecurrentLayer::kBias).data<T>();
    const T* peepholes = frame_.input(RecurrentLayer::kPeepholes).data<T>();
    T* y = frame_.output(RecurrentLayer::kY).data<T>();
    const int64_t y_row = layer_.batch_first ? row * directions + direction
                                             : (time * directions + direction) * size_.batch + first;
    return {.layer = layer_,
            .weights = weights_,
            .direction = direction,
            .hidden = hidden,
            .sequences = sequences.size(),
            .units = units,
            .time = time,
            .lengths = lengths_ ? lengths_ + first : nullptr,
            .gates = frame_.workspace<T>(plan_.gates) + (row * directions + direction) * width_,
            .gates_stride = row_stride * width_,
            .shown = y ? y + y_row * hidden : nullptr,
            .shown_stride = layer_.batch_first ? row_stride * hidden : hidden,
            .previous = state(count % 2, direction, first),
            .next = state(1 - count % 2, direction, first),
            .carried = state(kCarried, direction, first),
            .peepholes = peepholes ? peepholes + direction * 3 * hidden : nullptr,
            .reset_bias = bias ? bias + (direction + 1) * 2 * width_ - hidden : nullptr};
  }

  const RecurrentLayer& layer_;
  const Plan& plan_;
  const RecurrentLayer::Extents& size_;
  const Frame& frame_;
  WeightStack<T> weights_;
  int64_t width_;  // of one direction's gates
  const int32_t* lengths_;
};

class Recurrent {
 public:
  explicit Recurrent(Setup& node)
      : layer_(node),
        input_weights_(node, RecurrentLayer::kW, 1),
        recurrent_weights_(node, RecurrentLayer::kR,
                           layer_.directions * (layer_.joins_gates() ? 1 : layer_.gates)) {}

  Plan prepare(Shapes& shapes) const {
    const RecurrentLayer::Extents size = layer_.prepare(shapes);
    const auto add = [&](const Dims& dims) {
      return shapes.add_workspace(bytes_of(shapes.input(0).dtype(), checked_product(dims)));
    };
    const Sharing sharing = share_steps(layer_, size, shapes.thread_count());
    return {.size = size,
            .sharing = sharing,
            .input_weights = input_weights_.prepare(shapes),
            .recurrent_weights = recurrent_weights_.prepare(shapes),
            .scratch = shapes.add_workspace(
                input_weights_.scratch_bytes(size.steps * size.batch, shapes.thread_count())),
            .bias = add({layer_.directions, layer_.gates, size.hidden}),
            .gates = add({size.steps, size.batch, layer_.directions, layer_.gates, size.hidden}),
            .states = add({3, layer_.directions, size.batch, size.hidden}),
            .lockstep = shapes.add_workspace(Lockstep::bytes(layer_.directions * sharing.slices))};
  }

  void run(const Plan& plan, Frame& frame) const {
    dispatch<float, double>(frame.input(0).dtype(), [&]<class T>(T) {
      const Unrolling<T> unrolling(layer_, plan, frame,
                                   recurrent_weights_.get<T>(frame, plan.recurrent_weights));
      unrolling.project_inputs(input_weights_.get<T>(frame, plan.input_weights));
      unrolling.run();
    });
  }

 private:
  RecurrentLayer layer_;
  RecurrentWeights input_weights_, recurrent_weights_;
};

const Register<Recurrent> kRnn({"RNN", kFloats});
const Register<Recurrent> kGru({.op_type = "GRU", .dtypes = kFloats, .since = 3});
const Register<Recurrent> kLstm({"LSTM", kFloats});

}  // namespace
}  // namespace keel::cpu
