#include "quantization/integer_conv.hpp"

#include <keel/sdk/layout/channels_last.hpp>

#include "conv/any_rank.hpp"

namespace keel::cpu {
namespace {

// One number, or one for each output channel.
template <class T>
Each<T> per_channel(Tensor tensor, Each<T> absent = {}) {
  return tensor ? Each<T>{tensor.data<T>(), tensor.count() == 1 ? 0 : 1} : absent;
}

void check_per_channel(Tensor tensor, int64_t channels) {
  if (!tensor || tensor.count() == 1) return;
  require(same(tensor.dims(), Dims{channels}), "a scale, zero point or bias has shape ", tensor.dims(),
          ", but there are ", channels, " output channels");
}

// Moves from the first group's product to another's.
IntegerGemm group_of(IntegerGemm product, const IntegerFilters& filters, int64_t group) {
  const int64_t column = group * filters.outputs;
  product.a += group * filters.inputs;
  product.b.data += group * product.b.bytes();
  product.b_zero = product.b_zero.from(column);
  IntegerOutput& output = product.output;
  output.data = static_cast<char*>(output.data) + bytes_of(output.dtype, column);
  output.addend = output.addend.from(column);
  output.column_scale = output.column_scale.from(column);
  output.bias = output.bias.from(column);
  if (output.residual) output.residual += column;
  return product;
}

}  // namespace

IntegerConv::IntegerConv(Setup& node, Edge w, Edge w_zero, const Activation& activation, WeightChain& chain)
    : rule_(node),
      groups_(node.get_int("group", 1)),
      is_dilated_(!node.get_ints("dilations").empty() && node.get_ints("dilations").back() != 1),
      activation_(activation) {
  require(groups_ >= 1, "group is ", groups_, ", but must be positive");
  if (!w.is_constant() || (w_zero && !w_zero.is_constant())) return;
  const WeightReader weights(node.builder(), w);
  const keel_tensor outline = describe(w.dtype(), weights.dims(), nullptr);
  const Value zeros = w_zero ? node.constant(w_zero) : Value();
  const IntegerFilters filters = filters_of(&outline, zeros.tensor());
  if (product(weights.dims()) == 0) return;
  packed_ = std::make_shared<Reserved>(node.host(), filters.packed_bytes());
  if (filters.is_depthwise()) {
    filters.pack(node.constant(w).tensor().data<uint8_t>(), per_channel<uint8_t>(zeros.tensor()), nullptr,
                 packed_->data<int8_t>(), Threads());
  } else {
    weights.schedule(filters.packing(weights, packed_));
  }
  if (IntegerWinograd::suits(node, weights.dims())) {
    winograd_.emplace(node, weights, per_channel<uint8_t>(zeros.tensor()));
  }
  next_ = chain.append(filters.packed_form(packed_->data<int8_t>()));
  node.shape_only(kW);
}

IntegerFilters IntegerConv::filters_of(Tensor w, Tensor w_zero) const {
  require(w.rank() >= 3, "the weights are ", w.dims(), ", but must have at least three axes");
  require(w.dim(0) % groups_ == 0, "the weights are ", w.dims(), ", which ", groups_, " groups cannot share");
  check_per_channel(w_zero, w.dim(0));
  return {.groups = groups_,
          .inputs = w.dim(1),
          .outputs = w.dim(0) / groups_,
          .taps = checked_product(w.dims().subspan(2)),
          .run_taps = groups_ > 1 || is_dilated_ ? 1 : std::max<int64_t>(w.dim(-1), 1),
          .is_signed = w.dtype() == DType::kInt8};
}

IntegerConv::Plan IntegerConv::prepare(Shapes& shapes) const {
  const Tensor x = shapes.input(kX);
  const Tensor w = shapes.input(kW);
  const IntegerFilters filters = filters_of(w, shapes.input(kWZero));
  require(x.rank() == w.rank() && x.dim(-1) == checked_product(Dims{groups_, filters.inputs}),
          "the input has ", x.rank(), " axes and ", x.dim(-1), " channels, which does not suit the weights ",
          w.dims(), " in ", groups_, " groups");
  for (const Port port :
       {kXScale, kXZero, kYScale, kYZero, kResidualScale, kResidualZero, kSumScale, kSumZero}) {
    require(!shapes.input(port) || shapes.input(port).count() == 1,
            "the scales and zero points of the input and the output must be one number each");
  }
  for (const Port port : {kWScale, kAddend, kBias}) check_per_channel(shapes.input(port), w.dim(0));
  const AnyWindow window = AnyWindow::slide(shapes, rule_, spatial_dims(x), w.dims().subspan(2));
  const Dims planar = window.output_dims(x.dim(0), w.dim(0));
  const Dims dims = channels_last_dims(x.dim(0), Ints(planar).subspan(2), w.dim(0));
  shapes.output(0).set(dims);
  Plan plan{filters};
  if (product(dims) == 0) return plan;
  if (const Tensor residual = shapes.input(kResidual)) {
    require(same(residual.dims(), dims), "the tensor that is added to the result has another shape");
    shapes.output(0).may_overwrite(kResidual);
  }

  if (winograd_) plan.winograd = winograd_->prepare(shapes, x, window.axes());
  if (plan.winograd) return plan;
  // The multiplier reads whole quads, or for depthwise filters whole strips.
  const bool reads_beyond = filters.is_depthwise() || filters.run_length() % kQuad != 0;
  plan.image = PaddedImage(shapes, x, window.axes(), reads_beyond);
  const std::span runs = shapes.allocate<int64_t>(filters.runs());
  for (int64_t run = 0; run < filters.runs(); ++run)
    runs[run] = plan.image.tap_offset(run * filters.run_taps);
  plan.runs = runs;
  const PackedBytes form = filters.packed_form();
  plan.is_parallel = product(dims) >= IntegerBlocks::kParallelWork / (form.depth + 1);
  plan.blocks =
      IntegerBlocks(product(dims) / w.dim(0), form.columns, plan.is_parallel ? shapes.thread_count() : 1);
  if (!packed_) {
    plan.packed = shapes.add_workspace(filters.packed_bytes());
    plan.scratch = shapes.add_workspace(shapes.thread_count() * filters.scratch_bytes());
  }
  return plan;
}

IntegerGemm IntegerConv::describe_product(const Plan& plan, const Frame& frame) const {
  const Tensor y = frame.output(0);
  const IntegerFilters& filters = plan.filters;
  const auto scale = [&](Port port) { return per_channel(frame.input(port), Each<float>::ones()); };
  const auto zero = [&](Port port) { return per_channel<uint8_t>(frame.input(port)); };
  return {.runs = plan.runs,
          .run_length = filters.run_length(),
          .is_depthwise = filters.is_depthwise(),
          .a_was_signed = frame.input(kX).dtype() == DType::kInt8,
          .a_zero = zero(kXZero),
          .b = filters.packed_form(packed_ ? packed_->data<int8_t>() : frame.workspace<int8_t>(plan.packed)),
          .b_zero = filters.is_depthwise() ? Each<uint8_t>() : zero(kWZero),
          .output = {.dtype = y.dtype(),
                     .data = y.data(),
                     .stride = y.dim(-1),
                     .addend = per_channel<int32_t>(frame.input(kAddend)),
                     .row_scale = scale(kXScale),
                     .column_scale = scale(kWScale),
                     .bias = per_channel<float>(frame.input(kBias)),
                     .activation = activation_,
                     .coding = {scale(kYScale)[0], zero(kYZero)[0]},
                     .residual = frame.input(kResidual).data<uint8_t>(),
                     .residual_coding = {scale(kResidualScale)[0], zero(kResidualZero)[0]},
                     .sum_coding = {scale(kSumScale)[0], zero(kSumZero)[0]}}};
}

void IntegerConv::run(const Plan& plan, Frame& frame) const {
  if (!packed_) {
    plan.filters.pack(frame.input(kW).data<uint8_t>(), per_channel<uint8_t>(frame.input(kWZero)),
                      frame.workspace<uint8_t>(plan.scratch), frame.workspace<int8_t>(plan.packed),
                      frame.threads());
  }
  IntegerGemm first = describe_product(plan, frame);
  if (plan.winograd)
    return winograd_->run(*plan.winograd, frame.input(kX), first.a_zero[0], first.output, frame);
  first.a = plan.image.stage(frame.input(kX), first.a_zero[0], frame);
  const int64_t products = plan.filters.products();
  const Threads threads = plan.is_parallel ? frame.threads() : Threads();
  threads.parallel_for(plan.blocks.count() * products, [&](int64_t task, int) {
    const IntegerGemm product = group_of(first, plan.filters, task % products);
    IntegerBlock block = plan.blocks.at(task / products, product.b, next_.get());
    int64_t offsets[IntegerBlock::kMostRows];
    plan.image.window_offsets(block.row, std::span(offsets, block.rows));
    block.row_offsets = offsets;
    multiply_block(product, block);
  });
}

}  // namespace keel::cpu
