// com.microsoft::MatMulNBits. It computes in float32 whatever `accuracy_level` allows. One kernel may cover
// several nodes that multiply the same input, such as attention's Q, K and V.
#include <algorithm>
#include <bit>
#include <cstring>
#include <keel/sdk/weights.hpp>
#include <memory>

#include "cast/convert.hpp"
#include "gemm/halves.hpp"
#include "quantization/block_weights.hpp"
#include "quantization/schema.hpp"

namespace keel::cpu {
namespace {

enum Port { kA, kB, kScales, kZeros, kGroups, kBias, kPorts };

constexpr int64_t kColumns = BlockWeights::kColumns;
// Up to this many rows each pass over the codes. More share weights that are dequantised a slab at a time.
constexpr int64_t kFewRows = 3;
// A slab fills the first-level cache, and is as wide as the widest tile of the float32 product.
constexpr int64_t kSlabRows = 128;
constexpr int64_t kSlabColumns = 2 * kColumns;
constexpr int64_t kBandRows = Blocking::kMaxRows;
// Weights that repay a second thread.
constexpr int64_t kGrain = 1 << 15;
constexpr size_t kMostParts = 4;

BlockWeights form_of(const Node& node) {
  BlockWeights form{node.get_int("K"), node.get_int("N"), node.get_int("block_size"),
                    node.get_int("bits", 4)};
  require(form.depth > 0 && form.depth <= INT32_MAX && form.columns > 0 && form.columns <= INT32_MAX,
          "K and N must be positive, and fit in 32 bits");
  require(form.bits == 2 || form.bits == 4 || form.bits == 8, "bits is ", form.bits,
          ", but must be 2, 4 or 8");
  require(form.block >= 16 && form.block <= INT32_MAX && std::has_single_bit<uint64_t>(form.block),
          "block_size is ", form.block, ", but must be a power of two from 16 up");
  form.subnormal = form.bits == 4 && subnormals_pay();
  if (const Edge zeros = node.input(kZeros)) {
    form.zero_bytes = zeros.dtype() == DType::kUint8 ? BlockWeights::kByte : BlockWeights::kFloat;
  }
  return form;
}

bool has_constant_weights(const Node& node) {
  const Edge zeros = node.input(kZeros);
  return node.input(kB).is_constant() && node.input(kScales).is_constant() && (!zeros || zeros.is_constant());
}

// The weights as the operator's inputs hold them, column by column. Exporters flatten them in several ways.
class Source {
 public:
  Source(const BlockWeights& form, Tensor codes, Tensor scales, Tensor zeros)
      : codes_(codes),
        scales_(scales),
        zeros_(zeros),
        zeros_in_column_(form.zero_bytes == BlockWeights::kByte ? ceil_div(form.blocks() * form.bits, 8)
                                                                : form.blocks()) {
    const auto check = [&](const char* name, Tensor tensor, int64_t in_column) {
      require(!tensor || tensor.count() == checked_product(Dims{form.columns, in_column}), name,
              " must have ", in_column, " elements for each of the ", form.columns, " columns");
    };
    check("B", codes, form.blocks() * form.words() * 4);
    check("scales", scales, form.blocks());
    check("zero_points", zeros, zeros_in_column_);
  }

  void pack(const BlockWeights& to, const Threads& threads) const {
    threads.parallel_ranges(to.panels(), kGrain / (to.depth * kColumns), [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) {
        const int64_t columns = std::min(kColumns, to.columns - panel * kColumns);
        if (columns < kColumns) std::memset(to.block_at(panel, 0), 0, to.panel_bytes());
        for (int64_t block = 0; block < to.blocks(); ++block) pack_block(to, panel, block, columns);
      }
    });
  }

