#pragma once

#include "movement/plane.hpp"

namespace keel::cpu {

// Rows of a few floats fill no vector. This holds a block of them as columns, for loops that work across
// rows.
class ShortRows {
 public:
  static constexpr int64_t kLongest = 12;
  static constexpr int64_t kMostRows = 256;
  // Floats from one element of a row to the next.
  static constexpr int64_t kStride = kMostRows;

  static constexpr bool pay(int64_t rows, int64_t length) { return length <= kLongest && rows >= 16; }

  explicit ShortRows(int64_t length) : length_(length) {}

  void read(const float* from, int64_t rows, int64_t stride) {
    copy(from, columns, {length_, kUnit, kStride * kUnit}, {rows, stride * kUnit, kUnit});
  }

  void write(float* to, int64_t rows) const {
    copy(columns, to, {rows, kUnit, length_ * kUnit}, {length_, kStride * kUnit, kUnit});
  }

  alignas(64) float columns[kLongest * kStride];

 private:
  static constexpr int64_t kUnit = sizeof(float);

  static void copy(const float* from, float* to, CopyLoop outer, CopyLoop inner) {
    copy_plane(reinterpret_cast<const std::byte*>(from), reinterpret_cast<std::byte*>(to), kUnit, outer,
               inner);
  }

  int64_t length_;
};

}  // namespace keel::cpu
