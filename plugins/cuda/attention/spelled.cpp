// Attention that a graph spells out. Its kernel also stands for the nodes that only bring Q, K and V into
// shape: the Split of one product, the Reshape into heads, and the Concat that adds to a cache.
#include <algorithm>
#include <cmath>
#include <keel/sdk/patterns/attention.hpp>
#include <keel/sdk/patterns/matcher.hpp>
#include <keel/sdk/rules/append.hpp>
#include <keel/sdk/rules/parts.hpp>

#include "attention/attender.hpp"

namespace keel::cuda {
namespace {

using enum SpelledAttention::Port;

// Where Q, K or V lies in its input.
struct Source {
  Heads locate(Tensor input) const {
    const Ints dims = input.dims();
    Heads found = Heads::dense(dims);
    if (heads > 0) {
      require(dims.size() == 3 && dims[2] >= first + heads * size, "shape ", dims, " does not hold ", heads,
              " heads of ", size);
      found = {{dims[0], dims[1], heads, size}, {dims[1] * dims[2], dims[2], size, 1}};
    }
    if (swaps) {
      std::swap(found.dims[1], found.dims[2]);
      std::swap(found.strides[1], found.strides[2]);
    }
    return found;
  }
  void* start(Tensor input) const { return input.data<char>() + first * size_of(input.dtype()); }

  // Unless `heads` is zero, the input is [batch, sequence, columns], and they lie side by side from `first`
  // on.
  int64_t heads = 0, size = 0, first = 0;
  bool swaps = false;  // the sequence and the heads
};

// Its inputs are SpelledAttention's, a summary for each step, and the past keys and values if it `appends`.
// It then gives the joined ones too.
class FusedAttention {
 public:
  FusedAttention(const AttentionPattern& pattern, int64_t size, const std::array<Source, 3>& sources,
                 bool appends)
      : attention_(pattern.attention),
        sources_(sources),
        appends_(appends),
        attender_(pattern.output.dtype(), size, attention_.steps, attention_.steps.size()) {}

  Attender::Plan prepare(Shapes& shapes) const {
    std::array<Heads, 3> operands;
    for (const auto port : {kQ, kK, kV}) {
      operands[port] = sources_[port].locate(shapes.input(port));
      if (!appends_ || port == kQ) continue;
      const Tensor past = shapes.input(past_of(port));
      const keel_tensor fresh = describe(past.dtype(), operands[port].dims);
      operands[port] = Heads::dense(joined_dims(std::array{past.raw(), &fresh}, 2));
      shapes.output(port).set(operands[port].dims);
      state_extension(shapes, port, past_of(port), 2);
    }
    return attender_.prepare(shapes, attention_.prepare(shapes, operands));
  }

  void run(const Attender::Plan& plan, Frame& frame) const {
    const auto start = [&](size_t port) { return sources_[port].start(frame.input(port)); };
    if (!appends_) return attender_.run(plan, frame, start(kQ), start(kK), start(kV));
    const auto cache = [&](size_t port) {
      return Attender::Cache{Attender::Rows::of(frame.input(past_of(port))),
                             {start(port), sources_[port].locate(frame.input(port))},
                             Attender::Rows::of(frame.output(port))};
    };
    attender_.run(plan, frame, start(kQ), {cache(kK), cache(kV)});
  }

 private:
  size_t past_of(size_t port) const { return kV + 2 * attention_.steps.size() + port; }

  SpelledAttention attention_;
  std::array<Source, 3> sources_;
  bool appends_;
  Attender attender_;
};

// Extends a pattern backwards from Q, K and V.
class Extender {
 public:
  Extender(Builder& builder, AttentionPattern pattern)
      : builder_(builder), match_(builder), pattern_(std::move(pattern)) {}

  void cover(MaskSummaries& summaries) {
    const int64_t size = input(kQ).dims().back();
    const Node joins[] = {join_behind(kK, {0, 1, 3, 2}), join_behind(kV, {0, 1, 2, 3})};
    const bool appends = joins[0] && joins[1] && joins[0] != joins[1] && pattern_.output.rank() == 4;
    for (size_t which = 0; which < 2 && appends; ++which) take_join(kK + which, joins[which]);
    for (const auto port : {kQ, kK, kV}) take_heads(port);
    take_split();

    std::ranges::sort(pattern_.nodes, {}, &Node::id);
    Setup setup = pattern_.setup(builder_);
    for (const ScoreStep& step : pattern_.attention.steps) setup.add_input(summaries.of(input(step.port)));
    for (const Node& join : std::span(joins, appends ? 2 : 0)) {
      accept_strides(setup, setup.add_input(join.input(0).id()));
      setup.add_output(join.output(0).id());
    }
    setup.create<FusedAttention>(pattern_, size, sources_, appends);
  }

