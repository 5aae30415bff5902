// com.microsoft's GroupQueryAttention: a decoder's causal attention, with its cache and rotary embedding.
// Each sequence of a batch has a length of its own, and the cache may have room for more.
#include <algorithm>
#include <keel/sdk/schema.hpp>

#include "attention/attend.hpp"
#include "attention/heads.hpp"

namespace keel::cpu {
namespace {

class GroupQueryAttention {
 public:
  enum Input { kQ, kK, kV, kPastKey, kPastValue, kLastKeys, kLongest, kCos, kSin, kPositions, kBias };

  struct Plan {
    AttentionPlan attention;
    Heads fresh[3];
    int64_t past_capacity, capacity, longest;
    // In the workspace. `joined` is for a present that is no output.
    size_t lengths = 0, rotated_q = 0, joined[2] = {};
  };

  static void infer(const Node& node, OutputTypes& outputs) {
    using enum FormalInput::Use;
    const DType real = check_schema(
        node,
        {{"query"},
         {"key", kOptional},
         {"value", kOptional},
         {"past_key", kOptional},
         {"past_value", kOptional},
         {"seqlens_k", kRequired, DType::kInt32},
         {"total_sequence_length", kRequired, DType::kInt32},
         {"cos_cache", kOptional},
         {"sin_cache", kOptional},
         {"position_ids", kOptional, DType::kInt64},
         {"attention_bias", kOptional},
         {"head_sink", kRefused},
         {"k_scale", kRefused},
         {"v_scale", kRefused},
         {"q_norm_weight", kRefused},
         {"k_norm_weight", kRefused},
         {"query_seqlens", kRefused}},
        {"num_heads", "kv_num_heads", "scale", "softcap", "causal", "local_window_size", "do_rotary",
         "rotary_interleaved", "smooth_softmax", "qk_output", "sliding_window_cache", "qk_norm_epsilon"});
    refuse_flags(node, {"qk_output", "sliding_window_cache"});
    // Some writers put -1 for "off".
    if (node.get_int("smooth_softmax", 0) > 0) refuse("smooth_softmax is not supported");
    require(!node.input(kK) == !node.input(kV), "key and value must come together");
    require(!node.input(kPastKey) == !node.input(kPastValue), "past_key and past_value must come together");
    const Edge q = node.input(kQ);
    const int64_t batch = dim_or_unknown(q, 0);
    outputs.set(0, real, Dims{batch, dim_or_unknown(q, 1), node.input(kK) ? dim_or_unknown(q, 2) : -1});
    const Dims present{batch, node.get_int("kv_num_heads"), -1, dim_or_unknown(node.input(kPastKey), 3)};
    for (const size_t index : {1, 2}) outputs.set(index, real, present);
  }

  explicit GroupQueryAttention(Setup& node)
      : q_heads_(node.get_int("num_heads")),
        kv_heads_(node.get_int("kv_num_heads")),
        window_(node.get_int("local_window_size", -1)),
        scale_(node.get_float("scale", 0)),
        softcap_(node.get_float("softcap", 0)),
        causal_(node.get_int("causal", 1) != 0),
        rotates_(node.get_int("do_rotary", 0) != 0),
        interleaved_(node.get_int("rotary_interleaved", 0) != 0),
        has_present_{!!node.output(1), !!node.output(2)} {
    require(kv_heads_ > 0 && q_heads_ > 0 && q_heads_ <= INT32_MAX && q_heads_ % kv_heads_ == 0, q_heads_,
            " query heads cannot share ", kv_heads_, " key heads");
    require(window_ < 0 || (window_ > 0 && causal_), "a local window must be causal, and not empty");
    require(!rotates_ || (node.input(kCos) && node.input(kSin)), "do_rotary needs cos_cache and sin_cache");
    require(static_cast<bool>(node.output(0)), "its first output is missing");
    node.reads_value(kLongest);
    node.reads_value(kLastKeys);
    accept_strides(node, kPastKey);
    accept_strides(node, kPastValue);
  }

  Plan prepare(Shapes& shapes) const {
    const Heads q = fresh_heads(shapes, kQ), k = fresh_heads(shapes, kK), v = fresh_heads(shapes, kV);
    const int64_t batch = q.dims[0], tokens = q.dims[2], size = q.dims[3];
    const Dims expected{batch, kv_heads_, tokens, size};
    require(same(k.dims, expected) && same(v.dims, expected), "key and value must have shape ",
            Dims{batch, tokens, kv_heads_ * size});
    require(shapes.input(kLastKeys).count() == batch, "seqlens_k must have ", batch, " elements");
    const int64_t past = past_length(shapes.input(kPastKey), shapes.input(kPastValue), k, v);
    const int64_t longest = shapes.input(kLongest).int_scalar();
    require(longest >= tokens, "total_sequence_length is ", longest, ", but there are ", tokens,
            " new tokens");
    const Dims present{batch, kv_heads_, std::max(past, longest), size};
    const size_t present_bytes = checked_product(present) * sizeof(float);

    const Heads cache = Heads::dense(present);
    AttentionShape shape = AttentionShape::of_heads(rotates_ ? Heads::dense(q.dims) : q, cache, cache, true);
    if (scale_ != 0) shape.scale = scale_;
    shape.keys = longest;
    shape.causal = causal_;
    shape.past = longest - tokens;
    shape.window = std::max<int64_t>(window_, 0);
    shape.steps = shapes.allocate<ScoreStep>(2).first(0);
    if (softcap_ > 0) shape.add_step({ScoreStep::kSoftcap, softcap_}, {});
    if (const Tensor bias = shapes.input(kBias)) shape.add_step({ScoreStep::kAdd, 0, kBias}, bias.dims());

    Plan plan{{shape, shapes}, {q, k, v}, past, present[2], longest};
    plan.lengths = shapes.add_workspace(batch * (2 + (rotates_ ? tokens : 0)) * sizeof(int64_t));
    if (rotates_) {
      check_rotation(shapes, q);
      plan.rotated_q = shapes.add_workspace(product(q.dims) * sizeof(float));
    }
    shapes.output(0).set({batch, tokens, q_heads_ * size});
    // A shorter sequence gets its new rows in the midst of the past.
    const bool appends =
        past + tokens == longest && std::ranges::all_of(shapes.input(kLastKeys).span<int32_t>(),
                                                        [&](int32_t last) { return last == longest - 1; });
    for (int i = 0; i < 2; ++i) {
      shapes.output(1 + i).set(present);
      if (appends) state_extension(shapes, 1 + i, kPastKey + i, 2);
      if (past == plan.capacity && past > 0) shapes.output(1 + i).may_overwrite(kPastKey + i);
      if (!has_present_[i]) plan.joined[i] = shapes.add_workspace(present_bytes);
    }
    return plan;
  }

