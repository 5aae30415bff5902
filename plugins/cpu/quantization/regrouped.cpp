// MatMulNBits with `g_idx`, which names the block of each row of B, as in GPTQ's activation order. At load
// the rows are sorted into consecutive blocks for the usual kernel, and a run puts A's columns in the same
// order.
#include <algorithm>
#include <keel/sdk/native_op.hpp>
#include <optional>

#include "quantization/schema.hpp"

namespace keel::cpu {
namespace {

enum Port { kA, kB, kScales, kZeros, kGroups, kBias };

constexpr int64_t kPadding = -1;

// A group takes as many blocks as its rows need.
struct Order {
  std::vector<int64_t> rows;    // for each new row, the old one or kPadding
  std::vector<int64_t> groups;  // for each new block
};

Order sorted(std::span<const int32_t> groups, int64_t block) {
  std::vector<std::vector<int64_t>> members(ceil_div(std::ssize(groups), block));
  for (int64_t row = 0; const int32_t group : groups) {
    require(group >= 0 && group < std::ssize(members), "g_idx holds ", group, ", but there are ",
            members.size(), " blocks");
    members[group].push_back(row++);
  }
  Order order;
  for (int64_t group = 0; group < std::ssize(members); ++group) {
    order.rows.insert(order.rows.end(), members[group].begin(), members[group].end());
    order.rows.resize(round_up(std::ssize(order.rows), block), kPadding);
    order.groups.resize(order.rows.size() / block, group);
  }
  return order;
}

// Picks among the `count` items that each column has. Items have `bits` bits, and columns start on a byte.
class Picked {
 public:
  Picked(const Setup& node, Port port, int64_t count, int64_t bits, Ints picks) {
    const Value source = node.constant(node.input(port));
    const Tensor from = source.tensor();
    const int64_t columns = node.get_int("N"), width = ceil_div(count * bits, 8);
    require(from.bytes() == checked_product(Dims{columns, width}), "'", node.input(port).name(),
            "' must have ", width, " bytes for each of the ", columns, " columns");
    const int64_t new_width = ceil_div(std::ssize(picks) * bits, 8);
    bytes_.resize(checked_product(Dims{columns, new_width}));
    dims_ = {std::ssize(bytes_) * 8 / bits_of(from.dtype())};
    tensor_ = describe(from.dtype(), dims_, bytes_.data());
    node.threads().parallel_for(columns, [&](int64_t column, int) {
      const uint8_t* in = from.data<uint8_t>() + column * width;
      uint8_t* out = bytes_.data() + column * new_width;
      for (int64_t i = 0; i < std::ssize(picks); ++i) {
        if (picks[i] == kPadding) continue;
        const int64_t bit = picks[i] * bits;
        if (bits >= 8) {
          std::copy_n(in + bit / 8, bits / 8, out + i * bits / 8);
        } else {
          out[i * bits / 8] |= (in[bit / 8] >> bit % 8 & ((1 << bits) - 1)) << i * bits % 8;
        }
      }
    });
  }

  const keel_tensor& tensor() const { return tensor_; }

 private:
  std::vector<uint8_t> bytes_;
  Dims dims_;
  keel_tensor tensor_{};
};

class Regrouped {
 public:
  static void check(const Node& node) {
    for (const Port port : {kB, kScales, kZeros, kGroups}) {
      if (node.input(port) ? !node.input(port).is_constant() : port == kGroups)
        refuse("g_idx and the weights that it orders must be constant");
    }
  }

  explicit Regrouped(Setup& node) : depth_(node.get_int("K")) {
    const int64_t block = node.get_int("block_size"), bits = node.get_int("bits", 4);
    const int64_t blocks = ceil_div(depth_, block);
    const Value groups = node.constant(node.input(kGroups));
    require(groups.tensor().count() == depth_ || groups.tensor().count() == blocks * block,
            "g_idx must have K elements");
    Order order = sorted(groups.tensor().span<const int32_t>().first(depth_), block);

    const Picked codes(node, kB, blocks * block, bits, order.rows);
    const Picked scales(node, kScales, blocks, 32, order.groups);
    std::optional<Picked> zeros;
    if (const Edge given = node.input(kZeros))
      zeros.emplace(node, kZeros, blocks, given.dtype() == DType::kUint8 ? bits : 32, order.groups);
    OpDesc desc("MatMulNBits", 1, kMicrosoft);
    desc.set_int("K", std::ssize(order.rows)).set_int("N", node.get_int("N"));
    desc.set_int("bits", bits).set_int("block_size", block);
    desc.input(DType::kFloat32).constant(codes.tensor()).constant(scales.tensor());
    zeros ? desc.constant(zeros->tensor()) : desc.omitted_input();
    add_input(desc.omitted_input(), node.input(kBias));
    product_ = {node.host(), desc.on("cpu")};
    rows_ = std::move(order.rows);
    for (const Port port : {kB, kScales, kZeros, kGroups}) node.shape_only(port);
  }

  struct Plan {
    NativePlan product;
    size_t a, workspace;
  };

  Plan prepare(Shapes& shapes) const {
    Dims dims = shapes.input(kA).dims();
    require(!dims.empty() && dims.back() == depth_, "A has shape ", dims, ", but K is ", depth_);
    dims.back() = std::ssize(rows_);
    const keel_tensor a = describe(DType::kFloat32, dims, nullptr);
    const NativePlan product = product_.prepare({&a, {}, {}, {}, {}, shapes.input(kBias)});
    shapes.output(0).like(product.output(0));
    return {product, shapes.add_workspace(checked_product(dims) * sizeof(float)),
            shapes.add_workspace(product.workspace_size())};
  }

  void run(const Plan& plan, Frame& frame) const {
    const std::span a = frame.input(kA).span<const float>();
    auto* to = frame.workspace<float>(plan.a);
    for (size_t first = 0; first < a.size(); first += depth_) {
      for (const int64_t row : rows_) *to++ = row == kPadding ? 0 : a[first + row];
    }
    plan.product.run(frame,
                     {frame.workspace(plan.a), nullptr, nullptr, nullptr, nullptr, frame.input(kBias).data()},
                     {frame.output(0).data()}, frame.workspace(plan.workspace));
  }

 private:
  int64_t depth_;
  std::vector<int64_t> rows_;
  NativeOp product_;
};

const Register<Regrouped> kRegrouped({"MatMulNBits", kFloat32Only, kMicrosoft});

}  // namespace
}  // namespace keel::cpu
