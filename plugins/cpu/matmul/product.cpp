// MatMul and Gemm on float32, with the sums and the activation that a fusion appends to them. Also
// com.microsoft's FusedMatMul and FusedGemm.
#include <keel/sdk/patterns/activation.hpp>
#include <keel/sdk/patterns/product.hpp>
#include <keel/sdk/rules/append.hpp>
#include <keel/sdk/rules/views.hpp>
#include <keel/sdk/schema.hpp>
#include <memory>

#include "broadcast.hpp"
#include "matmul/multiplier.hpp"
#include "movement/strided_copy.hpp"

namespace keel::cpu {
namespace {

class Product {
 public:
  using enum ProductPattern::Port;
  static constexpr size_t kNoPort = kShape + 1;

  struct Plan {
    Multiplier::Plan product;
    size_t bias = kNoPort;
    size_t residual = kNoPort;
    // Broadcasts the residual into the output first, if it is smaller.
    const StridedCopy* spread = nullptr;
    // If an addend can be neither of those, the product goes to the workspace and is broadcast from there.
    bool broadcasts = false;
    size_t sums = 0;
    Ints reshaped;
  };

  explicit Product(Setup& node) : multiplier_(node), activation_(stated_activation(node)) {}
  Product(Setup& node, const ProductPattern& pattern, Multiplier::Successor& chain, MatrixForm form)
      : multiplier_(node, &chain, form),
        allow_zero_(pattern.reshape.get_int("allowzero", 0) != 0),
        activation_(pattern.activation) {}

  Plan prepare(Shapes& shapes) const {
    Plan plan{multiplier_.prepare(shapes)};
    const ProductShape& shape = plan.product.shape;
    const int64_t count = product(shape.output);
    const Tensor asked = shapes.input(kShape);
    plan.reshaped = kept(shapes, asked ? reshaped(shape.output, asked.ints(), allow_zero_) : shape.output);
    if (const Tensor c = shapes.input(kC)) {
      multiplier_.rule().check_addend(c.dims(), shape);
      if (beta() == 1) place(shapes, plan, kC, shape.output);
      plan.broadcasts |= beta() != 0 && beta() != 1;
    }
    Dims dims = plan.reshaped;
    for (size_t port = kFirstAddend; port < kShape && shapes.input(port); ++port) {
      dims = broadcast(dims, shapes.input(port).dims());
      place(shapes, plan, port, plan.reshaped);
    }
    plan.broadcasts |= checked_product(dims) != count;
    shapes.output(0).set(dims);
    if (plan.broadcasts) {
      plan.sums = shapes.add_workspace(count * sizeof(float));
    } else if (plan.residual != kNoPort && !plan.spread) {
      shapes.output(0).may_overwrite(plan.residual);
    }
    return plan;
  }

  void run(const Plan& plan, Frame& frame) const {
    if (plan.broadcasts) return run_with_broadcasts(plan, frame);
    auto* const y = frame.output(0).data<float>();
    const Tensor residual = frame.input(plan.residual);
    if (plan.spread)
      plan.spread->run(residual.data<std::byte>(), frame.output(0).data<std::byte>(), frame.threads());
    multiplier_.run(plan.product, frame, y,
                    {.alpha = multiplier_.rule().alpha,
                     .bias = frame.input(plan.bias).data<float>(),
                     .residual = plan.spread ? y : residual.data<float>(),
                     .residual_stride = plan.product.shape.columns,
                     .activation = activation_});
  }

 private:
  float beta() const { return multiplier_.rule().beta; }

  // Decides how an addend joins the product, which at that point has the shape `dims`.
  static void place(Shapes& shapes, Plan& plan, size_t port, Ints dims) {
    const Tensor addend = shapes.input(port);
    const int64_t columns = plan.product.shape.columns;
    const bool is_row = addend.count() == columns && addend.rank() > 0 && addend.dims().back() == columns &&
                        !dims.empty() && dims.back() == columns;
    if (is_row && plan.bias == kNoPort) {
      plan.bias = port;
    } else if (addend.count() == product(dims) && plan.residual == kNoPort) {
      plan.residual = port;
    } else if (plan.residual == kNoPort && same(broadcast(addend.dims(), dims), dims)) {
      plan.residual = port;
      const Dims strides = broadcast_strides(addend.dims(), dims);
      Walk walk;
      for (size_t axis = 0; axis < dims.size(); ++axis) walk.nest(dims[axis], strides[axis]);
      plan.spread = std::construct_at(shapes.allocate<StridedCopy>(1).data(), shapes, walk, sizeof(float));
    } else {
      plan.broadcasts = true;
    }
  }

