#include "simd/targets.hpp"

#include <hwy/targets.h>

#include <cstdlib>
#include <stdexcept>
#include <string>

#include "simd/core.hpp"

namespace keel::cpu {
namespace {

// Only the integer product is compiled for AVX3_DL.
int64_t targets_above(const std::string& cap) {
  if (cap.empty() || cap == "avx512") return 0;
  if (cap == "avx2") return HWY_AVX3 | HWY_AVX3_DL;
  if (cap == "baseline") return (HWY_TARGETS | HWY_AVX3_DL) & ~HWY_STATIC_TARGET;
  throw std::invalid_argument("KEEL_CPU_ISA is '" + cap + "', but must be baseline, avx2 or avx512");
}

// Asks Highway only once, because asking points its dispatch at the best target, whatever is disabled.
int64_t usable_targets() {
  static const int64_t usable = [] {
    const char* cap = std::getenv("KEEL_CPU_ISA");
    if (const int64_t disabled = targets_above(cap ? cap : "")) hwy::DisableTargets(disabled);
    const int64_t supported = hwy::SupportedTargets();
    hwy::GetChosenTarget().Update(supported);
    return supported & HWY_TARGETS;
  }();
  return usable;
}

}  // namespace

void cap_instruction_set() { usable_targets(); }

const char* instruction_set() {
  const int64_t usable = usable_targets();
  if (usable & HWY_AVX3) return "avx512";
  return usable & HWY_AVX2 ? "avx2" : "baseline";
}

Core core() {
#if HWY_ARCH_X86 && defined(__GNUC__)
  if ((usable_targets() & HWY_AVX3) && __builtin_cpu_is("amd"))
    return __builtin_cpu_is("amdfam19h") ? Core::kZen4 : Core::kZen5;
#endif
  return Core::kOther;
}

}  // namespace keel::cpu
