// One task of attention. It takes the keys in blocks, and keeps for each query the largest score so far and
// the sum of the weights under that maximum; the output holds the weighted values until they are divided by
// it.
#include "attention/attend.hpp"

#include <algorithm>
#include <cmath>

#include "broadcast.hpp"
#include "gemm/gemm.hpp"
#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/attend.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "attention/hidden_keys-inl.hpp"
#include "attention/scores-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

// Up to this many queries, packing K costs more than it saves; likewise for an operand that is row-major.
constexpr int64_t kDotQueries = 8;
constexpr int64_t kInPlaceQueries = 3 * kTileRows;

class Attender {
 public:
  explicit Attender(const AttentionTask& task)
      : task_(task),
        shape_(task.plan.shape),
        q_(matrix(task.data.q, shape_.q, task.first_query, task.queries, shape_.depth)),
        k_(matrix(task.data.k, task.k_strides, 0, shape_.depth, shape_.keys)),
        v_(matrix(task.data.v, task.v_strides, 0, shape_.keys, shape_.width)),
        output_(task.data.output + offset(shape_.output, task.first_query, 0)),
        output_stride_(shape_.output[shape_.batch.size()]),
        uses_dots_(task.queries <= kDotQueries && k_.row_stride == 1),
        key_count_(std::min(shape_.keys, of_sequence(task.data.key_counts, shape_.keys))),
        past_(of_sequence(task.data.pasts, shape_.past)) {}

  void run() {
    const int64_t start = first_key(0), keys = visible_keys(task_.queries - 1);
    const int64_t step = round_up(ceil_div(task_.queries, ceil_div(task_.queries, kScoreRows)), kTileRows);
    int64_t tile_keys[kTaskQueries / kScoreRows];
    const int64_t needed = find_needed_keys(step, tile_keys);
    for (int64_t key = start; key < needed; key += task_.plan.block_keys) {
      const int64_t end = std::min(needed, key + task_.plan.block_keys);
      load_block(key, end - key);
      for (int64_t row = 0; row < task_.queries; row += step) {
        const int64_t rows = std::min(step, task_.queries - row);
        const Scores scores{task_.scratch + task_.plan.scores_offset, task_.plan.score_stride, rows,
                            std::min(end, tile_keys[row / step]) - key};
        if (scores.keys <= 0) continue;
        compute_scores(scores, row, key);
        turn_into_weights(scores, row, key == start);
        add_values(scores, row, key == start);
      }
    }
    for (int64_t row = 0; row < task_.queries; ++row) finish(row, keys);
  }

 private:
  int64_t offset(const Dims& strides, int64_t row, int64_t column) const {
    return offset_at(task_.matrix, shape_.batch, strides) + row * strides[shape_.batch.size()] +
           column * strides.back();
  }

  StridedMatrix matrix(const float* data, const Dims& strides, int64_t first_row, int64_t rows,
                       int64_t columns) const {
    return {data + offset(strides, first_row, 0), rows, columns, strides[shape_.batch.size()],
            strides.back()};
  }

  // This task's entry in an optional list over the first batch dimension.
  int64_t of_sequence(const int64_t* list, int64_t fallback) const {
    return list ? list[task_.matrix / product(Ints(shape_.batch).subspan(1))] : fallback;
  }

  // A row sees the keys from first_key up to visible_keys.
  int64_t visible_keys(int64_t row) const {
    return shape_.causal ? std::min(key_count_, past_ + task_.first_query + row + 1) : key_count_;
  }
  int64_t first_key(int64_t row) const {
    return shape_.window > 0 ? std::max<int64_t>(visible_keys(row) - shape_.window, 0) : 0;
  }

  // For each tile of `step` rows, where the keys end that any of them needs. Returns the largest.
  int64_t find_needed_keys(int64_t step, int64_t* ends) const {
    const ScoreStep* mask = shape_.steps.size() == 1 ? shape_.steps.data() : nullptr;
    // For a few queries, checking K and V costs as much as using them.
    const bool searches = mask && task_.queries > kDotQueries && shape_.window <= 0 &&
                          mask->strides.back() == 1 &&
                          (mask->kind == ScoreStep::kAdd || mask->kind == ScoreStep::kFillIfTrue ||
                           mask->kind == ScoreStep::kFillIfFalse);
    const int64_t row_stride = searches ? mask->strides[shape_.batch.size()] : 0;
    HiddenKeys hidden(q_, k_, v_, shape_.scale);
    int64_t most = 0;
    for (int64_t first = 0; first < task_.queries; first += step, ++ends) {
      const int64_t last = std::min(first + step, task_.queries) - 1, visible = visible_keys(last);
      *ends = searches ? 0 : visible;
      for (int64_t row = last; *ends < visible && row >= (row_stride != 0 ? first : last); --row)
        *ends = std::max(*ends, hidden.keys_left(*mask, operand(*mask, row, 0), visible));
      most = std::max(most, *ends);
    }
    return most;
  }

  PackedMatrix load_matrix(const StridedMatrix& b, float* memory) const {
    const bool stays = usable_in_place(b) && (task_.queries <= kInPlaceQueries || b.row_stride == b.columns);
    return stays ? in_place(b) : pack(b, memory);
  }

  void load_block(int64_t first, int64_t keys) {
    k_block_ = {k_.data + first * k_.column_stride, k_.rows, keys, k_.row_stride, k_.column_stride};
    if (!uses_dots_) packed_k_ = load_matrix(k_block_, task_.scratch);
    v_block_ = {v_.data + first * v_.row_stride, keys, v_.columns, v_.row_stride, v_.column_stride};
    packed_v_ = load_matrix(v_block_, task_.scratch + task_.plan.v_offset);
  }

