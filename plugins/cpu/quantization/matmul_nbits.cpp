// com.microsoft::MatMulNBits. It computes in float32 whatever `accuracy_level` allows.
#include <algorithm>
#include <bit>
#include <cstring>

#include "gemm/gemm.hpp"
#include "quantization/block_weights.hpp"
#include "quantization/schema.hpp"

namespace keel::cpu {
namespace {

enum Port { kA, kB, kScales, kZeros, kGroups, kBias };

constexpr int64_t kColumns = BlockWeights::kColumns;
// Up to this many rows each pass over the codes. More share weights that are dequantised a slab at a time.
constexpr int64_t kFewRows = 3;
// A slab fills the first-level cache, and is as wide as the widest tile of the float32 product.
constexpr int64_t kSlabRows = 128;
constexpr int64_t kSlabColumns = 2 * kColumns;
constexpr int64_t kBandRows = Blocking::kMaxRows;
// Weights that repay a second thread.
constexpr int64_t kGrain = 1 << 15;

BlockWeights form_of(const Node& node) {
  BlockWeights form{node.get_int("K"), node.get_int("N"), node.get_int("block_size"),
                    node.get_int("bits", 4)};
  require(form.depth > 0 && form.depth <= INT32_MAX && form.columns > 0 && form.columns <= INT32_MAX,
          "K and N must be positive, and fit in 32 bits");
  require(form.bits == 2 || form.bits == 4 || form.bits == 8, "bits is ", form.bits,
          ", but must be 2, 4 or 8");
  require(form.block >= 16 && form.block <= INT32_MAX && std::has_single_bit<uint64_t>(form.block),
          "block_size is ", form.block, ", but must be a power of two from 16 up");
  if (const Edge zeros = node.input(kZeros)) {
    form.zero_bytes = zeros.dtype() == DType::kUint8 ? BlockWeights::kByte : BlockWeights::kFloat;
  }
  return form;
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
  void pack_block(const BlockWeights& to, int64_t panel, int64_t block, int64_t columns) const {
    std::byte* const lines = to.block_at(panel, block);
    std::byte* const zeros = to.zeros_at(panel, block);
    const int64_t words = to.words();
    for (int64_t j = 0, blocks = to.blocks(); j < columns; ++j) {
      const int64_t column = panel * kColumns + j;
      const int64_t index = column * blocks + block;
      const std::byte* codes = codes_.data<std::byte>() + index * words * 4;
      for (int64_t i = 0; i < words; ++i) std::memcpy(lines + (i * kColumns + j) * 4, codes + i * 4, 4);
      std::memcpy(lines + (words * kColumns + j) * 4, scales_.data<float>() + index, 4);
      if (to.zero_bytes == BlockWeights::kFloat) std::memcpy(zeros + j * 4, zeros_.data<float>() + index, 4);
      if (to.zero_bytes == BlockWeights::kByte) {
        const std::byte byte = zeros_.data<std::byte>()[column * zeros_in_column_ + block * to.bits / 8];
        zeros[j] = byte >> (block * to.bits % 8) & static_cast<std::byte>((1 << to.bits) - 1);
      }
    }
  }

  Tensor codes_, scales_, zeros_;
  int64_t zeros_in_column_;
};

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

  explicit MatMulNBits(Setup& node) : weights_(form_of(node)) {
    const Edge zeros = node.input(kZeros);
    if (!node.input(kB).is_constant() || !node.input(kScales).is_constant() ||
        (zeros && !zeros.is_constant())) {
      return;
    }
    const Value values[] = {node.constant(node.input(kB)), node.constant(node.input(kScales)),
                            zeros ? node.constant(zeros) : Value()};
    const Source source(weights_, values[0].tensor(), values[1].tensor(), values[2].tensor());
    packed_ = node.reserve(weights_.panels() * weights_.panel_bytes());
    weights_.data = packed_.data<std::byte>();
    source.pack(weights_, node.threads());
    for (const Port port : {kB, kScales, kZeros}) node.shape_only(port);
  }

