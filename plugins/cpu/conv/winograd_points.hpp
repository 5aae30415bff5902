// The matrices of Winograd's minimal filtering in one dimension. With n points, m outputs of an r-tap filter
// (m + r - 1 = n) cost n multiplications: y = A ((G g) * (B d)). The points are zero, pairs of opposite sign,
// and infinity, in that order. A single point stands for an axis that is not transformed.
#pragma once

#include <array>

namespace keel::cpu::winograd {

inline constexpr int kMaxPoints = 10;

// The positive point of a pair. Sizes on either side of 1 keep the rounding error low.
constexpr double pair_point(int points, int pair) {
  if (points == 4) return 1;
  if (points == 6) return std::array{0.625, 1.5}[pair];
  if (points == 8) return std::array{0.5, 1.0, 2.0}[pair];
  return std::array{0.375, 0.875, 1.25, 2.5}[pair];
}

constexpr int pair_count(int points) { return points / 2 - 1; }

constexpr double finite_point(int points, int index) {
  return index == 0 ? 0 : pair_point(points, (index - 1) / 2) * (index % 2 == 1 ? 1 : -1);
}

constexpr double power(double base, int exponent) {
  return exponent == 0 ? 1 : base * power(base, exponent - 1);
}

// B: the coefficient of x^degree in the product of (x - p) over the finite points p other than `point`.
constexpr double input_coefficient(int points, int point, int degree) {
  std::array<double, kMaxPoints> product{1};
  for (int other = 0; other < points - 1; ++other) {
    if (other == point) continue;
    for (int i = points - 1; i >= 0; --i) {
      product[i] = (i > 0 ? product[i - 1] : 0) - finite_point(points, other) * product[i];
    }
  }
  return product[degree];
}

using Matrix = std::array<std::array<float, kMaxPoints>, kMaxPoints>;

// G, as [point][tap].
constexpr Matrix filter_matrix(int points, int taps) {
  Matrix matrix{};
  matrix[points - 1][taps - 1] = 1;
  for (int point = 0; point < points - 1; ++point) {
    const double x = finite_point(points, point);
    double divisor = 1;
    for (int other = 0; other < points - 1; ++other) {
      if (other != point) divisor *= x - finite_point(points, other);
    }
    for (int tap = 0; tap < taps; ++tap) matrix[point][tap] = static_cast<float>(power(x, tap) / divisor);
  }
  return matrix;
}

// Left inverses of G, as [points][tap][point]: a tap is the first output for an input that is one there.
inline constexpr auto kRecovery = [] {
  std::array<Matrix, kMaxPoints + 1> inverses{};
  inverses[1][0][0] = 1;
  for (int points = 4; points <= kMaxPoints; points += 2) {
    for (int tap = 0; tap < points; ++tap) {
      for (int point = 0; point < points - 1; ++point) {
        inverses[points][tap][point] = static_cast<float>(input_coefficient(points, point, tap));
      }
    }
  }
  return inverses;
}();

}  // namespace keel::cpu::winograd
