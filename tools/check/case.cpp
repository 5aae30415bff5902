#include "check/case.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <cstring>
#include <keel/sdk/convert.hpp>
#include <random>

#include "error.hpp"
#include "files.hpp"
#include "test_folders.hpp"
#include "values/elements.hpp"
#include "values/inputs.hpp"

namespace keel::command {
namespace {

constexpr int kOpset = 23;

// What the free dimensions n, m and k are in one sample.
struct Sizes {
  int64_t n, m, k;
  enum { kNewShape, kNewData, kNotFinite, kLarge } purpose = kNewShape;
};

// Lengths that are below, at and just past the widths of vectors and tiles.
constexpr Sizes kSamples[] = {{2, 17, 5},
                              {2, 17, 5, Sizes::kNewData},
                              {2, 17, 5, Sizes::kNotFinite},
                              {3, 16, 8},
                              {1, 67, 33},
                              {1, 1, 1},
                              {0, 17, 5},
                              {2, 0, 5},
                              {2, 17, 0},
                              {4, 131, 40, Sizes::kLarge}};

Shape shape_of(const Operand& operand, const Sizes& sizes) {
  Shape shape;
  for (const std::string& dim : operand.dims)
    shape.push_back(dim == "n" ? sizes.n : dim == "m" ? sizes.m : dim == "k" ? sizes.k : std::stoll(dim));
  return shape;
}

std::pair<double, double> range_of(const Operand& operand) {
  const DType dtype = operand.dtype;
  auto [low, high] = operand.is_range    ? std::pair(operand.numbers[0], operand.numbers[1])
                     : is_integer(dtype) ? std::pair(-7.0, 7.0)
                                         : std::pair(-2.0, 2.0);
  if (dtype == DType::kBool) return {0, 1};
  if (!is_integer(dtype)) return {low, high};
  if (decode(dtype, uint64_t{1} << (sdk::bits_of(dtype) - 1)) > 0) low = std::max(low, 0.0);
  return {std::ceil(low), std::floor(high)};
}

Value make_value(const Operand& operand, const Sizes& sizes, std::mt19937& random) {
  const Shape shape = shape_of(operand, sizes);
  Value value = Value::zeros(operand.dtype, shape);
  if (operand.dtype == DType::kString) {
    constexpr const char* kWords[] = {"", "a", "Keel", "two words", "stra\u00dfe", "keel"};
    std::vector<std::string> words(value.count());
    for (std::string& word : words) word = kWords[random() % std::size(kWords)];
    return Value::strings(words, shape);
  }
  const bool listed = !operand.is_range && !operand.numbers.empty();
  const bool whole = is_integer(operand.dtype);
  const auto [low, high] = range_of(operand);
  std::vector<double> numbers(value.count());
  for (size_t i = 0; i < numbers.size(); ++i) {
    const double drawn = low + (high - low + whole) * std::ldexp(static_cast<double>(random()), -32);
    numbers[i] = listed ? operand.numbers[i % operand.numbers.size()] : whole ? std::floor(drawn) : drawn;
  }
  if (sizes.purpose == Sizes::kNotFinite && !whole && numbers.size() > 2) {
    numbers[0] = NAN;
    numbers[numbers.size() * 2 / 3] = -INFINITY;
    numbers.back() = INFINITY;
  }
  sdk::convert(DType::kFloat64, numbers.data(), operand.dtype, value.data(), value.count());
  return value;
}

// In ONNX's text syntax, narrow floats and packed elements are written as their bits.
std::string literal_of(const Value& value) {
  const DType dtype = value.dtype();
  const bool as_bits = sdk::kSubByte.contains(dtype) || dtype == DType::kBool ||
                       (!is_integer(dtype) && sdk::bits_of(dtype) <= 16);
  const DType word = sdk::bits_of(dtype) == 16 ? DType::kUint16 : DType::kUint8;
  const int64_t count = as_bits ? value.bytes() / sdk::size_of(word) : value.count();
  const Value shown = as_bits ? Value::wrap(value.data(), word, {count}) : value;
  const Elements elements(shown);
  std::vector<std::string> texts(count);
  for (int64_t i = 0; i < count; ++i) texts[i] = elements.text(i);
  return fmt::format("{{{}}}", fmt::join(texts, ","));
}

std::string declaration_of(const Operand& operand, bool fixed_shapes) {
  const char* type = operand.dtype == DType::kFloat32   ? "float"
                     : operand.dtype == DType::kFloat64 ? "double"
                                                        : sdk::name_of(operand.dtype);
  const std::string dims = fixed_shapes ? fmt::to_string(fmt::join(shape_of(operand, kSamples[0]), ","))
                                        : fmt::to_string(fmt::join(operand.dims, ","));
  return fmt::format("{}{} {}", type, dims.empty() ? "" : "[" + dims + "]", operand.name);
}

// The outputs are the values named y, y2, y3..., and a dotted name is an operator with its domain.
std::string model_of(const Row& row, const std::string& nodes, bool fixed_shapes) {
  std::set<std::string> outputs;
  std::map<std::string, int> opsets;
  std::string word;
  bool quoted = false;
  for (const char letter : nodes) {
    quoted ^= letter == '"';
    if (!quoted && (std::isalnum(static_cast<unsigned char>(letter)) || letter == '_' || letter == '.')) {
      word += letter;
      continue;
    }
    if (word.starts_with('y') && word.find_first_not_of("0123456789", 1) == word.npos) outputs.insert(word);
    if (const size_t dot = word.rfind('.');
        dot != word.npos && std::isalpha(static_cast<unsigned char>(word[0])))
      opsets[word.substr(0, dot)] = std::max(row.opset, 1);
    word.clear();
  }
  opsets[""] = opsets.empty() && row.opset > 0 && nodes == row.nodes ? row.opset : kOpset;

  std::vector<std::string> imports, inputs, weights;
  imports.reserve(opsets.size());
  for (const auto& [domain, version] : opsets) imports.push_back(fmt::format("\"{}\": {}", domain, version));
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): a finding must come again
  for (const Operand& operand : row.operands) {
    (operand.constant ? weights : inputs).push_back(declaration_of(operand, fixed_shapes));
    if (operand.constant) weights.back() += " = " + literal_of(make_value(operand, kSamples[0], random));
  }
  const std::string text = fmt::format("<ir_version: 11, opset_import: [{}]> g ({}) => ({}) <{}> {{ {} }}",
                                       fmt::join(imports, ","), fmt::join(inputs, ","),
                                       fmt::join(outputs, ","), fmt::join(weights, ","), nodes);
  return detail::written(keel_model_from_text, text.c_str());
}

std::vector<Sample> samples_of(const Row& row, const CaseOptions& options) {
  std::vector<Sample> samples;
  std::set<std::string> labels;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): likewise
  const auto first_input = std::ranges::find(row.operands, false, &Operand::constant);
  const bool finite = row.flags.contains("finite") || first_input == row.operands.end() ||
                      !(sdk::kFloats | sdk::kHalves).contains(first_input->dtype);
  for (Sizes sizes : kSamples) {
    if (sizes.purpose == Sizes::kLarge ? !options.large : sizes.purpose == Sizes::kNotFinite && finite)
      continue;
    const char* remark = sizes.purpose == Sizes::kNewData     ? " again"
                         : sizes.purpose == Sizes::kNotFinite ? " with NaN and infinities"
                                                              : "";
    if (options.fixed_shapes) sizes = {kSamples[0].n, kSamples[0].m, kSamples[0].k, sizes.purpose};
    Sample sample;
    std::vector<std::string> shapes;
    for (const Operand& operand : row.operands) {
      if (operand.constant) continue;
      sample.inputs.emplace_back(operand.name, make_value(operand, sizes, random));
      shapes.push_back(fmt::format("{}[{}]", operand.name, fmt::join(shape_of(operand, sizes), ",")));
      sizes.purpose = Sizes::kNewShape;  // only the first input is ever not finite
    }
    sample.label = fmt::format("{}{}", fmt::join(shapes, " "), remark);
    if (labels.insert(sample.label).second) samples.push_back(std::move(sample));
  }
  return samples;
}

}  // namespace

