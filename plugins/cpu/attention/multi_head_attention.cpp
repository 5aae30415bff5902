// com.microsoft's MultiHeadAttention, and its Attention, which first projects one input to Q, K and V.
#include <algorithm>
#include <array>
#include <keel/sdk/schema.hpp>

#include "attention/attend.hpp"
#include "attention/heads.hpp"
#include "matmul/multiplier.hpp"

namespace keel::cpu {
namespace {

using enum FormalInput::Use;

// What the two share: their attributes, a mask of integers, and a bias on the scores.
class MaskedAttention {
 public:
  struct Plan {
    AttentionPlan attention;
    Dims mask_dims;  // [batch, 1, queries, keys], where a 1 repeats
    size_t mask;
  };

  MaskedAttention(const Node& node, size_t mask_port)
      : heads_(node.get_int("num_heads")),
        scale_(node.get_float("scale", 0)),
        penalty_(node.get_float("mask_filter_value", -10000)),
        causal_(node.get_int("unidirectional", 0) != 0),
        mask_port_(mask_port) {
    require(heads_ > 0, "num_heads is ", heads_, ", but must be positive");
    require(static_cast<bool>(node.output(0)), "its first output is missing");
  }

  int64_t heads() const { return heads_; }

  // K and V include their past.
  Plan prepare(Shapes& shapes, const Heads& q, const Heads& k, const Heads& v, int64_t past) const {
    AttentionShape shape = AttentionShape::of_heads(q, k, v, true);
    shapes.output(0).set({q.dims[0], shape.queries, heads_ * shape.width});
    if (scale_ != 0) shape.scale = scale_;
    shape.causal = causal_ && shape.queries > 1;
    shape.past = past;
    shape.steps = shapes.allocate<ScoreStep>(2).first(0);
    Dims mask_dims{0};
    if (const Tensor mask = shapes.input(mask_port_)) {
      mask_dims = spread(mask, q.dims[0], shape.keys);
      shape.add_step({ScoreStep::kAdd, 0, kComputedOperand}, mask_dims);
    }
    if (const Tensor bias = shapes.input(kScoreBias))
      shape.add_step({ScoreStep::kAdd, 0, kScoreBias}, bias.dims());
    return {{shape, shapes}, mask_dims, shapes.add_workspace(checked_product(mask_dims) * sizeof(float))};
  }

  void run(const Plan& plan, const Frame& frame, const float* const (&qkv)[3], Tensor keys,
           Tensor values) const {
    auto* addends = frame.workspace<float>(plan.mask);
    if (const Tensor mask = frame.input(mask_port_)) convert(mask, plan.mask_dims, addends);
    plan.attention.run({.q = qkv[0],
                        .k = qkv[1],
                        .v = qkv[2],
                        .output = frame.output(0).data<float>(),
                        .computed = addends,
                        .k_tensor = keys,
                        .v_tensor = values},
                       frame);
  }

 private:
  static constexpr size_t kScoreBias = 5;

  static Dims spread(Tensor mask, int64_t batch, int64_t keys) {
    if (mask.rank() == 2 || mask.rank() == 3)
      return {mask.dim(0), 1, mask.rank() == 3 ? mask.dim(1) : 1, mask.dim(-1)};
    if (mask.rank() != 1 || (mask.count() != batch && mask.count() != 2 * batch))
      refuse("a mask of shape ", mask.dims(), " is not supported for a batch of ", batch);
    return {batch, 1, 1, keys};
  }

  // A vector holds where each sequence's keys end, and then perhaps where they start. Other masks hold flags.
  void convert(Tensor mask, Ints dims, float* addends) const {
    const std::span values = mask.span<const int32_t>();
    if (mask.rank() > 1) {
      std::ranges::transform(values, addends, [&](int32_t flag) { return flag > 0 ? 0 : penalty_; });
      return;
    }
    for (int64_t i = 0; i < dims[0]; ++i) {
      const int64_t start = mask.count() > dims[0] ? values[dims[0] + i] : 0;
      for (int64_t key = 0; key < dims[3]; ++key) *addends++ = key >= start && key < values[i] ? 0 : penalty_;
    }
  }

  int64_t heads_;
  float scale_, penalty_;
  bool causal_;
  size_t mask_port_;
};

class MultiHeadAttention {
 public:
  enum Input { kQ, kK, kV, kBias, kMask, kScoreBias, kPastKey, kPastValue };

  struct Operand {
    Heads fresh;
    int64_t past = 0;
    int64_t bias = -1;  // where its part of the bias starts, if it has one
    bool copied = false;
    size_t workspace = 0;
  };
  struct Plan {
    MaskedAttention::Plan attention;
    std::array<Operand, 3> operands;
  };

