#include "matmul/multiplier.hpp"

#include "broadcast.hpp"
#include "gemm/balanced.hpp"
#include "matmul/dots.hpp"
#include "simd/transpose.hpp"

namespace keel::cpu {
namespace {

// Up to this many rows, reading B where it lies beats packing it first.
constexpr int64_t kRowsWithoutPacking = 3 * kTileRows;
// Elements of B that repay a second product for the columns that do not fill a vector.
constexpr int64_t kFewestInTwoParts = 2048;
// A thread that packs this many columns of B repays reading all of A, and reads nothing that another packed.
constexpr int64_t kSliceColumns = 192;
// Multiplications that repay handing a task to another thread.
constexpr int64_t kTaskWork = 1 << 17;
// Narrow weights are widened in parts that stay in the last cache.
constexpr int64_t kMostWidened = 5 << 19;

// The part of a product that starts at column `first`, whose part of B is `b`.
Gemm columns_from(int64_t first, Gemm product, const PackedMatrix& b) {
  product.b = b;
  product.c += first;
  for (const float** row :
       {&product.epilogue.bias, &product.epilogue.residual, &product.epilogue.column_scales}) {
    if (*row) *row += first;
  }
  return product;
}

// Decides how `threads` read a B that is not a constant.
void plan_variable(Multiplier::Plan& plan, const StridedMatrix& b, int threads) {
  plan.dots = suits_dots(plan.rows, b);
  if (plan.dots) return;
  const int64_t panels = ceil_div(b.columns, panel_width());
  // A lone panel is packed as it lies.
  if (usable_in_place(b) ? plan.rows <= kRowsWithoutPacking || panels == 1
                         : plan.rows <= kRowsWithoutPacking && b.column_stride == 1 &&
                               b.rows * b.columns >= kFewestInTwoParts) {
    plan.first_packed = b.columns / kColumnAlignment * kColumnAlignment;
  } else if (threads > 1 && b.columns >= threads * kSliceColumns && b.columns >= plan.rows &&
             b.rows * b.columns >= kTaskWork / (plan.rows + 1) * threads) {
    plan.slices = b.columns / kSliceColumns / threads * threads;
  }
  plan.packed_share = packed_floats(b.rows, plan.slices > 0 ? ceil_div(panels, plan.slices) * panel_width()
                                                            : b.columns - plan.first_packed);
}

}  // namespace

StridedMatrix Multiplier::b_matrix(const float* data, int64_t depth, int64_t columns) const {
  return {data, depth, columns, rule_.transpose_b ? 1 : columns, rule_.transpose_b ? depth : 1};
}

Multiplier::Multiplier(Setup& node, Successor* chain, MatrixForm form) : rule_(node) {
  if (!node.input(kB).is_constant()) return;
  // The scales of balanced columns take the place of alpha.
  if (form == MatrixForm::kBalanced && rule_.alpha != 1) form = MatrixForm::kPlain;
  weights_ = pack_constant(node.builder(), node.input(kB), rule_.transpose_b, form);
  if (!weights_) return;
  node.shape_only(kB);
  if (!chain) return;
  if (const Successor previous = std::exchange(*chain, successor_)) *previous = weights_;
}

Multiplier::Plan Multiplier::prepare(Shapes& shapes) const {
  const Tensor a = shapes.input(kA), b = shapes.input(kB);
  Plan plan{rule_.shape(a.dims(), b.dims())};
  const ProductShape& shape = plan.shape;
  checked_product(shape.output);

  // One B for every matrix of A makes a single tall product.
  const Ints b_batch = ProductRule::batch_of(b.dims());
  plan.rows = shape.rows;
  if (product(b_batch) == 1) {
    plan.rows *= product(shape.batch);
  } else {
    plan.matrices = product(shape.batch);
    plan.a_strides = kept(shapes, broadcast_strides(ProductRule::batch_of(a.dims()), shape.batch));
    plan.b_strides = kept(shapes, broadcast_strides(b_batch, shape.batch));
  }
  const int threads = shapes.thread_count();
  plan.by_matrix = plan.matrices > 1 && (plan.matrices % threads == 0 || plan.matrices > 4 * threads ||
                                         shape.rows * shape.columns < 2 * kTaskWork / (shape.depth + 1));
  if (!weights_) {
    plan_variable(plan, b_matrix(nullptr, shape.depth, shape.columns), plan.by_matrix ? 1 : threads);
    plan.packed_b = shapes.add_workspace((plan.by_matrix || plan.slices > 0 ? threads : 1) *
                                         plan.packed_share * sizeof(float));
  }
  plan.pairs =
      weights_ && (weights_->balanced ? plan.rows > 0 : weights_->paired && plan.rows >= kFewestPairedRows);
  if (weights_ && weights_->is_narrow() && plan.rows > kMostHalfRows) {
    plan.widened_columns =
        std::min(shape.columns, round_up(ceil_div(kMostWidened, shape.depth), panel_width()));
    plan.packed_b = shapes.add_workspace(packed_floats(shape.depth, plan.widened_columns) * sizeof(float));
  }
  if (weights_ && weights_->is_narrow()) plan.pairs &= plan.widened_columns == shape.columns;
  if (plan.pairs)
    plan.scaled_a = shapes.add_workspace(paired_workspace_bytes(plan.rows, shape.depth, threads));
  if (rule_.transpose_a) plan.transposed_a = shapes.add_workspace(a.bytes());
  return plan;
}

const float* Multiplier::rows_of_a(const Plan& plan, const Frame& frame) const {
  const auto* a = frame.input(kA).data<float>();
  if (!rule_.transpose_a) return a;
  const ProductShape& shape = plan.shape;
  auto* rows = frame.workspace<float>(plan.transposed_a);
  const int64_t count = frame.input(kA).count();
  for (int64_t matrix = 0; matrix < count; matrix += shape.rows * shape.depth) {
    transpose_floats(a + matrix, shape.rows, shape.depth, shape.rows, rows + matrix, shape.depth);
  }
  return rows;
}

void Multiplier::multiply(const Plan& plan, const Frame& frame, const Gemm& product,
                          const Threads& threads) const {
  if (!plan.pairs) return gemm(product, threads);
  if (weights_->balanced) {
    const BalancedWeights weights(product.b, weights_->balanced.data<float>());
    return weights.multiply(product, {.factors = weights.factors()}, frame.workspace(plan.scaled_a), threads);
  }
  const ConstantMatrices* next = successor_->get();
  paired_gemm(product, weights_->paired.data<float>(),
              next && !next->is_narrow() ? (*next)[0] : PackedMatrix(), frame.workspace(plan.scaled_a),
              threads);
}

void Multiplier::multiply_variable(const Plan& plan, const Gemm& product, const StridedMatrix& b,
                                   float* packed, const Threads& threads) {
  if (plan.dots) return dot_gemm(product, b, threads);
  const auto columns_of_b = [&](int64_t begin, int64_t end) {
    return StridedMatrix{b.data + begin * b.column_stride, b.rows, end - begin, b.row_stride,
                         b.column_stride};
  };
  if (plan.slices > 0) {
    const auto start = [&](int64_t slice) {
      return std::min(ceil_div(b.columns, panel_width()) * slice / plan.slices * panel_width(), b.columns);
    };
    return threads.parallel_for(plan.slices, [&](int64_t slice, int worker) {
      const StridedMatrix part = columns_of_b(start(slice), start(slice + 1));
      gemm(columns_from(start(slice), product, pack(part, packed + worker * plan.packed_share)));
    });
  }
  const int64_t first = plan.first_packed;
  if (first > 0) gemm(columns_from(0, product, in_place(columns_of_b(0, first))), threads);
  if (first == b.columns) return;
  // A product that one thread computes is best packed by it too.
  const bool is_shared = Blocking(product.rows, b.columns - first, b.rows, threads.count()).count() > 1;
  const PackedMatrix rest = pack(columns_of_b(first, b.columns), packed, is_shared ? threads : Threads());
  gemm(columns_from(first, product, rest), threads);
}

void Multiplier::multiply_narrow(const Plan& plan, const Frame& frame, const Gemm& product) const {
  const HalfMatrix b = weights_->halves();
  if (plan.widened_columns == 0) return half_gemm(product, b, frame.threads());
  for (int64_t first = 0; first < b.columns; first += plan.widened_columns) {
    const PackedMatrix part = widen(b, first, std::min(plan.widened_columns, b.columns - first),
                                    frame.workspace<float>(plan.packed_b), frame.threads());
    multiply(plan, frame, columns_from(first, product, part), frame.threads());
  }
}

void Multiplier::run(const Plan& plan, const Frame& frame, float* c, const Epilogue& epilogue) const {
  const float* a = rows_of_a(plan, frame);
  const ProductShape& shape = plan.shape;
  const int64_t packed_size = packed_floats(shape.depth, shape.columns);
  const auto multiply_matrix = [&](int64_t matrix, int worker, const Threads& threads) {
    Gemm one{plan.rows, a, shape.depth, {}, c, shape.columns, epilogue};
    one.a += offset_at(matrix, shape.batch, plan.a_strides) * plan.rows * shape.depth;
    one.c += matrix * plan.rows * shape.columns;
    if (one.epilogue.residual) one.epilogue.residual += matrix * plan.rows * shape.columns;
    const int64_t b_index = offset_at(matrix, shape.batch, plan.b_strides);
    if (weights_ && weights_->is_narrow()) return multiply_narrow(plan, frame, one);
    if (weights_) return multiply(plan, frame, columns_from(0, one, (*weights_)[b_index]), threads);
    const float* b = frame.input(kB).data<float>() + b_index * shape.depth * shape.columns;
    multiply_variable(plan, one, b_matrix(b, shape.depth, shape.columns),
                      frame.workspace<float>(plan.packed_b) + worker * plan.packed_share, threads);
  };

  if (!plan.by_matrix) {
    for (int64_t matrix = 0; matrix < plan.matrices; ++matrix) multiply_matrix(matrix, 0, frame.threads());
    return;
  }
  const int64_t step = ceil_div(kTaskWork, std::max(plan.rows, kTileRows) * packed_size + 1024);
  frame.threads().parallel_for(ceil_div(plan.matrices, step), [&](int64_t task, int worker) {
    for (int64_t matrix = task * step; matrix < std::min(plan.matrices, (task + 1) * step); ++matrix) {
      multiply_matrix(matrix, worker, Threads());
    }
  });
}

}  // namespace keel::cpu
