// One MatMul or Gemm on cuBLASLt, with the sums and the activation that a fusion appends to it.
#pragma once

#include <keel/sdk/patterns/product.hpp>
#include <keel/sdk/rules/product.hpp>

#include "libraries/cublas.hpp"
#include "operator.hpp"

namespace keel::cuda {

class LibraryProduct {
 public:
  // A kernel may hold several products. Each has this many inputs, as ProductPattern lists them, and one
  // output.
  static constexpr size_t kPorts = ProductPattern::kShape + 1, kNoPort = kPorts;

  // B, if the kernel keeps it: on the device, as [columns][depth].
  struct Weights {
    const void* data;
    int64_t columns, depth;
  };

  // The library's calls: each takes the innermost batch axis, and a loop the others.
  struct Calls {
    Calls(const Matmul& matrices, Ints batch, Ints a_batch, Ints b_batch);

    Matmul matmul;
    int64_t count = 1;
    Box outer;
    Strides a_strides{}, b_strides{};  // in matrices
  };

  // What can be added as the sums are stored.
  struct Addends {
    size_t bias = kNoPort, matrix = kNoPort;
    float factor = 0;        // of the matrix
    bool spreads_c = false;  // the matrix is Gemm's C, which is first broadcast into the result
    bool remain = false;     // there are others
  };

  // How the result is put together.
  struct Route {
    Matmul matmul;
    std::optional<Matmul::Algorithm> algorithm;
    Addends addends;
    bool finishes = false;  // the library leaves something undone
  };

  struct Plan {
    ProductShape shape;
    Dims reshaped;
    bool widens;  // an addend is larger than the product, which therefore goes to the workspace
    Calls calls;
    uint32_t alignment = 0;  // that the route assumes; zero if the output is empty
    std::optional<Route> route;
    size_t sums = 0;
    LibraryWorkspace workspace;
  };

  LibraryProduct(const Node& node, const ProductPattern& pattern, size_t index,
                 std::optional<Weights> weights);

  float alpha() const { return rule_.alpha; }
  // `ports` is a Shapes or a Frame.
  Tensor input(const auto& ports, size_t port) const {
    return port < kPorts ? ports.input(index_ * kPorts + port) : Tensor();
  }

  // States the output, without asking the library anything.
  Plan outline(Shapes& shapes) const;
  Addends addends(const Plan& plan, const Shapes& shapes) const;
  // A plan that does not widen runs without this too, but slowly.
  void choose_route(Plan& plan, Shapes& shapes) const;
  void run(const Plan& plan, const Frame& frame) const;

 private:
  Route fused_route(const Plan& plan, const Shapes& shapes) const;
  Route plain_route(const Plan& plan, const auto& ports, uint32_t alignment, size_t most_workspace) const;
  Matmul::Epilogue epilogue() const;
  void follow(const Route& route, const Plan& plan, const Frame& frame, void* sums) const;
  const void* weights(const Frame& frame) const { return weights_ ? weights_->data : input(frame, 1).data(); }

  Device device_ = Device::current();
  ProductRule rule_;
  size_t index_;
  std::optional<Weights> weights_;
  DType dtype_;
  bool allow_zero_;
  Activation activation_;
  Finisher finisher_;
  Copier copier_;
};

}  // namespace keel::cuda
