// Fusion and the channels-last layout must not change a result, and should leave reorders only at the
// borders.
#include <boost/test/unit_test.hpp>

#include "plugins/cpu/conv/naive.hpp"

namespace keel::test {
namespace {

struct Case {
  const char* name;
  // These read x and the constants below. `c` is a convolution of x, of the same shape.
  const char* nodes;
  int kernels;  // with the reorders, whose least number is two
  const char* outputs = "float[] y";
};

const Case kCases[] = {
    {"batch norm", "n = BatchNormalization(c, v, u, u, positive) y = Relu(n)", 3},
    {"scale and shift", "m = Mul(channel, c) a = Add(m, six) y = Clip(a, zero, six)", 3},
    {"transposed with batch norm",
     "t = ConvTranspose<group=2>(c, half, v) y = BatchNormalization(t, v, u, u, positive)", 4},
    {"residual", "d = Conv(c, point) s = Add(c, d) y = Relu(s)", 4},
    {"two convolutions meet", "d = Conv(x, point) s = Add(c, d) y = Sigmoid(s)", 4},
    {"the input is the residual", "s = Add(x, c) y = Tanh(s)", 3},
    {"silu", "s = Sigmoid(c) y = Mul(s, c)", 3},
    {"hard swish", "s = HardSigmoid<alpha=0.3, beta=0.4>(c) y = Mul(c, s)", 3},
    {"gelu", "y = Gelu(c)", 3},
    {"gelu spelled out", "d = Div(c, root) e = Erf(d) a = Add(e, one) h = Mul(c, one_half) y = Mul(h, a)", 3},
    {"not quite gelu", "d = Div(c, six) e = Erf(d) a = Add(e, one) y = Conv(a, point)", 5},
    {"an inner value is an output", "y = Relu(c)", 4, "float[] y, float[] c"},
    {"an inner value has another reader", "r = Relu(c) d = Conv(r, point) y = Sub(d, c)", 7},
    {"the gate of silu is an output", "s = Sigmoid(c) y = Mul(s, c)", 5, "float[] y, float[] s"},
    {"a sum that broadcasts", "g = GlobalMaxPool(x) s = Add(c, g) y = Conv(s, point)", 6},
    {"a constant along the width", "s = Add(c, row) y = Conv(s, point)", 6},
    {"squeeze and excite",
     "g = ReduceMean(c, spatial) e = Conv(g, point, v) s = Sigmoid(e) m = Mul(c, s) y = Conv(m, point)", 6},
    {"a mean that drops its axes", "y = ReduceMean<keepdims=0>(c, spatial)", 4},
    {"a mean that is added back",
     "d = Conv(c, narrow) m = ReduceMean<keepdims=0>(d, spatial) s = Add(c, m) y = Conv(s, point)", 9},
    {"pooling, then batch norm",
     "p = MaxPool<kernel_shape=[2,2]>(c) n = BatchNormalization(p, v, u, u, positive) r = Relu(n) y = "
     "Conv(r, point)",
     6},
    {"concatenation", "d = Conv(c, point) j = Concat<axis=1>(c, d) y = AveragePool<kernel_shape=[2,2]>(j)",
     6},
    {"concatenation of rows", "j = Concat<axis=-2>(c, x) y = Conv(j, point)", 5},
    {"split", "a, b = Split<axis=1, num_outputs=2>(c) m = Mul(a, b) y = MaxPool<kernel_shape=[2,2]>(m)", 6},
    {"transposes are the layout",
     "t = Transpose<perm=[0,2,3,1]>(c) s = Softmax(t) b = Transpose<perm=[0,3,1,2]>(s) y = Conv(b, point)",
     7},
};

std::string graph_of(const Case& test) {
  Dice dice(1);
  std::string constants =
      "float root = {1.41421356}, float one = {1}, float one_half = {0.5}, "
      "float zero = {0}, float six = {6}, int64[2] spatial = {-1, 2}";
  const std::pair<const char*, Shape> weights[] = {{"square", {20, 20, 3, 3}},
                                                   {"point", {20, 20, 1, 1}},
                                                   {"half", {20, 10, 2, 2}},
                                                   {"narrow", {7, 20, 1, 1}},
                                                   {"channel", {20, 1, 1}},
                                                   {"row", {7}},
                                                   {"u", {20}},
                                                   {"v", {20}}};
  for (const auto& [name, shape] : weights) constants += ", " + initializer(name, dice.floats(shape));
  constants += ", " + initializer("positive", floats(std::vector<float>(20, 0.7F)));
  return std::string("(float[1,20,9,7] x) => (") + test.outputs + ") <" + constants +
         "> { c = Conv<pads=[1,1,1,1]>(x, square, v) " + test.nodes + " }";
}

// In the report, each kernel lists its "ops".
int kernel_count(const std::string& report) {
  int count = 0;
  for (size_t at = 0; (at = report.find("\"ops\"", at)) != std::string::npos; ++at) ++count;
  return count;
}

}  // namespace

BOOST_AUTO_TEST_CASE(fused_graphs_equal_their_separate_nodes) {
  const Value x = random_floats({1, 20, 9, 7}, 2);
  for (const Case& test : kCases) {
    BOOST_TEST_CONTEXT(test.name) {
      const std::string graph = graph_of(test);
      const std::vector<Value> fused = run(load(graph), {x});
      const std::vector<Value> separate = run(load(graph, Options().fusion(false)), {x});
      for (size_t i = 0; i < fused.size(); ++i) BOOST_TEST(relative_error(fused[i], separate[i]) < 1e-5);
      BOOST_TEST(kernel_count(inspect_graph(graph)) == test.kernels);
    }
  }
}

}  // namespace keel::test
