#include "weights/filters.hpp"

namespace keel::cpu {
namespace {

ConvShape with_outputs(ConvShape shape, int64_t outputs) {
  shape.outputs = outputs;
  return shape;
}

}  // namespace

void ConvAlgorithm::pack_filters(const ConvShape& shape, const float* filters, int64_t first, int64_t count,
                                 float* packed) const {
  if (first > 0) packed += packed_floats(with_outputs(shape, first));
  pack(with_outputs(shape, count), filters, packed, sdk::Threads());
}

sdk::Packing filter_packing(const FloatReader& weights, const sdk::ConvRule& rule, const ConvShape& shape,
                            const ConvAlgorithm& algorithm, const std::vector<float>& scale,
                            const std::shared_ptr<sdk::Reserved>& memory) {
  if (shape.outputs == 0) return {};
  const int64_t depth = weights.count() / shape.outputs;
  const int64_t step = algorithm.filter_step(shape);
  const int64_t fitting = ceil_div(sdk::kPieceBytes / sizeof(float), depth + 1);
  const int64_t each = step == 0 ? shape.outputs : std::min(shape.outputs, round_up(fitting, step));
  return {.tasks = ceil_div(shape.outputs, each),
          .bytes = algorithm.packed_floats(shape) * sizeof(float),
          .scratch_bytes = each * depth * sizeof(float),
          .task =
              [=, &algorithm](int64_t task, void* scratch) {
                const int64_t first = task * each, count = std::min(each, shape.outputs - first);
                auto* filters = static_cast<float*>(scratch);
                weights.read(first * depth, count * depth, filters);
                if (!scale.empty()) rule.scale_weights(with_outputs(shape, count), &scale[first], filters);
                algorithm.pack_filters(shape, filters, first, count, memory->data<float>());
              },
          .finish = [=, &algorithm] { algorithm.finish_packing(shape, memory->data<float>()); }};
}

}  // namespace keel::cpu