  static void infer(const Node& node, OutputTypes& outputs) {
    if (!node.input(kV)) refuse("packed keys and values are not supported");
    const DType real = check_schema(node,
                                    {{"query"},
                                     {"key"},
                                     {"value"},
                                     {"bias", kOptional},
                                     {"key_padding_mask", kOptional, DType::kInt32},
                                     {"attention_bias", kOptional},
                                     {"past_key", kOptional},
                                     {"past_value", kOptional},
                                     {"past_sequence_length", kRefused},
                                     {"cache_indirection", kRefused}},
                                    {"num_heads", "scale", "mask_filter_value", "unidirectional"});
    require(!node.input(kPastKey) == !node.input(kPastValue), "past_key and past_value must come together");
    const int64_t batch = dim_or_unknown(node.input(kQ), 0);
    const int64_t width = node.input(kV).rank() == 3 ? node.input(kV).dims()[2] : -1;
    outputs.set(0, real, Dims{batch, dim_or_unknown(node.input(kQ), 1), width});
    for (const size_t index : {1, 2, 3})
      outputs.set(index, real, Dims{batch, node.get_int("num_heads"), -1, -1});
  }

  static void check(const Node& node) {
    if (node.output(3)) refuse("the output 'qk' is not supported");
  }

  explicit MultiHeadAttention(Setup& node)
      : attention_(node, kMask), has_present_{false, !!node.output(kK), !!node.output(kV)} {
    accept_strides(node, kPastKey);
    accept_strides(node, kPastValue);
  }

  Plan prepare(Shapes& shapes) const {
    std::array<Operand, 3> operands;
    int64_t columns = 0;
    for (const Input input : {kQ, kK, kV}) {
      const Tensor tensor = shapes.input(input);
      // Keys and values that come as heads were projected earlier, with their bias.
      const bool is_split = input != kQ && tensor.rank() == 4 && tensor.dim(1) == attention_.heads();
      Operand& operand = operands[input];
      operand.fresh =
          is_split ? Heads::dense(tensor.dims()) : Heads::split(tensor.dims(), attention_.heads());
      if (shapes.input(kBias) && !is_split) operand.bias = columns;
      columns += attention_.heads() * operand.fresh.dims[3];
    }
    require(!shapes.input(kBias) || same(shapes.input(kBias).dims(), Dims{columns}),
            "the bias must have shape [", columns, "]");
    const int64_t past =
        past_length(shapes.input(kPastKey), shapes.input(kPastValue), operands[kK].fresh, operands[kV].fresh);

    Heads read[3];
    for (const Input input : {kQ, kK, kV}) {
      Operand& operand = operands[input];
      operand.past = input == kQ ? 0 : past;
      operand.copied = has_present_[input] || operand.past > 0 || operand.bias >= 0;
      Dims dims = operand.fresh.dims;
      dims[2] += operand.past;
      read[input] = operand.copied ? Heads::dense(dims) : operand.fresh;
      if (has_present_[input]) {
        shapes.output(input).set(dims);
        state_extension(shapes, input, kPastKey + input - kK, 2);
      } else if (operand.copied) {
        operand.workspace = shapes.add_workspace(product(dims) * sizeof(float));
      }
    }
    return {attention_.prepare(shapes, read[kQ], read[kK], read[kV], past), operands};
  }

  void run(const Plan& plan, Frame& frame) const {
    const float* data[3];
    for (const Input input : {kQ, kK, kV}) {
      const Operand& operand = plan.operands[input];
      data[input] = frame.input(input).data<float>();
      if (!operand.copied) continue;
      HeadCopy copy{.heads = operand.fresh,
                    .fresh = data[input],
                    .to = has_present_[input] ? frame.output(input).data<float>()
                                              : frame.workspace<float>(operand.workspace),
                    .capacity = operand.past + operand.fresh.dims[2],
                    .past = operand.past > 0 ? frame.input(kPastKey + input - kK).data<float>() : nullptr,
                    .past_capacity = operand.past,
                    .bias = operand.bias >= 0 ? frame.input(kBias).data<float>() + operand.bias : nullptr};
      if (input != kQ) copy.within(frame.input(kPastKey + input - kK), frame.output(input));
      data[input] = copy.run(frame.threads());
    }
    attention_.run(plan.attention, frame, data, frame.output(kK), frame.output(kV));
  }

 private:
  MaskedAttention attention_;
  bool has_present_[3];  // by input, which is also the present's index among the outputs
};

class ProjectedAttention {
 public:
  // The past, like the present, stacks keys on values.
  enum Input { kX, kWeights, kBias, kMask, kPast };

  struct Plan {
    Multiplier::Plan projection;
    MaskedAttention::Plan attention;
    std::array<Heads, 3> fresh;
    int64_t past;
    size_t projected;
  };

