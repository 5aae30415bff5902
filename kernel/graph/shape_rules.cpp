// Symbolic shape rules. Only the operators around fusions need one; any other output gets fresh symbols.
#include <algorithm>
#include <sstream>
#include <unordered_map>

#include "graph/rules.hpp"

namespace keel::host {
namespace {

using sdk::normalize_axis;
constexpr int64_t kFresh = Inference::kFresh;

void expect(bool condition) { Inference::known(condition); }

DimList broadcast(Symbols& math, DimList a, DimList b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (size_t i = 0; i < b.size(); ++i) {
    Dim& dim = a[a.size() - b.size() + i];
    // An unknown size matters only against a 1, or against another size that may be 1.
    const bool unknown = dim == kFresh || b[i] == kFresh;
    const Dim other = dim == kFresh ? b[i] : dim;
    dim = !unknown ? math.broadcast(dim, b[i]) : other.is_constant() && other != 1 ? other : kFresh;
  }
  return a;
}

// The sizes that input `index` lists: kFresh where they are not known, or could be negative.
DimList sizes_in(Inference& n, size_t index) {
  if (const DimList* content = n.maybe_content(index)) {
    DimList sizes = *content;
    std::ranges::replace_if(sizes, [&](Dim dim) { return !n.math.is_nonnegative(dim); }, kFresh);
    return sizes;
  }
  const DimList& shape = n.shape(index);
  expect(shape.size() == 1 && shape[0].is_constant() && shape[0].value <= KEEL_MAX_RANK);
  return DimList(shape[0].value, kFresh);
}

void like_input(Inference& n) { n.set_shape(n.shape(0)); }

void like_all_inputs(Inference& n) {
  if (n.has("broadcast")) return like_input(n);  // before opset 7, only the second input was stretched
  DimList dims;
  for (size_t i = 0; i < n.node.inputs.size(); ++i) dims = broadcast(n.math, dims, n.shape(i));
  n.set_shape(dims);
}

void matmul(Inference& n) {
  DimList a = n.shape(0);
  DimList b = n.shape(1);
  expect(!a.empty() && !b.empty());
  const auto batch = [](const DimList& dims) {
    return DimList(dims.begin(), dims.end() - std::min<size_t>(dims.size(), 2));
  };
  DimList dims = broadcast(n.math, batch(a), batch(b));
  if (a.size() > 1) dims.push_back(a[a.size() - 2]);
  if (b.size() > 1) dims.push_back(b.back());
  n.set_shape(dims);
}

void gemm(Inference& n) {
  const auto dim = [&](size_t input, bool second) {
    return n.maybe_shape(input) && n.shape(input).size() == 2 ? n.shape(input)[second] : kFresh;
  };
  n.set_shape({dim(0, n.get_int("transA", 0) != 0), dim(1, n.get_int("transB", 0) == 0)});
}

// Convolution and pooling. An empty input gives an empty output, however large the window.
void window(Inference& n, Dim channels, const DimList& kernel) {
  const DimList input = n.maybe_shape(0).value_or(DimList(kernel.size() + 2, kFresh));
  expect(input.size() == kernel.size() + 2);
  const auto entry = [&](std::string_view name, size_t index, int64_t fallback) {
    const int64_t value = index < n.get_ints(name).size() ? n.get_ints(name)[index] : fallback;
    expect(value >= fallback && value < INT32_MAX);
    return value;
  };
  const std::string_view mode = n.get_string("auto_pad", "NOTSET");
  DimList dims{input[0], channels};
  for (size_t i = 0; i < kernel.size(); ++i) {
    const int64_t stride = entry("strides", i, 1);
    Dim span = n.math.add(input[i + 2], stride - 1);
    bool known = input[i + 2] != kFresh;
    if (!mode.starts_with("SAME")) {
      const int64_t padding = mode == "VALID" ? 0 : entry("pads", i, 0) + entry("pads", i + kernel.size(), 0);
      const Dim reach = n.math.multiply(n.math.subtract(kernel[i], 1), entry("dilations", i, 1));
      span = n.math.subtract(n.math.add(span, padding), reach);
      if (n.get_int("ceil_mode", 0) != 0) {
        // Rounding up adds no window that would start beyond the input, which no expression can say.
        known &= input[i + 2].is_constant() && span.is_constant();
        span = n.math.max(n.math.add(span, stride - 1), 0);
        const int64_t start =
            (span.value / stride - 1) * stride - (mode == "VALID" ? 0 : entry("pads", i, 0));
        if (known && start >= input[i + 2].value) span = n.math.subtract(span, stride);
      }
    }
    dims.push_back(known ? n.math.divide(n.math.max(span, 0), stride) : kFresh);
  }
  for (size_t output = 0; output < n.node.outputs.size(); ++output) n.set_shape(dims, output);
}

template <size_t kWeights>
void conv(Inference& n) {
  const DimList& weights = n.shape(kWeights);
  expect(weights.size() > 2);
  window(n, weights[0], {weights.begin() + 2, weights.end()});
}

void pool(Inference& n) {
  expect(n.shape(0).size() > 2);
  window(n, n.shape(0)[1], *Inference::known(n.list("kernel_shape", SIZE_MAX)));
}

void global_pool(Inference& n) {
  DimList dims = n.shape(0);
  expect(dims.size() >= 2);
  std::fill(dims.begin() + 2, dims.end(), 1);
  n.set_shape(dims);
}

void reshape(Inference& n) {
  if (!n.has("shape") && !n.maybe_content(1)) return n.set_shape(sizes_in(n, 1));
  DimList dims = *Inference::known(n.list("shape", 1));
  const Shape& input = n.maybe_shape(0);
  const bool zero_copies = n.get_int("allowzero", 0) == 0;
  std::optional<size_t> inferred;
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] == -1) {
      inferred = i;
    } else if (!n.math.is_nonnegative(dims[i])) {
      dims[i] = kFresh;
    } else if (zero_copies && !n.math.at_most(1, dims[i])) {
      if (!input) dims[i] = kFresh;
      if (input && i < input->size()) dims[i] = n.math.first_nonzero(dims[i], (*input)[i]);
    }
  }
  if (inferred && input && std::ranges::count(dims, Dim(kFresh)) == 1) {
    dims[*inferred] = 1;
    const Dim others = n.math.product(dims);
    dims[*inferred] = others == 0 ? kFresh : n.math.divide(n.math.product(*input), others);
  }
  n.set_shape(dims);
}

