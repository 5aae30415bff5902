// Convolution and pooling against their naive twins.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <cstdlib>
#include <numbers>

#include "plugins/cpu/conv/naive.hpp"

namespace keel::test {
namespace {

constexpr double kTolerance = 1e-5;

struct ConvCase {
  ConvCase(Dice& dice, const Shape& input, int64_t outputs, Sliding window, bool transposed = false)
      : sliding(std::move(window)),
        transposed(transposed),
        x(dice.floats(input)),
        bias(dice.floats({outputs})) {
    Shape dims =
        transposed ? Shape{input[1], outputs / sliding.groups} : Shape{outputs, input[1] / sliding.groups};
    dims.insert(dims.end(), sliding.kernel.begin(), sliding.kernel.end());
    weights = dice.floats(dims);
  }

  std::string node() const {
    return std::string(transposed ? "ConvTranspose<" : "Conv<") + sliding.attributes() +
           ", group=" + std::to_string(sliding.groups) + ">(x, w, b)";
  }
  std::string constants() const {
    return '<' + initializer("w", weights) + ", " + initializer("b", bias) + '>';
  }
  std::string input() const { return "float" + list_text(x.shape()) + " x"; }
  std::string graph() const {
    return '(' + input() + ") => (float[] y) " + constants() + " { y = " + node() + " }";
  }
  Value expected() const {
    return (transposed ? naive_conv_transpose : naive_conv)(x, weights, bias, sliding);
  }

