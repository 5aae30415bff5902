#include "layers.hpp"

#include <keel/sdk/patterns/convolution.hpp>
#include <keel/sdk/rules/convolution.hpp>
#include <keel/sdk/rules/pooling.hpp>
#include <keel/sdk/rules/product.hpp>

namespace onednn {
namespace {

using dnnl::algorithm;
using sdk::Edge, sdk::Node, sdk::refuse;
using Arrays = std::vector<Array>;

constexpr auto kInference = dnnl::prop_kind::forward_inference;

// Lets a primitive choose the format.
Desc any_format(const Dims& dims) {
  return {dims, dnnl::memory::data_type::f32, dnnl::memory::format_tag::any};
}

Array to_channels_last(Plan& plan, const Array& array) {
  return plan.convert(array, channels_last(array.desc.get_dims()));
}

// A constant in a format of oneDNN's. It counts in the provider's statistics, and the original is dropped.
struct Packed {
  Packed() = default;
  Packed(const sdk::Builder& builder, const dnnl::engine& engine, Edge edge, const Desc& stored,
         const Desc& format)
      : desc(format), memory(std::make_shared<sdk::Reserved>(builder.host(), format.get_size())) {
    const sdk::Value original = builder.constant(edge);
    Plan plan(engine, builder.threads());
    plan.copy(plan.fixed(stored, original.tensor().data()), in(plan));
    const sdk::Reserved workspace(builder.host(), std::max<size_t>(plan.place_temporaries(), 1));
    plan.run(nullptr, workspace.data<char>());
  }

  Array in(Plan& plan) const { return plan.fixed(desc, memory ? memory->data() : nullptr); }

  Desc desc;  // empty for an input that is left out
  std::shared_ptr<sdk::Reserved> memory;
};

Packed pack_bias(const sdk::Builder& builder, const dnnl::engine& engine, Edge bias) {
  return bias ? Packed(builder, engine, bias, plain({bias.count()}), plain({bias.count()})) : Packed();
}

// oneDNN's own Relu turns NaN into zero, as `keel check-plugin` finds. An Elu with no negative part does not,
// and Abs takes the sign off its zeros.
void append_relu(dnnl::post_ops& tail) {
  tail.append_eltwise(algorithm::eltwise_elu, 0, 0);
  tail.append_eltwise(algorithm::eltwise_abs, 0, 0);
}

// A window as oneDNN states it.
struct Geometry {
  explicit Geometry(std::span<const sdk::WindowAxis> axes) {
    for (const sdk::WindowAxis& axis : axes) {
      kernel.push_back(axis.kernel);
      strides.push_back(axis.stride);
      gaps.push_back(axis.dilation - 1);
      before.push_back(axis.pad_begin);
      after.push_back(std::max<int64_t>(0, axis.origin(axis.output - 1) + axis.extent() - axis.input));
      overhangs |= after.back() > axis.pad_end;
      output.push_back(axis.output);
    }
  }