 private:
  void pack_block(BlockWeights to, int64_t panel, int64_t block, int64_t columns) const {
    std::byte* const lines = to.block_at(panel, block);
    std::byte* const zeros = to.zeros_at(panel, block);
    const int64_t words = to.words();
    float scales[kColumns] = {};
    for (int64_t j = 0, blocks = to.blocks(); j < columns; ++j) {
      const int64_t column = panel * kColumns + j;
      const int64_t index = column * blocks + block;
      const std::byte* codes = codes_.data<std::byte>() + index * words * 4;
#pragma GCC unroll 4
      for (int64_t i = 0; i < words; ++i) std::memcpy(lines + (i * kColumns + j) * 4, codes + i * 4, 4);
      scales[j] = scales_.data<float>()[index];
      if (to.zero_bytes == BlockWeights::kFloat) std::memcpy(zeros + j * 4, zeros_.data<float>() + index, 4);
      if (to.zero_bytes == BlockWeights::kByte) {
        const std::byte byte = zeros_.data<std::byte>()[column * zeros_in_column_ + block * to.bits / 8];
        zeros[j] = byte >> (block * to.bits % 8) & static_cast<std::byte>((1 << to.bits) - 1);
      }
    }
    convert_vectorised(DType::kFloat32, scales, to.scale_type, lines + words * BlockWeights::kLineBytes,
                       kColumns);
  }

  Tensor codes_, scales_, zeros_;
  int64_t zeros_in_column_;
};

// Each task reads some panels' columns of the codes, the scales and any zero points, and packs them.
Packing packing_of(const BlockWeights& to, const std::vector<WeightReader>& inputs,
                   const std::shared_ptr<Reserved>& memory) {
  const int64_t step = std::min(ceil_div(kPieceBytes, to.panel_bytes()), to.panels()) * kColumns;
  const auto room_for = [=](const WeightReader& input) {
    return round_up(bytes_of(input.dtype(), product(input.dims()) / to.columns * step), KEEL_ALIGNMENT);
  };
  const auto task = [=](int64_t index, void* scratch) {
    BlockWeights part = to;
    part.columns = std::min(step, to.columns - index * step);
    part.data = memory->data<std::byte>() + index * step / kColumns * to.panel_bytes();
    int64_t counts[3];
    keel_tensor pieces[3]{};
    auto* next = static_cast<std::byte*>(scratch);
    for (size_t i = 0; i < inputs.size(); next += room_for(inputs[i++])) {
      const DType dtype = inputs[i].dtype();
      const int64_t in_column = product(inputs[i].dims()) / to.columns;
      counts[i] = part.columns * in_column;
      inputs[i].read(bytes_of(dtype, index * step * in_column), next, bytes_of(dtype, counts[i]));
      pieces[i] = describe(dtype, {counts + i, 1}, next);
    }
    Source(part, pieces, pieces + 1, inputs.size() > 2 ? pieces + 2 : nullptr).pack(part, Threads());
  };
  Packing packing{ceil_div(to.columns, step), static_cast<size_t>(to.panels() * to.panel_bytes()), 0, task};
  for (const WeightReader& input : inputs) packing.scratch_bytes += room_for(input);
  return packing;
}

class MatMulNBits {
 public:
  static void infer(const Node& node, OutputTypes& outputs) {
    const DType dtype = node.input(kA).dtype();
    const DType zeros = type_among(node, kZeros, {DType::kUint8, dtype});
    check_schema(node,
                 {{"A"},
                  {"B", kRequired, DType::kUint8},
                  {"scales"},
                  {"zero_points", kOptional, zeros},
                  {"g_idx", kOptional, DType::kInt32},
                  {"bias", kOptional}},
                 {"K", "N", "bits", "block_size", "accuracy_level", "weight_prepacked"});
    refuse_flags(node, {"weight_prepacked"});
    infer_rows_of(node.input(kA), form_of(node).columns, dtype, outputs);
  }

  // Constant ones are regrouped first, by another kernel.
  static void check(const Node& node) {
    if (node.input(kGroups)) refuse("g_idx and the weights that it orders must be constant");
  }

  explicit MatMulNBits(Setup& node) { add_part(node, node); }
  // The nodes must fit together, as `joins` says.
  MatMulNBits(Setup& setup, std::span<const Node> nodes) {
    for (const Node& node : nodes) {
      for (size_t port = 0; port < kPorts; ++port) setup.add_input(node.input(port).id());
      setup.add_output(node.output(0).id());
      add_part(setup, node);
    }
  }

