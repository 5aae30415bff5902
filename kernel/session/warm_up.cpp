#include "session/warm_up.hpp"

#include "providers/plugin.hpp"

namespace keel::host {
namespace {

// Zero is the one index that every table has, but a mask of zeros would describe an empty sequence.
ValueRef made_up(const Declaration& input, Ints dims) {
  const DType dtype = dtype_of(input.type);
  ValueRef value = make_heap_tensor(dtype, dims);
  const std::span bytes(static_cast<uint8_t*>(value->raw.data), value->tensor().bytes());
  std::ranges::fill(bytes, 0);
  const bool is_mask = ((sdk::kIntegers | sdk::DTypes{DType::kBool}) - sdk::kSubByte).contains(dtype) &&
                       lower_case(input.name).find("mask") != std::string::npos;
  for (size_t i = 0; is_mask && i < bytes.size(); i += sdk::size_of(dtype)) bytes[i] = 1;
  return value;
}

}  // namespace

std::vector<std::optional<std::vector<int64_t>>> complete_shapes(
    std::span<const Declaration> inputs, std::span<const keel_input_shape> given_shapes) {
  std::vector<std::optional<std::vector<int64_t>>> shapes;
  std::vector<std::string> names;
  for (const Declaration& input : inputs) {
    names.push_back(input.name);
    shapes.push_back(input.dims);
  }
  std::map<std::string, int64_t> sizes{{"", 1}, {"?", 1}};
  for (const keel_input_shape& shape : given_shapes) {
    const size_t index = std::ranges::find(names, given(shape.name, "a name")) - names.begin();
    if (index == names.size()) fail("the model has no input '", shape.name, "'", suggest(shape.name, names));
    const Declaration& input = inputs[index];
    const Ints dims = dims_from(shape.dims, shape.rank);
    checked_bytes(DType::kUint8, dims);
    check_declared(input, sdk::describe(dtype_of(input.type), dims));
    shapes[index].emplace(dims.begin(), dims.end());
    for (size_t axis = 0; axis < input.dim_names.size(); ++axis)
      sizes.emplace(input.dim_names[axis], dims[axis]);
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    for (size_t axis = 0; shapes[i] && axis < shapes[i]->size(); ++axis) {
      int64_t& dim = (*shapes[i])[axis];
      if (dim < 0) dim = sizes.emplace(inputs[i].dim_names[axis], 1).first->second;
    }
  }
  return shapes;
}

void warm_up(const Session& session, const Warmup& warmup) {
  const std::vector<Declaration> declared(session.ios(KEEL_INPUT).begin(), session.ios(KEEL_INPUT).end());
  std::vector<keel_input_shape> given_shapes;
  given_shapes.reserve(warmup.shapes.size());
  for (const auto& [name, dims] : warmup.shapes)
    given_shapes.push_back({name.c_str(), dims.data(), static_cast<int32_t>(dims.size())});
  const auto shapes = complete_shapes(declared, given_shapes);

  std::vector<ValueRef> owned;
  std::vector<keel_value*> inputs(session.input_count());
  for (size_t i = 0; i < declared.size(); ++i) {
    const Declaration& input = declared[i];
    if (input.type->kind == KEEL_OPTIONAL) continue;
    require(input.type->kind == KEEL_TENSOR, "input '", input.name, "' is ", input.description(),
            ", which cannot be made up");
    require(shapes[i].has_value(), "the model does not say what rank input '", input.name,
            "' has; give its shape");
    inputs[i] = owned.emplace_back(made_up(input, *shapes[i])).get();
  }
  std::vector<Request> requests(session.ios(KEEL_OUTPUT).size());
  for (size_t i = 0; i < requests.size(); ++i)
    requests[i] = {i, session.output(i).name.c_str(), nullptr, kHost};
  with_context(*session.runtime(), nullptr,
               [&](Context& context) { session.run(context, inputs, requests); });
}

}  // namespace keel::host
