#include <algorithm>
#include <keel/sdk/patterns/activation.hpp>
#include <keel/sdk/patterns/matcher.hpp>
#include <keel/sdk/patterns/product.hpp>
#include <keel/sdk/schema.hpp>
#include <numeric>

namespace keel::sdk {
namespace {

bool is_row_of(Edge row, Edge edge) {
  return row && row.rank() == 1 && edge.rank() > 0 && row.dims()[0] == edge.dims().back();
}

// The Transpose that swaps the last two axes of a MatMul's variable B, and nothing else.
Node transpose_of_b(const Builder& builder, Node product) {
  const Node node = Matcher(builder).before(product.input(1), "Transpose");
  if (!product.is("MatMul") || !node || node.input(0).is_constant() || node.input(0).rank() < 2) return {};
  Dims swapped = Dims::filled(node.input(0).rank(), 0);
  std::iota(swapped.begin(), swapped.end(), 0);
  std::iter_swap(swapped.end() - 2, swapped.end() - 1);
  return (node.has("perm") ? same(node.get_ints("perm"), swapped) : swapped.size() == 2) ? node : Node();
}

}  // namespace

ProductPattern match_product(const Builder& builder, Node product) {
  const Matcher match(builder);
  ProductPattern pattern{.nodes = {product}, .output = product.output(0)};
  const auto take = [&](Node node) {
    pattern.nodes.push_back(node);
    pattern.output = node.output(0);
  };
  if (const Node reshape = match.after(pattern.output, "Reshape"); reshape.input(1))
    take(pattern.reshape = reshape);
  const size_t bare = pattern.nodes.size();

  for (size_t addends = product.input(2) ? 1 : 0; addends < ProductPattern::kMostAddends; ++addends) {
    const Node add = match.after(pattern.output, "Add");
    if (!add) break;
    pattern.addends.push_back(other_input(add, pattern.output));
    take(add);
  }
  const Node next = pattern.output.sole_reader();
  const Activation gelu = extension_gelu(builder, next);
  if (gelu.kind != Activation::kNone && next.input(0) == pattern.output &&
      is_row_of(next.input(1), pattern.output) &&
      pattern.addends.size() + (product.input(2) ? 1 : 0) < ProductPattern::kMostAddends) {
    pattern.addends.push_back(next.input(1));
    pattern.activation = gelu;
    take(next);
    return pattern;
  }
  const ActivationPattern activation = match_activation(builder, pattern.output);
  for (const Node node : activation.nodes) take(node);
  pattern.activation = activation.activation;
  // A Reshape alone costs nothing.
  return pattern.nodes.size() > bare ? pattern
                                     : ProductPattern{.nodes = {product}, .output = product.output(0)};
}

void add_product_ports(Setup& setup, const ProductPattern& pattern) {
  for (size_t port = 0; port <= ProductPattern::kC; ++port)
    setup.add_input(pattern.nodes[0].input(port).id());
  for (size_t i = 0; i < ProductPattern::kMostAddends; ++i)
    setup.add_input(i < pattern.addends.size() ? pattern.addends[i].id() : KEEL_NO_EDGE);
  const Edge shape = pattern.reshape.input(1);
  setup.add_input(shape.id(), shape ? KEEL_PORT_VALUE : 0);
  setup.add_output(pattern.output.id());
}

void cover_products(Builder& builder, DTypes dtypes,
                    const std::function<void(Setup&, const ProductPattern&)>& create) {
  for (const Node node : builder.nodes()) {
    if (!node.is("MatMul") && !node.is("Gemm") && !node.is("FusedMatMul", kMicrosoft)) continue;
    if (!builder.is_open(node) || !dtypes.contains(node.output(0).dtype())) continue;
    ProductPattern pattern = match_product(builder, node);
    const Node transpose = transpose_of_b(builder, node);
    if (transpose) pattern.nodes.push_back(transpose);

    Setup setup(builder, std::string(node.op_type()), pattern.nodes);
    add_product_ports(setup, pattern);
    constexpr int64_t kTrue = 1;
    const keel_attribute flag{"transB", &kTrue, 1, KEEL_ATTRIBUTE_INT};
    keel_node flagged = *node.raw();
    flagged.attributes = &flag;
    flagged.attribute_count = 1;
    if (transpose) {
      static_cast<Node&>(setup) = &flagged;
      setup.input_ports()[1].edge = transpose.input(0).id();
    }
    create(setup, pattern);
  }
}

}  // namespace keel::sdk
