#include "quantization/integer_product.hpp"

#include <keel/sdk/weights.hpp>

#include <algorithm>

#include "broadcast.hpp"
#include "quantization/bytes.hpp"

namespace keel::cpu {
namespace {

using Spread = IntegerProduct::Spread;

constexpr int64_t kParallelWork = IntegerBlocks::kParallelWork;

// `dims` are an input's batch dimensions, and `unit` is the size of what follows them.
Ints batch_strides(Shapes& shapes, Ints dims, Ints batch, int64_t unit) {
  if (product(dims) == 1) return {};
  const Dims strides = broadcast_strides(dims, batch);
  const std::span scaled = shapes.allocate<int64_t>(strides.size());
  std::ranges::transform(strides, scaled.begin(), [&](int64_t stride) { return stride * unit; });
  return scaled;
}

// A scale or a zero point is one number, a vector, or a batch of [rows, 1] or [1, columns] matrices.
Spread spread_of(Shapes& shapes, size_t port, const ProductShape& shape, bool over_rows) {
  const Tensor tensor = shapes.input(port);
  if (!tensor || tensor.count() == 1) return {};
  const Ints dims = tensor.dims();
  const Ints batch = ProductRule::batch_of(dims);
  const int64_t length = product(dims.subspan(batch.size()));
  const int64_t size = over_rows ? shape.rows : shape.columns;
  require((length == 1 || length == size) && (dims.size() == 1 || tensor.dim(over_rows ? -1 : -2) == 1) &&
              same(broadcast(batch, shape.batch), shape.batch),
          "a scale or zero point of shape ", dims, " is neither one number nor one for each of the ", size,
          over_rows ? " rows of A" : " columns of B");
  return {batch_strides(shapes, batch, shape.batch, length), length == 1 ? 0 : 1};
}

}  // namespace

IntegerProduct::IntegerProduct(Setup& node, const IntegerPorts& ports, Edge b, const Activation& activation,
                               WeightChain& chain)
    : rule_(node), ports_(ports), activation_(activation), b_is_signed_(b.dtype() == DType::kInt8) {
  rule_.is_gemm = rule_.is_gemm || node.op_type() == "QGemm";
  if (!b.is_constant()) return;
  const WeightReader weights(node.builder(), b);
  const Ints dims = weights.dims();
  if (dims.size() < 2 || product(dims) == 0) return;
  const size_t bytes = product(ProductRule::batch_of(dims)) * packed_form(dims).bytes();
  packed_ = std::make_shared<Reserved>(node.host(), bytes);
  // A strip takes a little of every row, so one task reads them all; idle threads help it to pack them.
  const auto task = [weights, self = *this, threads = node.threads()](int64_t, void* scratch) {
    const keel_tensor whole = describe(weights.dtype(), weights.dims(), scratch);
    weights.read(0, scratch, product(weights.dims()));
    self.pack(&whole, self.packed_->data<int8_t>(), threads);
  };
  weights.schedule({1, bytes, static_cast<size_t>(product(dims)), task});
  PackedBytes form = packed_form(dims);
  form.data = packed_->data<int8_t>();
  next_ = chain.append(form);
  node.shape_only(ports.b);
}

PackedBytes IntegerProduct::packed_form(Ints b) const {
  PackedBytes form{nullptr, b[b.size() > 1 ? b.size() - 2 : 0], b.size() > 1 ? b.back() : 1, b_is_signed_};
  if (rule_.transpose_b) std::swap(form.depth, form.columns);
  return form;
}

void IntegerProduct::pack(Tensor b, int8_t* to, const Threads& threads) const {
  const PackedBytes form = packed_form(b.dims());
  const int64_t strips = product(ProductRule::batch_of(b.dims())) * form.strips();
  threads.parallel_ranges(strips, kParallelWork / form.strip_bytes(), [&](int64_t begin, int64_t end) {
    for (int64_t strip = begin; strip < end; ++strip) {
      const uint8_t* matrix = b.data<uint8_t>() + strip / form.strips() * form.depth * form.columns;
      pack_strip({matrix, form.depth, form.columns, rule_.transpose_b ? 1 : form.columns,
                  rule_.transpose_b ? form.depth : 1, b_is_signed_},
                 strip % form.strips(), to + strip * form.strip_bytes());
    }
  });
}

IntegerProduct::Plan IntegerProduct::prepare(Shapes& shapes) const {
  const Tensor a = shapes.input(ports_.a);
  const Tensor b = shapes.input(ports_.b);
  Plan plan{rule_.shape(a.dims(), b.dims())};
  ProductShape& shape = plan.shape;
  shapes.output(0).set(shape.output);
  if (checked_product(shape.output) == 0) return plan;

  plan.a_scale = spread_of(shapes, ports_.a_scale, shape, true);
  plan.a_zero = spread_of(shapes, ports_.a_zero, shape, true);
  plan.b_scale = spread_of(shapes, ports_.b_scale, shape, false);
  plan.b_zero = spread_of(shapes, ports_.b_zero, shape, false);
  for (const size_t port : {ports_.y_scale, ports_.y_zero}) {
    require(!shapes.input(port) || shapes.input(port).count() == 1,
            "the output's scale and zero point must be one number each");
  }
  if (const Tensor bias = shapes.input(ports_.bias)) {
    require(bias.count() == shape.columns, "the bias has shape ", bias.dims(), ", but B has ", shape.columns,
            " columns");
  }
  if (const Tensor addend = shapes.input(ports_.addend)) {
    rule_.check_addend(addend.dims(), shape);
    const Dims strides = broadcast_strides(addend.dims(), shape.output);
    plan.addend_stride = strides[0];
    plan.addend_step = strides[1];
  }

  const Ints a_batch = ProductRule::batch_of(a.dims());
  const Ints b_batch = ProductRule::batch_of(b.dims());
  const int64_t packed_bytes = packed_form(b.dims()).bytes();
  plan.a_stride = round_up(shape.depth, kQuad);
  plan.a.batch_strides = batch_strides(shapes, a_batch, shape.batch, shape.rows * plan.a_stride);
  plan.b.batch_strides = batch_strides(shapes, b_batch, shape.batch, packed_bytes);
  plan.stages_a = a.dtype() == DType::kInt8 || rule_.transpose_a || plan.a_stride != shape.depth;
  if (a.dtype() == DType::kFloat32) plan.quantized = shapes.add_workspace(a.count());
  if (plan.stages_a) plan.staged = shapes.add_workspace(product(a_batch) * shape.rows * plan.a_stride);
  if (!packed_) plan.packed = shapes.add_workspace(checked_product(Dims{product(b_batch), packed_bytes}));

  // If only A varies over the batch, it is one tall matrix.
  const auto is_shared = [](const Spread& spread) { return spread.batch_strides.empty(); };
  if (std::ranges::all_of(std::array{plan.a_scale, plan.a_zero, plan.b, plan.b_scale, plan.b_zero},
                          is_shared) &&
      plan.a_scale.step == 0 && plan.a_zero.step == 0) {
    shape.rows *= product(shape.batch);
    shape.batch = {};
  }
  plan.is_parallel = product(shape.output) >= kParallelWork / (shape.depth + 1);
  const bool shares_matrices = plan.is_parallel && product(shape.batch) < shapes.thread_count();
  plan.blocks = IntegerBlocks(shape.rows, shape.columns, shares_matrices ? shapes.thread_count() : 1);
  return plan;
}

// Makes A's rows unsigned, contiguous, and a whole number of quads long.
void IntegerProduct::stage(const Plan& plan, Tensor a, const uint8_t* codes, uint8_t* to,
                           const Threads& threads) const {
  const int64_t depth = plan.shape.depth;
  if (depth == 0) return;
  const int64_t rows = a.count() / depth;

  threads.parallel_ranges(rows, kParallelWork / depth, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      uint8_t* const line = to + row * plan.a_stride;
      if (rule_.transpose_a) {
        for (int64_t i = 0; i < depth; ++i) line[i] = codes[i * rows + row];
      } else {
        std::copy_n(codes + row * depth, depth, line);
      }
      std::fill(line + depth, line + plan.a_stride, 0);
    }
    uint8_t* const first = to + begin * plan.a_stride;
    if (a.dtype() == DType::kInt8) shift_to_unsigned(first, (end - begin) * plan.a_stride, first);
  });
}

