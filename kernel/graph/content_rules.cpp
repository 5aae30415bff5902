// Shape arithmetic: follows small integer tensors element by element, as expressions.
#include <algorithm>

#include "graph/rules.hpp"

namespace keel::host {
namespace {

using Content = std::optional<DimList>;

// The inputs' elements at each of `count` positions, broadcast, through `combine`.
template <class Combine>
Content each(Inference& n, size_t count, const Combine& combine) {
  DimList result;
  for (size_t i = 0; i < count; ++i) {
    const auto at = [&](size_t input) {
      const DimList& content = n.content(input);
      Inference::known(content.size() == 1 || content.size() == count);
      return content[content.size() == 1 ? 0 : i];
    };
    result.push_back(combine(at));
  }
  return result;
}

Content arithmetic(Inference& n, size_t count) {
  using Method = Dim (Symbols::*)(Dim, Dim);
  constexpr std::pair<const char*, Method> kMethods[] = {
      {"Add", &Symbols::add},    {"Sub", &Symbols::subtract}, {"Mul", &Symbols::multiply},
      {"Div", &Symbols::divide}, {"Min", &Symbols::min},      {"Max", &Symbols::max}};
  for (const auto& entry : kMethods) {
    if (!n.node.is(entry.first) || n.node.inputs.size() != 2) continue;
    return each(n, count, [&](const auto& at) {
      // A divisor that may be zero is left to a kernel, which names the node.
      Inference::known(!n.node.is("Div") || n.math.at_most(1, at(1)));
      const Dim result = (n.math.*entry.second)(at(0), at(1));
      Inference::known(!n.math.may_wrap(result));
      return result;
    });
  }
  if (n.node.is("Neg")) return each(n, count, [&](const auto& at) { return n.math.multiply(at(0), -1); });
  if (!n.node.is("Mod")) return std::nullopt;
  return each(n, count, [&](const auto& at) {
    Inference::known(n.math.is_nonnegative(at(0)) && n.math.at_most(1, at(1)));
    return n.math.subtract(at(0), n.math.multiply(n.math.divide(at(0), at(1)), at(1)));
  });
}

Content choice(Inference& n, size_t count) {
  if (n.node.is("Equal")) {
    return each(n, count, [&](const auto& at) -> Dim {
      const Dim gap = n.math.subtract(at(0), at(1));
      Inference::known(gap.is_constant() || n.math.at_most(1, gap) || n.math.at_most(gap, -1));
      return gap == 0;
    });
  }
  if (n.node.is("Where")) {
    return each(n, count, [&](const auto& at) {
      Inference::known(at(0).is_constant());
      return at(0) != 0 ? at(1) : at(2);
    });
  }
  if (!n.node.is("Cast")) return arithmetic(n, count);
  return each(n, count, [&](const auto& at) -> Dim {
    if (n.output_dtype() != DType::kBool) return at(0);
    Inference::known(at(0).is_constant());
    return at(0) != 0;
  });
}

Content movement(Inference& n, size_t count) {
  const Node& node = n.node;
  DimList result;
  if (node.is("Shape")) {
    const auto rank = std::ssize(n.shape(0));
    const int64_t start = n.get_int("start", 0);
    const auto first = n.shape(0).begin() + std::clamp<int64_t>(start < 0 ? start + rank : start, 0, rank);
    result.assign(first, first + count);
  } else if (node.is("Size")) {
    result = {n.math.product(n.shape(0))};
  } else if (node.is("Reshape") || node.is("Squeeze") || node.is("Unsqueeze")) {
    result = n.content(0);
  } else if (node.is("Expand")) {
    return each(n, count, [](const auto& at) { return at(0); });
  } else if (node.is("ConstantOfShape")) {
    result.assign(count, Inference::known(n.get_tensor("value")).int_scalar());
  } else if (node.is("Concat")) {
    for (size_t i = 0; i < node.inputs.size(); ++i)
      result.insert(result.end(), n.content(i).begin(), n.content(i).end());
  } else if (node.is("Gather")) {
    const auto size = std::ssize(n.content(0));
    for (const Dim index : n.content(1)) {
      Inference::known(index.is_constant() && index.value >= -size && index.value < size);
      result.push_back(n.content(0)[index.value < 0 ? index.value + size : index.value]);
    }
  } else if (node.is("Slice")) {
    const auto cuts = slice_axes(n);
    Inference::known(cuts.size() == 1 && cuts[0].start.is_constant());
    for (size_t i = 0; i < count; ++i)
      result.push_back(n.content(0).at(cuts[0].start.value + i * cuts[0].step));
  } else {
    return choice(n, count);
  }
  return result;
}

}  // namespace

std::optional<DimList> infer_content(Inference& node) {
  const DType dtype = node.output_dtype();
  const auto dims = static_dims(node.output_shape());
  const bool integer = dtype == DType::kInt64 || dtype == DType::kInt32 || dtype == DType::kBool;
  if (!integer || !node.node.domain.empty() || !dims || dims->size() > 1 ||
      sdk::product(*dims) > kMostContent) {
    return std::nullopt;
  }
  Content content = movement(node, sdk::product(*dims));
  if (!content || std::ssize(*content) != sdk::product(*dims)) return std::nullopt;
  if (dtype == DType::kInt32) {
    for (Dim& element : *content) element = node.math.to_int32(element);
  }
  return content;
}

}  // namespace keel::host
