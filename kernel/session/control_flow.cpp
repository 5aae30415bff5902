// If, Loop and Scan. They read only conditions and trip counts, and hand every other value on by
// reference, in whatever space it is.
#include "providers/runtime.hpp"
#include "session/activation.hpp"

namespace keel::host {
namespace {

int64_t read_scalar(Context& context, keel_value& value, const char* what) {
  if (!value.is_tensor() || value.tensor().count() != 1) {
    fail(what, " must have one element, but is ", name_of(value.raw));
  }
  return context.resident(value, kHost).tensor().int_at(0);
}

template <class T>
ValueRef make_number(Context& context, T number, Ints dims) {
  ValueRef value = context.make_tensor(kHost, sdk::kDTypeOf<T>, dims);
  *value->tensor().data<T>() = number;
  return value;
}

// A tensor seen as `rows` x the axis x `row_bytes`. Rows of no bytes do not count: there may be billions.
struct Rows {
  Rows(DType dtype, Ints dims, size_t axis)
      : rows(sdk::product(dims.first(axis))),
        length(dims[axis]),
        row_bytes(sdk::bytes_of(dtype, sdk::product(dims.subspan(axis + 1)))) {
    require(sdk::product(dims.subspan(axis + 1)) * sdk::bits_of(dtype) % 8 == 0, dtype,
            " can be sliced or stacked only in whole bytes");
    if (row_bytes == 0) rows = 0;
  }
  size_t offset(int64_t row, int64_t index) const { return (row * length + index) * row_bytes; }

  int64_t rows, length;
  size_t row_bytes;
};

ValueRef slice(Context& context, keel_value& value, size_t axis, int64_t index) {
  keel_value& whole = context.dense(value);
  const sdk::Tensor tensor = whole.tensor();
  const Rows layout(tensor.dtype(), tensor.dims(), axis);
  Dims dims(tensor.dims());
  dims.erase(axis);
  if (layout.rows == 1) return context.make_view({whole, layout.offset(0, index)}, tensor.dtype(), dims);
  ValueRef part = context.make_tensor(whole.space(), tensor.dtype(), dims);
  for (int64_t row = 0; row < layout.rows; ++row) {
    context.copy({*part, row * layout.row_bytes}, {whole, layout.offset(row, index)}, layout.row_bytes);
  }
  part->seal();
  return part;
}

// A view, or one value many times over, takes nothing from an allocator. So that memory_limit bounds the list
// all the same, each item counts as the smallest block.
void collect(Context& context, std::vector<ValueRef>& items, ValueRef item) {
  const int64_t limit = context.runtime().cpu().allocator().limit();
  if (limit >= 0 && std::ssize(items) > limit / KEEL_ALIGNMENT) {
    raise(KEEL_OUT_OF_MEMORY,
          {"it collects more than ", items.size(), " values, but cpu's memory_limit is ", limit});
  }
  items.push_back(std::move(item));
}

// Joins the items along a new axis, in the last one's space, and empties the list.
ValueRef stack(Context& context, std::vector<ValueRef>& items, int64_t new_axis, DType dtype, Dims dims) {
  if (!items.empty()) dims = items[0]->tensor().dims();
  for (const ValueRef& item : items) {
    if (sdk::same(item->tensor().dims(), dims)) continue;
    fail("an output that is collected changed from ", name_of(items[0]->raw), " to ", name_of(item->raw));
  }
  const int axis = sdk::normalize_axis(new_axis, std::ssize(dims) + 1);
  dims.insert(axis, std::ssize(items));
  checked_bytes(dtype, dims);
  const Rows layout(dtype, dims, axis);
  ValueRef whole = context.make_tensor(items.empty() ? kHost : items.back()->space(), dtype, dims);
  for (int64_t index = 0; index < layout.length; ++index) {
    keel_value& item = context.dense(*items[index]);
    for (int64_t row = 0; row < layout.rows; ++row) {
      context.copy({*whole, layout.offset(row, index)}, {item, row * layout.row_bytes}, layout.row_bytes);
    }
  }
  whole->seal();
  items.clear();
  return whole;
}

int64_t entry(Ints list, size_t index) { return index < list.size() ? list[index] : 0; }

}  // namespace

Activation& Activation::enter(const Control& control, Part& part, size_t index) {
  const Control::Body& body = control.bodies[index];
  if (body.failure) std::rethrow_exception(body.failure);
  Activation& inner = part.bodies[index];
  size_t input = body.program->input_count - body.captures.size();
  for (const Register capture : body.captures) inner.input(input++) = registers_[capture];
  return inner;
}

void Activation::set_outputs(const Control& control, std::span<ValueRef> values) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (i < control.outputs.size() && control.outputs[i] != kNoRegister)
      registers_[control.outputs[i]] = std::move(values[i]);
    values[i].reset();
  }
}