// Moves from the first product of the batch to another, and gives it its scales and zero points.
IntegerGemm IntegerProduct::matrix_of(const Plan& plan, const Frame& frame, IntegerGemm first,
                                      int64_t index) const {
  const auto offset = [&](const Spread& spread) {
    return spread.batch_strides.empty() ? 0 : offset_at(index, plan.shape.batch, spread.batch_strides);
  };
  const auto point = [&]<class T>(Each<T>& each, size_t port, const Spread& spread) {
    if (const Tensor tensor = frame.input(port)) each = {tensor.data<T>() + offset(spread), spread.step};
  };
  first.a += offset(plan.a);
  first.b.data += offset(plan.b);
  point(first.a_zero, ports_.a_zero, plan.a_zero);
  point(first.b_zero, ports_.b_zero, plan.b_zero);
  IntegerOutput& output = first.output;
  point(output.row_scale, ports_.a_scale, plan.a_scale);
  point(output.column_scale, ports_.b_scale, plan.b_scale);
  output.data =
      static_cast<char*>(output.data) + bytes_of(output.dtype, index * plan.shape.rows * output.stride);
  return first;
}

void IntegerProduct::run(const Plan& plan, Frame& frame) const {
  const ProductShape& shape = plan.shape;
  const Tensor a = frame.input(ports_.a);
  const Tensor y = frame.output(0);
  IntegerGemm first{
      .a = a.data<uint8_t>(),
      .a_stride = plan.a_stride,
      .run_length = shape.depth,
      .a_was_signed = a.dtype() == DType::kInt8,
      .b = {packed_ ? packed_->data<int8_t>() : nullptr, shape.depth, shape.columns, b_is_signed_},
      .output = {.dtype = y.dtype(),
                 .data = y.data(),
                 .stride = shape.columns,
                 .addend_stride = plan.addend_stride,
                 .alpha = rule_.alpha,
                 .activation = activation_}};
  IntegerOutput& output = first.output;
  if (const Tensor addend = frame.input(ports_.addend))
    output.addend = {addend.data<int32_t>(), plan.addend_step};
  if (const Tensor bias = frame.input(ports_.bias)) output.bias = {bias.data<float>(), 1};
  if (const Tensor scale = frame.input(ports_.y_scale)) output.coding.scale = *scale.data<float>();
  if (const Tensor zero = frame.input(ports_.y_zero)) output.coding.zero = *zero.data<uint8_t>();

  DynamicScaling dynamic;
  if (a.dtype() == DType::kFloat32) {
    auto* const codes = frame.workspace<uint8_t>(plan.quantized);
    dynamic = quantize_dynamically(a.data<float>(), a.count(), codes, frame.threads());
    first.a = codes;
    first.a_zero = {&dynamic.zero};
    output.row_scale = {&dynamic.scale};
  }
  if (plan.stages_a) {
    stage(plan, a, first.a, frame.workspace<uint8_t>(plan.staged), frame.threads());
    first.a = frame.workspace<uint8_t>(plan.staged);
  }
  if (!packed_) {
    pack(frame.input(ports_.b), frame.workspace<int8_t>(plan.packed), frame.threads());
    first.b.data = frame.workspace<int8_t>(plan.packed);
  }

  const int64_t blocks = plan.blocks.count();
  const Threads threads = plan.is_parallel ? frame.threads() : Threads();
  threads.parallel_for(product(shape.batch) * blocks, [&](int64_t task, int) {
    const IntegerGemm matrix = matrix_of(plan, frame, first, task / blocks);
    multiply_block(matrix, plan.blocks.at(task % blocks, matrix.b, next_.get()));
  });
}

}  // namespace keel::cpu
