// The float32 loops. A lane gathers only a few terms before it passes them on to a float64 total, so the
// error of a sum does not grow with its length.
#include <algorithm>
#include <keel/sdk/dims.hpp>

#include "movement/short_rows.hpp"
#include "reduction/fold.hpp"
#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduction/vector_folds.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/extrema-inl.hpp"
#include "simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

// How many vectors are gathered in float32.
constexpr int64_t kRun = 128;

constexpr hn::Repartition<double, FloatTag> kDoubles;
constexpr hn::Half<FloatTag> kHalf;
constexpr int64_t kDoubleLanes = kLanes / 2;

template <Fold kFold>
struct Lanes {
  static constexpr bool kExtreme = kFold == Fold::kMax || kFold == Fold::kMin;

  static HWY_INLINE Floats neutral() {
    if constexpr (kExtreme) return splat(kFold == Fold::kMax ? -INFINITY : INFINITY);
    return splat(kFold == Fold::kProduct ? 1 : 0);
  }
  static HWY_INLINE Floats term(Floats x, [[maybe_unused]] Floats shift) {
    if constexpr (kFold == Fold::kSumAbs) return hn::Abs(x);
    if constexpr (kFold == Fold::kSumSquares) return hn::Mul(x, x);
    if constexpr (kFold == Fold::kSumExp) return exp(hn::Sub(x, shift));
    return x;
  }
  static HWY_INLINE Floats join(Floats a, Floats b) {
    if constexpr (kFold == Fold::kMax) return maximum(a, b);
    if constexpr (kFold == Fold::kMin) return minimum(a, b);
    return kFold == Fold::kProduct ? hn::Mul(a, b) : hn::Add(a, b);
  }
  // Of four vectors, `step` floats apart. Only the last join waits for the caller's total.
  static HWY_INLINE Floats four(const float* from, int64_t step, Floats shift) {
    return join(join(term(load(from), shift), term(load(from + step), shift)),
                join(term(load(from + 2 * step), shift), term(load(from + 3 * step), shift)));
  }
  // Lane i of the result joins the lanes of the i-th of kLanes vectors, which are used up.
  static HWY_INLINE Floats across(float* vectors) {
    for (int64_t count = kLanes / 2; count > 0; count /= 2) {
      for (int64_t i = 0; i < count; ++i) {
        const Floats low = load(vectors + 2 * i * kLanes);
        const Floats high = load(vectors + (2 * i + 1) * kLanes);
        store(join(hn::ConcatEven(kFloats, high, low), hn::ConcatOdd(kFloats, high, low)),
              vectors + i * kLanes);
      }
    }
    return load(vectors);
  }
  static HWY_INLINE void deposit(const float* parts, double* totals, int64_t count) {
    int64_t i = 0;
    for (; i + kDoubleLanes <= count; i += kDoubleLanes) {
      const auto part = hn::PromoteTo(kDoubles, hn::LoadU(kHalf, parts + i));
      const auto total = hn::LoadU(kDoubles, totals + i);
      auto merged = kFold == Fold::kProduct ? hn::Mul(total, part) : hn::Add(total, part);
      if constexpr (kExtreme) {
        const auto ahead = kFold == Fold::kMax ? hn::Gt(total, part) : hn::Lt(total, part);
        merged = hn::IfThenElse(hn::Or(ahead, hn::IsNaN(total)), total, part);
      }
      hn::StoreU(merged, kDoubles, totals + i);
    }
    for (; i < count; ++i) totals[i] = merge<kFold, double>(totals[i], parts[i]);
  }
  static HWY_INLINE Floats along(const float* row, int64_t length, Floats shift) {
    Floats part = neutral();
    int64_t c = 0;
    for (; c + 4 * kLanes <= length; c += 4 * kLanes) part = join(part, four(row + c, kLanes, shift));
    for (; c + kLanes <= length; c += kLanes) part = join(part, term(load(row + c), shift));
    if (c == length) return part;
    const Floats rest = term(hn::LoadN(kFloats, row + c, length - c), shift);
    return join(part, hn::IfThenElse(hn::FirstN(kFloats, length - c), rest, neutral()));
  }
};