 private:
  Edge& input(size_t port) { return pattern_.inputs[port]; }

  void take(size_t port, Node node, Edge source) {
    pattern_.nodes.push_back(node);
    input(port) = source;
  }

  // A Concat of [batch, heads, sequence, size] along the sequence. Another reader might lead to the mask.
  Node join_behind(size_t port, const Dims& permutation) {
    const Node join = match_.producer(input(port), "Concat");
    if (join.input_count() != 2 || input(port).reader_count() != 1 ||
        !same(pattern_.attention.permutations[port], permutation))
      return {};
    const auto has_heads = [](Edge part) { return part && part.rank() == 4; };
    const int64_t axis = join.get_int("axis", 1);
    return (axis == 2 || axis == -2) && has_heads(join.input(0)) && has_heads(join.input(1)) ? join : Node();
  }

  void take_join(size_t port, Node join) {
    take(port, join, join.input(1));
    const Node transpose = match_.before(input(port), "Transpose");
    sources_[port].swaps = transpose && same(transpose.get_ints("perm"), Dims{0, 2, 1, 3});
    if (sources_[port].swaps) take(port, transpose, transpose.input(0));
  }

  void take_heads(size_t port) {
    const Node reshape = match_.before(input(port), "Reshape");
    if (!reshape) return;
    const Ints from = reshape.input(0).dims(), to = input(port).dims();
    if (from.size() != 3 || to.size() != 4 || !same(from.first(2), to.first(2)) || to[2] <= 0 || to[3] <= 0 ||
        to[2] * to[3] != from[2])
      return;
    sources_[port].heads = to[2];
    sources_[port].size = to[3];
    take(port, reshape, reshape.input(0));

    double factor = 1;
    const Node scaling = port == kQ && input(port).sole_reader() ? input(port).producer() : Node();
    const Edge scaled = match_.scaled(scaling, factor);
    const auto scale = static_cast<float>(pattern_.attention.scale * factor);
    if (!scaled || !std::isnormal(scale)) return;
    pattern_.attention.scale = scale;
    take(port, scaling, scaled);
  }

  // Where Q, K and V lie side by side in one tensor.
  void take_split() {
    const std::array parts{input(kQ), input(kK), input(kV)};
    const Node split = match_.producer(parts[0], "Split");
    const std::array outputs{split.output(0), split.output(1), split.output(2)};
    if (split.output_count() != 3 || !std::ranges::is_permutation(outputs, parts)) return;
    int64_t columns = 0;
    for (const auto port : {kQ, kK, kV}) {
      if (sources_[port].heads == 0 || !parts[port].sole_reader()) return;
      columns += parts[port].dims()[2];
    }
    const Edge whole = split.input(0);
    const int64_t axis = split.get_int("axis", 0);
    if ((axis != 2 && axis != -1) || whole.rank() != 3 || whole.dims()[2] != columns) return;
    pattern_.nodes.push_back(split);
    for (const auto port : {kQ, kK, kV}) {
      for (size_t i = 0; outputs[i] != parts[port]; ++i) sources_[port].first += outputs[i].dims()[2];
      input(port) = whole;
    }
  }

  Builder& builder_;
  Matcher match_;
  AttentionPattern pattern_;
  std::array<Source, 3> sources_;
};

}  // namespace

void fuse_attention(Builder& builder) {
  MaskSummaries summaries(builder);
  for (const Node node : builder.nodes()) {
    if (node.is("Attention") && builder.is_open(node)) {
      Setup setup(builder, node);
      cover_attention(setup, summaries);
    } else if (node.is("Softmax") && kAttentionTypes.contains(node.input(0).dtype())) {
      auto pattern = match_attention(builder, node);
      if (pattern && pattern->attention.steps.size() <= AttentionParameters::kMaxSteps)
        Extender(builder, std::move(*pattern)).cover(summaries);
    }
  }
}

}  // namespace keel::cuda