  static void infer(const Node& node, OutputTypes& outputs) {
    const DType real =
        check_schema(node,
                     {{"input"},
                      {"weights"},
                      {"bias", kOptional},
                      {"mask_index", kOptional, DType::kInt32},
                      {"past", kOptional},
                      {"attention_bias", kOptional},
                      {"past_sequence_length", kRefused}},
                     {"num_heads", "scale", "mask_filter_value", "unidirectional", "do_rotary",
                      "qkv_hidden_sizes", "past_present_share_buffer", "rotary_embedding_dim"});
    refuse_flags(node, {"do_rotary", "past_present_share_buffer"});
    const Ints sizes = node.get_ints("qkv_hidden_sizes");
    require(sizes.empty() ||
                (sizes.size() == 3 && std::ranges::min(sizes) > 0 && std::ranges::max(sizes) <= INT32_MAX),
            "qkv_hidden_sizes must hold three positive sizes");
    const int64_t batch = dim_or_unknown(node.input(kX), 0),
                  columns = dim_or_unknown(node.input(kWeights), 1);
    const int64_t width = !sizes.empty() ? sizes[2] : columns >= 0 ? columns / 3 : -1;
    outputs.set(0, real, Dims{batch, dim_or_unknown(node.input(kX), 1), width});
    outputs.set(1, real, Dims{2, batch, node.get_int("num_heads"), -1, -1});
  }

  explicit ProjectedAttention(Setup& node)
      : attention_(node, kMask),
        multiplier_(node, nullptr, node.output(1) ? MatrixForm::kNarrow : MatrixForm::kBalanced),
        sizes_(node.get_ints("qkv_hidden_sizes")),
        has_present_(node.output(1)) {
    require(has_present_ || !node.input(kPast), "a past needs the output 'present'");
    accept_strides(node, kPast);
  }

  Plan prepare(Shapes& shapes) const {
    const Tensor x = shapes.input(kX), weights = shapes.input(kWeights), bias = shapes.input(kBias);
    require(x.rank() == 3 && weights.rank() == 2, "the input must have 3 dimensions, and the weights 2");
    const int64_t columns = weights.dim(1);
    const Dims sizes = sizes_.empty() ? Dims::filled(3, columns / 3) : sizes_;
    require(sizes[0] + sizes[1] + sizes[2] == columns && (!bias || same(bias.dims(), Dims{columns})),
            "the weights and the bias must have a column for each of Q, K and V, of sizes ", sizes);
    const Multiplier::Plan projection = multiplier_.prepare(shapes);
    std::array<Heads, 3> fresh;
    for (int i = 0; i < 3; ++i) {
      fresh[i] = Heads::split(Dims{x.dim(0), x.dim(1), sizes[i]}, attention_.heads());
      fresh[i].strides[0] = x.dim(1) * columns;
      fresh[i].strides[2] = columns;
    }

    std::array<Heads, 3> read = fresh;
    const int64_t past = shapes.input(kPast) ? shapes.input(kPast).dim(3) : 0;
    if (has_present_) {
      require(sizes[1] == sizes[2], "keys and values of different sizes cannot share the output 'present'");
      Dims cache{2, x.dim(0), attention_.heads(), past, fresh[1].dims[3]};
      require(!shapes.input(kPast) || same(shapes.input(kPast).dims(), cache), "the past must have shape ",
              cache);
      cache[3] += x.dim(1);
      shapes.output(1).set(cache);
      state_extension(shapes, 1, kPast, 3);
      read[1] = read[2] = Heads::dense(Ints(cache).subspan(1));
    }
    return {projection, attention_.prepare(shapes, read[0], read[1], read[2], past), fresh, past,
            shapes.add_workspace(product(projection.shape.output) * sizeof(float))};
  }

  void run(const Plan& plan, Frame& frame) const {
    auto* projected = frame.workspace<float>(plan.projected);
    multiplier_.run(plan.projection, frame, projected, {.bias = frame.input(kBias).data<float>()});
    const int64_t q_columns = attention_.heads() * plan.fresh[0].dims[3];
    const float* data[] = {projected, projected + q_columns, projected + 2 * q_columns};
    const auto half = [](Tensor cache, int i) { return cache.data<float>() + i * strides_of(cache)[0]; };
    for (int i = 0; has_present_ && i < 2; ++i) {
      HeadCopy copy{plan.fresh[1 + i],
                    data[1 + i],
                    half(frame.output(1), i),
                    frame.output(1).dim(3),
                    plan.past > 0 ? half(frame.input(kPast), i) : nullptr,
                    plan.past};
      data[1 + i] = copy.within(frame.input(kPast), frame.output(1)).run(frame.threads());
    }
    attention_.run(plan.attention, frame, data, frame.output(1), frame.output(1));
  }

 private:
  MaskedAttention attention_;
  Multiplier multiplier_;
  Dims sizes_;
  bool has_present_;
};

const Register<MultiHeadAttention> kMultiHeadAttention({"MultiHeadAttention", kFloat32Only, kMicrosoft});
const Register<ProjectedAttention> kAttention({"Attention", kFloat32Only, kMicrosoft});

}  // namespace
}  // namespace keel::cpu