void flatten(Inference& n) {
  const std::span<const Dim> dims = n.shape(0);
  const int64_t given = n.get_int("axis", 1);
  const size_t axis = given == std::ssize(dims) ? given : normalize_axis(given, std::ssize(dims));
  n.set_shape({n.math.product(dims.first(axis)), n.math.product(dims.subspan(axis))});
}

void squeeze(Inference& n) {
  const DimList& input = n.shape(0);
  const auto axes = n.constant_list("axes", 1);
  expect(!axes || !axes->empty());  // runtimes differ on what an empty list means
  const uint32_t mask = axes ? sdk::axis_mask(*axes, std::ssize(input)) : 0;
  DimList dims;
  for (size_t i = 0; i < input.size(); ++i) {
    expect(axes ? (mask >> i & 1) == 0 || input[i] == 1 || !input[i].is_constant() : input[i].is_constant());
    if (axes ? (mask >> i & 1) == 0 : input[i] != 1) dims.push_back(input[i]);
  }
  n.set_shape(dims);
}

void unsqueeze(Inference& n) {
  const Dims axes = *Inference::known(n.constant_list("axes", 1));
  DimList dims(n.shape(0).size() + axes.size(), 1);
  const uint32_t mask = sdk::axis_mask(axes, std::ssize(dims));
  auto next = n.shape(0).begin();
  for (size_t i = 0; i < dims.size(); ++i) {
    if ((mask >> i & 1) == 0) dims[i] = *next++;
  }
  n.set_shape(dims);
}

void transpose(Inference& n) {
  const DimList& input = n.shape(0);
  DimList dims(input.rbegin(), input.rend());
  if (const Ints order = n.get_ints("perm"); n.has("perm")) {
    expect(order.size() == input.size());
    for (size_t i = 0; i < dims.size(); ++i) dims[i] = input[normalize_axis(order[i], std::ssize(input))];
  }
  n.set_shape(dims);
}

void concat(Inference& n) {
  DimList dims = n.shape(0);
  const size_t axis = normalize_axis(n.get_int("axis", 1), std::ssize(dims));
  for (size_t i = 1; i < n.node.inputs.size(); ++i) {
    const DimList& next = n.shape(i);
    expect(next.size() == dims.size());
    for (size_t d = 0; d < dims.size(); ++d) {
      // Sizes off the axis are equal. Prefer a constant, and else the newest: a KV cache comes first.
      dims[d] = d == axis ? n.math.add(dims[d], next[d]) : dims[d].is_constant() ? dims[d] : next[d];
    }
  }
  n.set_shape(dims);
}