  void run_with_broadcasts(const Plan& plan, const Frame& frame) const {
    const Tensor output = frame.output(0);
    auto* y = output.data<float>();
    auto* sums = frame.workspace<float>(plan.sums);
    const auto add = [](float* to, Ints dims, Tensor addend, float factor) {
      if (!addend || factor == 0) return;
      broadcast_into(to, dims, addend.data<float>(), addend.dims(),
                     [=](float& sum, float x) { sum += factor * x; });
    };
    multiplier_.run(plan.product, frame, sums, {.alpha = multiplier_.rule().alpha});
    add(sums, plan.product.shape.output, frame.input(kC), beta());
    broadcast_into(y, output.dims(), sums, plan.reshaped);
    for (size_t port = kFirstAddend; port < kShape; ++port) add(y, output.dims(), frame.input(port), 1);
    activate(activation_, y, y, output.count());
  }

  Multiplier multiplier_;
  bool allow_zero_ = false;
  Activation activation_;
};

// Whether the graph attends without a cache. Its products then have tens or hundreds of rows, for which
// widening 16-bit weights costs 5 to 30% on Zen 4, and pairing gains most.
bool is_encoder(const Builder& builder) {
  bool attends = false;
  for (const Node node : builder.nodes()) {
    const bool is_operator = node.op_type().ends_with("Attention");
    if (AppendRule::fits(node) || (is_operator && node.output(1))) return false;
    attends |= is_operator || (node.is("Softmax") && node.output(0).rank() > 2);
  }
  return attends;
}

void fuse_products(Builder& builder) {
  const MatrixForm form = is_encoder(builder) ? MatrixForm::kBalanced : MatrixForm::kNarrow;
  Multiplier::Successor chain;
  cover_products(builder, kFloat32Only, [&](Setup& setup, const ProductPattern& pattern) {
    setup.create<Product>(setup, pattern, chain, form);
  });
}

void infer_fused(const Node& node, OutputTypes& outputs) {
  const bool is_gemm = node.op_type() == "FusedGemm";
  const DType real = is_gemm ? check_schema(node, {{"A"}, {"B"}, {"C", FormalInput::kOptional}},
                                            {"transA", "transB", "alpha", "beta", "activation",
                                             "activation_alpha", "activation_beta", "activation_gamma"})
                             : check_schema(node, {{"A"}, {"B"}},
                                            {"transA", "transB", "alpha", "transBatchA", "transBatchB"});
  refuse_flags(node, {"transBatchA", "transBatchB"});
  const Edge a = node.input(0), b = node.input(1);
  if (a.rank() < 2 || b.rank() < 2) return outputs.set(0, real);
  Dims dims = Dims::filled(std::max(a.rank(), b.rank()), -1);
  const int rank = static_cast<int>(dims.size());
  for (int axis = -rank; axis < -2; ++axis) {
    const auto size = [&](Edge edge) { return -axis > edge.rank() ? 1 : dim_or_unknown(edge, axis); };
    dims[rank + axis] = size(a) == 1 ? size(b) : size(b) == 1 || size(b) == size(a) ? size(a) : -1;
  }
  const ProductRule rule(node);
  dims[rank - 2] = dim_or_unknown(a, rule.transpose_a ? -1 : -2);
  dims[rank - 1] = dim_or_unknown(b, rule.transpose_b ? -2 : -1);
  outputs.set(0, real, dims);
}

void create_fused(Setup& node) { node.create<Product>(node); }

const Fusion kFusion(Fusion::kMatrixProduct, fuse_products);
const Register<Product> kMatMul({"MatMul", kFloat32Only});
const Register<Product> kGemm({"Gemm", kFloat32Only});
const Registration kFusedMatMul({"FusedMatMul", kFloat32Only, kMicrosoft}, create_fused, nullptr,
                                infer_fused);
const Registration kFusedGemm({"FusedGemm", kFloat32Only, kMicrosoft}, create_fused, nullptr, infer_fused);

}  // namespace
}  // namespace keel::cpu
