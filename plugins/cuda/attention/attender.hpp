// Chooses and launches an attention kernel, for the operator and for attention that is spelled out.
#pragma once

#include <keel/sdk/rules/attention.hpp>
#include <optional>

#include "kernels/attention_parameters.hpp"
#include "operator.hpp"

namespace keel::cuda {

inline constexpr DTypes kAttentionTypes = kFloat32Only | kHalves;

// Gives each mask one kernel that summarises it, however many layers read it. See MaskSummaryParameters.
class MaskSummaries {
 public:
  explicit MaskSummaries(Builder& builder) : builder_(builder) {}
  // The summary's id for a port, or KEEL_NO_EDGE.
  uint32_t of(Edge mask);

 private:
  Builder& builder_;
  std::map<uint32_t, uint32_t> made_;
};

// Covers an Attention node.
void cover_attention(Setup& node, MaskSummaries& summaries);

class Attender {
 public:
  struct Plan {
    AttentionShape shape;
    bool decodes = false;
    int64_t spans = 1, span = 0;  // of keys, for each query that is decoded
    size_t parts = 0;             // in the workspace
  };

  // [batch, heads, sequence, size] in memory.
  struct Rows {
    static Rows of(Tensor tensor);

    void* data = nullptr;  // may be null if there are no rows
    Heads heads;
  };
  // Of the keys, and of the values. `joined` gets the other two, one behind the other.
  struct Cache {
    Rows earlier, fresh, joined;
  };

  // `size` is that of a head, or negative if it is unknown. The summary of a step's operand, if there is one,
  // is `summary_distance` ports behind it.
  Attender(DType dtype, int64_t size, std::span<const ScoreStep> steps, size_t summary_distance);

  Plan prepare(Shapes& shapes, const AttentionShape& shape) const;
  void run(const Plan& plan, const Frame& frame, const void* q, const void* k, const void* v) const;
  // For a shape whose first two batch axes are those of the caches, which it took to be dense.
  void run(const Plan& plan, const Frame& frame, const void* q, const Cache (&caches)[2]) const;

 private:
  using P = AttentionParameters;
  struct Tiled {
    AttentionTiling tiling;
    Program program;
  };
  struct Sources;

  P describe(const AttentionShape& shape, const Frame& frame, const Sources& sources) const;
  bool suits_fast_kernels(const P& p) const;
  void launch(const Plan& plan, P& p, const Frame& frame) const;

  int64_t size_;
  int unit_;
  size_t summary_distance_;
  Program general_;
  std::optional<Program> decoding_, joining_;
  std::vector<Tiled> tiled_;  // the largest tiles first
  Copier copier_;
};

}  // namespace keel::cuda
