#include <algorithm>
#include <cmath>
#include <keel/sdk/patterns/attention.hpp>
#include <keel/sdk/patterns/matcher.hpp>
#include <keel/sdk/rules/normalization.hpp>
#include <numeric>

namespace keel::sdk {
namespace {

// Exporters write at most a scale, a bias and two masks. The bound keeps the search small.
constexpr int kMostSteps = 5;

Dims identity(int rank) {
  Dims axes = Dims::filled(rank, 0);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// A Transpose's axes, or nothing if they are not a permutation of `rank`.
Dims permutation_of(Node transpose, int rank) {
  Dims axes = identity(rank);
  if (!transpose.has("perm")) {
    std::ranges::reverse(axes);
    return axes;
  }
  const Ints given = transpose.get_ints("perm");
  return std::ranges::is_permutation(given, axes) ? Dims(given) : Dims();
}

class Recognizer {
 public:
  explicit Recognizer(const Builder& builder) : match_(builder) {}

  std::optional<AttentionPattern> find(Node softmax) {
    if (!match_.is(softmax, "Softmax") || !SoftmaxRule(softmax).is_last_axis(softmax.input(0).rank()))
      return {};
    pattern_.inputs.resize(3);
    const Node first = take_scores(softmax.input(0), kMostSteps);
    pattern_.nodes.push_back(softmax);
    const Edge weights = take_nan_guard(softmax.output(0));
    const Node second = match_.after(weights, "MatMul");
    if (!first || second.input(0) != weights || second.output(0).rank() < 2) return {};
    pattern_.nodes.push_back(second);

    const Edge operands[] = {first.input(0), first.input(1), second.input(1)};
    for (const auto port : {SpelledAttention::kQ, SpelledAttention::kK, SpelledAttention::kV}) {
      // A product with constant weights does better to pack them at load.
      if (operands[port].rank() < 2 || (port != SpelledAttention::kQ && operands[port].is_constant()))
        return {};
      take_operand(port, operands[port]);
    }
    if (second.output(0).rank() < KEEL_MAX_RANK) take_repeats();
    take_output(second.output(0));
    std::ranges::sort(pattern_.nodes, {}, &Node::id);
    return pattern_;
  }

 private:
  // Finds the first MatMul behind `scores`, and records the steps from there on.
  Node take_scores(Edge scores, int steps_left) {
    if (const Node product = match_.before(scores, "MatMul")) {
      pattern_.nodes.push_back(product);
      return product;
    }
    if (steps_left == 0 || !scores.sole_reader()) return {};
    const Node node = scores.producer();
    for (size_t side = 0; node && side < node.input_count(); ++side) {
      ScoreStep step;
      const Edge operand = as_step(node, side, step);
      const Node product = operand ? take_scores(node.input(side), steps_left - 1) : Node();
      if (!product) continue;
      if (attention().steps.empty() && take_scale(node)) return product;
      pattern_.nodes.push_back(node);
      step.port = pattern_.inputs.size();
      pattern_.inputs.push_back(operand);
      attention().steps.push_back(step);
      return product;
    }
    return {};
  }

  // Reads `node` as a step on its input `side`, and returns the step's operand.
  Edge as_step(Node node, size_t side, ScoreStep& step) const {
    if (match_.is(node, "Where")) {
      double fill = 0;
      if (side == 0 || !match_.scalar(node.input(3 - side), node.input(side), fill)) return {};
      step = {side == 1 ? ScoreStep::kFillIfFalse : ScoreStep::kFillIfTrue, static_cast<float>(fill)};
      return node.input(0);
    }
    if (match_.is(node, "Add")) {
      step.kind = ScoreStep::kAdd;
    } else if (match_.is(node, "Mul")) {
      step.kind = ScoreStep::kMultiply;
    } else if (match_.is(node, "Div") && side == 0) {
      step.kind = ScoreStep::kDivide;
    } else {
      return {};
    }
    return node.input(1 - side);
  }

  // Folds a constant factor into the scale, and returns what it multiplies.
  Edge take_scale(Node node) {
    double factor = 1;
    const Edge source = match_.scaled(node, factor);
    const auto scale = static_cast<float>(attention().scale * factor);
    if (!source || !std::isnormal(scale)) return {};
    attention().scale = scale;
    pattern_.nodes.push_back(node);
    return source;
  }

  // Where(IsNaN(p), 0, p).
  Edge take_nan_guard(Edge weights) {
    for (size_t i = 0; weights.reader_count() == 2 && i < 2; ++i) {
      const Node test = weights.reader(i);
      if (!match_.is(test, "IsNaN") || weights.is_graph_output()) continue;
      const Node select = match_.after(test.output(0), "Where");
      if (select.input(2) != weights || !match_.equals(select.input(1), weights, 0)) continue;
      pattern_.nodes.insert(pattern_.nodes.end(), {test, select});
      attention().zeroes_nan = true;
      return select.output(0);
    }
    return weights;
  }

  // Swapping the last two axes, as PyTorch's dynamo exporter writes it: Reshape to three dimensions,
  // Transpose, and Reshape back. Returns the nodes, first to last.
  std::vector<Node> swap_by_reshapes(Edge edge) const {
    const Node unfold = match_.before(edge, "Reshape");
    const Node transpose = match_.before(unfold.input(0), "Transpose");
    const Node fold = match_.before(transpose.input(0), "Reshape");
    if (!fold || fold.output(0).rank() != 3 || !same(permutation_of(transpose, 3), Dims{0, 2, 1})) return {};
    Dims dims(fold.input(0).dims());
    if (dims.size() < 2 || !same(Ints(dims).last(2), fold.output(0).dims().last(2))) return {};
    std::swap(dims.back(), dims[dims.size() - 2]);
    if (!same(dims, edge.dims())) return {};
    return {fold, transpose, unfold};
  }

  void take_operand(SpelledAttention::Port port, Edge edge) {
    const int rank = edge.rank();
    Dims& permutation = attention().permutations[port] = identity(rank);
    while (edge.sole_reader()) {
      if (const Edge source = port == SpelledAttention::kV ? Edge() : take_scale(edge.producer())) {
        edge = source;
        continue;
      }
      std::vector<Node> nodes = swap_by_reshapes(edge);
      Dims axes = identity(rank);
      std::swap(axes[rank - 1], axes[rank - 2]);
      if (const Node transpose = match_.before(edge, "Transpose")) {
        nodes = {transpose};
        axes = permutation_of(transpose, rank);
      }
      if (nodes.empty() || axes.empty() || (port == SpelledAttention::kQ && axes.back() != rank - 1)) break;
      for (int64_t& axis : permutation) axis = axes[axis];
      pattern_.nodes.insert(pattern_.nodes.end(), nodes.begin(), nodes.end());
      edge = nodes[0].input(0);
    }
    pattern_.inputs[port] = edge;
  }

  // Repeating each head, the third axis from the end, as in grouped-query attention: a new axis after it,
  // Expand, and Reshape. Returns the nodes, first to last.
  std::vector<Node> repeat_of_heads(SpelledAttention::Port port) {
    const Edge edge = pattern_.inputs[port];
    const int heads = edge.rank() - 3;
    const Node merge = match_.before(edge, "Reshape");
    const Node expand = match_.before(merge.input(0), "Expand");
    Node open = match_.before(expand.input(0), "Unsqueeze");
    if (!open) open = match_.before(expand.input(0), "Reshape");
    if (!open || heads < 0 || attention().permutations[port][heads] != heads ||
        open.input(0).rank() != edge.rank() || expand.output(0).rank() != edge.rank() + 1) {
      return {};
    }
    Dims dims(open.input(0).dims());
    const int64_t count = dims[heads], repeats = expand.output(0).dims()[heads + 1];
    dims.insert(heads + 1, 1);
    if (count < 1 || repeats < 2 || !same(dims, open.output(0).dims())) return {};
    dims[heads + 1] = repeats;
    if (!same(dims, expand.output(0).dims())) return {};
    dims.erase(heads + 1);
    dims[heads] = checked_product(Dims{count, repeats});
    if (!same(dims, edge.dims())) return {};
    return {open, expand, merge};
  }

  void take_repeats() {
    const std::vector<Node> k = repeat_of_heads(SpelledAttention::kK),
                            v = repeat_of_heads(SpelledAttention::kV);
    const auto repeats = [](Node expand) { return expand.output(0).dims().last(3)[0]; };
    if (k.empty() || v.empty() || repeats(k[1]) != repeats(v[1])) return;
    attention().repeats = repeats(k[1]);
    pattern_.inputs[SpelledAttention::kK] = k[0].input(0);
    pattern_.inputs[SpelledAttention::kV] = v[0].input(0);
    for (const auto* nodes : {&k, &v})
      pattern_.nodes.insert(pattern_.nodes.end(), nodes->begin(), nodes->end());
  }

  void take_output(Edge edge) {
    const Node transpose = match_.after(edge, "Transpose");
    const Dims axes = transpose ? permutation_of(transpose, edge.rank()) : Dims();
    const bool absorbs = !axes.empty() && axes.back() == edge.rank() - 1;
    if (absorbs) pattern_.nodes.push_back(transpose);
    attention().output_permutation = absorbs ? axes : identity(edge.rank());
    pattern_.output = absorbs ? transpose.output(0) : edge;
  }

  SpelledAttention& attention() { return pattern_.attention; }

  Matcher match_;
  AttentionPattern pattern_;
};

// A tensor behind a permutation of its axes.
struct Permuted {
  Permuted(const Heads& tensor, const Dims& permutation, int64_t repeats = 1)
      : dims(permutation), strides(permutation) {
    require(tensor.dims.size() == permutation.size(), "an input has rank ", tensor.dims.size(), ", not ",
            permutation.size());
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      dims[axis] = tensor.dims[permutation[axis]];
      strides[axis] = dims[axis] == 1 ? 0 : tensor.strides[permutation[axis]];
    }
    if (repeats > 1) dims[dims.size() - 3] *= repeats;
  }

  Ints batch() const { return Ints(dims).first(dims.size() - 2); }
  int64_t rows() const { return dims[dims.size() - 2]; }

  // Strides for a broadcast to `rank` dimensions.
  Dims spread(size_t rank) const {
    Dims result = Dims::filled(rank - strides.size(), 0);
    result.append(strides);
    return result;
  }

  Dims dims, strides;
};

// Splits the last axis of the batch into [heads, repeats]. The strides of K and V are those of the heads.
void split_heads(AttentionShape& shape, int64_t repeats) {
  const size_t heads = shape.batch.size() - 1;
  shape.batch[heads] /= repeats;
  shape.batch.push_back(repeats);
  shape.k.insert(heads + 1, 0);
  shape.v.insert(heads + 1, 0);
  const auto split = [&](Dims& strides) { strides.insert(heads, strides[heads] * repeats); };
  split(shape.q);
  split(shape.output);
  for (ScoreStep& step : shape.steps) split(step.strides);
}

}  // namespace

std::optional<AttentionPattern> match_attention(const Builder& builder, Node softmax) {
  return Recognizer(builder).find(softmax);
}

Setup AttentionPattern::setup(Builder& builder) const {
  Setup made(builder, "Attention", nodes);
  for (const Edge input : inputs) made.add_input(input.id());
  made.add_output(output.id());
  return made;
}

AttentionShape SpelledAttention::prepare(Shapes& shapes) const {
  const auto dense = [&](Port port) { return Heads::dense(shapes.input(port).dims()); };
  return prepare(shapes, {dense(kQ), dense(kK), dense(kV)});
}

AttentionShape SpelledAttention::prepare(Shapes& shapes, const std::array<Heads, 3>& operands) const {
  const Permuted q(operands[kQ], permutations[kQ]);
  const Permuted k(operands[kK], permutations[kK], repeats);
  const Permuted v(operands[kV], permutations[kV], repeats);
  require(q.dims.back() == k.rows(), "queries ", q.dims, " and keys ", k.dims, " do not multiply");
  // A step's operand may widen the scores along any axis.
  Dims scores = broadcast(q.batch(), k.batch());
  scores.append(Dims{q.rows(), k.dims.back()});
  for (const ScoreStep& step : steps) scores = broadcast(scores, shapes.input(step.port).dims());
  require(scores.back() == v.rows(), "weights ", scores, " and values ", v.dims, " do not multiply");

  AttentionShape shape{.batch = broadcast(Ints(scores).first(scores.size() - 2), v.batch()),
                       .queries = scores[scores.size() - 2],
                       .keys = scores.back(),
                       .depth = k.rows(),
                       .width = v.dims.back(),
                       .scale = scale,
                       .steps = shapes.allocate<ScoreStep>(steps.size()),
                       .zeroes_nan = zeroes_nan};
  const size_t rank = shape.batch.size() + 2;
  require(rank == output_permutation.size(), "the result has rank ", rank, ", not ",
          output_permutation.size());
  shape.q = q.spread(rank);
  shape.k = k.spread(rank);
  shape.v = v.spread(rank);

  Dims dims = shape.batch;
  dims.append(Dims{shape.queries, shape.keys});
  for (size_t i = 0; i < steps.size(); ++i) {
    new (&shape.steps[i]) ScoreStep{steps[i].kind, steps[i].value, steps[i].port,
                                    broadcast_strides(shapes.input(steps[i].port).dims(), dims)};
  }

  dims.back() = shape.width;
  checked_product(dims);
  Dims stored = dims;
  for (size_t axis = 0; axis < rank; ++axis) stored[axis] = dims[output_permutation[axis]];
  shapes.output(0).set(stored);
  const Dims dense = strides_of(stored);
  shape.output = dense;
  for (size_t axis = 0; axis < rank; ++axis) shape.output[output_permutation[axis]] = dense[axis];
  if (repeats > 1) split_heads(shape, repeats);
  return shape;
}

}  // namespace keel::sdk
