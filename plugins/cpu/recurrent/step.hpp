#pragma once

#include "recurrent/layer.hpp"
#include "recurrent/weights.hpp"

namespace keel::cpu {

// One step of one direction. It advances some of the batch's sequences, and of those only some hidden units,
// so that threads can share a step either way. Pointers are to the first sequence's first unit.
template <class T>
struct RecurrentStep {
  // Runs one of the layer's phases. It calls `await` before it reads the state of other units than its own.
  template <class Await>
  void run(int phase, const Await& await) const {
    if (!WeightStack<T>::splits_depth(sequences) || units.size() == hidden) {
      await();
      multiply(phase, {0, hidden}, true);
    } else {
      multiply(phase, units, true);
      await();
      if (units.begin > 0) multiply(phase, {0, units.begin}, false);
      if (units.end < hidden) multiply(phase, {units.end, hidden}, false);
    }
    update(phase);
  }

  // Adds to the gates what some units of the previous state give them.
  void multiply(int phase, Interval sources, bool is_first) const;
  void update(int phase) const;

  const RecurrentLayer& layer;
  const WeightStack<T>& weights;
  int64_t direction, hidden, sequences;
  Interval units;
  int64_t time;
  const int32_t* lengths;  // null if all sequences run to the end

  T* gates;  // holds the input's part of each gate, with the biases
  int64_t gates_stride;
  T* shown;  // the output Y, or null
  int64_t shown_stride;
  // These three are `hidden` apart.
  const T* previous;
  T* next;
  T* carried;  // LSTM's cell, or what GRU's reset gate acts on or gives

  const T* peepholes;
  const T* reset_bias;  // of the product that GRU resets, under linear_before_reset
};

}  // namespace keel::cpu
