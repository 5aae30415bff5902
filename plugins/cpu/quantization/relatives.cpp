// Operators that are a float32 relative between DequantizeLinear and QuantizeLinear, and run as those native
// ops: com.microsoft's QLinear family, and QLinearMatMul on 8-bit floats.
#include <algorithm>
#include <keel/sdk/convert.hpp>
#include <keel/sdk/native_op.hpp>

#include "quantization/bytes.hpp"
#include "quantization/schema.hpp"

namespace keel::cpu {
namespace {

constexpr int kOpset = 23;
constexpr auto kFloatCode = static_cast<int64_t>(DType::kFloat32);

// Native ops in a row. A slot is one of the node's inputs or, after those, a step's result.
class Recipe {
 public:
  struct Step {
    NativeOp op;
    std::vector<size_t> slots;
  };
  static constexpr size_t kAbsent = SIZE_MAX;

  explicit Recipe(Setup& setup) : node(setup) {}

  // Returns the result's slot.
  size_t apply(OpDesc desc, std::vector<size_t> slots) {
    for (const size_t slot : slots) {
      if (slot == kAbsent || slot < node.input_count()) {
        add_input(desc, node.input(slot));
      } else {
        desc.input(static_cast<DType>(steps[slot - node.input_count()].op.info().output_dtypes[0]));
      }
    }
    steps.push_back({NativeOp(node.host(), desc.on("cpu")), std::move(slots)});
    return node.input_count() + steps.size() - 1;
  }

  // The scale and the zero point are the two inputs after `input`.
  size_t dequantize(size_t input, OpDesc desc = OpDesc("DequantizeLinear", kOpset)) {
    return apply(desc.set_int("output_dtype", kFloatCode), {input, input + 1, present(input + 2)});
  }

  void quantize(size_t slot, size_t scale) {
    OpDesc desc("QuantizeLinear", kOpset);
    desc.set_int("output_dtype", static_cast<int64_t>(node.output(0).dtype()))
        .set_int("precision", kFloatCode);
    apply(desc, {slot, scale, present(scale + 1)});
  }

  // The relative, with those of the node's attributes that it also has.
  OpDesc relative(const std::string& op_type, int opset = kOpset) const {
    OpDesc desc(op_type, opset);
    for (const keel_attribute& attribute : node.attributes()) {
      const std::string_view name = attribute.name;
      if (name != "channels_last" && name != "opset") desc.set(attribute);
    }
    return desc;
  }

  Setup& node;
  std::vector<Step> steps;

 private:
  size_t present(size_t input) const { return node.input(input) ? input : kAbsent; }
};

class Relative {
 public:
  explicit Relative(Recipe recipe) : steps_(std::move(recipe.steps)) {}

  struct Plan {
    std::vector<NativePlan> steps;
    std::span<size_t> results;  // offsets in the workspace, like the next two
    size_t addresses, scratch;
  };

  Plan prepare(Shapes& shapes) const {
    Plan plan{.results = shapes.allocate<size_t>(steps_.size())};
    size_t most_inputs = 0;
    size_t most_scratch = 0;
    for (const auto& [op, slots] : steps_) {
      const std::span inputs = shapes.allocate<Tensor>(slots.size());
      std::ranges::transform(slots, inputs.begin(), [&](size_t slot) {
        return is_result(slot, shapes.input_count()) ? plan.steps[slot - shapes.input_count()].output(0)
                                                     : shapes.input(slot);
      });
      const NativePlan& step = plan.steps.emplace_back(op.prepare(inputs));
      const bool is_last = plan.steps.size() == steps_.size();
      plan.results[plan.steps.size() - 1] = shapes.add_workspace(is_last ? 0 : step.output(0).bytes());
      most_inputs = std::max(most_inputs, slots.size());
      most_scratch = std::max(most_scratch, step.workspace_size());
    }
    shapes.output(0).like(plan.steps.back().output(0));
    plan.addresses = shapes.add_workspace(most_inputs * sizeof(void*));
    plan.scratch = shapes.add_workspace(most_scratch);
    return plan;
  }

