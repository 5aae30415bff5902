// The inner loops of reductions: each folds the rows or the columns of a matrix into running totals.
#pragma once

#include <keel/sdk/dtype.hpp>
#include <keel/sdk/scalar/binary.hpp>

namespace keel::cpu {

enum class Fold {
  kSum,
  kSumAbs,
  kSumSquares,
  kSumExp,  // of exp(x - shift)
  kProduct,
  kMax,  // kMax and kMin keep NaN
  kMin,
};

// Its elements are float32 or float64, whose totals are float64, or 64-bit integers, as their totals are.
struct FoldMatrix {
  const void* data;
  int64_t rows, columns, stride;
  void* totals;
  const double* shifts;  // one for each total, with kSumExp
};

// The most totals that one call may have.
inline constexpr int64_t kMostTotals = 1024;

struct FoldLoops {
  void (*fold)(const FoldMatrix& matrix);
  // After kMax or kMin: where each total stands in its row or column, first or last.
  void (*locate)(const FoldMatrix& matrix, bool last, int64_t* indices);
};

// With `along_rows` there is a total for each row, and otherwise one for each column.
FoldLoops find_vector_fold(Fold fold, bool along_rows);
FoldLoops find_scalar_fold(Fold fold, bool along_rows, sdk::DType dtype);

// Rounds each total, times `scale`, to float32.
void store_totals(const double* totals, double scale, float* out, int64_t count);

void take_roots(double* totals, int64_t count);

// Running sums or products down columns, kept in float64. `out` may be `in`.
struct FloatScan {
  static constexpr int64_t kWidest = 2048;

  const float* in;
  float* out;
  int64_t rows, columns, step;
  bool product, exclusive;
};

void scan_floats(const FloatScan& scan);

// Adds a partial result to a total.
template <Fold kFold, class T>
T merge(T total, T part) {
  if constexpr (kFold == Fold::kProduct) return sdk::scalar::Mul{}(total, part);
  if constexpr (kFold == Fold::kMax) return sdk::scalar::Max{}(total, part);
  if constexpr (kFold == Fold::kMin) return sdk::scalar::Min{}(total, part);
  return sdk::scalar::Add{}(total, part);
}

// Calls `visit.operator()<fold>()`.
template <class Visit>
auto visit_fold(Fold fold, const Visit& visit) {
  switch (fold) {
    case Fold::kSum:
      return visit.template operator()<Fold::kSum>();
    case Fold::kSumAbs:
      return visit.template operator()<Fold::kSumAbs>();
    case Fold::kSumSquares:
      return visit.template operator()<Fold::kSumSquares>();
    case Fold::kSumExp:
      return visit.template operator()<Fold::kSumExp>();
    case Fold::kProduct:
      return visit.template operator()<Fold::kProduct>();
    case Fold::kMax:
      return visit.template operator()<Fold::kMax>();
    default:
      return visit.template operator()<Fold::kMin>();
  }
}

}  // namespace keel::cpu