  Dims kernel, strides, gaps, before, after, output;
  bool overhangs = false;  // ceil_mode takes the last window past the padding
};

Layer::Record convolution(const sdk::Builder& builder, const dnnl::engine& engine,
                          const sdk::ConvPattern& pattern) {
  const Node node = pattern.nodes[0];
  const sdk::Ints filter = node.input(1).dims();
  const sdk::ConvRule rule(node);
  const sdk::Window window = rule.window(node.input(0).dims().subspan(2), filter);
  const Geometry geometry(std::span(window.axes).last(window.rank));
  const Packed bias = pack_bias(builder, engine, node.input(2));
  // Relu is the only activation that is claimed, so the only one that the pattern can hold.
  const bool relu = pattern.activation.kind != sdk::Activation::kNone;
  const bool residual = static_cast<bool>(pattern.residual);
  const auto describe = [=](const Dims& input, const Desc& weights, const Dims& output) {
    dnnl::post_ops tail;
    if (residual) tail.append_binary(algorithm::binary_add, channels_last(output));
    if (relu) append_relu(tail);
    return dnnl::convolution_forward::primitive_desc(engine, kInference, algorithm::convolution_direct,
                                                     channels_last(input), weights, bias.desc,
                                                     channels_last(output), geometry.strides, geometry.gaps,
                                                     geometry.before, geometry.after, Plan::attributes(tail));
  };

  // The format is chosen once. Every batch size then gets a primitive that reads it.
  Dims dims(filter.begin(), filter.end());
  if (const int64_t groups = rule.channels(filter).groups; groups > 1) {
    dims[0] /= groups;
    dims.insert(dims.begin(), groups);
  }
  const auto nominal = describe(nominal_dims(node.input(0)), any_format(dims), nominal_dims(node.output(0)));
  const Packed weights(builder, engine, node.input(1), plain(dims), nominal.weights_desc());

  return [=](Plan& plan, const Arrays& inputs, const Dims& output) {
    std::map<int, Array> arguments{{DNNL_ARG_SRC, to_channels_last(plan, inputs[0])},
                                   {DNNL_ARG_WEIGHTS, weights.in(plan)},
                                   {DNNL_ARG_BIAS, bias.in(plan)}};
    if (residual)
      arguments[DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1] = to_channels_last(plan, inputs[1]);
    return plan.append(describe(inputs[0].desc.get_dims(), weights.desc, output), arguments);
  };
}

Layer::Record gemm(const sdk::Builder& builder, const dnnl::engine& engine, Node node) {
  const Packed bias = pack_bias(builder, engine, node.input(2));
  const auto describe = [=](const Dims& input, const Desc& weights, const Dims& output) {
    return dnnl::inner_product_forward::primitive_desc(engine, kInference, plain(input), weights, bias.desc,
                                                       plain(output), Plan::attributes());
  };
  const Dims input = nominal_dims(node.input(0)), output = nominal_dims(node.output(0));
  const Dims dims{output[1], input[1]};
  using Tag = dnnl::memory::format_tag;
  const Desc stored(dims, dnnl::memory::data_type::f32,
                    sdk::ProductRule(node).transpose_b ? Tag::oi : Tag::io);
  const Packed weights(builder, engine, node.input(1), stored,
                       describe(input, any_format(dims), output).weights_desc());

  return [=](Plan& plan, const Arrays& inputs, const Dims& result) {
    return plan.append(
        describe(inputs[0].desc.get_dims(), weights.desc, result),
        {{DNNL_ARG_SRC, inputs[0]}, {DNNL_ARG_WEIGHTS, weights.in(plan)}, {DNNL_ARG_BIAS, bias.in(plan)}});
  };
}

Layer::Record pooling(Node node) {
  const sdk::PoolRule rule(node);
  const sdk::Ints spatial = node.input(0).dims().subspan(2);
  std::vector<sdk::WindowAxis> axes;
  for (const int64_t size : spatial) axes.push_back({.input = size, .kernel = size});
  if (!rule.is_global()) sdk::WindowRule(node).slide(spatial, {}, axes);
  const Geometry geometry(axes);
  const bool counts_padding = rule.kind == sdk::Pooling::kAverageWithPadding;
  if (counts_padding && geometry.overhangs) refuse("oneDNN would count what lies beyond the padding");
  const algorithm kind = rule.kind == sdk::Pooling::kMax ? algorithm::pooling_max
                         : counts_padding                ? algorithm::pooling_avg_include_padding
                                                         : algorithm::pooling_avg_exclude_padding;

  return [=](Plan& plan, const Arrays& inputs, const Dims& output) {
    const Array x = to_channels_last(plan, inputs[0]);
    Dims pooled{output[0], output[1]};
    pooled.insert(pooled.end(), geometry.output.begin(), geometry.output.end());
    const dnnl::pooling_forward::primitive_desc primitive(
        plan.engine(), kInference, kind, x.desc, channels_last(pooled), geometry.strides, geometry.kernel,
        geometry.gaps, geometry.before, geometry.after, Plan::attributes());
    return plan.append(primitive, {{DNNL_ARG_SRC, x}});
  };
}

// Of two arrays with the same layout.
Array binary(Plan& plan, algorithm kind, const Array& a, const Array& b, const dnnl::post_ops& tail = {}) {
  return plan.append(
      dnnl::binary::primitive_desc(plan.engine(), kind, a.desc, b.desc, b.desc, Plan::attributes(tail)),
      {{DNNL_ARG_SRC_0, a}, {DNNL_ARG_SRC_1, b}});
}

Array add(Plan& plan, const Arrays& inputs, const Dims& /*output*/) {
  return binary(plan, algorithm::binary_add, plan.convert(inputs[0], inputs[1].desc), inputs[1]);
}

// max(x, x) is only something for the tail to follow.
Array relu(Plan& plan, const Arrays& inputs, const Dims& /*output*/) {
  dnnl::post_ops tail;
  append_relu(tail);
  return binary(plan, algorithm::binary_max, inputs[0], inputs[0], tail);
}

Array reshape(Plan& /*plan*/, const Arrays& inputs, const Dims& /*output*/) { return inputs[0]; }

void check_activation(Edge edge, Edge first) {
  if (edge.dtype() != sdk::DType::kFloat32) refuse("'", edge.name(), "' is not float32");
  if (edge.is_constant()) refuse("'", edge.name(), "' is a constant");
  if (edge.rank() < 1 || edge.rank() > 5) refuse("'", edge.name(), "' is not known to have 1 to 5 axes");
  if (!std::ranges::all_of(edge.dims().subspan(1), [](int64_t size) { return size > 0; }))
    refuse("'", edge.name(), "' needs fixed sizes above zero on all axes but the first");
  if (edge.dims()[0] != first.dims()[0]) refuse("it may change the size of the first axis");
}

void check_weights(Node node, int64_t outputs) {
  const Edge bias = node.input(2);
  if (!node.input(1).is_constant() || node.input(1).count() <= 0 || (bias && !bias.is_constant()))
    refuse("its weights are not constants of known shape");
  if (bias && (bias.rank() != 1 || bias.count() != outputs))
    refuse("its bias is not one number for each output channel");
}

}  // namespace

Dims nominal_dims(Edge edge) {
  Dims dims(edge.dims().begin(), edge.dims().end());
  dims[0] = std::max<int64_t>(dims[0], 1);
  return dims;
}

void check_node(const sdk::Graph& graph, const Node& node) {
  const bool pools = sdk::PoolRule::suits_channels_last(graph, node);
  const bool reshapes = node.is("Flatten") || node.is("Reshape");
  if (!(pools || reshapes || node.is("Conv") || node.is("Gemm") || node.is("Add") || node.is("Relu")))
    refuse("there is no layer for it");
  const Edge x = node.input(0), y = node.output(0);
  check_activation(x, x);
  check_activation(y, x);
  if (pools && x.rank() < 3) refuse("it has no spatial axis");
  if (reshapes && sdk::product(x.dims().subspan(1)) != sdk::product(y.dims().subspan(1)))
    refuse("it does not keep the number of elements");
  if (node.is("Add")) {
    check_activation(node.input(1), x);
    if (!sdk::same(x.dims(), node.input(1).dims())) refuse("it broadcasts");
  } else if (node.is("Conv")) {
    sdk::ConvRule::check(node);
    check_weights(node, y.dims()[1]);
  } else if (node.is("Gemm")) {
    const sdk::ProductRule rule(node);
    if (rule.transpose_a || rule.alpha != 1 || rule.beta != 1) refuse("it has transA, alpha or beta");
    check_weights(node, y.dims()[1]);
    rule.shape(nominal_dims(x), node.input(1).dims());
  }
}

std::vector<Layer> make_layers(const sdk::Builder& builder, const dnnl::engine& engine) {
  // A fused layer goes where its last node was, since its residual may be made after its first.
  std::map<uint32_t, Layer> by_last_node;
  std::vector<bool> taken(builder.raw()->node_count);
  for (const Node node : builder.nodes()) {
    if (taken[node.id()]) continue;
    Layer layer{{node.input(0).id()}};
    Node last = node;
    if (node.is("Conv")) {
      const auto pattern =
          builder.may_fuse() ? match_convolution(builder, node, taken) : sdk::ConvPattern(node);
      for (const Node& absorbed : pattern.nodes) taken[absorbed.id()] = true;
      if (pattern.residual) layer.inputs.push_back(pattern.residual.id());
      layer.record = convolution(builder, engine, pattern);
      last = pattern.nodes.back();
    } else if (node.is("Gemm")) {
      layer.record = gemm(builder, engine, node);
    } else if (node.is("Add")) {
      layer.inputs.push_back(node.input(1).id());
      layer.record = add;
    } else if (node.is("Relu")) {
      layer.record = relu;
    } else {
      layer.record = node.is("Flatten") || node.is("Reshape") ? reshape : pooling(node);
    }
    layer.output = last.output(0).id();
    layer.output_dims = nominal_dims(last.output(0));
    by_last_node[last.id()] = std::move(layer);
  }
  std::vector<Layer> layers;
  layers.reserve(by_last_node.size());
  for (auto& [id, layer] : by_last_node) layers.push_back(std::move(layer));
  return layers;
}

}  // namespace onednn