  void run(const Plan& plan, Frame& frame) const {
    for (size_t i = 0; i < steps_.size(); ++i) {
      const std::span inputs(frame.workspace<const void*>(plan.addresses), steps_[i].slots.size());
      std::ranges::transform(steps_[i].slots, inputs.begin(), [&](size_t slot) {
        return is_result(slot, frame.input_count())
                   ? frame.workspace(plan.results[slot - frame.input_count()])
                   : frame.input(slot).data();
      });
      void* const result = i + 1 == steps_.size() ? frame.output(0).data() : frame.workspace(plan.results[i]);
      plan.steps[i].run(&frame, inputs, {&result, 1}, frame.workspace(plan.scratch));
    }
  }

 private:
  static bool is_result(size_t slot, size_t input_count) {
    return slot != Recipe::kAbsent && slot >= input_count;
  }

  std::vector<Recipe::Step> steps_;
};

// QLinearAdd's is Add.
std::string relative_of(const Node& node) {
  return std::string(node.op_type().substr(std::string_view("QLinear").size()));
}

void unary(Recipe& recipe) {
  const int64_t opset = recipe.node.get_int("opset", kOpset);
  OpDesc desc = recipe.relative(relative_of(recipe.node), opset < 13 ? 11 : kOpset);
  if (recipe.node.is("QLinearSoftmax", kMicrosoft)) desc.set_int("axis", recipe.node.get_int("axis", -1));
  recipe.quantize(recipe.apply(desc, {recipe.dequantize(0)}), 3);
}

void binary(Recipe& recipe) {
  recipe.quantize(
      recipe.apply(recipe.relative(relative_of(recipe.node)), {recipe.dequantize(0), recipe.dequantize(3)}),
      6);
}

void where(Recipe& recipe) {
  recipe.quantize(recipe.apply(recipe.relative("Where"), {0, recipe.dequantize(1), recipe.dequantize(4)}), 7);
}

void concat(Recipe& recipe) {
  std::vector<size_t> parts;
  for (size_t input = 2; input < recipe.node.input_count(); input += 3)
    parts.push_back(recipe.dequantize(input));
  recipe.quantize(recipe.apply(recipe.relative("Concat"), parts), 0);
}

void pool(Recipe& recipe) {
  if (recipe.node.get_int("channels_last", 0) == 0) return unary(recipe);
  const int64_t rank = recipe.node.input(0).rank();
  require(rank >= 3, "with channels_last, the input's rank must be known at load, and at least 3");
  std::vector<int64_t> to_first{0, rank - 1};
  std::vector<int64_t> to_last{0};
  for (int64_t axis = 1; axis < rank - 1; ++axis) {
    to_first.push_back(axis);
    to_last.push_back(axis + 1);
  }
  to_last.push_back(1);
  const auto transposed = [&](size_t slot, const std::vector<int64_t>& perm) {
    return recipe.apply(OpDesc("Transpose", kOpset).set_ints("perm", perm), {slot});
  };
  const size_t pooled =
      recipe.apply(recipe.relative(relative_of(recipe.node)), {transposed(recipe.dequantize(0), to_first)});
  recipe.quantize(transposed(pooled, to_last), 3);
}

// A scale of [rows] is on an axis, and one of [..., rows, 1] has one block along the depth.
void float8_product(Recipe& recipe) {
  const auto dequantize = [&](size_t input, int64_t kept_axis, int64_t depth_axis) {
    const bool is_blocked = recipe.node.input(input + 1).rank() > 1;
    return recipe.dequantize(input, OpDesc("DequantizeLinear", kOpset)
                                        .set_int("axis", is_blocked ? depth_axis : kept_axis)
                                        .set_int("block_size", is_blocked ? INT64_MAX : 0));
  };
  recipe.quantize(recipe.apply(OpDesc("MatMul", kOpset), {dequantize(0, -2, -1), dequantize(3, -1, -2)}), 6);
}

void has_float8(const Node& node) {
  const auto is_float8 = [](Edge edge) { return kFloat8s.contains(edge.dtype()); };
  if (std::ranges::none_of(std::array{node.input(0), node.input(3), node.output(0)}, is_float8)) {
    refuse("it has no 8-bit floats");
  }
}

template <void (*kWrite)(Recipe&)>
void create(Setup& node) {
  Recipe recipe(node);
  kWrite(recipe);
  node.create<Relative>(std::move(recipe));
}

// Checks that the inputs are `formals`, then `operands` times a tensor, its scale and its zero point, and
// then those two of the output if `formals` does not have them. Gives the output the operands' type and top
// rank.
void infer_family(const Node& node, std::vector<FormalInput> formals, size_t operands, OutputTypes& outputs) {
  const int first = static_cast<int>(formals.size());
  const DType dtype = type_among(node, first, kBytes);
  const FormalInput scale{"scale", kRequired, DType::kFloat32};
  const FormalInput zero{"zero_point", kOptional, dtype};
  for (size_t i = 0; i < operands; ++i)
    formals.insert(formals.end(), {{"operand", kRequired, dtype}, scale, zero});
  if (first < 2) formals.insert(formals.end(), {scale, zero});
  // The relative's own schema says which of these it takes.
  check_schema(node, formals,
               {"alpha", "auto_pad", "axis", "ceil_mode", "channels_last", "count_include_pad",
                "kernel_shape", "opset", "pads", "strides"});
  for (size_t i = 0; i < formals.size(); ++i) {
    const bool is_parameter = formals[i].name == scale.name || formals[i].name == zero.name;
    require(!is_parameter || !node.input(i) || node.input(i).count() == 1 || node.input(i).count() < 0,
            "each ", formals[i].name, " must be one number");
  }
  int rank = first == 1 ? node.input(0).rank() : 0;
  for (size_t i = 0; i < operands && rank >= 0; ++i) {
    const int other = node.input(first + 3 * i).rank();
    rank = other < 0 ? -1 : std::max(rank, other);
  }
  rank < 0 ? outputs.set(0, dtype) : outputs.set(0, dtype, Dims::filled(rank, -1));
}

void infer_pool(const Node& node, OutputTypes& outputs) { infer_family(node, {}, 1, outputs); }

void infer_unary(const Node& node, OutputTypes& outputs) {
  infer_family(node, {}, 1, outputs);
  outputs.like(0, node.input(0));
}

void infer_binary(const Node& node, OutputTypes& outputs) {
  infer_family(node, {}, 2, outputs);
  if (node.input(0).rank() > 0 && same(node.input(0).dims(), node.input(3).dims()))
    outputs.like(0, node.input(0));
}

void infer_where(const Node& node, OutputTypes& outputs) {
  infer_family(node, {{"condition", kRequired, DType::kBool}}, 2, outputs);
}

void infer_concat(const Node& node, OutputTypes& outputs) {
  infer_family(node,
               {{"Y_scale", kRequired, DType::kFloat32}, {"Y_zero_point", kRequired, node.input(2).dtype()}},
               std::max<size_t>(node.input_count() / 3, 1), outputs);
}

constexpr Signature microsoft(const char* op_type) { return {op_type, kAnyType, kMicrosoft}; }

const Registration kFamily[] = {
    {microsoft("QLinearAdd"), create<binary>, nullptr, infer_binary},
    {microsoft("QLinearMul"), create<binary>, nullptr, infer_binary},
    {microsoft("QLinearSigmoid"), create<unary>, nullptr, infer_unary},
    {microsoft("QLinearLeakyRelu"), create<unary>, nullptr, infer_unary},
    {microsoft("QLinearSoftmax"), create<unary>, nullptr, infer_unary},
    {microsoft("QLinearAveragePool"), create<pool>, nullptr, infer_pool},
    {microsoft("QLinearGlobalAveragePool"), create<pool>, nullptr, infer_pool},
    {microsoft("QLinearConcat"), create<concat>, nullptr, infer_concat},
    {microsoft("QLinearWhere"), create<where>, nullptr, infer_where},
    {{"QLinearMatMul"}, create<float8_product>, has_float8},
};

}  // namespace
}  // namespace keel::cpu