  const void* operand(const ScoreStep& step, int64_t row, int64_t key) const {
    if (step.kind == ScoreStep::kSoftcap) return nullptr;
    const int64_t at = offset(step.strides, task_.first_query + row, key);
    if (step.port == kComputedOperand) return task_.data.computed + at;
    const Tensor tensor = task_.frame.input(step.port);
    return tensor.data<char>() + at * size_of(tensor.dtype());
  }

  void compute_scores(const Scores& scores, int64_t row, int64_t key) const {
    const float* q = q_.data + row * q_.row_stride;
    std::span<const ScoreStep> steps = shape_.steps;
    if (uses_dots_) {
      dot_products(q, q_.row_stride, k_block_, v_block_, shape_.scale, scores);
    } else {
      Gemm product{
          scores.rows, q, q_.row_stride, packed_k_, scores.data, scores.stride, {.alpha = shape_.scale}};
      if (!steps.empty() && steps[0].kind == ScoreStep::kAdd && steps[0].strides.back() == 1) {
        product.epilogue.residual = static_cast<const float*>(operand(steps[0], row, key));
        product.epilogue.residual_stride = steps[0].strides[shape_.batch.size()];
        steps = steps.subspan(1);
      }
      gemm_block(product, {0, scores.rows, 0, scores.keys});
    }
    for (const ScoreStep& step : steps) apply(step, operand(step, row, key), scores);
    for (int64_t i = 0; shape_.causal && i < scores.rows; ++i) {
      const int64_t visible = std::clamp<int64_t>(visible_keys(row + i) - key, 0, scores.keys);
      std::fill(scores.row(i) + visible, scores.row(i) + scores.keys, kMinusInfinity);
      std::fill_n(scores.row(i), std::clamp<int64_t>(first_key(row + i) - key, 0, scores.keys),
                  kMinusInfinity);
    }
  }

  // Maxima run one row ahead, so that no exponential waits for one, and the row is still in the nearest
  // cache.
  HWY_FLATTEN void turn_into_weights(const Scores scores, int64_t row, bool first) {
    float next = row_maximum(scores.row(0), scores.keys);
    for (int64_t i = 0; i < scores.rows; ++i, ++row) {
      const float largest = next;
      if (i + 1 < scores.rows) next = row_maximum(scores.row(i + 1), scores.keys);
      float earlier = first ? 0 : sums_[row];
      if (!first && largest > maxima_[row]) {
        const Floats shrink = exp_nonpositive(splat(maxima_[row] - largest));
        earlier *= hn::GetLane(shrink);
        scale_output(row, shrink);
      }
      const float maximum = maxima_[row] = first ? largest : std::max(maxima_[row], largest);
      // Keys that are all masked weigh nothing, since a later block may hold one that is not.
      sums_[row] = earlier + exponentiate(scores.row(i), scores.row(i), scores.keys,
                                          maximum == kMinusInfinity ? 0 : maximum);
    }
  }

  // One panel at a time, because a causal tile uses only the first rows of each.
  void add_values(const Scores& weights, int64_t row, bool first) const {
    const int64_t panel = packed_v_.row_stride != 0 ? shape_.width : panel_width();
    for (int64_t column = 0; column < shape_.width; column += panel) {
      const PackedMatrix values{packed_v_.data + column * packed_v_.rows, weights.keys,
                                std::min(panel, shape_.width - column), packed_v_.row_stride};
      float* output = output_ + row * output_stride_ + column;
      const Epilogue epilogue{.residual = first ? nullptr : output, .residual_stride = output_stride_};
      gemm_block({weights.rows, weights.data, weights.stride, values, output, output_stride_, epilogue},
                 {0, weights.rows, 0, values.columns});
    }
  }

  void scale_output(int64_t row, Floats factor) const {
    float* output = output_ + row * output_stride_;
    map_row(output, output, shape_.width, [=](Floats x) HWY_ATTR { return hn::Mul(x, factor); });
  }

  void finish(int64_t row, int64_t keys) const {
    if (keys > 0 && sums_[row] > 0) return scale_output(row, splat(1 / sums_[row]));
    float* output = output_ + row * output_stride_;
    const bool weighs_zero = shape_.zeroes_nan || shape_.keys == 0;
    // Weights of zero still pass on an infinity or a NaN among the values. A sum of zero has done just that.
    if (weighs_zero && keys > 0 && sums_[row] == 0) return;
    std::fill_n(output, shape_.width, weighs_zero ? 0 : NAN);
    for (int64_t key = 0; weighs_zero && key < keys; ++key) {
      for (int64_t i = 0; i < shape_.width; ++i)
        output[i] += 0 * v_.data[key * v_.row_stride + i * v_.column_stride];
    }
  }

  const AttentionTask& task_;
  const AttentionShape& shape_;
  const StridedMatrix q_, k_, v_;
  float* const output_;
  const int64_t output_stride_;
  const bool uses_dots_;
  const int64_t key_count_, past_;

  StridedMatrix k_block_, v_block_;
  PackedMatrix packed_k_, packed_v_;
  float maxima_[kTaskQueries];
  float sums_[kTaskQueries];
};

}  // namespace

void run_task(const AttentionTask& task) { Attender(task).run(); }

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(run_task);

void attend(const AttentionTask& task) { HWY_DYNAMIC_DISPATCH(run_task)(task); }

}  // namespace keel::cpu
#endif