void split(Inference& n) {
  DimList dims = n.shape(0);
  const int axis = normalize_axis(n.get_int("axis", 0), std::ssize(dims));
  const auto count = std::ssize(n.node.outputs);
  DimList sizes(count, kFresh);
  if (n.has("split") || n.maybe_content(1)) {
    sizes = *n.list("split", 1);
  } else if (!n.has_input(1) && dims[axis].is_constant() && dims[axis].value % count == 0) {
    sizes.assign(count, dims[axis].value / count);
  }
  expect(std::ssize(sizes) == count);
  for (int64_t i = 0; i < count; ++i) {
    dims[axis] = sizes[i];
    n.set_shape(dims, i);
  }
}

void slice(Inference& n) {
  DimList dims = n.shape(0);
  for (const SliceAxis& cut : slice_axes(n)) dims[cut.axis] = cut.length;
  n.set_shape(dims);
}

void gather(Inference& n) {
  DimList dims = n.shape(0);
  const auto place = dims.erase(dims.begin() + normalize_axis(n.get_int("axis", 0), std::ssize(dims)));
  dims.insert(place, n.shape(1).begin(), n.shape(1).end());
  n.set_shape(dims);
}

void gather_nd(Inference& n) {
  const DimList& data = n.shape(0);
  DimList dims = n.shape(1);
  expect(!dims.empty() && dims.back().is_constant());
  const int64_t batch = n.get_int("batch_dims", 0);
  expect(batch >= 0 && dims.back().value >= 0 && dims.back().value <= std::ssize(data) - batch);
  const int64_t used = batch + dims.back().value;
  dims.pop_back();
  dims.insert(dims.end(), data.begin() + used, data.end());
  n.set_shape(dims);
}

void tile(Inference& n) {
  DimList dims = n.shape(0);
  const DimList repeats = sizes_in(n, 1);
  expect(repeats.size() == dims.size() && n.node.version >= 6);
  for (size_t i = 0; i < dims.size(); ++i)
    dims[i] = repeats[i] == kFresh ? kFresh : n.math.multiply(dims[i], repeats[i]);
  n.set_shape(dims);
}

void pad(Inference& n) {
  DimList dims = n.shape(0);
  const DimList pads = *Inference::known(n.list("pads", 1));
  expect(pads.size() == 2 * dims.size() && !n.has_input(3));
  for (size_t i = 0; i < dims.size(); ++i)
    dims[i] = n.math.add(dims[i], n.math.add(pads[i], pads[i + dims.size()]));
  n.set_shape(dims);
}

void range(Inference& n) {
  expect(n.content(0).size() == 1 && n.content(1).size() == 1 && n.content(2) == DimList{1});
  n.set_shape({n.math.max(n.math.subtract(n.content(1)[0], n.content(0)[0]), 0)});
}

void shape_of(Inference& n) {
  const auto rank = std::ssize(n.shape(0));
  const auto bound = [&](int64_t at) { return std::clamp<int64_t>(at < 0 ? at + rank : at, 0, rank); };
  n.set_shape({std::max<int64_t>(bound(n.get_int("end", rank)) - bound(n.get_int("start", 0)), 0)});
}

void reduce(Inference& n) {
  const DimList& input = n.shape(0);
  const Dims axes = n.has("axis") ? Dims{n.get_int("axis")} : n.constant_list("axes", 1).value_or(Dims());
  const uint32_t all = n.get_int("noop_with_empty_axes", 0) != 0 ? 0 : ~0U;
  const uint32_t mask = axes.empty() ? all : sdk::axis_mask(axes, std::ssize(input));
  DimList dims;
  for (size_t i = 0; i < input.size(); ++i) {
    if ((mask >> i & 1) == 0 || n.get_int("keepdims", 1) != 0)
      dims.push_back((mask >> i & 1) == 0 ? input[i] : 1);
  }
  n.set_shape(dims);
}

using Rule = void (*)(Inference&);

