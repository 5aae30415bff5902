#include "values/compare.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <map>

#include "values/elements.hpp"

namespace keel::command {
namespace {

class TensorPair {
 public:
  TensorPair(const Value& actual, const Value& expected)
      : tensor_(actual), actual_(actual), expected_(expected) {}

  // `agrees` is asked about each number, or each string.
  template <class Agrees>
  std::string mismatches(const Agrees& agrees) const {
    int64_t count = 0, first = -1, last = -1;
    for (int64_t i = 0; i < actual_.number_count(); ++i) {
      if (agrees(i) || actual_.element_of(i) == last) continue;
      last = actual_.element_of(i);
      if (count++ == 0) first = last;
    }
    if (count == 0) return "";
    return fmt::format("differs in {} of {} elements: {} is {}, not {}", count, tensor_.count(),
                       position_text(tensor_, first), actual_.text(first), expected_.text(first));
  }

  std::string integers(double atol) const {
    return mismatches([&](int64_t i) {
      const uint64_t a = actual_.ordinal(i), b = expected_.ordinal(i);
      return static_cast<double>(std::max(a, b) - std::min(a, b)) <= atol;
    });
  }

  std::string floats(const Tolerance& tolerance) const {
    const double atol = tolerance.atol + (tolerance.rms_tolerance > 0 ? tolerance.rms_tolerance * rms() : 0);
    std::string found = mismatches([&](int64_t i) {
      const double a = actual_.number(i), b = expected_.number(i);
      if (!std::isfinite(a) || !std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
      return tolerance.max_relative_error || std::abs(a - b) <= atol + tolerance.rtol * std::abs(b);
    });
    if (!tolerance.max_relative_error || !found.empty()) return found;
    const double error = relative_error();
    if (error <= *tolerance.max_relative_error) return "";
    return fmt::format("has a relative error of {:.3g}, above {:g}", error, *tolerance.max_relative_error);
  }

 private:
  double rms() const {
    double size = 0, count = 0;
    for (int64_t i = 0; i < expected_.number_count(); ++i) {
      if (!std::isfinite(expected_.number(i))) continue;
      size = std::hypot(size, expected_.number(i));
      ++count;
    }
    return count == 0 ? 0 : size / std::sqrt(count);
  }

  double relative_error() const {
    double error = 0, size = 0;  // summed with hypot, since squares of float64 overflow
    for (int64_t i = 0; i < actual_.number_count(); ++i) {
      const double reference = expected_.number(i);
      if (!std::isfinite(reference)) continue;
      error = std::hypot(error, actual_.number(i) - reference);
      size = std::hypot(size, reference);
    }
    return error == 0 ? 0 : error / size;
  }

  const Value& tensor_;
  Elements actual_, expected_;
};

std::string tensor_difference(const Value& actual, const Value& expected, const Tolerance& tolerance) {
  const TensorPair pair(actual, expected);
  if (actual.dtype() == DType::kString) {
    const auto a = actual.span<keel_string>(), b = expected.span<keel_string>();
    return pair.mismatches([&](int64_t i) { return sdk::text_of(a[i]) == sdk::text_of(b[i]); });
  }
  if (actual.bytes() == 0 || std::memcmp(actual.data(), expected.data(), actual.bytes()) == 0) return "";
  return is_integer(actual.dtype()) ? pair.integers(tolerance.atol + tolerance.integer_steps)
                                    : pair.floats(tolerance);
}

// The order of a map's entries means nothing, so the reference's values are put in the other's order.
std::string map_difference(const std::vector<Value>& actual, const std::vector<Value>& expected,
                           const Tolerance& tolerance) {
  const int64_t count = actual[0].count();
  const Elements keys(actual[0]), expected_keys(expected[0]);
  std::map<std::string, int64_t> places;
  for (int64_t i = 0; i < count; ++i) places[expected_keys.text(i)] = i;
  const size_t width = count == 0 ? 0 : expected[1].bytes() / count;
  std::vector<char> ordered(expected[1].bytes());
  for (int64_t i = 0; i < count; ++i) {
    const auto place = places.extract(keys.text(i));
    if (!place) return fmt::format("has the unexpected key {}", keys.text(i));
    std::copy_n(static_cast<const char*>(expected[1].data()) + place.mapped() * width, width,
                ordered.data() + i * width);
  }
  if (count == 0) return "";
  return difference(actual[1], Value::wrap(ordered.data(), expected[1].dtype(), expected[1].shape()),
                    tolerance);
}

}  // namespace

double precision_of(DType dtype) {
  if (dtype == DType::kFloat64) return 1e-6;  // attributes, such as an epsilon, are float32
  return dtype == DType::kBFloat16 ? 5e-2 : dtype == DType::kFloat16 ? 1e-2 : 1e-4;
}

std::string difference(const Value& actual, const Value& expected, const Tolerance& tolerance) {
  if (type_text(actual) != type_text(expected)) {
    return fmt::format("is {}, not {}", type_text(actual), type_text(expected));
  }
  if (actual.kind() == KEEL_TENSOR) return tensor_difference(actual, expected, tolerance);
  const std::vector<Value> items = actual.items(), expected_items = expected.items();
  if (actual.kind() == KEEL_MAP) return map_difference(items, expected_items, tolerance);
  for (size_t i = 0; i < items.size(); ++i) {
    const std::string found = difference(items[i], expected_items[i], tolerance);
    if (!found.empty()) return fmt::format("item {} {}", i, found);
  }
  return "";
}

}  // namespace keel::command