void Activation::run_if(Context& context, const Control& control, Part& part) {
  Activation& branch = enter(
      control, part, read_scalar(context, *registers_[control.inputs[0]], "the condition") != 0 ? 0 : 1);
  branch.run(context);
  for (size_t i = 0; i < control.outputs.size(); ++i) {
    if (control.outputs[i] != kNoRegister) registers_[control.outputs[i]] = branch.output(i);
  }
  branch.release();
}

// The body's condition ends the loop even if the node has none of its own, as in other runtimes.
void Activation::run_loop(Context& context, const Control& control, Part& part) {
  const auto limit = [&](size_t input, int64_t fallback, const char* what) {
    return control.inputs[input] == kNoRegister
               ? fallback
               : read_scalar(context, *registers_[control.inputs[input]], what);
  };
  const int64_t trips = limit(0, INT64_MAX, "the trip count");
  bool going = limit(1, 1, "the condition") != 0 && trips > 0;
  const Control::Body& body = control.bodies[0];
  const size_t carried = control.inputs.size() - 2;
  std::vector<ValueRef>& values = part.carried;
  values.resize(std::max(carried, control.outputs.size()));
  part.collected.resize(values.size() - carried);
  for (size_t i = 0; i < carried; ++i) values[i] = registers_[control.inputs[2 + i]];

  Activation& inner = going ? enter(control, part, 0) : part.bodies[0];
  if (going) inner.input(1) = make_number(context, true, control.condition_dims);
  for (int64_t trip = 0; going; ++trip) {
    context.check_cancelled();
    ValueRef& counter = inner.input(0);
    if (counter && is_unique(*counter) && !counter->replica) {
      *counter->tensor().data<int64_t>() = trip;
    } else {
      counter = make_number(context, trip, control.counter_dims);
    }
    for (size_t i = 0; i < carried; ++i) inner.input(2 + i) = std::move(values[i]);
    inner.run(context);
    for (size_t i = 0; i < carried; ++i) values[i] = inner.output(1 + i);
    for (size_t i = carried; i < values.size(); ++i)
      collect(context, part.collected[i - carried], inner.output(1 + i));
    keel_value& condition = *inner.output(0);
    going = trip + 1 < trips && (&condition == inner.input(1).get() ||
                                 read_scalar(context, condition, "the body's condition") != 0);
  }
  inner.release();
  for (size_t i = carried; i < values.size(); ++i) {
    values[i] = stack(context, part.collected[i - carried], 0, body.dtypes[1 + i], body.empty_shapes[1 + i]);
  }
  set_outputs(control, values);
}

