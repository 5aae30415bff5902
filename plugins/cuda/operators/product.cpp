// MatMul and Gemm. Constant weights make a layer, and layers that read the same input become one.
#include <cstring>

#include "layers/layer.hpp"
#include "operators/library_product.hpp"

namespace keel::cuda {
namespace {

using enum ProductPattern::Port;
constexpr size_t kMostParts = LayerResults::kMostParts;

bool is_layer(Node node) {
  const Edge weights = node.input(1);
  return weights.is_constant() && weights.rank() == 2 && weights.count() > 0 &&
         !ProductRule(node).transpose_a;
}

// Appends a product's weights as [columns][depth].
void append_weights(std::vector<char>& packed, const Builder& builder, Node node) {
  const Value constant = builder.constant(node.input(1));
  const Tensor given = constant.tensor();
  const char* from = given.data<char>();
  if (ProductRule(node).transpose_b) return void(packed.insert(packed.end(), from, from + given.bytes()));
  packed.resize(packed.size() + given.bytes());
  char* to = packed.data() + packed.size() - given.bytes();
  const int64_t depth = given.dim(0), columns = given.dim(1);
  const size_t unit = size_of(given.dtype());
  builder.threads().parallel_ranges(columns, 64, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += 16) {
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t column = first; column < std::min(first + 16, end); ++column)
          std::memcpy(to + (column * depth + k) * unit, from + (k * columns + column) * unit, unit);
      }
    }
  });
}

class Products {
 public:
  struct Plan {
    std::optional<Layer::Plan> layer;
    std::optional<LibraryProduct::Plan> parts[kMostParts];
    LibraryProduct::Addends addends[kMostParts];
  };

  explicit Products(Setup& node) : Products(node, {{ProductPattern{.nodes = {node}}}}) {}

  Products(Setup& setup, const std::vector<ProductPattern>& patterns) {
    const Node first = patterns[0].nodes[0];
    if (is_layer(first)) {
      std::vector<char> packed;
      for (size_t i = 0; i < patterns.size(); ++i) {
        append_weights(packed, setup.builder(), patterns[i].nodes[0]);
        setup.input_ports()[i * LibraryProduct::kPorts + 1] = {KEEL_NO_EDGE, 0};
      }
      const Ints dims = first.input(1).dims();
      const size_t across = ProductRule(first).transpose_b ? 0 : 1;
      layer_.emplace(
          setup.builder(),
          LayerShape{first.input(1).dtype(), std::ssize(patterns), dims[across], 1, dims[1 - across]},
          packed.data(), patterns[0].activation);
    }
    for (const ProductPattern& pattern : patterns) {
      std::optional<LibraryProduct::Weights> weights;
      if (layer_)
        weights = {layer_->weights(std::ssize(parts_)), layer_->shape().width, layer_->shape().channels};
      parts_.emplace_back(pattern.nodes[0], pattern, parts_.size(), weights);
    }
  }

  Plan prepare(Shapes& shapes) const {
    Plan plan;
    bool plain = true;
    for (size_t i = 0; i < parts_.size(); ++i) {
      const LibraryProduct::Plan& part = plan.parts[i].emplace(parts_[i].outline(shapes));
      const LibraryProduct::Addends addends = plan.addends[i] = parts_[i].addends(part, shapes);
      plain &= part.alignment != 0 && !part.widens && !addends.remain && !addends.spreads_c &&
               (addends.factor == 0 || addends.factor == 1);
    }
    if (layer_ && plain) {
      const int64_t rows = shapes.input(0).count() / layer_->shape().channels;
      if (!layer_->is_slower_than_library(rows)) plan.layer = layer_->plan(rows);
    }
    for (size_t i = 0; i < kMostParts && !plan.layer; ++i) {
      if (auto& part = plan.parts[i]) parts_[i].choose_route(*part, shapes);
    }
    return plan;
  }

  void run(const Plan& plan, Frame& frame) const {
    if (plan.layer && layer_) {
      LayerResults::Part results[kMostParts]{};
      for (size_t i = 0; i < parts_.size(); ++i) {
        results[i] = {parts_[i].input(frame, plan.addends[i].bias).data(),
                      parts_[i].input(frame, plan.addends[i].matrix).data(), frame.output(i).data()};
      }
      if (layer_->run(*plan.layer, frame.input(0).data(), results, parts_[0].alpha(), frame)) return;
    }
    for (size_t i = 0; i < kMostParts; ++i) {
      if (const auto& part = plan.parts[i]) parts_[i].run(*part, frame);
    }
  }

 private:
  std::optional<Layer> layer_;
  std::vector<LibraryProduct> parts_;
};

// What depends only on its input and on constants cannot wait for a sibling's result.
bool may_merge(const ProductPattern& pattern) {
  const Node node = pattern.nodes[0];
  return is_layer(node) && !pattern.reshape && pattern.activation.kind == Activation::kNone &&
         ProductRule(node).alpha == 1 && (!node.input(kC) || node.input(kC).is_constant()) &&
         std::ranges::all_of(pattern.addends, &Edge::is_constant);
}

// `pattern`, and the products of the same input by other weights of the same shape: queries, keys and values.
std::vector<ProductPattern> with_siblings(const Builder& builder, const ProductPattern& pattern) {
  std::vector<ProductPattern> all{pattern};
  const Node first = pattern.nodes[0];
  const Edge input = first.input(0);
  for (size_t i = 0; i < input.reader_count() && all.size() < kMostParts && may_merge(pattern); ++i) {
    const Node other = input.reader(i);
    const auto is_other = [&](const ProductPattern& known) { return known.nodes[0] == other; };
    if (!builder.is_open(other) || !other.is(first.op_type(), first.domain()) || other.input(0) != input ||
        std::ranges::any_of(all, is_other))
      continue;
    ProductPattern sibling = match_product(builder, other);
    if (may_merge(sibling) && same(other.input(1).dims(), first.input(1).dims()) &&
        ProductRule(other).transpose_b == ProductRule(first).transpose_b)
      all.push_back(std::move(sibling));
  }
  return all;
}

const Register<Products> kMatMul({"MatMul", kReals});
const Register<Products> kGemm({"Gemm", kReals});

}  // namespace

void fuse_products(Builder& builder) {
  for (const Node node : builder.nodes()) {
    if (!builder.is_open(node) || !(node.is("MatMul") || node.is("Gemm"))) continue;
    const std::vector<ProductPattern> patterns = with_siblings(builder, match_product(builder, node));
    std::vector<Node> nodes;
    for (const ProductPattern& pattern : patterns)
      nodes.insert(nodes.end(), pattern.nodes.begin(), pattern.nodes.end());
    Setup setup(builder, std::string(node.op_type()), nodes);
    for (const ProductPattern& pattern : patterns) add_product_ports(setup, pattern);
    setup.create<Products>(setup, patterns);
  }
}

}  // namespace keel::cuda
