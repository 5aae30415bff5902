// LayerNormalization and RMSNormalization, and the forms that ONNX Runtime's optimiser gives them.
#include "normalization/layer_norm.hpp"

#include <algorithm>
#include <cmath>
#include <keel/sdk/patterns/layer_norm.hpp>
#include <keel/sdk/schema.hpp>

#include "broadcast.hpp"
#include "normalization/moments.hpp"
#include "operator.hpp"

namespace keel::cpu {
namespace {

using enum LayerNormRule::Port;

// Elements that repay handing a task to another thread.
constexpr int64_t kTaskElements = 8192;

// Reads an input as rows, after broadcasting it into the workspace if it is neither one row nor all of them.
class RowOperand {
 public:
  RowOperand() = default;
  RowOperand(Shapes& shapes, Tensor input, Ints dims, int axis) {
    if (!input || product(dims) == 0) return;
    require(same(broadcast(input.dims(), dims), dims), "shape ", input.dims(), " does not broadcast to ",
            dims);
    const Ints row = dims.subspan(axis);
    const size_t outer_rank = input.rank() - std::min<size_t>(input.rank(), row.size());
    const bool one_row = product(input.dims().first(outer_rank)) == 1;
    stride_ = one_row ? 0 : product(row);
    skipped_ = one_row ? outer_rank : 0;
    rank_ = one_row ? row.size() : dims.size();
    const int64_t count = product(dims.last(rank_));
    expands_ = input.count() != count;
    if (expands_) workspace_ = shapes.add_workspace(bytes_of(input.dtype(), count));
  }

  template <class T>
  const T* first_row(const Frame& frame, Tensor input, Ints dims) const {
    if (!expands_) return input.data<T>();
    broadcast_into(frame.workspace<T>(workspace_), dims.last(rank_), input.data<T>(),
                   input.dims().subspan(skipped_));
    return frame.workspace<T>(workspace_);
  }

  int64_t stride() const { return stride_; }

 private:
  int64_t stride_ = 0;
  size_t skipped_ = 0, rank_ = 0, workspace_ = 0;
  bool expands_ = false;
};

class LayerNorm {
 public:
  // The Skip operators add an offset too, and can give the sum.
  static constexpr int kOffset = kPorts, kOperands = kOffset + 1;
  enum Output { kY, kMean, kInverse, kSum };

  struct Plan {
    Lanes rows;
    RowOperand operands[kOperands];
  };

  // With `keeps_shape`, the residual may not be larger than X.
  explicit LayerNorm(const LayerNormRule& rule, bool keeps_shape = false)
      : rule_(rule), keeps_shape_(keeps_shape) {}
  explicit LayerNorm(const Node& node) : rule_(LayerNormRule::of(node)) {}

  static void check(const Node& node) { LayerNormRule::check(node); }

  Plan prepare(Shapes& shapes) const {
    const Tensor x = shapes.input(kX), residual = shapes.input(kResidual);
    require(!keeps_shape_ || same(broadcast(x.dims(), residual.dims()), x.dims()),
            "skip does not broadcast to the input's ", x.dims());
    const auto [dims, axis] = rule_.prepare(shapes, shapes.output_count() > kSum ? kSum : kY);
    Plan plan{Lanes::from(dims, axis)};
    for (int port = 0; port < kOperands; ++port)
      plan.operands[port] = {shapes, shapes.input(port), dims, axis};
    return plan;
  }

  void run(const Plan& plan, Frame& frame) const {
    dispatch<float, double>(frame.output(0).dtype(), [&]<class T>(T) { normalize<T>(plan, frame); });
  }

