// In place of simd/targets.hpp, for the files that multiply integers: they add AVX3_DL, which has VNNI.
#pragma once

#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE | HWY_NEON_BF16 | HWY_RVV)
#include "simd/targets.hpp"
