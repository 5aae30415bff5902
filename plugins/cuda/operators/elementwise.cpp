// Element-wise operators, alone or in chains: each formula is written out as a kernel.
#include "operators/elementwise.hpp"

#include <algorithm>
#include <bit>
#include <deque>
#include <keel/sdk/patterns/chain.hpp>

#include "device/queues.hpp"

namespace keel::cuda {
namespace {

using Parameters = FormulaParameters<kMaxFormulaInputs>;
static_assert(sizeof(Parameters) <= 4096 && kMostChainInputs <= kMaxFormulaInputs);

std::string literal(float value) { return text("same_bits<float>(", std::bit_cast<uint32_t>(value), "U)"); }

std::string expression(const Formula::Term& term) {
  const auto operand = [&](int i) { return text("t", term.operands[i]); };
  const std::string type = type_name(term.dtype);
  if (term.function == "Constant") return text("cast<", type, ">(", literal(term.parameters[0]), ")");
  if (term.function == "Cast") return text("cast<", type, ">(", operand(0), ")");
  if (term.function == "Where") return text(operand(0), " ? ", operand(1), " : ", operand(2));
  if (term.arity == 2)
    return text("checked<", term.function, ">(p.fault, ", operand(0), ", ", operand(1), ")");
  const std::string functor = term.function == std::string_view("Gelu") ? "FittedGelu" : text(term.function);
  return text("apply<", functor, ">({", literal(term.parameters[0]), ", ", literal(term.parameters[1]), "}, ",
              operand(0), ")");
}

// As many as fill 16 bytes with the widest input or output, up to 8.
int64_t lanes_of(const Formula& formula) {
  size_t widest = std::max<size_t>(size_of(formula.terms().back().dtype), 2);
  for (const Formula::Term& term : formula.terms()) {
    if (term.function == "Input") widest = std::max(widest, size_of(term.dtype));
  }
  return static_cast<int64_t>(16 / widest);
}

Program compile(const Formula& formula) {
  const size_t inputs = formula.inputs().size();
  std::string reads;
  const std::string body = statements(formula, [&](int input) {
    const std::string name = text("x", reads.size());
    reads += text("    const auto ", name, " = read(", type_name(formula.inputs()[input].dtype), "{}, ",
                  input, ");\n");
    return name + ".at[lane]";
  });
  return {"elementwise",
          text("evaluate<", type_name(formula.terms().back().dtype), ", ", lanes_of(formula), ">"),
          text("FormulaParameters<", inputs, ">"), offsetof(Parameters, inputs) + inputs * sizeof(Operand),
          text("[&](const auto& read) {\n", reads, "    return [=, &p](int lane) {\n", body, "    };\n  }")};
}

class Evaluator {
 public:
  Evaluator(const Node& first, Formula formula)
      : formula_(std::move(formula)), lanes_(lanes_of(formula_)), program_(compile(formula_)) {
    const auto is_integer = [](const Formula::Term& term) { return kIntegers.contains(term.dtype); };
    if (std::ranges::any_of(formula_.terms(), is_integer)) site_ = FaultSite(FaultSite::label_of(first));
  }

  Broadcast prepare(Shapes& shapes) const {
    const Broadcast layout = formula_.prepare(shapes);
    if (layout.dims.size() > kMaxRank) refuse("more than ", kMaxRank, " dimensions are not supported");
    return layout;
  }

  void run(const Broadcast& layout, Frame& frame) const {
    Parameters p{.count = layout.count,
                 .box = {static_cast<int>(layout.dims.size())},
                 .output = frame.output(0).data(),
                 .fault = site_.reporter(program_.gpu(), frame)};
    std::ranges::transform(layout.dims, p.box.dims, Divisor::of);
    for (size_t i = 0; i < formula_.inputs().size(); ++i) {
      p.inputs[i].data = frame.input(i).data();
      std::copy_n(layout.strides(i), layout.dims.size(), p.inputs[i].strides.along);
    }
    p.pack(static_cast<int>(formula_.inputs().size()), lanes_);
    program_.each(p, frame);
  }

 private:
  Formula formula_;
  int64_t lanes_;
  Program program_;
  FaultSite site_;
};

void create_alone(Setup& node) { evaluate(node, Formula(node.builder(), node)); }

void check_inputs(const Node& node) {
  if (node.input_count() > kMaxFormulaInputs)
    refuse("more than ", kMaxFormulaInputs, " inputs are not supported");
}

const std::deque<Registration> kOperators = [] {
  std::deque<Registration> all;
  for (const char* op_type : Formula::operators())
    all.emplace_back(Signature{op_type}, create_alone, check_inputs);
  return all;
}();
// Before opset 6, the target type was a name.
const Registration kCast({.op_type = "Cast", .since = 6}, create_alone);

}  // namespace

std::string statements(const Formula& formula, const std::function<std::string(int)>& input) {
  std::string code;
  size_t index = 0;
  for (const Formula::Term& term : formula.terms()) {
    code += text("      const ", type_name(term.dtype), " t", index++, " = ",
                 term.function == "Input" ? input(term.operands[0]) : expression(term), ";\n");
  }
  return text(code, "      return t", index - 1, ";\n");
}

void evaluate(Setup& setup, Formula formula) { setup.create<Evaluator>(setup, std::move(formula)); }

void fuse_chains(Builder& builder) { cover_chains(builder, evaluate); }

}  // namespace keel::cuda