template <Fold kFold>
HWY_NOINLINE void fold_columns(const FoldMatrix& matrix);

// Calls `body(first row, turned)` for blocks of rows, which are the columns of `turned`.
template <class Body>
HWY_INLINE void turn_rows(const FoldMatrix& matrix, const Body& body) {
  ShortRows block(matrix.columns);
  for (int64_t r = 0; r < matrix.rows; r += ShortRows::kMostRows) {
    const int64_t rows = std::min(matrix.rows - r, ShortRows::kMostRows);
    block.read(static_cast<const float*>(matrix.data) + r * matrix.stride, rows, matrix.stride);
    body(r, FoldMatrix{block.columns, matrix.columns, rows, ShortRows::kStride,
                       static_cast<double*>(matrix.totals) + r, matrix.shifts ? matrix.shifts + r : nullptr});
  }
}

// Takes a vector's worth of rows at a time, which share the work of joining lanes.
template <Fold kFold>
HWY_FLATTEN void fold_rows(const FoldMatrix& matrix) {
  using L = Lanes<kFold>;
  if (ShortRows::pay(matrix.rows, matrix.columns)) {
    return turn_rows(matrix, [](int64_t, const FoldMatrix& turned) HWY_ATTR { fold_columns<kFold>(turned); });
  }
  HWY_ALIGN float parts[kLanes * kLanes];
  for (int64_t r = 0; r < matrix.rows; r += kLanes) {
    const int64_t height = std::min(matrix.rows - r, kLanes);
    for (int64_t c = 0; c < matrix.columns; c += kRun * kLanes) {
      const float* row = static_cast<const float*>(matrix.data) + r * matrix.stride + c;
      const int64_t length = std::min(matrix.columns - c, kRun * kLanes);
      for (int64_t i = 0; i < height; ++i, row += matrix.stride) {
        store(L::along(row, length, splat(kFold == Fold::kSumExp ? matrix.shifts[r + i] : 0)),
              parts + i * kLanes);
      }
      for (int64_t i = height; i < kLanes; ++i) store(L::neutral(), parts + i * kLanes);
      store(L::across(parts), parts);
      L::deposit(parts, static_cast<double*>(matrix.totals) + r, height);
    }
  }
}

template <Fold kFold>
HWY_NOINLINE HWY_FLATTEN void fold_columns(const FoldMatrix& matrix) {
  using L = Lanes<kFold>;
  const int64_t columns = matrix.columns;
  // Many narrow rows that follow one another are read kLanes at a time, as one row of whole vectors.
  const bool narrow = columns == matrix.stride && columns * kLanes <= kMostTotals && matrix.rows >= kRun;
  HWY_ALIGN float parts[kMostTotals];
  HWY_ALIGN float shifts[kMostTotals];
  for (int64_t i = 0; kFold == Fold::kSumExp && i < (narrow ? kLanes : 1); ++i) {
    std::copy_n(matrix.shifts, columns, shifts + i * columns);
  }
  const auto* row = static_cast<const float*>(matrix.data);
  for (int64_t left = matrix.rows; left > 0;) {
    const int64_t abreast = narrow && left >= kLanes ? kLanes : 1;
    const int64_t width = abreast * columns;
    const int64_t stride = abreast * matrix.stride;
    const int64_t run = std::min(left / abreast, kRun);
    const auto shift = [&](int64_t c) HWY_ATTR {
      return kFold == Fold::kSumExp ? load(shifts + c, width - c) : splat(0);
    };
    for (int64_t c = 0; c < width; c += kLanes) store(L::neutral(), parts + c);
    for (int64_t r = 0, height = 0; r < run; r += height, row += height * stride) {
      height = std::min<int64_t>(run - r, 4);
      int64_t c = 0;
      for (; height == 4 && c + kLanes <= width; c += kLanes) {
        store(L::join(load(parts + c), L::four(row + c, stride, shift(c))), parts + c);
      }
      for (; c < width; c += kLanes) {
        Floats part = load(parts + c);
        for (int64_t i = 0; i < height; ++i)
          part = L::join(part, L::term(load(row + i * stride + c, width - c), shift(c)));
        store(part, parts + c);
      }
    }
    for (int64_t c = 0; c < width; c += columns)
      L::deposit(parts + c, static_cast<double*>(matrix.totals), columns);
    left -= run * abreast;
  }
}

