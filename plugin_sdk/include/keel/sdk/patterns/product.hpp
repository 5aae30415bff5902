// Recognises what a MatMul or a Gemm can do to its result before storing it.
#pragma once

#include <functional>
#include <keel/sdk/activation.hpp>
#include <keel/sdk/kernel.hpp>

namespace keel::sdk {

// output = activation(reshape(product) + addends...), where an addend may broadcast either way.
struct ProductPattern {
  // Room for a bias and a residual. Gemm's own C takes one place.
  static constexpr size_t kMostAddends = 2;
  // A kernel's inputs: A and B, Gemm's C, the addends, and the value of the Reshape's target.
  enum Port { kC = 2, kFirstAddend, kShape = kFirstAddend + kMostAddends };

  std::vector<Node> nodes;  // the product first, and alone if nothing can join it
  Node reshape;             // if there is one; exporters put a Gemm between two
  std::vector<Edge> addends;
  Activation activation;
  Edge output;
};

ProductPattern match_product(const Builder& builder, Node product);

// Appends the inputs that ProductPattern::Port lists, and the output.
void add_product_ports(Setup& setup, const ProductPattern& pattern);

// Covers each open MatMul and Gemm of these types, and what joins it, with the kernel that `create` makes.
// A Transpose of a variable B joins too, and the Setup then has Gemm's attribute transB.
void cover_products(Builder& builder, DTypes dtypes,
                    const std::function<void(Setup&, const ProductPattern&)>& create);

}  // namespace keel::sdk
