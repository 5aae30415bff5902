// ONNX's Attention operator. The host expands the nodes that this refuses.
#include "attention/attend.hpp"
#include "attention/heads.hpp"

namespace keel::cpu {
namespace {

class Attention {
 public:
  using Rule = AttentionRule;

  struct Plan {
    AttentionPlan attention;
    // Where K and V join their pasts, if there is no output to hold them.
    size_t joined[2] = {};
  };

  explicit Attention(Setup& node) : rule_(node), has_present_{!!node.output(1), !!node.output(2)} {
    accept_strides(node, Rule::kPastKey);
    accept_strides(node, Rule::kPastValue);
  }

  static void check(const Node& node) { Rule::check(node); }

  Plan prepare(Shapes& shapes) const {
    Plan plan{{rule_.prepare(shapes), shapes}};
    for (int i = 0; rule_.joins_cache() && i < 2; ++i) {
      state_extension(shapes, 1 + i, Rule::kPastKey + i, 2);
      if (has_present_[i]) continue;
      const Tensor past = shapes.input(Rule::kPastKey + i);
      plan.joined[i] = shapes.add_workspace(shapes.input(Rule::kK + i).bytes() + (past ? past.bytes() : 0));
    }
    return plan;
  }

  void run(const Plan& plan, Frame& frame) const {
    plan.attention.run({.q = frame.input(Rule::kQ).data<float>(),
                        .k = with_past(plan, frame, 0),
                        .v = with_past(plan, frame, 1),
                        .output = frame.output(0).data<float>(),
                        .key_counts = frame.input(Rule::kKeyCounts).data<int64_t>(),
                        .k_tensor = frame.output(1),
                        .v_tensor = frame.output(2)},
                       frame);
  }

 private:
  // All the keys (0) or values (1).
  const float* with_past(const Plan& plan, const Frame& frame, int which) const {
    const Tensor fresh = frame.input(Rule::kK + which), past = frame.input(Rule::kPastKey + which);
    if (!rule_.joins_cache()) return fresh.data<float>();
    auto* joined = has_present_[which] ? frame.output(1 + which).data<float>()
                                       : frame.workspace<float>(plan.joined[which]);
    const Heads heads = rule_.heads(fresh, Rule::kK);
    const int64_t rows = past ? past.dim(2) : 0;
    return HeadCopy{
        heads, fresh.data<float>(), joined, rows + heads.dims[2], rows > 0 ? past.data<float>() : nullptr,
        rows}
        .within(past, frame.output(1 + which))
        .run(frame.threads());
  }

  Rule rule_;
  bool has_present_[2];
};

const Register<Attention> kAttention({"Attention", kFloat32Only});

}  // namespace
}  // namespace keel::cpu