  Sliding sliding;
  bool transposed;
  Value x, bias, weights;
};

// Without fusion, a convolution on its own is never planar.
Options channels_last() { return Options().fusion(false); }

// Alone with constant weights, and then with weights as an input, on one and on two threads.
void check_alone(const ConvCase& test, const Value& expected) {
  const std::string variable =
      '(' + test.input() + ", float[] w, float[] b) => (float[] y) { y = " + test.node() + " }";
  BOOST_TEST(relative_error(run(load(test.graph()), {test.x})[0], expected) < kTolerance);
  for (const int threads : {1, 2}) {
    const Options options = channels_last().threads(threads);
    BOOST_TEST(relative_error(run(load(test.graph(), options), {test.x})[0], expected) < kTolerance);
    BOOST_TEST(relative_error(run(load(variable, options), {test.x, test.weights, test.bias})[0], expected) <
               kTolerance);
  }
}

// With a residual that the kernel may overwrite, and an activation that the micro-kernel does or does not
// hold.
void check_fused(const ConvCase& test, const Value& convolved, Dice& dice) {
  const bool relu = dice.between(0, 1) == 0;
  const Value residual = dice.floats(convolved.shape());
  const Value expected = Value::zeros(DType::kFloat32, convolved.shape());
  for (int64_t i = 0; i < expected.count(); ++i) {
    const float sum = convolved.span<float>()[i] + residual.span<float>()[i];
    expected.span<float>()[i] = sum >= 0 ? sum : sum * (relu ? 0 : 0.25F);
  }
  const std::string graph = '(' + test.input() + ", float" + list_text(residual.shape()) +
                            " r) => (float[] y) " + test.constants() + " { c = " + test.node() +
                            " s = Add(c, r) y = " + (relu ? "Relu(s) }" : "LeakyRelu<alpha=0.25>(s) }");
  BOOST_TEST(relative_error(run(load(graph, Options().threads(2)), {test.x, residual})[0], expected) <
             kTolerance);
}

void check(const ConvCase& test, Dice& dice) {
  BOOST_TEST_CONTEXT(test.input() << ", weights " << list_text(test.weights.shape()) << ": " << test.node()) {
    const Value expected = test.expected();
    check_alone(test, expected);
    check_fused(test, expected, dice);
  }
}

// Appends spatial sizes that the window fits in. Pads stay below the kernel's size, as pooling needs.
Sliding random_window(Dice& dice, Shape& input) {
  Sliding sliding;
  const int64_t rank = dice.one_of({1, 2, 2, 2, 3});
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t kernel = rank == 3 ? dice.between(1, 3) : dice.one_of({1, 2, 3, 3, 5, 7});
    const int64_t dilation = dice.one_of({1, 1, 1, 2, 3});
    sliding.kernel.push_back(kernel);
    sliding.dilations.push_back(dilation);
    sliding.strides.push_back(dice.one_of({1, 1, 2, 2, 3}));
    sliding.pads_begin.push_back(dice.between(0, kernel - 1));
    sliding.pads_end.push_back(dice.between(0, kernel - 1));
    input.push_back((kernel - 1) * dilation + 1 + dice.between(0, rank == 1 ? 300 : 40 / (rank * rank)));
  }
  return sliding;
}

struct NamedCase {
  const char* algorithm;
  Shape input;
  int64_t outputs;
  Sliding sliding;
};

// One for each algorithm and form, with sizes that leave partial tiles, vectors and blocks.
std::vector<NamedCase> named_cases() {
  Sliding depthwise = Sliding::uniform(2, 3, 1, 1);
  depthwise.groups = 40;
  return {{"winograd 6x6", {2, 50, 23, 19}, 72, Sliding::uniform(2, 3, 1, 1)},
          {"winograd 6x6", {1, 48, 32, 31}, 44, Sliding::uniform(2, 3, 1, 2, 2)},
          {"winograd 4x4", {1, 96, 8, 7}, 136, Sliding::uniform(2, 3, 1, 1)},
          {"winograd 8x8", {1, 32, 30, 27}, 32, Sliding::uniform(2, 5, 1, 2)},
          {"winograd 8x8", {2, 3, 70, 59}, 64, Sliding::uniform(2, 7, 2, 3)},
          {"winograd 1x", {1, 80, 301}, 96, Sliding::uniform(1, 3, 1, 3, 3)},
          {"winograd 1x", {2, 64, 203}, 70, Sliding::uniform(1, 5, 1, 0)},
          {"winograd 1x10", {2, 48, 411}, 70, Sliding::uniform(1, 11, 1, 15, 3)},
          {"paired winograd 1x10", {1, 64, 301}, 144, Sliding::uniform(1, 11, 1, 5)},
          {"paired winograd 6x6", {1, 97, 47, 43}, 96, Sliding::uniform(2, 3, 1, 1)},
          {"stem", {1, 3, 33, 35}, 24, Sliding::uniform(2, 3, 2, 1)},
          {"narrow", {2, 21, 19, 17}, 1, Sliding::uniform(2, 3, 1, 1)},
          {"direct", {2, 21, 19, 17}, 40, Sliding::uniform(2, 1, 1, 0)},
          {"direct", {1, 150, 13, 12}, 40, Sliding::uniform(2, 3, 2, 1)},
          {"direct", {1, 1100, 5, 5}, 70, Sliding::uniform(2, 1, 1, 0)},
          {"direct", {1, 45, 9, 9}, 200, Sliding::uniform(2, 3, 2, 1)},  // packed in pieces
          {"paired", {2, 130, 9, 8}, 270, Sliding::uniform(2, 1, 1, 0)},
          {"paired", {1, 45, 35, 33}, 256, Sliding::uniform(2, 3, 2, 1)},
          {"depthwise", {2, 40, 17, 23}, 40, depthwise}};
}

// Paired products are tested on every processor, not only where they pay.
struct AlwaysPaired {
  AlwaysPaired() { setenv("KEEL_CPU_PAIRED", "on", 1); }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(convolution, AlwaysPaired)

BOOST_AUTO_TEST_CASE(each_algorithm_matches_the_definition) {
  Dice dice(1);
  for (const NamedCase& named : named_cases()) {
    const ConvCase test(dice, named.input, named.outputs, named.sliding);
    KEEL_CHECK_CONTAINS(inspect_graph(test.graph(), channels_last()), named.algorithm);
    check(test, dice);
  }
}

BOOST_AUTO_TEST_CASE(infinity_and_nan_reach_only_their_own_windows) {
  Dice dice(2);
  for (const NamedCase& named : named_cases()) {
    const ConvCase test(dice, named.input, named.outputs, named.sliding);
    for (const float special : {INFINITY, -INFINITY, NAN, INFINITY}) {
      test.x.span<float>()[dice.between(0, test.x.count() - 1)] = special;
    }
    const std::vector<float> expected = test.expected().to_vector<float>();
    const std::vector<float> actual =
        run(load(test.graph(), channels_last()), {test.x})[0].to_vector<float>();
    const auto agree = [](float a, float b) {
      return std::isnan(b) ? std::isnan(a) : a == b || std::abs(a - b) < 1e-3;
    };
    BOOST_TEST(std::ranges::equal(actual, expected, agree), named.algorithm);
  }
}

BOOST_AUTO_TEST_CASE(a_faint_channel_is_as_accurate_as_the_others) {
  Dice dice(9);
  for (const NamedCase& named : named_cases()) {
    const ConvCase test(dice, named.input, named.outputs, named.sliding);
    // A constant factor is folded into the weights, and a power of two changes nothing but exponents.
    std::vector<float> factors(named.outputs);
    for (float& factor : factors) factor = std::ldexp(1.0F, static_cast<int>(dice.between(0, 30)));
    Shape dims(named.input.size() - 1, 1);
    dims[0] = named.outputs;
    std::string constants = test.constants();
    constants.insert(1, initializer("f", floats(factors, dims)) + ", ");
    const std::string nodes = " { c = " + test.node() + " m = Mul(c, f) y = Div(m, f) }";
    const Session session = load('(' + test.input() + ") => (float[] y) " + (constants + nodes));
    BOOST_TEST(relative_error(run(session, {test.x})[0], test.expected()) < kTolerance, named.algorithm);
  }
}

BOOST_AUTO_TEST_CASE(packed_weights_serve_every_input_size) {
  Dice dice(3);
  for (const NamedCase& named : {NamedCase{"winograd", {1, 48, 1, 1}, 80, Sliding::uniform(2, 3, 1, 1)},
                                 NamedCase{"paired", {1, 48, 1, 1}, 256, Sliding::uniform(2, 3, 2, 1)}}) {
    ConvCase test(dice, named.input, named.outputs, named.sliding);
    const std::string graph =
        "(float[n,48,rows,columns] x) => (float[] y) " + test.constants() + " { y = " + test.node() + " }";
    KEEL_CHECK_CONTAINS(inspect_graph(graph), named.algorithm);
    const Session session = load(graph, Options().threads(2));
    for (const Shape& shape : {Shape{1, 48, 1, 1}, {3, 48, 2, 9}, {1, 48, 41, 37}, {2, 48, 5, 1}}) {
      test.x = dice.floats(shape);
      BOOST_TEST(relative_error(run(session, {test.x})[0], test.expected()) < kTolerance);
    }
    BOOST_TEST(run(session, {dice.floats({0, 48, 1, 1})})[0].shape() == (Shape{0, named.outputs, 1, 1}));
  }
}

BOOST_AUTO_TEST_CASE(one_session_serves_a_few_frames_and_long_sequences) {
  Dice dice(8);
  for (const int64_t outputs : {70, 128}) {
    ConvCase test(dice, {1, 129, 1}, outputs, Sliding::uniform(1, 3, 1, 1));
    const std::string graph =
        "(float[n,129,frames] x) => (float[] y) " + test.constants() + " { y = " + test.node() + " }";
    KEEL_CHECK_CONTAINS(inspect_graph(graph), "winograd 1x");
    const Session session = load(graph, Options().threads(2));
    for (const Shape& shape : {Shape{1, 129, 1}, {1, 129, 301}, {1, 129, 4}, {40, 129, 1}, {2, 129, 19}}) {
      test.x = dice.floats(shape);
      BOOST_TEST(relative_error(run(session, {test.x})[0], test.expected()) < kTolerance);
    }
  }
}

BOOST_AUTO_TEST_CASE(random_convolutions) {
  Dice dice(4);
  for (int round = 0; round < 150; ++round) {
    const bool depthwise = round % 3 == 0;
    const int64_t groups = depthwise ? dice.between(2, 50) : dice.one_of({1, 1, 1, 2, 3});
    Shape input{dice.between(1, 2), groups * (depthwise ? 1 : dice.one_of({1, 2, 3, 4, 7, 16, 21}))};
    Sliding sliding = random_window(dice, input);
    sliding.groups = groups;
    check(ConvCase(dice, input, groups * (depthwise ? 1 : dice.one_of({1, 2, 5, 16, 33, 70})), sliding),
          dice);
  }
}

BOOST_AUTO_TEST_CASE(random_transposed_convolutions) {
  Dice dice(5);
  for (int round = 0; round < 40; ++round) {
    const int64_t groups = dice.one_of({1, 1, 3});
    Shape input{dice.between(1, 2), groups * dice.between(1, 9)};
    Sliding sliding = random_window(dice, input);
    sliding.groups = groups;
    check(ConvCase(dice, input, groups * dice.between(1, 20), sliding, true), dice);
  }
}

BOOST_AUTO_TEST_CASE(random_depthwise_transposed_convolutions) {
  Dice dice(11);
  for (int round = 0; round < 30; ++round) {
    Shape input{dice.between(1, 2), dice.one_of({2, 16, 37, 90})};
    Sliding sliding = random_window(dice, input);
    sliding.groups = input[1];
    check(ConvCase(dice, input, input[1], sliding, true), dice);
  }
}

BOOST_AUTO_TEST_CASE(transposed_convolutions_by_whole_strides) {
  Dice dice(10);
  const NamedCase cases[] = {{"phased", {2, 96, 101}, 24, Sliding::uniform(1, 16, 8, 4)},
                             {"phased", {1, 11, 37}, 1, Sliding::uniform(1, 20, 5, 13)},
                             {"phased", {2, 35, 9, 11}, 19, Sliding::uniform(2, 4, 2, 1)},
                             {"phased", {1, 3, 4, 3, 5}, 7, Sliding::uniform(3, 2, 2, 0)}};
  for (const NamedCase& named : cases) {
    const ConvCase test(dice, named.input, named.outputs, named.sliding, true);
    KEEL_CHECK_CONTAINS(inspect_graph(test.graph()), named.algorithm);
    check(test, dice);
  }
}

BOOST_AUTO_TEST_CASE(random_pooling) {
  const char* const nodes[] = {"y = MaxPool<", "y = AveragePool<", "y = AveragePool<count_include_pad=1, ",
                               "y, indices = MaxPool<"};
  Dice dice(6);
  for (int round = 0; round < 120; ++round) {
    Shape input{dice.between(1, 2), dice.one_of({1, 3, 16, 37, 130})};
    const Sliding sliding = random_window(dice, input);
    const Value x = dice.floats(input);
    // A window of one pixel changes nothing, but gives the node a channels-last neighbour.
    const Sliding pixel = Sliding::uniform(input.size() - 2, 1, 1, 0);
    const std::string before = round < 80 ? "MaxPool<" + pixel.attributes() + ">" : "Identity";
    const std::string node = "p = " + before + "(x) " + nodes[round % 4] + sliding.attributes() + ">(p)";
    const char* outputs = round % 4 == 3 ? "(float[] y, int64[] indices) {" : "(float[] y) {";
    BOOST_TEST_CONTEXT(list_text(input) << ' ' << node) {
      const Session session =
          load("(float[] x) => " + (outputs + node) + " }", Options().threads(1 + round / 4 % 2));
      const std::vector<Value> results = run(session, {x});
      BOOST_TEST(relative_error(results[0], naive_pool(x, static_cast<Pool>(round % 4 % 3), sliding)) <
                 kTolerance);
      if (results.size() == 1) continue;
      std::vector<float> picked;
      for (const int64_t index : results[1].span<int64_t>()) picked.push_back(x.span<float>()[index]);
      BOOST_TEST(picked == results[0].to_vector<float>());
    }
  }
}

BOOST_AUTO_TEST_CASE(global_pooling) {
  Dice dice(7);
  for (const Shape& shape : {Shape{1, 200, 7, 7}, {9, 5, 3, 2, 4}, {2, 70, 1000}}) {
    const Value x = dice.floats(shape);
    Sliding whole = Sliding::uniform(shape.size() - 2, 1, 1, 0);
    whole.kernel.assign(shape.begin() + 2, shape.end());
    const std::string pixel = Sliding::uniform(shape.size() - 2, 1, 1, 0).attributes();
    const auto results = run(load("(float[] x) => (float[] a, float[] b) { p = MaxPool<" + pixel +
                                  ">(x) a = GlobalMaxPool(p) b = GlobalAveragePool(p) }"),
                             {x});
    BOOST_TEST(relative_error(results[0], naive_pool(x, Pool::kMax, whole)) == 0);
    BOOST_TEST(relative_error(results[1], naive_pool(x, Pool::kAverage, whole)) < kTolerance);
  }
}

BOOST_AUTO_TEST_CASE(fused_activations_are_right_to_rounding) {
  const std::pair<const char*, double (*)(double)> activations[] = {
      {"y = Relu(c)", [](double x) { return x < 0 ? 0 : x; }},
      {"y = Sigmoid(c)", [](double x) { return 1 / (1 + std::exp(-x)); }},
      {"y = Tanh(c)", [](double x) { return std::tanh(x); }},
      {"s = Sigmoid(c) y = Mul(c, s)", [](double x) { return x * (1 / (1 + std::exp(-x))); }},
      {"y = HardSwish(c)", [](double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }},
      {"y = Gelu(c)", [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
      {R"(y = Gelu<approximate="tanh">(c))", [](double x) {
         return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
       }}};
  std::vector<float> inputs{NAN, INFINITY, -INFINITY, 1e30F, -1e30F, 1e-20F, 100, -100};
  for (int i = -3000; i <= 3000; ++i) inputs.push_back(static_cast<float>(i) / 257);
  for (const auto& [nodes, exact] : activations) {
    const Session session =
        load(std::string("(float[1,1,n] x) => (float[] y) <float[1,1,1] w = {1}> { c = Conv(x, w) ") + nodes +
             " }");
    const std::vector<float> results =
        run(session, {floats(inputs, {1, 1, std::ssize(inputs)})})[0].to_vector<float>();
    const auto agree = [exact](double x, double y) {
      const double expected = exact(x);
      if (!std::isfinite(expected)) return std::isnan(expected) ? std::isnan(y) : y == expected;
      return std::abs(y - expected) <= 3e-7 * std::max(std::abs(expected), std::min(std::abs(x), 1.0));
    };
    BOOST_TEST(std::ranges::equal(inputs, results, agree), nodes);
  }
}

BOOST_AUTO_TEST_CASE(mistakes_are_named) {
  struct Case {
    const char* node;
    Shape x, w;
    const char* message;
  };
  const Case cases[] = {
      {"Conv(x, w)", {1, 3, 5, 5}, {2, 4, 3, 3}, "has 3 channels"},
      {"Conv(x, w)", {1, 3, 5}, {2, 3, 3, 3}, "has rank 3"},
      {"Conv(x, w)", {1, 3, 2, 5}, {2, 3, 3, 3}, "the window spans 3"},
      {"Conv(x, w, w)", {1, 3, 5, 5}, {2, 3, 3, 3}, "the bias is"},
      {"Conv<group=2>(x, w)", {1, 6, 5, 5}, {3, 3, 3, 3}, "2 groups cannot share"},
      {"Conv<group=0>(x, w)", {1, 3, 5, 5}, {2, 3, 3, 3}, "group is 0"},
      {"Conv<strides=[0,1]>(x, w)", {1, 3, 5, 5}, {2, 3, 3, 3}, "strides is [0,1]"},
      {"Conv<pads=[1,1]>(x, w)", {1, 3, 5, 5}, {2, 3, 3, 3}, "calls for 4 values"},
      {"Conv<kernel_shape=[2,2]>(x, w)", {1, 3, 5, 5}, {2, 3, 3, 3}, "kernel_shape is [2,2]"},
      {"ConvTranspose<pads=[9,9]>(x, w)", {1, 3, 5}, {3, 2, 3}, "leave no output"},
      {"MaxPool<kernel_shape=[2]>(x)", {1, 3, 5, 5}, {1}, "has 2 spatial axes"},
      {"BatchNormalization(x, w, w, w, w)", {1, 3, 5, 5}, {4}, "there are 3 channels"},
  };
  Dice dice(8);
  for (const Case& test : cases) {
    const std::string graph = std::string("(float[] x, float[] w) => (float[] y) { y = ") + test.node + " }";
    KEEL_CHECK_CONTAINS(error_of([&] { run(load(graph), {dice.floats(test.x), dice.floats(test.w)}); }),
                        test.message);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace keel::test
