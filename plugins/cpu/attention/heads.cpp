#include "attention/heads.hpp"

#include <algorithm>

namespace keel::cpu {

void Rotation::apply(int64_t position, const float* x, float* y) const {
  require(position >= 0 && position < positions, "position ", position, " is outside the caches' ", positions,
          " rows");
  const float* cosines = cos + position * pairs;
  const float* sines = sin + position * pairs;
  const auto turn = [=](int64_t pair, int64_t first, int64_t second) {
    const float a = x[first], b = x[second];
    y[first] = cosines[pair] * a - sines[pair] * b;
    y[second] = sines[pair] * a + cosines[pair] * b;
  };
  if (interleaved) {
    for (int64_t i = 0; i < pairs; ++i) turn(i, 2 * i, 2 * i + 1);
  } else {
    for (int64_t i = 0; i < pairs; ++i) turn(i, i, pairs + i);
  }
}

HeadCopy& HeadCopy::within(Tensor past_tensor, Tensor present) {
  const auto last_strides = [](Tensor tensor) {
    return tensor && tensor.raw()->strides ? tensor.raw()->strides + tensor.rank() - 4 : nullptr;
  };
  past_strides = last_strides(past_tensor);
  to_strides = last_strides(present);
  return *this;
}

const float* HeadCopy::run(const Threads& threads) const {
  const int64_t count = heads.dims[1], rows = heads.dims[2], size = heads.dims[3];
  if (capacity * size == 0) return to;
  const bool in_place = past == to;
  const int64_t grain = 16384 / ((in_place ? rows : capacity) * size + 1);
  threads.parallel_ranges(heads.dims[0] * count, grain, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t batch = index / count, head = index % count;
      const int64_t kept = past_rows ? past_rows[batch] : past_capacity;
      float* first = to + index * (to_strides ? to_strides[1] : capacity * size);
      if (!in_place && !past_strides) std::copy_n(past + index * past_capacity * size, kept * size, first);
      for (int64_t row = 0; !in_place && past_strides && row < kept; ++row) {
        std::copy_n(past + batch * past_strides[0] + head * past_strides[1] + row * past_strides[2], size,
                    first + row * size);
      }
      for (int64_t row = 0; row < rows; ++row) {
        const float* x = fresh + batch * heads.strides[0] + head * heads.strides[1] + row * heads.strides[2];
        float* y = first + (kept + row) * size;
        bias ? std::transform(x, x + size, bias + head * size, y, std::plus()) : std::copy_n(x, size, y);
        if (rotation) rotation->apply(positions[batch * rows + row], y, y);
      }
      if (!in_place) std::fill(first + (kept + rows) * size, first + capacity * size, 0.0F);
    }
  });
  return to;
}

}  // namespace keel::cpu