const std::pair<const char*, Rule> kRules[] = {
    {"Abs Acos Acosh Asin Asinh Atan Atanh BatchNormalization BitwiseNot Cast CastLike Ceil Celu Clip Cos "
     "Cosh "
     "CumSum DequantizeLinear Dropout DynamicQuantizeLinear Elu Erf Exp Floor Gelu GroupNormalization "
     "HardSigmoid "
     "HardSwish Hardmax Identity InstanceNormalization IsInf IsNaN LRN LayerNormalization LeakyRelu Log "
     "LogSoftmax "
     "LpNormalization Mish Neg Not PRelu QuantizeLinear RMSNormalization Reciprocal Relu RotaryEmbedding "
     "Round "
     "ScatterElements ScatterND Selu Shrink Sigmoid Sign Sin Sinh Softmax Softplus Softsign Sqrt Swish Tan "
     "Tanh "
     "ThresholdedRelu Trilu",
     like_input},
    {"Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual Max "
     "Mean "
     "Min Mod Mul Or Pow Sub Sum Where Xor",
     like_all_inputs},
    {"ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare",
     reduce},
    {"MatMul MatMulInteger", matmul},
    {"Gemm", gemm},
    {"Conv ConvInteger", conv<1>},
    {"QLinearConv", conv<3>},
    {"AveragePool LpPool MaxPool", pool},
    {"GlobalAveragePool GlobalLpPool GlobalMaxPool", global_pool},
    {"Reshape", reshape},
    {"Flatten", flatten},
    {"Squeeze", squeeze},
    {"Unsqueeze", unsqueeze},
    {"Transpose", transpose},
    {"Concat", concat},
    {"Split", split},
    {"Slice", slice},
    {"Gather", gather},
    {"GatherND", gather_nd},
    {"GatherElements", [](Inference& n) { n.set_shape(n.shape(1)); }},
    {"Expand", [](Inference& n) { n.set_shape(broadcast(n.math, n.shape(0), sizes_in(n, 1))); }},
    {"ConstantOfShape", [](Inference& n) { n.set_shape(sizes_in(n, 0)); }},
    {"Tile", tile},
    {"Pad", pad},
    {"Range", range},
    {"Shape", shape_of},
    {"Size", [](Inference& n) { n.set_shape({}); }},
};

}  // namespace

std::optional<DimList> Inference::list(std::string_view attribute, size_t input) const {
  if (has(attribute)) return DimList(get_ints(attribute).begin(), get_ints(attribute).end());
  return has_input(input) ? std::optional(content(input)) : std::nullopt;
}

std::optional<Dims> Inference::constant_list(std::string_view attribute, size_t input) const {
  const auto values = list(attribute, input);
  return values ? known(static_dims(values)) : std::nullopt;
}

void Inference::set_shape(DimList dims, size_t output) {
  const EdgeId id = output < node.outputs.size() ? node.outputs[output] : kNoEdge;
  if (id == kNoEdge || dims.size() > KEEL_MAX_RANK) return;
  dims = math.shape_for(id, std::move(dims));
  for (const Dim dim : dims) math.mark_size(dim);
  graph_.edges[id].shape = std::move(dims);
}

std::vector<SliceAxis> slice_axes(Inference& n) {
  const DimList& input = n.shape(0);
  const bool bounds_known = n.has("starts") || (n.maybe_content(1) && n.maybe_content(2));
  const DimList starts = bounds_known ? *n.list("starts", 1) : sizes_in(n, 1);
  const DimList ends = bounds_known ? *Inference::known(n.list("ends", 2)) : starts;
  const auto axes = n.constant_list("axes", 3);
  const Dims steps = n.constant_list("steps", 4).value_or(Dims::filled(starts.size(), 1));
  expect(ends.size() == starts.size() && steps.size() == starts.size() &&
         (!axes || axes->size() == starts.size()));
  if (axes) sdk::axis_mask(*axes, std::ssize(input));

  std::vector<SliceAxis> cuts;
  Symbols& math = n.math;
  for (size_t i = 0; i < starts.size(); ++i) {
    SliceAxis& cut = cuts.emplace_back(
        normalize_axis(axes ? (*axes)[i] : static_cast<int64_t>(i), std::ssize(input)), 0, kFresh, steps[i]);
    const auto has_sign = [&](Dim dim) { return dim.is_constant() || math.is_nonnegative(dim); };
    const bool plain = cut.step > 0 && cut.step < INT32_MAX;
    if (!bounds_known || !plain || !has_sign(starts[i]) || !has_sign(ends[i])) continue;
    const Dim size = input[cut.axis];
    const auto bound = [&](Dim at) {
      return at.value < 0 ? math.max(math.add(std::max(at.value, INT64_MIN / 2), size), 0)
                          : math.min(at, size);
    };
    cut.start = bound(starts[i]);
    cut.length =
        math.divide(math.add(math.max(math.subtract(bound(ends[i]), cut.start), 0), cut.step - 1), cut.step);
  }
  return cuts;
}

void infer_shapes(Inference& node) {
  static const auto rules = [] {
    std::unordered_map<std::string, Rule> by_op_type;
    for (const auto& [names, rule] : kRules) {
      std::istringstream list(names);
      for (std::string name; list >> name;) by_op_type[name] = rule;
    }
    return by_op_type;
  }();
  const auto rule = rules.find(node.node.op_type);
  if (node.node.domain.empty() && rule != rules.end()) rule->second(node);
}

}  // namespace keel::host
