// The loops that turn a function of vectors into a RowFunction. Included once per target.
#if defined(KEEL_CPU_ELEMENTWISE_ROWS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef KEEL_CPU_ELEMENTWISE_ROWS_INL
#undef KEEL_CPU_ELEMENTWISE_ROWS_INL
#else
#define KEEL_CPU_ELEMENTWISE_ROWS_INL
#endif

#include "elementwise/row.hpp"
#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

template <class T>
using Vector = hn::Vec<hn::ScalableTag<T>>;

// Reads an operand a vector at a time. One that repeats is read from a vector of copies, so that a single
// loop serves every mixture.
template <class Tag>
class Reader {
 public:
  using T = hn::TFromD<Tag>;
  static constexpr int64_t kWidth = hn::MaxLanes(Tag());

  HWY_INLINE explicit Reader(const Operand& operand)
      : data_(static_cast<const T*>(operand.data)), mask_(-operand.step) {
    if (operand.step != 0) return;
    hn::StoreU(hn::Set(Tag(), *data_), Tag(), copies_);
    data_ = copies_;
  }
  HWY_INLINE auto operator()(int64_t index, int64_t count) const {
    const T* from = data_ + (index & mask_);
    return count == kWidth ? hn::LoadU(Tag(), from) : hn::LoadN(Tag(), from, count);
  }

 private:
  const T* data_;
  int64_t mask_;
  T copies_[kWidth];
};

template <class Vector>
HWY_INLINE void put(Vector x, void* out, int64_t index, int64_t count) {
  const hn::DFromV<Vector> tag;
  auto* const to = static_cast<hn::TFromV<Vector>*>(out) + index;
  count == hn::MaxLanes(tag) ? hn::StoreU(x, tag, to) : hn::StoreN(x, tag, to, count);
}

// A byte for each lane of a mask over T.
template <class T>
HWY_INLINE auto to_bools(hn::Mask<hn::ScalableTag<T>> mask) {
  constexpr hn::RebindToUnsigned<hn::ScalableTag<T>> kBits;
  const auto ones = hn::IfThenElseZero(hn::RebindMask(kBits, mask), hn::Set(kBits, 1));
  if constexpr (sizeof(T) == 1) {
    return ones;
  } else {
    return hn::TruncateTo(hn::Rebind<uint8_t, decltype(kBits)>(), ones);
  }
}

// Stores `compute(index, count)` for each vector of the row. A long row starts with a short vector, after
// which no store straddles two cache lines.
template <class Compute>
HWY_INLINE void fill(const Row& row, const Compute& compute) {
  using Tag = hn::DFromV<decltype(compute(0, 0))>;
  constexpr int64_t kWidth = hn::MaxLanes(Tag());
  void* const out = row.out;
  const int64_t count = row.count;
  int64_t part =
      count < 16 * kWidth ? 0 : -reinterpret_cast<uintptr_t>(out) / sizeof(hn::TFromD<Tag>) % kWidth;
  for (int64_t i = 0; i < count; part = count - i) {
    if (part > 0) put(compute(i, part), out, i, part);
    for (i += part; i + kWidth <= count; i += kWidth) put(compute(i, kWidth), out, i, kWidth);
  }
}

// `kFunction` takes the operand, and may take the two parameters.
template <auto kFunction, class T = float>
HWY_FLATTEN void unary(const Row& row) {
  constexpr hn::ScalableTag<T> kTag;
  const auto* in = static_cast<const T*>(row.in[0].data);
  const Floats first = splat(row.parameters[0]);
  const Floats second = splat(row.parameters[1]);
  fill(row, [&](int64_t i, int64_t count) HWY_ATTR {
    const auto x = count == hn::MaxLanes(kTag) ? hn::LoadU(kTag, in + i) : hn::LoadN(kTag, in + i, count);
    if constexpr (requires { kFunction(x); }) {
      return kFunction(x);
    } else {
      return kFunction(x, first, second);
    }
  });
}

template <auto kFunction, class T = float>
HWY_FLATTEN void binary(const Row& row) {
  const Reader<hn::ScalableTag<T>> a(row.in[0]);
  const Reader<hn::ScalableTag<T>> b(row.in[1]);
  fill(row, [&](int64_t i, int64_t count) HWY_ATTR { return kFunction(a(i, count), b(i, count)); });
}

// Highway's functions hold only in part of their domain. Outside the `good` lanes, the C library's `exact`
// replaces their result.
template <class V, class Exact>
HWY_NOINLINE V redo(V result, hn::Mask<hn::DFromV<V>> good, V a, V b, Exact exact) {
  constexpr hn::DFromV<V> kTag;
  hn::TFromV<V> first[hn::MaxLanes(kTag)], second[hn::MaxLanes(kTag)];
  hn::StoreU(a, kTag, first);
  hn::StoreU(b, kTag, second);
  for (size_t i = 0; i < hn::MaxLanes(kTag); ++i) {
    if constexpr (requires { exact(first[i]); }) {
      first[i] = exact(first[i]);
    } else {
      first[i] = exact(first[i], second[i]);
    }
  }
  return hn::IfThenElse(good, result, hn::LoadU(kTag, first));
}

template <class V>
V within(hn::TFromV<V> low, hn::TFromV<V> high, V x, V result, hn::TFromV<V> (*exact)(hn::TFromV<V>)) {
  constexpr hn::DFromV<V> kTag;
  const auto good = hn::And(hn::Ge(x, hn::Set(kTag, low)), hn::Le(x, hn::Set(kTag, high)));
  return HWY_LIKELY(hn::AllTrue(kTag, good)) ? result : redo(result, good, x, x, exact);
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