  void run(const Plan& plan, Frame& frame) const {
    const int64_t batch = plan.fresh[kQ].dims[0], tokens = plan.fresh[kQ].dims[2];
    auto* counts = frame.workspace<int64_t>(plan.lengths);
    int64_t* pasts = counts + batch;
    int64_t* positions = pasts + batch;
    measure(plan, frame, counts, pasts, positions);
    const Tensor cos = frame.input(kCos);
    const Rotation rotation{cos.data<float>(), frame.input(kSin).data<float>(), rotates_ ? cos.dim(0) : 0,
                            rotates_ ? cos.dim(1) : 0, interleaved_};

    const float* data[3];
    for (const Input input : {kQ, kK, kV}) {
      data[input] = frame.input(kK)
                        ? frame.input(input).data<float>()
                        : frame.input(kQ).data<float>() + heads_before(input) * plan.fresh[kQ].dims[3];
      if (input == kQ && !rotates_) continue;
      HeadCopy copy{.heads = plan.fresh[input],
                    .fresh = data[input],
                    .to = frame.workspace<float>(plan.rotated_q),
                    .capacity = tokens,
                    .rotation = rotates_ && input != kV ? &rotation : nullptr,
                    .positions = positions};
      if (const int i = input - kK; i >= 0) {
        copy.to =
            has_present_[i] ? frame.output(1 + i).data<float>() : frame.workspace<float>(plan.joined[i]);
        copy.capacity = plan.capacity;
        copy.past = plan.past_capacity > 0 ? frame.input(kPastKey + i).data<float>() : nullptr;
        copy.past_capacity = plan.past_capacity;
        copy.past_rows = pasts;
        copy.within(frame.input(kPastKey + i), frame.output(1 + i));
      }
      data[input] = copy.run(frame.threads());
    }
    plan.attention.run({data[kQ], data[kK], data[kV], frame.output(0).data<float>(), counts, pasts, nullptr,
                        frame.output(1), frame.output(2)},
                       frame);
  }

 private:
  // Where an input starts in a packed query.
  int64_t heads_before(Input input) const { return input == kQ ? 0 : q_heads_ + (input - kK) * kv_heads_; }

  Heads fresh_heads(const Shapes& shapes, Input input) const {
    const int64_t count = input == kQ ? q_heads_ : kv_heads_;
    if (shapes.input(kK)) return Heads::split(shapes.input(input).dims(), count);
    Heads heads = Heads::split(shapes.input(kQ).dims(), q_heads_ + 2 * kv_heads_);
    heads.dims[1] = count;
    return heads;
  }

  static void check_rotation(const Shapes& shapes, const Heads& q) {
    const Tensor cos = shapes.input(kCos), ids = shapes.input(kPositions);
    require(cos.rank() == 2 && 2 * cos.dim(1) <= q.dims[3] && same(cos.dims(), shapes.input(kSin).dims()),
            "both caches must be matrices of the same shape, with at most ", q.dims[3] / 2, " columns");
    const Dims tokens{q.dims[0], q.dims[2]};
    require(!ids || same(ids.dims(), tokens), "position_ids must have shape ", tokens);
  }

  // For each sequence: its keys, and how many of them are cached. For each new token: its position.
  void measure(const Plan& plan, const Frame& frame, int64_t* counts, int64_t* pasts,
               int64_t* positions) const {
    const int64_t tokens = plan.fresh[kQ].dims[2];
    // A prompt has no past, and its shorter sequences are padded at the end.
    const bool is_prompt = tokens == plan.longest;
    const auto* ids = frame.input(kPositions).data<int64_t>();
    for (int64_t i = 0; i < plan.fresh[kQ].dims[0]; ++i) {
      counts[i] = int64_t{frame.input(kLastKeys).data<int32_t>()[i]} + 1;
      pasts[i] = is_prompt ? 0 : counts[i] - tokens;
      require(counts[i] > 0 && counts[i] <= plan.longest && pasts[i] >= 0 && pasts[i] <= plan.past_capacity,
              "seqlens_k holds ", counts[i] - 1, ", which does not fit ", tokens, " new tokens, a past of ",
              plan.past_capacity, " and a total_sequence_length of ", plan.longest);
      for (int64_t t = 0; rotates_ && t < tokens; ++t)
        positions[i * tokens + t] = ids ? ids[i * tokens + t] : pasts[i] + t;
    }
  }

  int64_t q_heads_, kv_heads_, window_;
  float scale_, softcap_;
  bool causal_, rotates_, interleaved_;
  bool has_present_[2];
};

const Register<GroupQueryAttention> kGroupQueryAttention({"GroupQueryAttention", kFloat32Only, kMicrosoft});

}  // namespace
}  // namespace keel::cpu
