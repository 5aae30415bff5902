#include "weights/float_reader.hpp"

#include "cast/convert.hpp"

namespace keel::cpu {
namespace {

using namespace sdk;

// The earliest edge that has the same numbers in the same order.
Edge origin_of(Edge edge) {
  for (Node node = edge.producer(); node; node = edge.producer()) {
    const Edge input = node.input(0);
    const bool reshapes =
        node.is("Reshape") || node.is("Squeeze") || node.is("Unsqueeze") || node.is("Flatten");
    const bool widens = node.is("Cast") && edge.dtype() == DType::kFloat32 && kHalves.contains(input.dtype());
    if ((!reshapes && !widens) || edge.count() < 0 || input.count() != edge.count()) break;
    edge = input;
  }
  return edge;
}

}  // namespace

FloatReader::FloatReader(const Graph& graph, Edge edge)
    : stored_(graph, origin_of(edge)), dims_(edge.count() < 0 ? stored_.dims() : edge.dims()) {}

uint64_t FloatReader::identify(const Graph& graph, Edge edge) {
  return WeightReader::identify(graph, origin_of(edge));
}

void FloatReader::read(int64_t first, int64_t count, float* to) const {
  if (stored_.dtype() == DType::kFloat32)
    return stored_.read(first * sizeof(float), to, count * sizeof(float));
  constexpr int64_t kAtOnce = 16 << 10;
  uint16_t halves[kAtOnce];
  for (int64_t done = 0; done < count; done += kAtOnce) {
    const int64_t length = std::min(kAtOnce, count - done);
    stored_.read((first + done) * sizeof *halves, halves, length * sizeof *halves);
    convert_vectorised(stored_.dtype(), halves, DType::kFloat32, to + done, length);
  }
}

}  // namespace keel::cpu
