#include "cast/convert.hpp"

#include <algorithm>

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cast/convert.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

using sdk::DType;

constexpr hn::RebindToSigned<FloatTag> kWords;
template <class T>
constexpr hn::Rebind<T, FloatTag> kTag;
// Half as many lanes, for conversions from or to eight bytes.
using LongTag = hn::ScalableTag<int64_t>;
template <class T>
constexpr hn::Rebind<T, LongTag> kShortTag;

template <class To>
constexpr auto kPromote = [](auto x) HWY_ATTR { return hn::PromoteTo(kShortTag<To>, x); };
template <class To>
constexpr auto kDemote = [](auto x) HWY_ATTR { return hn::DemoteTo(kShortTag<To>, x); };

constexpr auto kIsNonzero = []<class Vector>(Vector x) HWY_ATTR {
  constexpr hn::DFromV<Vector> kFrom;
  constexpr hn::RebindToUnsigned<decltype(kFrom)> kBits;
  const auto ones = hn::IfThenZeroElse(hn::RebindMask(kBits, hn::Eq(x, hn::Zero(kFrom))), hn::Set(kBits, 1));
  return hn::TruncateTo(hn::Rebind<uint8_t, decltype(kFrom)>(), ones);
};

template <class From, class To, class Function>
HWY_INLINE int64_t map(const void* in, void* out, int64_t count, const Function& function) {
  using Tag = std::conditional_t<sizeof(From) == 8 || sizeof(To) == 8, LongTag, FloatTag>;
  constexpr int64_t kWidth = hn::MaxLanes(Tag());
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth) {
    hn::StoreU(function(hn::LoadU(hn::Rebind<From, Tag>(), static_cast<const From*>(in) + i)),
               hn::Rebind<To, Tag>(), static_cast<To*>(out) + i);
  }
  return i;
}

int64_t to_float(DType from, const void* in, void* out, int64_t count) {
  const auto real = [](auto x) HWY_ATTR { return hn::PromoteTo(kFloats, x); };
  const auto integer = [](auto x) HWY_ATTR { return hn::ConvertTo(kFloats, hn::PromoteTo(kWords, x)); };
  switch (from) {
    case DType::kFloat16:
      // Without an instruction for it, Highway reads infinity and NaN as numbers above the largest.
      return map<hwy::float16_t, float>(in, out, count, [&](auto half) HWY_ATTR {
        const Floats x = real(half);
        return hn::Or(x, hn::IfThenElseZero(hn::Ge(hn::Abs(x), splat(65536)), splat(INFINITY)));
      });
    case DType::kBFloat16:
      return map<hwy::bfloat16_t, float>(in, out, count, real);
    case DType::kBool:
    case DType::kUint8:
      return map<uint8_t, float>(in, out, count, integer);
    case DType::kInt8:
      return map<int8_t, float>(in, out, count, integer);
    case DType::kInt16:
      return map<int16_t, float>(in, out, count, integer);
    case DType::kInt32:
      return map<int32_t, float>(in, out, count, [](auto x) HWY_ATTR { return hn::ConvertTo(kFloats, x); });
    case DType::kInt64:
      return map<int64_t, float>(in, out, count, kDemote<float>);
    case DType::kFloat64:
      return map<double, float>(in, out, count, kDemote<float>);
    default:
      return 0;
  }
}

int64_t from_float(const void* in, DType to, void* out, int64_t count) {
  const auto truncate = [](Floats x)
                            HWY_ATTR { return hn::ConvertTo(kWords, hn::IfThenZeroElse(hn::IsNaN(x), x)); };
  switch (to) {
    case DType::kFloat16:
      return map<float, hwy::float16_t>(
          in, out, count, [](Floats x) HWY_ATTR { return hn::DemoteTo(kTag<hwy::float16_t>, x); });
    case DType::kBFloat16:
      return map<float, hwy::bfloat16_t>(
          in, out, count, [](Floats x) HWY_ATTR { return hn::DemoteTo(kTag<hwy::bfloat16_t>, x); });
    case DType::kInt32:
      return map<float, int32_t>(in, out, count, truncate);
    case DType::kInt64:
      return map<float, int64_t>(in, out, count, [](auto x) HWY_ATTR {
        return hn::PromoteTo(LongTag(), hn::IfThenZeroElse(hn::IsNaN(x), x));
      });
    case DType::kFloat64:
      return map<float, double>(in, out, count, kPromote<double>);
    case DType::kBool:
      return map<float, uint8_t>(in, out, count, kIsNonzero);
    case DType::kInt8:
    case DType::kUint8:
      return map<float, uint8_t>(in, out, count, [&](Floats x) HWY_ATTR {
        return hn::TruncateTo(kTag<uint8_t>, hn::BitCast(kTag<uint32_t>, truncate(x)));
      });
    default:
      return 0;
  }
}

// Between the types of indices and masks.
int64_t among_integers(DType from, const void* in, DType to, void* out, int64_t count) {
  if (from == DType::kInt64 && to == DType::kInt32) {
    return map<uint64_t, uint32_t>(in, out, count,
                                   [](auto x) HWY_ATTR { return hn::TruncateTo(kShortTag<uint32_t>, x); });
  }
  if (from == DType::kInt32 && to == DType::kInt64)
    return map<int32_t, int64_t>(in, out, count, kPromote<int64_t>);
  if (from == DType::kInt32 && to == DType::kBool) return map<int32_t, uint8_t>(in, out, count, kIsNonzero);
  if (from == DType::kInt64 && to == DType::kBool) return map<int64_t, uint8_t>(in, out, count, kIsNonzero);
  if (from != DType::kBool && from != DType::kUint8) return 0;
  if (to == DType::kInt64) return map<uint8_t, uint64_t>(in, out, count, kPromote<uint64_t>);
  if (to != DType::kInt32) return 0;
  return map<uint8_t, int32_t>(in, out, count, [](auto x) HWY_ATTR { return hn::PromoteTo(kWords, x); });
}

}  // namespace

// Converts whole vectors, if the types allow, and returns how many elements that was.
int64_t convert_vectors(DType from, const void* in, DType to, void* out, int64_t count) {
  if (to == DType::kFloat32) return to_float(from, in, out, count);
  return from == DType::kFloat32 ? from_float(in, to, out, count) : among_integers(from, in, to, out, count);
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

using namespace sdk;

HWY_EXPORT(convert_vectors);

void convert_vectorised(DType from, const void* in, DType to, void* out, int64_t count,
                        const Float8Rounding& rounding) {
  const int64_t done = HWY_DYNAMIC_DISPATCH(convert_vectors)(from, in, to, out, count);
  convert(from, static_cast<const char*>(in) + bytes_of(from, done), to,
          static_cast<char*>(out) + bytes_of(to, done), count - done, rounding);
}

void convert_in_parallel(const Threads& threads, DType from, const void* in, DType to, void* out,
                         int64_t count, const Float8Rounding& rounding) {
  constexpr int64_t kBlock = 256;  // whole cache lines of every type
  constexpr int64_t kGrain = 16384;
  if (count < 2 * kGrain) return convert_vectorised(from, in, to, out, count, rounding);
  threads.parallel_ranges(ceil_div(count, kBlock), kGrain / kBlock, [&](int64_t begin, int64_t end) {
    const int64_t first = begin * kBlock;
    convert_vectorised(from, static_cast<const char*>(in) + bytes_of(from, first), to,
                       static_cast<char*>(out) + bytes_of(to, first), std::min(end * kBlock, count) - first,
                       rounding);
  });
}

}  // namespace keel::cpu
#endif
