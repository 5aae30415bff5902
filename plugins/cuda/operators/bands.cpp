// Global pooling, and squeeze-and-excite: a global average, two small layers, and a gate for each channel.
#include <keel/sdk/convert.hpp>
#include <keel/sdk/patterns/matcher.hpp>

#include "operators/channels_last.hpp"
#include "operators/reduction.hpp"

namespace keel::cuda {
namespace {

using P = BandParameters;

int64_t lanes_of(DType dtype) { return 16 / static_cast<int64_t>(size_of(dtype)); }

P bands_of(Tensor x, int64_t most_spans) {
  constexpr int64_t kShortestSpan = int64_t{4} * P::kPixels;
  const int64_t pixels = product(spatial_dims(x)),
                span = std::max(ceil_div(pixels, most_spans), kShortestSpan);
  const int64_t spans = std::max<int64_t>(ceil_div(pixels, span), 1),
                bands = ceil_div(x.dim(-1), P::kPacks * lanes_of(x.dtype()));
  return {x.dim(0) * bands * spans, Divisor::of(spans), Divisor::of(bands), x.dim(-1), pixels, span};
}

class GlobalPool {
 public:
  GlobalPool(const PoolRule& rule, DType dtype)
      : rule_(rule), reducer_(rule.kind == Pooling::kMax ? "ReduceMax" : "ReduceMean", dtype) {
    if (dtype == DType::kFloat64) return;
    packed_.emplace(
        "bands",
        text("pool_globally<", type_name(dtype), rule.kind == Pooling::kMax ? ", true>" : ", false>"),
        KEEL_TAKES(BandParameters));
  }

  void prepare(Shapes& shapes) const { rule_.prepare_channels_last(shapes); }

  void run(Frame& frame) const {
    const Tensor x = frame.input(0);
    P p = bands_of(x, 1);
    if (!packed_ || p.channels % lanes_of(x.dtype()) != 0)
      return reducer_.run({{x.dim(0), p.pixels, p.channels}, false, x.dim(0) * p.channels, p.pixels}, frame);
    p.input = x.data();
    p.output = frame.output(0).data();
    packed_->launch(&p, p.count, P::kPacks, P::kPixels, frame);
  }

 private:
  PoolRule rule_;
  Reducer reducer_;
  std::optional<Program> packed_;
};

class Excitation {
 public:
  Excitation(const Builder& builder, const ConvPattern& first, const ConvPattern& second)
      : dtype_(second.output.dtype()),
        channels_(second.nodes[0].input(ConvRule::kWeights).dims()[0]),
        hidden_(round_up(first.nodes[0].input(ConvRule::kWeights).dims()[0], lanes_of(dtype_))),
        layers_{pack(builder, first, true), pack(builder, second, false)},
        squeeze_("bands", text("squeeze<", type_name(dtype_), ">"), KEEL_TAKES(BandParameters), "",
                 {.waits_itself = true}),
        excite_("bands",
                text("excite<", type_name(dtype_), ", ", functor_name(first.activation), ", ",
                     functor_name(second.activation), ">"),
                KEEL_TAKES(BandParameters), "", {.waits_itself = true}) {}

  P prepare(Shapes& shapes) const {
    const Tensor x = shapes.input(0);
    require(x.dim(-1) == channels_, "the input has ", x.dim(-1), " channels, but the weights take ",
            channels_);
    // Each span repeats the layers' work, which is worth it only while there are multiprocessors to spare.
    const int64_t room =
        int64_t{4} * squeeze_.gpu().multiprocessors() / std::max<int64_t>(bands_of(x, 1).count, 1);
    P p = bands_of(x, std::clamp<int64_t>(room, 1, 16));
    p.squeeze = layers_[0].parameters;
    p.excite = layers_[1].parameters;
    p.hidden = static_cast<int32_t>(hidden_);
    shapes.add_workspace(p.count * hidden_ * sizeof(float));
    shapes.output(0).like(x).may_overwrite(0);
    return p;
  }

  void run(P p, Frame& frame) const {
    p.input = frame.input(0).data();
    p.output = frame.output(0).data();
    p.shares = frame.workspace<float>();
    for (const Program* program : {&squeeze_, &excite_})
      program->launch(&p, p.count, P::kPacks, P::kPixels, frame);
  }

 private:
  struct Layer {
    Reserved weights, bias;
    P::Layer parameters;
  };