  struct Plan {
    int64_t rows;
    size_t conditioned, slabs, packed;  // offsets in the workspace
  };

  Plan prepare(Shapes& shapes) const {
    const BlockWeights& first = parts_[0].weights;
    Dims dims = shapes.input(kA).dims();
    require(!dims.empty() && dims.back() == first.depth, "A has shape ", dims, ", but K is ", first.depth);
    const int64_t rows = product(dims) / first.depth;
    for (size_t i = 0; i < parts_.size(); ++i) {
      dims.back() = parts_[i].weights.columns;
      const Tensor bias = shapes.input(i * kPorts + kBias);
      require(!bias || bias.count() == dims.back(), "the bias must have N elements");
      shapes.output(i).set(dims);
    }
    if (!first.data) {
      [[maybe_unused]] const Source checked(first, shapes.input(kB), shapes.input(kScales),
                                            shapes.input(kZeros));
    }
    return {rows, shapes.add_workspace(std::min(rows, kFewRows) * first.conditioned_floats() * sizeof(float)),
            shapes.add_workspace(shapes.thread_count() * kSlabRows * kSlabColumns * sizeof(float)),
            shapes.add_workspace(first.data ? 0 : first.panels() * first.panel_bytes())};
  }

  void run(const Plan& plan, Frame& frame) const {
    Product products[kMostParts];
    for (size_t i = 0; i < parts_.size(); ++i) {
      products[i] = {parts_[i].weights, frame.input(i * kPorts + kBias).data<float>(),
                     frame.output(i).data<float>()};
    }
    BlockWeights& b = products[0].b;
    if (!b.data) {
      b.data = frame.workspace<std::byte>(plan.packed);
      Source(b, frame.input(kB), frame.input(kScales), frame.input(kZeros)).pack(b, frame.threads());
    }
    bool by_rows = plan.rows <= kFewRows;
    for (int64_t row = 0; by_rows && row < plan.rows; ++row) {
      by_rows = condition_row(b, frame.input(kA).data<float>() + row * b.depth,
                              frame.workspace<float>(plan.conditioned) + row * b.conditioned_floats());
    }
    if (by_rows) return run_by_rows(plan, frame, products);
    for (size_t i = 0; i < parts_.size(); ++i) run_by_slabs(plan, frame, products[i]);
  }

 private:
  struct Part {
    BlockWeights weights;
    std::shared_ptr<Reserved> packed;  // if they are constant
  };
  struct Product {
    BlockWeights b;
    const float* bias;
    float* y;
  };

  void add_part(Setup& setup, const Node& node) {
    const size_t first_port = parts_.size() * kPorts;
    auto& [weights, packed] = parts_.emplace_back(Part{form_of(node)});
    panels_ += weights.panels();
    if (!has_constant_weights(node)) return;
    std::vector<WeightReader> inputs;
    for (const Port port : {kB, kScales, kZeros}) {
      if (node.input(port)) inputs.emplace_back(setup.builder(), node.input(port));
    }
    keel_tensor outlines[3]{};
    for (size_t i = 0; i < inputs.size(); ++i)
      outlines[i] = describe(inputs[i].dtype(), inputs[i].dims(), nullptr);
    [[maybe_unused]] const Source checked(weights, outlines, outlines + 1,
                                          inputs.size() > 2 ? outlines + 2 : nullptr);
    weights.scale_type = narrowest_type(setup.constant(node.input(kScales)).tensor().span<float>());
    packed = std::make_shared<Reserved>(setup.host(), weights.panels() * weights.panel_bytes());
    weights.data = packed->data<std::byte>();
    inputs[0].schedule(packing_of(weights, inputs, packed));
    for (const Port port : {kB, kScales, kZeros}) setup.shape_only(first_port + port);
  }