template <class Vector>
HWY_INLINE auto matches(Vector x, Vector best) {
  return hn::Or(hn::Eq(x, best), hn::IsNaN(x));
}

// For columns of few rows, in which a match is no rare event.
void locate_in_short_columns(const FoldMatrix& matrix, bool last, int64_t* indices) {
  constexpr hn::RebindToSigned<decltype(kDoubles)> kLongs;
  for (int64_t c = 0; c < matrix.columns; c += kDoubleLanes) {
    const size_t count = matrix.columns - c;
    const auto best = hn::LoadN(kDoubles, static_cast<const double*>(matrix.totals) + c, count);
    auto index = hn::Zero(kLongs);
    for (int64_t i = 0; i < matrix.rows; ++i) {
      const int64_t r = last ? i : matrix.rows - 1 - i;
      const auto x = hn::PromoteTo(
          kDoubles, hn::LoadN(kHalf, static_cast<const float*>(matrix.data) + r * matrix.stride + c, count));
      index = hn::IfThenElse(hn::RebindMask(kLongs, matches(x, best)), hn::Set(kLongs, r), index);
    }
    hn::StoreN(index, kLongs, indices + c, count);
  }
}

void locate_in_rows(const FoldMatrix& matrix, bool last, int64_t* indices) {
  if (ShortRows::pay(matrix.rows, matrix.columns)) {
    return turn_rows(matrix, [&](int64_t first, const FoldMatrix& turned)
                                 HWY_ATTR { locate_in_short_columns(turned, last, indices + first); });
  }
  const int64_t columns = matrix.columns;
  for (int64_t r = 0; r < matrix.rows; ++r) {
    const float* row = static_cast<const float*>(matrix.data) + r * matrix.stride;
    const Floats best = splat(static_cast<const double*>(matrix.totals)[r]);
    indices[r] = 0;
    for (int64_t c = last ? (columns - 1) / kLanes * kLanes : 0; c >= 0 && c < columns;
         c += last ? -kLanes : kLanes) {
      const auto found = hn::And(matches(load(row + c, columns - c), best),
                                 hn::FirstN(kFloats, std::min(columns - c, kLanes)));
      if (hn::AllFalse(kFloats, found)) continue;
      indices[r] =
          c + (last ? hn::FindKnownLastTrue(kFloats, found) : hn::FindKnownFirstTrue(kFloats, found));
      break;
    }
  }
}

// Every match is written, in an order that leaves the wanted one.
void locate_in_columns(const FoldMatrix& matrix, bool last, int64_t* indices) {
  if (matrix.rows <= ShortRows::kLongest) return locate_in_short_columns(matrix, last, indices);
  const int64_t columns = matrix.columns;
  HWY_ALIGN float best[kMostTotals];
  std::copy_n(static_cast<const double*>(matrix.totals), columns, best);
  std::fill_n(indices, columns, 0);
  for (int64_t i = 0; i < matrix.rows; ++i) {
    const int64_t r = last ? i : matrix.rows - 1 - i;
    const float* row = static_cast<const float*>(matrix.data) + r * matrix.stride;
    for (int64_t c = 0; c < columns; c += kLanes) {
      const auto found = matches(load(row + c, columns - c), load(best + c, columns - c));
      const uint64_t inside = (uint64_t{1} << std::min(columns - c, kLanes)) - 1;
      for (uint64_t bits = hn::BitsFromMask(kFloats, found) & inside; bits != 0; bits &= bits - 1) {
        indices[c + hwy::Num0BitsBelowLS1Bit_Nonzero64(bits)] = r;
      }
    }
  }
}

}  // namespace

