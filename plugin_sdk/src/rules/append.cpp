#include <keel/sdk/rules/append.hpp>
#include <keel/sdk/rules/parts.hpp>

namespace keel::sdk {

void accept_strides(Setup& node, size_t input) {
  if (input < node.input_ports().size()) node.input_ports()[input].flags |= KEEL_PORT_STRIDED;
}

void state_extension(Shapes& shapes, size_t output, size_t input, int axis) {
  if (output >= shapes.output_count() || !shapes.input(input)) return;
  shapes.raw()->outputs[output].extends = static_cast<int32_t>(input);
  shapes.raw()->outputs[output].extend_axis = axis;
}

Dims strides_of(Tensor tensor) {
  const int64_t* strides = tensor.raw()->strides;
  return strides ? Dims(Ints(strides, tensor.rank())) : strides_of(tensor.dims());
}

void adapt_strides(Tensor tensor, Dims& strides) {
  const int64_t* actual = tensor ? tensor.raw()->strides : nullptr;
  int64_t pitch = 1;
  for (int axis = actual ? tensor.rank() - 1 : -1; axis >= 0; pitch *= tensor.dims()[axis--]) {
    if (actual[axis] == pitch) continue;
    for (int64_t& stride : strides) stride = stride < pitch ? stride : stride / pitch * actual[axis];
    return;
  }
}

bool AppendRule::fits(const Node& node) {
  if (!node.is("Concat") || node.input_count() != 2 || !node.input(0) || !node.output(0)) return false;
  const Edge past = node.input(0);
  return !past.producer() && !past.is_constant() && node.output(0).is_graph_output() &&
         past.dtype() != DType::kString && size_of(past.dtype()) > 0;
}

AppendRule::AppendRule(Setup& node) : axis_(node.get_int("axis", 1)) { accept_strides(node, 0); }

AppendRule::Plan AppendRule::prepare(Shapes& shapes) const {
  const int axis = normalize_axis(axis_, shapes.input(0).rank());
  shapes.output(0).set(joined_dims({shapes.raw()->inputs, shapes.input_count()}, axis));
  state_extension(shapes, 0, 0, axis);
  return {axis};
}

std::array<RowCopy, 2> AppendRule::Plan::copies(const Frame& frame) const {
  const Tensor past = frame.input(0), fresh = frame.input(1), whole = frame.output(0);
  const auto size = static_cast<int64_t>(size_of(whole.dtype()));
  const auto bytes = [&](Tensor tensor) { return product(tensor.dims().subspan(axis)) * size; };
  const auto pitch = [&](Tensor tensor) {
    return tensor.raw()->strides && axis > 0 ? tensor.raw()->strides[axis - 1] * size : bytes(tensor);
  };
  const int64_t rows = product(whole.dims().first(axis));
  const auto copy = [&](Tensor part, int64_t offset) {
    return RowCopy{part.data<std::byte>(),
                   whole.data<std::byte>() + offset,
                   rows,
                   bytes(part),
                   pitch(part),
                   pitch(whole)};
  };
  return {past.data() == whole.data() ? RowCopy() : copy(past, 0), copy(fresh, bytes(past))};
}

}  // namespace keel::sdk
