// The equations of RNN, GRU and LSTM.
#include "recurrent/step.hpp"

#include <cmath>

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "recurrent/step.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

// One vector of one sequence's hidden units.
template <class T>
class Units {
 public:
  Units(const RecurrentStep<T>& step, int64_t sequence, int64_t first)
      : step_(step),
        functions_(step.layer.functions.data() + step.direction * (step.layer.cell + 1)),
        gates_(step.gates + sequence * step.gates_stride + first),
        shown_(step.shown ? step.shown + sequence * step.shown_stride + first : nullptr),
        first_(first),
        state_(sequence * step.hidden + first),
        count_(step.units.end - first) {}

  void rnn() const { finish(activated(0, gate(0))); }

  void lstm() const {
    enum { kInput, kOutput, kForget, kCandidate };
    Vector cell = read(step_.carried + state_);
    const auto peeping = [&](int which) HWY_ATTR {
      if (!step_.peepholes) return gate(which);
      return hn::MulAdd(read(step_.peepholes + which * step_.hidden + first_), cell, gate(which));
    };
    const Vector input = activated(0, peeping(kInput));
    const Vector forget = step_.layer.input_forget ? complement(input) : activated(0, peeping(kForget));
    cell = hn::MulAdd(forget, cell, hn::Mul(input, activated(1, gate(kCandidate))));
    write(cell, step_.carried + state_);
    // Only gates are clipped, as in ONNX Runtime.
    finish(hn::Mul(activated(0, peeping(kOutput)), apply(functions_[2], cell)));
  }

  void gru(int phase) const {
    enum { kUpdate, kReset, kCandidate };
    const Vector before = read(step_.previous + state_);
    Vector candidate = gate(kCandidate);
    if (phase == 0) {
      const Vector reset = activated(0, gate(kReset));
      if (!step_.layer.linear_before_reset) return write(hn::Mul(reset, before), step_.carried + state_);
      candidate = hn::MulAdd(reset, read(step_.carried + state_), candidate);
    }
    const Vector update = activated(0, gate(kUpdate));
    finish(hn::MulAdd(update, before, hn::Mul(complement(update), activated(1, candidate))));
  }

  // Beyond its length a sequence keeps its state, and shows zeros.
  void rest() const {
    write(read(step_.previous + state_), step_.next + state_);
    if (shown_) write(hn::Zero(kTag), shown_);
  }

  static constexpr hn::ScalableTag<T> kTag{};
  static constexpr int64_t kCount = hn::MaxLanes(kTag);

 private:
  using Vector = hn::Vec<hn::ScalableTag<T>>;

  Vector read(const T* from) const {
    return count_ >= kCount ? hn::LoadU(kTag, from) : hn::LoadN(kTag, from, count_);
  }
  void write(Vector x, T* to) const {
    count_ >= kCount ? hn::StoreU(x, kTag, to) : hn::StoreN(x, kTag, to, count_);
  }
  Vector gate(int which) const { return read(gates_ + which * step_.hidden); }
  static Vector complement(Vector x) { return hn::Sub(hn::Set(kTag, 1), x); }

  void finish(Vector hidden) const {
    write(hidden, step_.next + state_);
    if (shown_) write(hidden, shown_);
  }

  Vector activated(int which, Vector x) const {
    if (const float clip = step_.layer.clip; std::isfinite(clip)) {
      const Vector limit = hn::Set(kTag, clip);
      x = hn::IfThenElse(hn::Gt(hn::Abs(x), limit), hn::CopySign(limit, x), x);
    }
    return apply(functions_[which], x);
  }

  static Vector apply(const GateFunction& function, Vector x) {
    if constexpr (std::is_same_v<T, float>) {
      if (function.kind == GateFunction::kSigmoid) return sigmoid(x);
      if (function.kind == GateFunction::kTanh) return tanh(x);
    }
    return apply_rare(function, x);
  }

  static HWY_NOINLINE Vector apply_rare(const GateFunction& function, Vector x) {
    T lanes[kCount];
    hn::StoreU(x, kTag, lanes);
    function.apply(lanes, kCount);
    return hn::LoadU(kTag, lanes);
  }

  const RecurrentStep<T>& step_;
  const GateFunction* functions_;
  const T* gates_;
  T* shown_;
  int64_t first_, state_, count_;
};

template <class T>
HWY_INLINE void update_units(const RecurrentStep<T>& step, int phase) {
  for (int64_t sequence = 0; sequence < step.sequences; ++sequence) {
    const bool ended = step.lengths && step.time >= step.lengths[sequence];
    for (int64_t first = step.units.begin; first < step.units.end; first += Units<T>::kCount) {
      const Units<T> units(step, sequence, first);
      if (ended) {
        units.rest();
      } else if (step.layer.cell == RecurrentLayer::kLstm) {
        units.lstm();
      } else {
        step.layer.cell == RecurrentLayer::kGru ? units.gru(phase) : units.rnn();
      }
    }
  }
}

}  // namespace

HWY_FLATTEN void update_floats(const RecurrentStep<float>& step, int phase) { update_units(step, phase); }
void update_doubles(const RecurrentStep<double>& step, int phase) { update_units(step, phase); }

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(update_floats);
HWY_EXPORT(update_doubles);

template <class T>
void RecurrentStep<T>::multiply(int phase, Interval sources, bool is_first) const {
  if (layer.joins_gates()) {
    return weights.multiply(direction, {sequences, previous, hidden, gates, gates_stride, nullptr, true},
                            {0, weights.columns}, sources);
  }
  for (int64_t i = 0; i < layer.gates; ++i) {
    // Each step starts on the weights that the one before it left in the cache.
    const int64_t gate = time % 2 == 0 ? i : layer.gates - 1 - i;
    const bool is_reset = layer.cell == RecurrentLayer::kGru && gate == 2;
    if (phase != (is_reset ? layer.phases() - 1 : 0)) continue;
    Multiplication<T> product{
        sequences, phase == 0 ? previous : carried, hidden, gates + gate * hidden, gates_stride, nullptr,
        true};
    if (is_reset && layer.linear_before_reset)
      product = {sequences, previous, hidden, carried, hidden, is_first ? reset_bias : nullptr, !is_first};
    weights.multiply(direction * layer.gates + gate, product, units, sources);
  }
}

template <class T>
void RecurrentStep<T>::update(int phase) const {
  if constexpr (std::is_same_v<T, float>) {
    HWY_DYNAMIC_DISPATCH(update_floats)(*this, phase);
  } else {
    HWY_DYNAMIC_DISPATCH(update_doubles)(*this, phase);
  }
}

template struct RecurrentStep<float>;
template struct RecurrentStep<double>;

}  // namespace keel::cpu
#endif