Case case_from(const Row& row, DType type, const CaseOptions& options) {
  Row typed = row;
  for (Operand& operand : typed.operands) {
    if (operand.dtype == DType::kUndefined) operand.dtype = type;
  }
  const std::string model = model_of(typed, row.nodes, options.fixed_shapes);
  const double precision = std::max(precision_of(type), options.tolerance.value_or(0));
  return {.name = fmt::format("{} {}{}", row.name, sdk::name_of(type), options.fixed_shapes ? " fixed" : ""),
          .model = model,
          .reference_model = row.same_as.empty() ? model : model_of(typed, row.same_as, false),
          .samples = [typed, options](const Session&) { return samples_of(typed, options); },
          // The data is of the order of 1, and a sum of it may come out near 0.
          .tolerance = {.rtol = precision,
                        .atol = precision / 4,
                        .rms_tolerance = precision,
                        .integer_steps = row.flags.contains("rounded") ? 1 : 0},
          .random = row.flags.contains("random"),
          .guessed = row.flags.contains("guessed")};
}

Case case_from(const std::filesystem::path& folder, const CaseOptions& options) {
  Tolerance tolerance = stated_tolerance(folder);
  tolerance.rms_tolerance = options.tolerance.value_or(0);
  const auto samples = [folder](const Session& session) {
    std::vector<Sample> all;
    for (const auto& set : data_sets(folder)) {
      Sample sample{set.filename().string(), read_numbered(set, "input", all_inputs(session))};
      for (const auto& output : read_numbered(set, "output", session.outputs()))
        sample.expected.push_back(output.second);
      if (sample.expected.size() != session.outputs().size()) fail("{} lacks an output's file", sample.label);
      all.push_back(std::move(sample));
    }
    if (all.empty()) fail("there is no test_data_set_0 folder");
    return all;
  };
  return {.name = folder.string(),
          .model = read_file(model_in(folder)),
          .samples = samples,
          .tolerance = tolerance};
}

}  // namespace keel::command