 private:
  template <class T>
  void normalize(const Plan& plan, const Frame& frame) const {
    const Tensor y = frame.output(0);
    const T* first[kOperands];
    for (int port = 0; port < kOperands; ++port) {
      first[port] = plan.operands[port].first_row<T>(frame, frame.input(port), y.dims());
    }
    auto* means = frame.output(kMean).data<float>();
    auto* inverses = frame.output(kInverse).data<float>();
    const int64_t length = plan.rows.length;
    auto* sums = frame.output(kSum).data<T>();
    if (!sums && first[kOffset]) sums = y.data<T>();
    const auto stride = [&](int port) { return plan.operands[port].stride(); };
    const bool together = length <= kLongestTogether && !sums && !means && !inverses &&
                          stride(kX) == length && (!first[kResidual] || stride(kResidual) == length) &&
                          stride(kScale) == 0 && stride(kBias) == 0;
    frame.threads().parallel_ranges(
        plan.rows.outer, kTaskElements / (length + 1), [&](int64_t begin, int64_t end) {
          for (int64_t row = begin; row < end; ++row) {
            const auto at = [&](int port) { return first[port] + row * stride(port); };
            T* sum = sums ? sums + row * length : nullptr;
            if (sum) std::transform(at(kX), at(kX) + length, at(kResidual), sum, std::plus());
            if (first[kOffset]) std::transform(sum, sum + length, at(kOffset), sum, std::plus());
            const Standardization<T> one{.input = sum ? sum : at(kX),
                                         .residual = sum ? nullptr : at(kResidual),
                                         .output = y.data<T>() + row * length,
                                         .length = length,
                                         .epsilon = rule_.epsilon,
                                         .centered = rule_.centered,
                                         .scale = at(kScale),
                                         .bias = at(kBias)};
            if constexpr (std::is_same_v<T, float>) {
              if (together) return standardize_rows(one, end - begin);
            }
            const Moments moments = standardize(one);
            if (means)
              means[row] =
                  static_cast<float>(moments.mean + (std::isfinite(moments.mean) ? moments.correction : 0));
            if (inverses) inverses[row] = static_cast<float>(moments.inverse_deviation);
          }
        });
  }

  LayerNormRule rule_;
  bool keeps_shape_ = false;
};

void fuse_layer_norms(Builder& builder) {
  cover_layer_norms(builder, kFloats, [](Setup& setup, const LayerNormPattern& pattern) {
    if (!may_be_instance_norm(pattern)) setup.create<LayerNorm>(pattern.rule);
  });
}

void infer_statistic(const Node& node, OutputTypes& outputs, size_t index) {
  const int rank = node.input(0).rank();
  rank < 0 ? outputs.set(index, DType::kFloat32)
           : outputs.set(index, DType::kFloat32, Dims::filled(rank, -1));
}

void infer_simplified(const Node& node, OutputTypes& outputs) {
  check_schema(node, {{"X"}, {"scale"}}, {"axis", "epsilon", "stash_type"});
  outputs.like(0, node.input(0));
  infer_statistic(node, outputs, 1);
}

void check_has_result(const Node& node) {
  require(static_cast<bool>(node.output(0)), "its first output is missing");
}

void create_simplified(Setup& node) {
  node.output_ports().insert(node.output_ports().begin() + LayerNorm::kMean, {KEEL_NO_EDGE});
  node.create<LayerNorm>(LayerNormRule{node.get_int("axis", -1), node.get_float("epsilon", 1e-5F), false});
}

bool subtracts_mean(const Node& skip) { return skip.op_type() == "SkipLayerNormalization"; }

void infer_skip(const Node& node, OutputTypes& outputs) {
  using enum FormalInput::Use;
  if (subtracts_mean(node)) {
    check_schema(node, {{"input"}, {"skip"}, {"gamma"}, {"beta", kOptional}, {"bias", kOptional}},
                 {"epsilon"});
  } else {
    check_schema(node, {{"input"}, {"skip"}, {"gamma"}, {"bias", kOptional}}, {"epsilon"});
  }
  for (const size_t index : {LayerNorm::kY, LayerNorm::kSum}) outputs.like(index, node.input(0));
  for (const size_t index : {LayerNorm::kMean, LayerNorm::kInverse}) infer_statistic(node, outputs, index);
}

void create_skip(Setup& node) {
  const bool centered = subtracts_mean(node);
  node.input_ports().clear();
  for (const Edge input : {node.input(0), node.input(2), centered ? node.input(3) : Edge(), node.input(1),
                           node.input(centered ? 4 : 3)}) {
    node.add_input(input.id());
  }
  node.create<LayerNorm>(LayerNormRule{-1, node.get_float("epsilon", 1e-12F), centered}, true);
}

const Fusion kFusion(Fusion::kNormalization, fuse_layer_norms);
const Register<LayerNorm> kLayerNormalization({"LayerNormalization", kFloats});
const Register<LayerNorm> kRmsNormalization({"RMSNormalization", kFloats});
const Registration kSimplified({"SimplifiedLayerNormalization", kFloats}, create_simplified, check_has_result,
                               infer_simplified);
const Registration kSkip({"SkipLayerNormalization", kFloats, kMicrosoft}, create_skip, check_has_result,
                         infer_skip);
const Registration kSkipSimplified({"SkipSimplifiedLayerNormalization", kFloats, kMicrosoft}, create_skip,
                                   check_has_result, infer_skip);

}  // namespace

void fuse_remaining_layer_norms(Builder& builder) {
  cover_layer_norms(builder, kFloats, [](Setup& setup, const LayerNormPattern& pattern) {
    setup.create<LayerNorm>(pattern.rule);
  });
}

}  // namespace keel::cpu
