#include "server/scheduling/batch.hpp"

#include <cstring>

namespace keel::server {

int64_t rows_of(const NamedValues& inputs) {
  int64_t rows = 0;
  for (const auto& [name, tensor] : inputs) {
    const auto dims = tensor.dims();
    // An empty tensor's rows cost a client nothing, and there is no work in them to share.
    if (dims.empty() || tensor.count() == 0 || (rows != 0 && dims[0] != rows)) return 0;
    rows = dims[0];
  }
  return rows;
}

bool can_join(const Job& a, const Job& b) {
  const auto alike = [](const auto& one, const auto& other) {
    return one.first == other.first && one.second.dtype() == other.second.dtype() &&
           std::ranges::equal(one.second.dims().subspan(1), other.second.dims().subspan(1));
  };
  return a.rows > 0 && b.rows > 0 && std::ranges::equal(a.inputs, b.inputs, alike) && a.outputs == b.outputs;
}

NamedValues join(std::span<const Job> jobs) {
  int64_t rows = 0;
  for (const Job& job : jobs) rows += job.rows;
  NamedValues joined = jobs[0].inputs;
  for (size_t i = 0; i < joined.size(); ++i) {
    Value& tensor = joined[i].second;
    Shape shape = tensor.shape();
    shape[0] = rows;
    // A tensor owns its strings, so they are gathered as views, which wrap() copies.
    std::vector<keel_string> strings;
    const bool is_text = tensor.dtype() == DType::kString;
    if (is_text) strings.resize(tensor.count() / jobs[0].rows * rows);
    if (!is_text) tensor = Value::zeros(tensor.dtype(), shape);
    auto* next = static_cast<char*>(is_text ? strings.data() : tensor.data());
    for (const Job& job : jobs) {
      const Value& part = job.inputs[i].second;
      std::memcpy(next, part.data(), part.bytes());
      next += part.bytes();
    }
    if (is_text) tensor = Value::wrap(strings.data(), DType::kString, shape);
  }
  return joined;
}

std::vector<std::vector<Value>> split(const std::vector<Value>& outputs, std::span<const Job> jobs) {
  std::vector<std::vector<Value>> parts(jobs.size());
  for (const Value& whole : outputs) {
    Shape shape = whole.shape();
    const size_t row_bytes = whole.bytes() / shape[0];
    auto* next = static_cast<char*>(whole.data());
    for (size_t i = 0; i < jobs.size(); ++i) {
      shape[0] = jobs[i].rows;
      parts[i].push_back(Value::wrap(next, whole.dtype(), shape));
      next += row_bytes * jobs[i].rows;
    }
  }
  return parts;
}

}  // namespace keel::server
