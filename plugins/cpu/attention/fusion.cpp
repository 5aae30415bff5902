// Runs attention that a graph spells out as one kernel.
#include <keel/sdk/patterns/attention.hpp>

#include "attention/attend.hpp"

namespace keel::cpu {
namespace {

class FusedAttention {
 public:
  explicit FusedAttention(SpelledAttention attention) : attention_(std::move(attention)) {}

  AttentionPlan prepare(Shapes& shapes) const { return {attention_.prepare(shapes), shapes}; }

  void run(const AttentionPlan& plan, Frame& frame) const {
    const Tensor k = frame.input(SpelledAttention::kK), v = frame.input(SpelledAttention::kV);
    plan.run({.q = frame.input(SpelledAttention::kQ).data<float>(),
              .k = k.data<float>(),
              .v = v.data<float>(),
              .output = frame.output(0).data<float>(),
              .k_tensor = k,
              .v_tensor = v},
             frame);
  }

 private:
  SpelledAttention attention_;
};

void fuse_attention(Builder& builder) {
  for (const Node node : builder.nodes()) {
    if (!node.is("Softmax") || node.input(0).dtype() != DType::kFloat32) continue;
    auto pattern = match_attention(builder, node);
    if (!pattern) continue;
    Setup setup = pattern->setup(builder);
    accept_strides(setup, SpelledAttention::kK);
    accept_strides(setup, SpelledAttention::kV);
    setup.create<FusedAttention>(std::move(pattern->attention));
  }
}

const Fusion kFusion(Fusion::kAttention, fuse_attention);

}  // namespace
}  // namespace keel::cpu
