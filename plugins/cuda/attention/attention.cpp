// ONNX's Attention operator.
#include <keel/sdk/rules/append.hpp>

#include "attention/attender.hpp"

namespace keel::cuda {
namespace {

using Rule = AttentionRule;
constexpr size_t kSummary = Rule::kKeyCounts + 1;

int64_t head_size(const Node& node) {
  const Ints dims = node.input(Rule::kQ).dims();
  const int64_t heads = dims.size() == 3 ? node.get_int("q_num_heads", 0) : 1;
  return dims.empty() || heads <= 0 || dims.back() < 0 ? -1 : dims.back() / heads;
}

// As AttentionRule will state them.
std::vector<ScoreStep> steps_of(const Node& node) {
  std::vector<ScoreStep> steps;
  if (node.get_float("softcap", 0) > 0) steps.push_back({ScoreStep::kSoftcap});
  if (const Edge mask = node.input(Rule::kMask))
    steps.push_back({mask.dtype() == DType::kBool ? ScoreStep::kFillIfFalse : ScoreStep::kAdd});
  return steps;
}

class Attention {
 public:
  struct Plan {
    Attender::Plan attention;
    size_t joined[2] = {};  // where K and V join their pasts, if there is no output to hold them
  };

  explicit Attention(Setup& node)
      : rule_(node),
        attender_(node.input(0).dtype(), head_size(node), steps_of(node), kSummary - Rule::kMask),
        has_present_{!!node.output(1), !!node.output(2)} {
    accept_strides(node, Rule::kPastKey);
    accept_strides(node, Rule::kPastValue);
  }

  static void check(const Node& node) {
    Rule::check(node);
    if (node.input(Rule::kKeyCounts)) refuse("nonpad_kv_seqlen is not supported");
  }

  Plan prepare(Shapes& shapes) const {
    Plan plan{attender_.prepare(shapes, rule_.prepare(shapes))};
    for (int which = 0; which < 2 && rule_.joins_cache(); ++which) {
      const Tensor fresh = shapes.input(Rule::kK + which), past = shapes.input(Rule::kPastKey + which);
      state_extension(shapes, 1 + which, Rule::kPastKey + which, 2);
      if (!has_present_[which])
        plan.joined[which] = shapes.add_workspace(fresh.bytes() + (past ? past.bytes() : 0));
    }
    return plan;
  }

  void run(const Plan& plan, Frame& frame) const {
    const void* q = frame.input(Rule::kQ).data();
    if (rule_.joins_cache())
      return attender_.run(plan.attention, frame, q, {cache(plan, frame, 0), cache(plan, frame, 1)});
    attender_.run(plan.attention, frame, q, frame.input(Rule::kK).data(), frame.input(Rule::kV).data());
  }

 private:
  // Of the keys (0) or the values (1).
  Attender::Cache cache(const Plan& plan, const Frame& frame, int which) const {
    using Rows = Attender::Rows;
    const Tensor fresh = frame.input(Rule::kK + which), past = frame.input(Rule::kPastKey + which);
    const Heads heads = rule_.heads(fresh, Rule::kK);
    const auto dense = [&](int64_t length) {
      return Heads::dense(Dims{heads.dims[0], heads.dims[1], length, heads.dims[3]});
    };
    const Rows earlier = past ? Rows::of(past) : Rows{nullptr, dense(0)};
    return {earlier,
            {fresh.data(), heads},
            has_present_[which]
                ? Rows::of(frame.output(1 + which))
                : Rows{frame.workspace(plan.joined[which]), dense(earlier.heads.dims[2] + heads.dims[2])}};
  }

  Rule rule_;
  Attender attender_;
  bool has_present_[2];
};

const Register<Attention> kAttention({"Attention", kAttentionTypes});

}  // namespace

void cover_attention(Setup& node, MaskSummaries& summaries) {
  node.input_ports().resize(kSummary, {KEEL_NO_EDGE});
  node.add_input(summaries.of(node.input(Rule::kMask)));
  node.create<Attention>(node);
}

}  // namespace keel::cuda