// `values` goes in as the states and the scanned inputs, and comes out as the states and the stacked outputs.
void Activation::scan(Context& context, const Control& control, Part& part, std::vector<ValueRef>& values,
                      std::optional<int64_t> steps) {
  const sdk::Attributes attributes(control.attributes.attributes());
  const Control::Body& body = control.bodies[0];
  const size_t inputs = values.size();
  const size_t states = inputs - attributes.get_int("num_scan_inputs");
  const Ints backward = attributes.get_ints(control.opset < 9 ? "directions" : "scan_input_directions");
  const Ints axes = attributes.get_ints("scan_input_axes");
  const auto axis_of = [&](size_t i) {
    return sdk::normalize_axis(entry(axes, i - states), values[i]->raw.rank);
  };
  const int64_t length = values[states]->dims[axis_of(states)];
  for (size_t i = states; i < inputs; ++i) {
    require(values[i]->dims[axis_of(i)] == length, "the scanned inputs differ in length: ", length, " and ",
            values[i]->dims[axis_of(i)]);
  }
  part.collected.resize(body.dtypes.size() - states);

  const int64_t count = steps.value_or(length);
  require(count <= length && (count > 0 || length == 0), "a sequence length is ", count,
          ", but must be from 1 to ", length);

  Activation& inner = length > 0 ? enter(control, part, 0) : part.bodies[0];
  for (int64_t step = 0; step < count; ++step) {
    context.check_cancelled();
    for (size_t i = 0; i < states; ++i) inner.input(i) = std::move(values[i]);
    for (size_t i = states; i < inputs; ++i) {
      inner.input(i) =
          slice(context, *values[i], axis_of(i), entry(backward, i - states) != 0 ? count - 1 - step : step);
    }
    inner.run(context);
    for (size_t i = 0; i < states; ++i) values[i] = inner.output(i);
    for (size_t i = 0; i < part.collected.size(); ++i)
      collect(context, part.collected[i], inner.output(states + i));
  }
  inner.release();
  values.resize(body.dtypes.size());
  for (size_t i = 0; i < part.collected.size(); ++i) {
    if (count < length) {
      const sdk::Tensor item = part.collected[i][0]->tensor();
      const ValueRef zeros = context.make_tensor(kHost, item.dtype(), item.dims());
      std::memset(zeros->raw.data, 0, item.bytes());
      for (int64_t step = count; step < length; ++step) {
        context.check_cancelled();
        collect(context, part.collected[i], zeros);
      }
    }
    if (entry(attributes.get_ints("scan_output_directions"), i) != 0) std::ranges::reverse(part.collected[i]);
    values[states + i] = stack(context, part.collected[i], entry(attributes.get_ints("scan_output_axes"), i),
                               body.dtypes[states + i], body.empty_shapes[states + i]);
  }
}

void Activation::run_scan(Context& context, const Control& control, Part& part) {
  std::vector<ValueRef>& values = part.carried;
  values.clear();
  if (control.opset >= 9) {
    for (const Register input : control.inputs) values.push_back(registers_[input]);
    scan(context, control, part, values);
    return set_outputs(control, values);
  }
  // Opset 8 scans each entry of a batch by itself, and pads the outputs of short ones with zeros.
  const Control::Body& body = control.bodies[0];
  const auto inputs = std::span(control.inputs).subspan(1);
  const int64_t batch = registers_[inputs[0]]->tensor().dim(0);
  const sdk::Tensor lengths = control.inputs[0] == kNoRegister
                                  ? nullptr
                                  : context.resident(*registers_[control.inputs[0]], kHost).tensor();
  require(!lengths || lengths.count() == batch, "it needs a sequence length for each entry of the batch");
  std::vector<std::vector<ValueRef>> results(body.dtypes.size());
  for (int64_t index = 0; index < batch; ++index) {
    context.check_cancelled();
    values.clear();
    for (const Register input : inputs) {
      require(registers_[input]->tensor().dim(0) == batch, "the inputs differ in batch size");
      values.push_back(slice(context, *registers_[input], 0, index));
    }
    scan(context, control, part, values, lengths ? std::optional(lengths.int_at(index)) : std::nullopt);
    for (size_t i = 0; i < results.size(); ++i) collect(context, results[i], std::move(values[i]));
  }
  values.resize(results.size());
  for (size_t i = 0; i < results.size(); ++i)
    values[i] = stack(context, results[i], 0, body.dtypes[i], body.empty_shapes[i]);
  set_outputs(control, values);
}

}  // namespace keel::host