  void run_by_rows(const Plan& plan, const Frame& frame, const Product* products) const {
    const Threads threads = products->b.depth * panels_ * kColumns < 2 * kGrain ? Threads() : frame.threads();
    const float* conditioned = frame.workspace<float>(plan.conditioned);
    threads.parallel_for(panels_, [=, rows = plan.rows](int64_t panel, int) {
      const Product* product = products;
      for (; panel >= product->b.panels(); ++product) panel -= product->b.panels();
      const auto& [b, bias, y] = *product;
      const int64_t first = panel * kColumns;
      const int64_t columns = std::min(kColumns, b.columns - first);
      for (int64_t row = 0; row < rows; ++row) {
        float sums[kColumns];
        multiply_row(b, panel, conditioned + row * b.conditioned_floats(), sums);
        for (int64_t j = 0; bias && j < columns; ++j) sums[j] += bias[first + j];
        std::copy_n(sums, columns, y + row * b.columns + first);
      }
    });
  }

  static void run_by_slabs(const Plan& plan, const Frame& frame, const Product& product) {
    const BlockWeights& b = product.b;
    const float* bias = product.bias;
    const int64_t groups = ceil_div(b.columns, kSlabColumns);
    const int64_t bands = ceil_div(plan.rows, kBandRows);
    frame.threads().parallel_for(bands * groups, [&](int64_t task, int worker) {
      float* const slab = frame.workspace<float>(plan.slabs) + worker * kSlabRows * kSlabColumns;
      const int64_t row = task / groups * plan.rows / bands;
      const int64_t rows = (task / groups + 1) * plan.rows / bands - row;
      const int64_t column = task % groups * kSlabColumns;
      const int64_t columns = std::min(kSlabColumns, b.columns - column);
      float* const y = product.y + row * b.columns + column;
      for (int64_t begin = 0; begin < b.depth; begin += kSlabRows) {
        const int64_t end = std::min(b.depth, begin + kSlabRows);
        for (int64_t j = 0; j < columns; j += kColumns) {
          expand_rows(b, (column + j) / kColumns, begin, end, slab + j, kSlabColumns);
        }
        gemm({.rows = rows,
              .a = frame.input(kA).data<float>() + row * b.depth + begin,
              .a_stride = b.depth,
              .b = {slab, end - begin, columns, kSlabColumns},
              .c = y,
              .c_stride = b.columns,
              .epilogue = {.bias = bias && begin == 0 ? bias + column : nullptr,
                           .residual = begin == 0 ? nullptr : y,
                           .residual_stride = b.columns}});
      }
    });
  }

  std::vector<Part> parts_;
  int64_t panels_ = 0;
};

// Whether `node` can share a kernel with `first`. Only A is computed, so neither can depend on the other.
bool joins(const Builder& builder, const Node& first, const Node& node) {
  if (!node.is("MatMulNBits", kMicrosoft) || !builder.is_open(node) || !node.output(0) ||
      node.input(kA) != first.input(kA) || node.input(kA).dtype() != DType::kFloat32 ||
      !has_constant_weights(node) || node.input(kGroups) ||
      (node.input(kBias) && !node.input(kBias).is_constant())) {
    return false;
  }
  const BlockWeights one = form_of(first), other = form_of(node);
  return one.depth == other.depth && one.block == other.block && one.bits == other.bits;
}

void fuse_siblings(Builder& builder) {
  for (const Node first : builder.nodes()) {
    if (!joins(builder, first, first)) continue;
    const Edge a = first.input(kA);
    std::vector<Node> nodes;
    for (size_t i = 0; i < a.reader_count() && nodes.size() < kMostParts; ++i) {
      // A node may read A twice.
      if (joins(builder, first, a.reader(i)) && std::ranges::count(nodes, a.reader(i)) == 0)
        nodes.push_back(a.reader(i));
    }
    if (nodes.size() < 2) continue;
    Setup setup(builder, "MatMulNBits", nodes);
    setup.create<MatMulNBits>(setup, nodes);
  }
}

const Fusion kFusion(Fusion::kQuantization, fuse_siblings);
const Register<MatMulNBits> kMatMulNBits({"MatMulNBits", kFloat32Only, kMicrosoft});

}  // namespace
}  // namespace keel::cpu