  struct Plan {
    int64_t rows;
    size_t conditioned, slabs, packed;  // offsets in the workspace
  };

  Plan prepare(Shapes& shapes) const {
    Dims dims = shapes.input(kA).dims();
    require(!dims.empty() && dims.back() == weights_.depth, "A has shape ", dims, ", but K is ",
            weights_.depth);
    require(!shapes.input(kBias) || shapes.input(kBias).count() == weights_.columns,
            "the bias must have N elements");
    [[maybe_unused]] const Source checked(weights_, shapes.input(kB), shapes.input(kScales),
                                          shapes.input(kZeros));
    const int64_t rows = product(dims) / weights_.depth;
    dims.back() = weights_.columns;
    shapes.output(0).set(dims);
    return {rows,
            shapes.add_workspace(std::min(rows, kFewRows) * weights_.conditioned_floats() * sizeof(float)),
            shapes.add_workspace(shapes.thread_count() * kSlabRows * kSlabColumns * sizeof(float)),
            shapes.add_workspace(packed_ ? 0 : weights_.panels() * weights_.panel_bytes())};
  }

  void run(const Plan& plan, Frame& frame) const {
    BlockWeights b = weights_;
    if (!packed_) {
      b.data = frame.workspace<std::byte>(plan.packed);
      Source(b, frame.input(kB), frame.input(kScales), frame.input(kZeros)).pack(b, frame.threads());
    }
    bool by_rows = plan.rows <= kFewRows;
    for (int64_t row = 0; by_rows && row < plan.rows; ++row) {
      by_rows = condition_row(b, frame.input(kA).data<float>() + row * b.depth,
                              frame.workspace<float>(plan.conditioned) + row * b.conditioned_floats());
    }
    by_rows ? run_by_rows(plan, frame, b) : run_by_slabs(plan, frame, b);
  }

 private:
  static void run_by_rows(const Plan& plan, const Frame& frame, const BlockWeights& b) {
    const auto* bias = frame.input(kBias).data<float>();
    const Threads threads = b.depth * b.columns < 2 * kGrain ? Threads() : frame.threads();
    threads.parallel_for(b.panels(), [&](int64_t panel, int) {
      const int64_t first = panel * kColumns;
      const int64_t columns = std::min(kColumns, b.columns - first);
      for (int64_t row = 0; row < plan.rows; ++row) {
        float sums[kColumns];
        multiply_row(b, panel, frame.workspace<float>(plan.conditioned) + row * b.conditioned_floats(), sums);
        for (int64_t j = 0; bias && j < columns; ++j) sums[j] += bias[first + j];
        std::copy_n(sums, columns, frame.output(0).data<float>() + row * b.columns + first);
      }
    });
  }

  static void run_by_slabs(const Plan& plan, const Frame& frame, const BlockWeights& b) {
    const auto* bias = frame.input(kBias).data<float>();
    const int64_t groups = ceil_div(b.columns, kSlabColumns);
    const int64_t bands = ceil_div(plan.rows, kBandRows);
    frame.threads().parallel_for(bands * groups, [&](int64_t task, int worker) {
      float* const slab = frame.workspace<float>(plan.slabs) + worker * kSlabRows * kSlabColumns;
      const int64_t row = task / groups * plan.rows / bands;
      const int64_t rows = (task / groups + 1) * plan.rows / bands - row;
      const int64_t column = task % groups * kSlabColumns;
      const int64_t columns = std::min(kSlabColumns, b.columns - column);
      float* const y = frame.output(0).data<float>() + row * b.columns + column;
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

  BlockWeights weights_;
  Reserved packed_;  // if they are constant
};

const Register<MatMulNBits> kMatMulNBits({"MatMulNBits", kFloat32Only, kMicrosoft});

}  // namespace
}  // namespace keel::cpu
