// Included once per target.
#if defined(KEEL_CPU_SIMD_PIN_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef KEEL_CPU_SIMD_PIN_INL
#undef KEEL_CPU_SIMD_PIN_INL
#else
#define KEEL_CPU_SIMD_PIN_INL
#endif

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

// Makes GCC hold the vector in a register here. It would otherwise load an operand again for each use, or
// gather each sum's steps together and run out of registers.
HWY_INLINE void pin([[maybe_unused]] Floats& vector) {
#if HWY_ARCH_X86 && HWY_COMPILER_GCC && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR
  auto raw = vector.raw;
  asm volatile("" : "+v"(raw));
  vector.raw = raw;
#endif
}

// sum += a * b, or -=, in the register that holds the sum. GCC would as soon overwrite a factor that it no
// longer needs, and then copy the result back.
template <bool kSubtracts = false>
HWY_INLINE void accumulate(Floats& sum, Floats a, Floats b) {
  sum = kSubtracts ? hn::NegMulAdd(a, b, sum) : hn::MulAdd(a, b, sum);
#if HWY_ARCH_X86 && HWY_COMPILER_GCC && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR
  auto raw = sum.raw;
  asm volatile("" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  sum.raw = raw;
#endif
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
