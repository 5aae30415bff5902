// Walking the lanes of a tensor: with vector loops for float32, and otherwise one element at a time.
#pragma once

#include <keel/sdk/rules/normalization.hpp>

#include "normalization/lane_loops.hpp"
#include "operator.hpp"

namespace keel::cpu {

// Runs the loops from input 0 to output 0.
void run_lanes(const LaneLoops& loops, const Lanes& lanes, const Frame& frame);

template <class T>
struct Lane {
  T& operator[](int64_t index) const { return data[index * step]; }

  T* data;
  int64_t step;
};

// Calls `body(Lane<const T> input, Lane<T> output)` for each lane of input 0 and output 0.
template <class T, class Body>
void for_each_lane(const Lanes& lanes, const Frame& frame, const Body& body) {
  frame.threads().parallel_ranges(lanes.count(), 4096 / lanes.length, [&](int64_t begin, int64_t end) {
    for (int64_t lane = begin; lane < end; ++lane) {
      const int64_t start = lanes.start(lane);
      body(Lane<const T>{frame.input(0).data<T>() + start, lanes.inner},
           Lane<T>{frame.output(0).data<T>() + start, lanes.inner});
    }
  });
}

}  // namespace keel::cpu
