// A warp's matrix instructions, and asynchronous copies to shared memory: compute capability 8.0 and later.
// Below, a thread is lane 4 * g + t of its warp.
#pragma once

#include "kernels/packs.cuh"

namespace keel::cuda {

// Of a matrix with 16 rows of 32 bytes: word t of rows g and g + 8, and then word t + 4 of those rows.
using LeftFragment = Pack<uint32_t, 4>;
// Of a product with 16 rows and 8 columns: columns 2t and 2t + 1 of row g, and then of row g + 8.
using SumFragment = Pack<float, 4>;

// The sums of 16 columns as a left matrix of 16-bit floats.
template <class T>
__device__ LeftFragment narrowed(const SumFragment* sums) {
  const float *first = sums[0].at, *next = sums[1].at;
  return {pair_of<T>(first[0], first[1]), pair_of<T>(first[2], first[3]), pair_of<T>(next[0], next[1]),
          pair_of<T>(next[2], next[3])};
}

// sums += left * right, where `low` and `high` are words t and t + 4 of the right matrix's column g.
// A float loses all but the upper 19 bits, which leaves TF32.
template <class T>
__device__ void multiply_add(SumFragment& sums, const LeftFragment& left, uint32_t low, uint32_t high) {
#ifdef __CUDA_ARCH__
#define KEEL_MMA(depth, type)                                                           \
  asm volatile("mma.sync.aligned.m16n8k" depth ".row.col.f32." type "." type            \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"   \
               : "+f"(sums.at[0]), "+f"(sums.at[1]), "+f"(sums.at[2]), "+f"(sums.at[3]) \
               : "r"(left.at[0]), "r"(left.at[1]), "r"(left.at[2]), "r"(left.at[3]), "r"(low), "r"(high))
  if constexpr (std::is_same_v<T, Float16>) {
    KEEL_MMA("16", "f16");
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    KEEL_MMA("16", "bf16");
  } else {
    KEEL_MMA("8", "tf32");
  }
#undef KEEL_MMA
#else
  simulate_mma(sums.at, left.at, low, high, [](uint32_t word) {
    return widen(same_bits<Pack<T, 4 / sizeof(T)> >(kIsHalf<T> ? word : word & 0xFFFFE000));
  });
#endif
}

// Reads four matrices of 8 rows of 16 bytes from shared memory. Lane 8 * i + r points to row r of matrix i,
// and gets word t of each one's row g. Transposing moves 16-bit elements.
template <bool kTransposed = false>
__device__ LeftFragment load_matrices(const void* row) {
  LeftFragment words;
#ifdef __CUDA_ARCH__
#define KEEL_LDMATRIX(option)                                                               \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" option ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(words.at[0]), "=r"(words.at[1]), "=r"(words.at[2]), "=r"(words.at[3]) \
               : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(row))))
  if constexpr (kTransposed) {
    KEEL_LDMATRIX(".trans");
  } else {
    KEEL_LDMATRIX("");
  }
#undef KEEL_LDMATRIX
#else
  simulate_ldmatrix(words.at, row, kTransposed);
#endif
  return words;
}

// Starts to copy 16 bytes to shared memory. Unless `present`, it reads nothing and writes zeros.
__device__ inline void start_copy(void* to, const void* from, bool present) {
#ifdef __CUDA_ARCH__
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                   static_cast<uint32_t>(__cvta_generic_to_shared(to))),
               "l"(from), "r"(present ? 16 : 0));
#else
  *static_cast<Words<16>*>(to) = present ? *static_cast<const Words<16>*>(from) : Words<16>{};
#endif
}

// Makes a group of the copies that this thread has started since the last.
__device__ inline void group_copies() {
#ifdef __CUDA_ARCH__
  asm volatile("cp.async.commit_group;");
#endif
}

// Waits for all of this thread's groups but the latest kPending.
template <int kPending>
__device__ void await_copies() {
#ifdef __CUDA_ARCH__
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// Limited to the finite TF32 numbers.
__device__ inline float finite_for_tf32(float x) { return fminf(fmaxf(x, -0x1.FFCp127F), 0x1.FFCp127F); }

// The nearest TF32.
__device__ inline uint32_t to_tf32(float x) {
  uint32_t bits;
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
#elif defined(__CUDA_ARCH__)
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
#else
  bits = same_bits<uint32_t>(x) + (is_nan(x) ? 0 : 0x1000) & 0xFFFFE000;
#endif
  return bits;
}

}  // namespace keel::cuda
