// Vectors of floats that lie in memory as hwy::float16_t or hwy::bfloat16_t. Included once per target.
#if defined(KEEL_CPU_SIMD_HALVES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef KEEL_CPU_SIMD_HALVES_INL
#undef KEEL_CPU_SIMD_HALVES_INL
#else
#define KEEL_CPU_SIMD_HALVES_INL
#endif

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

// Only finite numbers are right on every instruction set.
template <class Half>
HWY_INLINE Floats load_halves(const Half* from) {
  return hn::PromoteTo(kFloats, hn::LoadU(hn::Rebind<Half, FloatTag>(), from));
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