  Layer pack(const Builder& builder, const ConvPattern& pattern, bool squeezes) const {
    auto [given, bias] = FloatWeights(builder, pattern);
    const int64_t lanes = lanes_of(dtype_), width = P::kPacks * lanes, padded = round_up(channels_, width);
    const int64_t inputs = std::ssize(given) / std::ssize(bias);
    std::vector<float> arranged(padded * hidden_);
    for (int64_t i = 0; i < std::ssize(given); ++i) {
      const int64_t output = i / inputs, input = i % inputs;
      const int64_t place = squeezes ? input / lanes * hidden_ + output
                                     : (output / width * hidden_ + input) / lanes * width + output % width;
      arranged[place * lanes + input % lanes] = given[i];
    }
    std::vector<char> typed(arranged.size() * size_of(dtype_));
    convert(DType::kFloat32, arranged.data(), dtype_, typed.data(), std::ssize(arranged));
    bias.resize(squeezes ? hidden_ : padded);
    Layer layer{uploaded(builder, typed.data(), typed.size()),
                uploaded(builder, bias.data(), bias.size() * sizeof(float))};
    layer.parameters = {layer.weights.data(), layer.bias.data<float>(), members_of(pattern.activation)};
    return layer;
  }

  DType dtype_;
  int64_t channels_, hidden_;
  Layer layers_[2];
  Program squeeze_, excite_;
};

// The pattern that gives `edge` to one reader, if it turns a pixel into a pixel with a matrix of constants.
ConvPattern* layer_behind(ConvPatterns& patterns, Edge edge) {
  const auto found =
      edge.sole_reader() && edge.producer() ? patterns.find(edge.producer().id()) : patterns.end();
  if (found == patterns.end() || found->second.residual || !found->second.earlier.empty()) return nullptr;
  const std::optional<ConvShape> shape = FloatWeights::filter(found->second);
  const bool pads =
      std::ranges::any_of(found->second.nodes[0].get_ints("pads"), [](int64_t pad) { return pad != 0; });
  return shape && shape->groups == 1 && shape->window.taps() == 1 && !pads &&
                 shape->inputs * shape->outputs > 0
             ? &found->second
             : nullptr;
}

}  // namespace

void create_global_pool(Setup& setup, const PoolRule& rule) {
  setup.create<GlobalPool>(rule, setup.input(0).dtype());
}

void merge_excitations(const Builder& builder, ConvPatterns& patterns, std::vector<bool>& taken) {
  const Matcher match(builder);
  for (const Node product : builder.nodes()) {
    for (size_t side = 0; side < 2 && match.is(product, "Mul") && !taken[product.id()]; ++side) {
      const Edge x = product.input(side);
      ConvPattern* second = layer_behind(patterns, product.input(1 - side));
      ConvPattern* first = second ? layer_behind(patterns, second->input) : nullptr;
      const Node mean = first && first->input.sole_reader() ? first->input.producer() : Node();
      if (!builder.is_open(mean) || taken[mean.id()] || mean.input(0) != x || x.dtype() == DType::kFloat64 ||
          !(mean.is("GlobalAveragePool") || mean.is("ReduceMean")) ||
          !PoolRule::suits_channels_last(builder, mean) || mean.get_int("keepdims", 1) == 0)
        continue;
      const Ints down = first->nodes[0].input(ConvRule::kWeights).dims();
      Dims up = down;
      std::swap(up[0], up[1]);
      if (!same(up, second->nodes[0].input(ConvRule::kWeights).dims()) || x.rank() != down.size() ||
          down[0] > P::kMostHidden || down[1] % lanes_of(x.dtype()) != 0)
        continue;

      ConvPattern whole = std::move(*second);
      whole.earlier.push_back(std::move(*first));
      for (const Edge inner : {whole.input, whole.output}) patterns.erase(inner.producer().id());
      whole.nodes.insert(whole.nodes.end(), {mean, product});
      taken[mean.id()] = taken[product.id()] = true;
      whole.input = x;
      whole.output = product.output(0);
      patterns.emplace(product.id(), std::move(whole));
    }
  }
}

void add_excitation(ChannelsLast& layout, const ConvPattern& pattern) {
  std::vector<Node> nodes = pattern.earlier[0].nodes;
  nodes.insert(nodes.end(), pattern.nodes.begin(), pattern.nodes.end());
  Setup setup(layout.builder(), "SqueezeExcite", nodes);
  setup.add_input(layout.read(pattern.input));
  setup.add_output(layout.write(pattern.output, pattern.input.rank(), nodes));
  setup.create<Excitation>(layout.builder(), pattern.earlier[0], pattern);
}

}  // namespace keel::cuda
