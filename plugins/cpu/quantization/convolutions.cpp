// ConvInteger and QLinearConv, and the pass that keeps 8-bit images channels-last between convolutions,
// whether a model has those operators or spells them with DequantizeLinear and QuantizeLinear.
#include <keel/sdk/layout/channels_last.hpp>
#include <keel/sdk/schema.hpp>

#include "movement/strided_copy.hpp"
#include "quantization/byte_pooling.hpp"
#include "quantization/bytes.hpp"
#include "quantization/integer_conv.hpp"
#include "quantization/qdq.hpp"

namespace keel::cpu {
namespace {

struct Reorder {
  StridedCopy prepare(Shapes& shapes) const {
    const auto [count, rows, columns] = rule.prepare(shapes);
    Walk walk;
    walk.nest(count, rows * columns);
    walk.nest(columns, 1);
    walk.nest(rows, columns);
    return {shapes, walk, static_cast<int64_t>(size_of(shapes.input(0).dtype()))};
  }

  static void run(const StridedCopy& copy, Frame& frame) {
    copy.run(frame.input(0).data<std::byte>(), frame.output(0).data<std::byte>(), frame.threads());
  }

  ReorderRule rule;
};

const ChannelsLastKernels kReorderOnly{
    .reorder = [](Setup& setup, const ReorderRule& rule) { setup.create<Reorder>(Reorder{rule}); }};

// One IntegerConv.
struct Convolution {
  // Of a ConvInteger or a QLinearConv.
  static Convolution of(Node node) {
    if (node.is("ConvInteger")) {
      return {
          {node}, {node.input(0), {}, node.input(2)}, {node.input(1), {}, node.input(3)}, {node.output(0)}};
    }
    return {{node},
            Coded::at(node, 0),
            Coded::at(node, 3),
            {node.output(0), node.input(6), node.input(7)},
            node.input(8)};
  }

  std::vector<Node> nodes;
  Coded x, w, y;
  Edge addend, bias;
  Coded residual, sum;
  Activation activation;
};

class ImagePass {
 public:
  explicit ImagePass(Builder& builder) : builder_(builder), match_(builder), layout_(builder, kReorderOnly) {}

  void cover_all() {
    for (const Node node : builder_.nodes()) {
      if (match_.is(node, "Conv")) {
        add_dequantized(node);
      } else if (match_.is(node, "QLinearConv") || match_.is(node, "ConvInteger")) {
        add(with_residual(Convolution::of(node)));
      } else if (match_.is(node, "MaxPool") && PoolRule::suits_channels_last(builder_, node)) {
        add_max_pool(node);
      } else if (match_.is(node, "GlobalAveragePool") || match_.is(node, "ReduceMean")) {
        add_mean(node);
      }
    }
    layout_.finish();
  }

  void cover_one(Node node) {
    add(Convolution::of(node));
    layout_.finish();
  }

 private:
  bool is_channels_last(const Coded& image) const { return image && layout_.produced_rank(image.codes) != 0; }

  void add_dequantized(Node node) {
    const Coded x = match_.source(node.input(0));
    const Coded w = QdqMatcher::weights(node.input(1), 0);
    if (!x || !w || w.codes.rank() < 3 || w.codes.count() <= 0) return;
    const int64_t filters = w.codes.dims()[0], groups = node.get_int("group", 1);
    // A group of few filters would leave most of a vector idle, and the float32 kernels suit it better.
    const bool fills_vectors =
        groups == 1 || groups <= filters / kStripColumns || (groups == filters && w.codes.dims()[1] == 1);
    if (!fills_vectors || !fits_int32(w.codes.count() / filters) ||
        (node.input(2) && node.input(2).count() != filters)) {
      return;
    }
    const QdqTail tail = match_.tail(node.output(0));
    Convolution conv{.nodes = {node},
                     .x = x,
                     .w = w,
                     .y = tail.result,
                     .bias = node.input(2),
                     .activation = tail.activation};
    conv.nodes.insert(conv.nodes.end(), tail.nodes.begin(), tail.nodes.end());
    match_.bypass(node.input(0), conv.nodes);
    add(with_residual(conv));
  }

