#include "operators/library_product.hpp"

#include <keel/sdk/rules/views.hpp>

namespace keel::cuda {
namespace {

using enum ProductPattern::Port;
// What NVIDIA recommends for Hopper.
constexpr size_t kMostWorkspace = size_t{32} << 20;

bool is_single(const LibraryProduct::Calls& calls) { return calls.count * calls.matmul.batch == 1; }

}  // namespace

LibraryProduct::Calls::Calls(const Matmul& matrices, Ints batch, Ints a_batch, Ints b_batch)
    : matmul(matrices) {
  outer = merge_axes(batch, {{broadcast_strides(a_batch, batch), &a_strides},
                             {broadcast_strides(b_batch, batch), &b_strides}});
  if (outer.rank == 0) return;
  const int last = outer.rank - 1;
  const int64_t length = outer.dims[last].value;
  int64_t taken = length;
  if (b_strides.along[last] == 0) {
    matmul.rows *= taken;
  } else {
    // The most blocks that a grid has along its third axis.
    taken = std::min<int64_t>(length, 65535);
    while (length % taken != 0) --taken;
    matmul.batch = taken;
    matmul.a_step = a_strides.along[last] * matrices.rows * matrices.depth;
    matmul.b_step = b_strides.along[last] * matrices.depth * matrices.columns;
  }
  outer.dims[last] = Divisor::of(length / taken);
  a_strides.along[last] *= taken;
  b_strides.along[last] *= taken;
  count = product(batch) / taken;
}

LibraryProduct::LibraryProduct(const Node& node, const ProductPattern& pattern, size_t index,
                               std::optional<Weights> weights)
    : rule_(node),
      index_(index),
      weights_(weights),
      dtype_(node.input(0).dtype()),
      allow_zero_(pattern.reshape.get_int("allowzero", 0) != 0),
      activation_(pattern.activation),
      finisher_(dtype_, activation_) {}

LibraryProduct::Plan LibraryProduct::outline(Shapes& shapes) const {
  const Ints a = input(shapes, 0).dims();
  Dims b = weights_ ? Dims{weights_->depth, weights_->columns} : Dims(input(shapes, 1).dims());
  if (weights_ && rule_.transpose_b) std::swap(b[0], b[1]);
  const ProductShape shape = rule_.shape(a, b);
  if (const Tensor c = input(shapes, kC)) rule_.check_addend(c.dims(), shape);
  const Tensor target = input(shapes, kShape);
  const Dims reshaped = target ? sdk::reshaped(shape.output, target.ints(), allow_zero_) : shape.output;
  Dims dims = reshaped;
  for (size_t port = kFirstAddend; port < kShape && input(shapes, port); ++port)
    dims = broadcast(dims, input(shapes, port).dims());
  shapes.output(index_).set(dims);

  const Matmul matrices{.dtype = dtype_,
                        .precision = device_.precision,
                        .rows = shape.rows,
                        .depth = shape.depth,
                        .columns = shape.columns,
                        .transpose_a = rule_.transpose_a,
                        .transpose_b = weights_ || rule_.transpose_b,
                        .alpha = rule_.alpha};
  const int64_t count = checked_product(dims);
  Plan plan{shape,
            reshaped,
            count != 0 && count != checked_product(shape.output),
            {matrices, shape.batch, ProductRule::batch_of(a), ProductRule::batch_of(b)}};
  // Each matrix of a batch must be as aligned as the library is told.
  const int64_t rows = plan.calls.matmul.rows;
  const int64_t sizes = rows * shape.depth | shape.depth * shape.columns | rows * shape.columns;
  plan.alignment = count == 0 ? 0 : alignment_of(is_single(plan.calls) ? 0 : sizes * size_of(dtype_));
  return plan;
}

LibraryProduct::Addends LibraryProduct::addends(const Plan& plan, const Shapes& shapes) const {
  Addends found;
  for (size_t port = kC; port < kShape; ++port) {
    const Tensor addend = input(shapes, port);
    const float factor = port == kC ? rule_.beta : 1;
    if (!addend || factor == 0) continue;
    const Ints onto = port == kC ? plan.shape.output : plan.reshaped;
    const auto ends_in_row = [&](Ints dims) { return !dims.empty() && dims.back() == plan.shape.columns; };
    if (is_single(plan.calls) && factor == 1 && found.bias == kNoPort &&
        addend.count() == plan.shape.columns && ends_in_row(addend.dims()) && ends_in_row(onto)) {
      found.bias = port;
    } else if (found.factor == 0 && (port == kC || addend.count() == product(onto))) {
      found.factor = factor;
      found.spreads_c = addend.count() != product(onto);
      if (!found.spreads_c) found.matrix = port;
    } else {
      found.remain = true;
    }
  }
  return found;
}

// Leaves all that it can to the library. It has no algorithm if the library declines that.
LibraryProduct::Route LibraryProduct::fused_route(const Plan& plan, const Shapes& shapes) const {
  Route route{.matmul = plan.calls.matmul, .addends = addends(plan, shapes)};
  route.matmul.beta = route.addends.factor;
  route.matmul.has_bias = route.addends.bias != kNoPort;
  if (!route.addends.remain && is_single(plan.calls)) route.matmul.epilogue = epilogue();
  // The finisher always activates.
  route.finishes = route.addends.remain ||
                   (activation_.kind != Activation::kNone && route.matmul.epilogue == Matmul::kLinear);
  route.algorithm = route.matmul.choose(*device_.gpu, plan.alignment, kMostWorkspace);
  return route;
}

// Asks the library only for the product.
LibraryProduct::Route LibraryProduct::plain_route(const Plan& plan, const auto& ports, uint32_t alignment,
                                                  size_t most_workspace) const {
  Route route{plan.calls.matmul};
  route.addends.spreads_c = input(ports, kC) && rule_.beta != 0;
  route.matmul.beta = route.addends.spreads_c ? rule_.beta : 0;
  route.finishes =
      plan.shape.depth == 0 || input(ports, kFirstAddend) || activation_.kind != Activation::kNone;
  if (plan.shape.depth == 0) return route;
  route.algorithm = route.matmul.choose(*device_.gpu, alignment, most_workspace);
  if (!route.algorithm) refuse("cuBLASLt has no algorithm for this product");
  return route;
}

void LibraryProduct::choose_route(Plan& plan, Shapes& shapes) const {
  if (plan.alignment == 0) return;
  Route route;
  if (!plan.widens && plan.shape.depth > 0) route = fused_route(plan, shapes);
  if (!route.algorithm) route = plain_route(plan, shapes, plan.alignment, kMostWorkspace);
  if (plan.widens) plan.sums = shapes.add_workspace(bytes_of(dtype_, product(plan.shape.output)));
  if (route.algorithm) plan.workspace = {shapes, route.algorithm->workspace_bytes};
  plan.route = route;
}

void LibraryProduct::run(const Plan& plan, const Frame& frame) const {
  if (plan.alignment == 0) return;
  void* sums = plan.widens ? frame.workspace(plan.sums) : frame.output(index_).data();
  const Route route = plan.route.value_or(Route{});
  uint64_t bits = address_of(sums) | address_of(weights(frame)) | plan.alignment;
  for (const size_t port : {size_t{0}, route.addends.bias, route.addends.matrix})
    bits |= address_of(input(frame, port).data());
  // A view, or the caller's memory, may be less aligned than the plan assumes.
  if (plan.route && (!route.algorithm || alignment_of(bits) == plan.alignment))
    return follow(route, plan, frame, sums);
  follow(plain_route(plan, frame, alignment_of(bits), route.algorithm ? route.algorithm->workspace_bytes : 0),
         plan, frame, sums);
}

Matmul::Epilogue LibraryProduct::epilogue() const {
  if (is_relu(activation_)) return Matmul::kRelu;
  // The library does not say how closely it approximates tanh.
  const bool exact = kFloats.contains(dtype_) && device_.precision == Precision::kModel;
  return activation_.kind == Activation::kGeluTanh && !exact ? Matmul::kGeluTanh : Matmul::kLinear;
}

void LibraryProduct::follow(const Route& route, const Plan& plan, const Frame& frame, void* sums) const {
  const ProductShape& shape = plan.shape;
  const auto unit = static_cast<int64_t>(size_of(dtype_));
  if (const Tensor c = input(frame, kC); route.addends.spreads_c)
    copier_.run(frame, unit, shape.output, c.data(), broadcast_strides(c.dims(), shape.output), sums,
                strides_of(shape.output));

  const Calls& calls = plan.calls;
  for (int64_t call = 0; route.algorithm && call < calls.count; ++call) {
    const int64_t result = call * route.matmul.batch * route.matmul.rows * shape.columns * unit;
    route.matmul.run(
        *device_.gpu, *route.algorithm,
        {.a = input(frame, 0).data<char>() +
              calls.outer.offset(call, calls.a_strides) * shape.rows * shape.depth * unit,
         .b = static_cast<const char*>(weights(frame)) +
              calls.outer.offset(call, calls.b_strides) * shape.depth * shape.columns * unit,
         .c = route.addends.matrix == kNoPort ? nullptr
                                              : input(frame, route.addends.matrix).data<char>() + result,
         .bias = input(frame, route.addends.bias).data(),
         .d = static_cast<char*>(sums) + result,
         .workspace = plan.workspace.in(frame)},
        stream_of(frame));
  }
  if (!route.finishes) return;

  const auto left = [&](size_t port) {
    const Tensor addend =
        port == route.addends.bias || port == route.addends.matrix ? Tensor() : input(frame, port);
    return addend ? Finisher::Term{addend.data(), addend.dims()} : Finisher::Term{};
  };
  // A product of no depth is zero, and the library was not called.
  const Finisher::Term first =
      route.algorithm ? Finisher::Term{sums, plan.reshaped}
                      : Finisher::Term{route.addends.spreads_c ? sums : nullptr, plan.reshaped, rule_.beta};
  finisher_.run(frame, {first, left(kFirstAddend), left(kFirstAddend + 1)}, frame.output(index_));
}

}  // namespace keel::cuda
