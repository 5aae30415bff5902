// softmax(Q K) V on float32, in tiles, so that no more than a few rows of scores exist at once.
#pragma once

#include <keel/sdk/rules/append.hpp>
#include <keel/sdk/rules/attention.hpp>

#include "operator.hpp"

namespace keel::cpu {

// The port of a step whose operand is AttentionData::computed.
inline constexpr size_t kComputedOperand = SIZE_MAX;

// The tensors of one run. Steps find their operands among the frame's inputs.
struct AttentionData {
  const float* q;
  const float* k;
  const float* v;
  float* output;
  // Optional: for each index of the first batch dimension, how many keys take part.
  const int64_t* key_counts = nullptr;
  // Optional: likewise, what replaces the shape's `past`. None is larger.
  const int64_t* pasts = nullptr;
  const float* computed = nullptr;
  // Optional: the tensors that `k` and `v` lie in, where they may have strides.
  Tensor k_tensor, v_tensor;
};

// How the work is cut, for one set of shapes. A task takes consecutive queries of one matrix.
struct AttentionPlan {
  AttentionPlan(const AttentionShape& whole, Shapes& shapes);

  void run(const AttentionData& data, const Frame& frame) const;

  AttentionShape shape;
  int64_t task_queries = 1;
  int64_t block_keys = 1;
  int64_t score_stride = 0;
  bool threaded = false;
  // Each worker has `worker_floats` of the workspace: K and V packed, then scores.
  size_t workspace = 0;
  int64_t worker_floats = 0;
  int64_t v_offset = 0;
  int64_t scores_offset = 0;
};

// The most queries that share one packing of K and V, and the most whose scores exist at once.
inline constexpr int64_t kTaskQueries = 384;
inline constexpr int64_t kScoreRows = 48;

struct AttentionTask {
  const AttentionPlan& plan;
  const AttentionData& data;
  const Frame& frame;
  const Dims &k_strides, &v_strides;
  int64_t matrix;
  int64_t first_query;
  int64_t queries;
  float* scratch;
};

void attend(const AttentionTask& task);

}  // namespace keel::cpu