  // Takes in the addition of an image that an earlier kernel has made.
  Convolution with_residual(Convolution conv) {
    if (!conv.y.scale || conv.activation.kind != Activation::kNone) return conv;
    const auto take = [&](const Coded& own, const Coded& other, const Coded& sum) {
      const DType dtype = conv.y.codes.dtype();
      if (own.codes != conv.y.codes || !match_.same_coding(own, conv.y) || !is_channels_last(other) ||
          !sum.scale || other.codes.dtype() != dtype || sum.codes.dtype() != dtype ||
          other.codes.rank() <= 0 || !same(other.codes.dims(), own.codes.dims())) {
        return false;
      }
      conv.residual = other;
      conv.sum = sum;
      return true;
    };
    const Node next = conv.y.codes.sole_reader();
    if (next.is("QLinearAdd", kMicrosoft) && builder_.is_open(next)) {
      const size_t own = next.input(0) == conv.y.codes ? 0 : 3;
      if (take(Coded::at(next, own), Coded::at(next, 3 - own),
               {next.output(0), next.input(6), next.input(7)})) {
        conv.nodes.push_back(next);
      }
    } else if (const Node add = match_.after(next.output(0), "Add")) {
      const Edge other = other_input(add, next.output(0));
      const QdqTail tail = match_.tail(add.output(0));
      if (take(match_.source(next.output(0)), match_.source(other), tail.result)) {
        conv.nodes.insert(conv.nodes.end(), {next, add});
        conv.nodes.insert(conv.nodes.end(), tail.nodes.begin(), tail.nodes.end());
        conv.activation = tail.activation;
        match_.bypass(other, conv.nodes);
      }
    }
    return conv;
  }

  void add(const Convolution& conv) {
    Setup setup(builder_, conv.x.scale ? "QLinearConv" : "ConvInteger", conv.nodes);
    setup.add_input(layout_.read(conv.x.codes));
    add_planar(setup, {conv.x.scale, conv.x.zero, conv.w.codes, conv.w.scale, conv.w.zero, conv.y.scale,
                       conv.y.zero, conv.addend, conv.bias});
    if (conv.residual) {
      setup.add_input(layout_.read(conv.residual.codes));
      add_planar(setup, {conv.residual.scale, conv.residual.zero, conv.sum.scale, conv.sum.zero});
    }
    const int rank = std::max(conv.x.codes.rank(), conv.w.codes.rank());
    setup.add_output(layout_.write((conv.residual ? conv.sum : conv.y).codes, rank, conv.nodes));
    try {
      setup.create<IntegerConv>(setup, conv.w.codes, conv.w.zero, conv.activation, chain_);
    } catch (const Error& error) {
      const Node& node = conv.nodes[0];
      raise(error.code(), {"node '", node.name(), "' (", node.op_type(), "): ", error.what()});
    }
  }

  void add_planar(Setup& setup, std::initializer_list<Edge> inputs) {
    for (const Edge input : inputs) setup.add_input(layout_.read_planar(input));
  }

  // On codes, or between conversions that keep their order and undo each other.
  void add_max_pool(Node node) {
    std::vector<Node> nodes{node};
    Coded x{node.input(0)}, y{node.output(0)};
    if (!kBytes.contains(x.codes.dtype())) {
      const QdqTail tail = match_.tail(node.output(0));
      x = match_.source(node.input(0));
      y = tail.result;
      double scale = 0;
      if (!x || tail.nodes.size() != 1 || !y.scale || !match_.same_coding(x, y) ||
          !builder_.constant_scalar(x.scale, scale) || !(scale > 0x1p-100 && scale < 0x1p100)) {
        return;
      }
      nodes.push_back(tail.nodes[0]);
    }
    if (!is_channels_last(x)) return;
    if (x.scale) match_.bypass(node.input(0), nodes);
    Setup setup(builder_, "MaxPool", nodes);
    setup.add_input(layout_.read(x.codes));
    setup.add_output(layout_.write(y.codes, layout_.produced_rank(x.codes), nodes));
    setup.create<ByteMaxPool>(setup);
  }

  void add_mean(Node node) {
    const Coded x = match_.source(node.input(0));
    if (!is_channels_last(x) || !PoolRule::suits_channels_last(builder_, node)) return;
    std::vector<Node> nodes{node};
    match_.bypass(node.input(0), nodes);
    Setup setup(builder_, "GlobalAveragePool", nodes);
    setup.add_input(layout_.read(x.codes));
    add_planar(setup, {x.scale, x.zero});
    const int rank = node.get_int("keepdims", 1) == 0 ? 2 : layout_.produced_rank(x.codes);
    setup.add_output(layout_.write(node.output(0), rank, nodes));
    setup.create<ByteMean>(setup);
  }

  Builder& builder_;
  QdqMatcher match_;
  ChannelsLast layout_;
  WeightChain chain_;
};

void create(Setup& node) { ImagePass(node.builder()).cover_one(node); }

const Fusion kFusion(Fusion::kQuantization, [](Builder& builder) { ImagePass(builder).cover_all(); });
const Registration kConvInteger({"ConvInteger", kBytes}, create);
const Registration kQLinearConv({"QLinearConv", kBytes}, create);

}  // namespace
}  // namespace keel::cpu
