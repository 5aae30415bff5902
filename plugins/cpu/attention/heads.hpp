// What happens to the heads' rows before attention: a bias, a rotation, and joining a cache.
#pragma once

#include <keel/sdk/rules/attention.hpp>

#include "operator.hpp"

namespace keel::cpu {

// A rotary embedding. Each cache has `positions` rows of `pairs` floats.
struct Rotation {
  // Turns the first pairs of a row, and fails on a position outside the caches. `x` may be `y`.
  void apply(int64_t position, const float* x, float* y) const;

  const float* cos = nullptr;
  const float* sin = nullptr;
  int64_t positions = 0;
  int64_t pairs = 0;
  bool interleaved = false;
};

// Writes [batch, heads, capacity, size]: for each head its past, then its fresh rows, then zeros.
struct HeadCopy {
  // Takes the strides of the tensors that `past` and `to` lie in. Either may be left out.
  HeadCopy& within(Tensor past_tensor, Tensor present);
  // Returns `to`.
  const float* run(const Threads& threads) const;

  const Heads& heads;
  const float* fresh;
  float* to;
  int64_t capacity;
  // [batch, heads, past_capacity, size]. It may be `to`, and then only the fresh rows are written.
  const float* past = nullptr;
  int64_t past_capacity = 0;
  // For each batch, how many rows of the past count, if not all.
  const int64_t* past_rows = nullptr;
  const float* bias = nullptr;  // [heads, size]
  // With a rotation, `positions` is [batch, fresh rows].
  const Rotation* rotation = nullptr;
  const int64_t* positions = nullptr;
  // Of the last four axes of `past` and of `to`; null if it is dense.
  const int64_t* past_strides = nullptr;
  const int64_t* to_strides = nullptr;
};

}  // namespace keel::cpu