void scale_totals(const double* totals, double scale, float* out, int64_t count) {
  int64_t i = 0;
  for (; i + kDoubleLanes <= count; i += kDoubleLanes) {
    const auto scaled = hn::Mul(hn::LoadU(kDoubles, totals + i), hn::Set(kDoubles, scale));
    hn::StoreU(hn::DemoteTo(kHalf, scaled), kHalf, out + i);
  }
  for (; i < count; ++i) out[i] = static_cast<float>(totals[i] * scale);
}

void root_totals(double* totals, int64_t count) {
  for (int64_t i = 0; i < count; i += kDoubleLanes) {
    hn::StoreN(hn::Sqrt(hn::LoadN(kDoubles, totals + i, count - i)), kDoubles, totals + i, count - i);
  }
}

template <bool kProduct>
HWY_INLINE void scan_columns(const FloatScan& shared) {
  constexpr int64_t kTogether = 2;  // rows that share the loading and storing of a total
  const FloatScan scan = shared;    // a copy, which the stores cannot alias
  HWY_ALIGN double totals[FloatScan::kWidest];
  std::fill_n(totals, sdk::round_up(scan.columns, kLanes), kProduct ? 1 : 0);
  const auto advance = [&](auto& total, auto term) HWY_ATTR {
    const auto before = total;
    total = kProduct ? hn::Mul(total, term) : hn::Add(total, term);
    return hn::DemoteTo(kHalf, scan.exclusive ? before : total);
  };
  for (int64_t r = 0; r < scan.rows; r += kTogether) {
    const int64_t height = std::min(scan.rows - r, kTogether);
    for (int64_t c = 0; c < scan.columns; c += kLanes) {
      auto low = hn::Load(kDoubles, totals + c), high = hn::Load(kDoubles, totals + c + kDoubleLanes);
      for (int64_t i = 0, at = r * scan.step + c; i < height; ++i, at += scan.step) {
        const Floats terms = load(scan.in + at, scan.columns - c);
        store(hn::Combine(kFloats, advance(high, hn::PromoteUpperTo(kDoubles, terms)),
                          advance(low, hn::PromoteLowerTo(kDoubles, terms))),
              scan.out + at, scan.columns - c);
      }
      hn::Store(low, kDoubles, totals + c);
      hn::Store(high, kDoubles, totals + c + kDoubleLanes);
    }
  }
}

HWY_FLATTEN void run_scan(const FloatScan& scan) {
  scan.product ? scan_columns<true>(scan) : scan_columns<false>(scan);
}

FoldLoops find_float_fold(Fold fold, bool along_rows) {
  return {
      visit_fold(fold, [&]<Fold kFold>() { return along_rows ? &fold_rows<kFold> : &fold_columns<kFold>; }),
      along_rows ? &locate_in_rows : &locate_in_columns};
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(find_float_fold);
HWY_EXPORT(scale_totals);
HWY_EXPORT(root_totals);
HWY_EXPORT(run_scan);

void take_roots(double* totals, int64_t count) { HWY_DYNAMIC_DISPATCH(root_totals)(totals, count); }

void scan_floats(const FloatScan& scan) { HWY_DYNAMIC_DISPATCH(run_scan)(scan); }

void store_totals(const double* totals, double scale, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(scale_totals)(totals, scale, out, count);
}

FoldLoops find_vector_fold(Fold fold, bool along_rows) {
  return HWY_DYNAMIC_DISPATCH(find_float_fold)(fold, along_rows);
}

}  // namespace keel::cpu
#endif
