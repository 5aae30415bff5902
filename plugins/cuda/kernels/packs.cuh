// Neighbouring elements that a thread reads or writes with one instruction.
#pragma once

#include "kernels/elements.cuh"

namespace keel::cuda {

// Calls `work(i)` for each i below kCount, unrolled, so that arrays which it indexes stay in registers.
template <int kCount, class Work>
__device__ __forceinline__ void repeat(const Work& work) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) work(i);
}

// How many T fill the widest access.
template <class T>
constexpr int kLanesOf = 16 / sizeof(T);

template <class T, int kCount>
struct Pack {
  T at[kCount];
};

// The same bytes as whole words, which the compiler then keeps together.
template <int kBytes>
struct alignas(kBytes < 16 ? kBytes : 16) Words {
  using Word = std::conditional_t<kBytes == 1, uint8_t, std::conditional_t<kBytes == 2, uint16_t, uint32_t>>;
  Word at[kBytes / sizeof(Word)];
};

// Here and below, the address is a multiple of the pack's size or of 16 bytes.
template <int kCount, class T>
__device__ Pack<T, kCount> read_pack(const T* from) {
  return same_bits<Pack<T, kCount>>(*reinterpret_cast<const Words<sizeof(T) * kCount>*>(from));
}

template <class T, int kCount>
__device__ void write_pack(T* to, const Pack<T, kCount>& pack) {
  *reinterpret_cast<Words<sizeof pack>*>(to) = same_bits<Words<sizeof pack>>(pack);
}

// For a tensor that may be the caller's, at any address.
template <int kCount, class T>
__device__ Pack<T, kCount> read_pack(const T* from, bool aligned) {
  if (aligned) return read_pack<kCount>(from);
  Pack<T, kCount> pack;
  repeat<kCount>([&](int i) { pack.at[i] = from[i]; });
  return pack;
}

template <class T, int kCount>
__device__ void write_pack(T* to, const Pack<T, kCount>& pack, bool aligned) {
  if (aligned) return write_pack(to, pack);
  repeat<kCount>([&](int i) { to[i] = pack.at[i]; });
}

__device__ inline bool is_aligned(const void* address) {
  return reinterpret_cast<uint64_t>(address) % 16 == 0;
}

template <class T, int kCount>
__device__ Pack<Wide<T>, kCount> widen(const Pack<T, kCount>& pack) {
  Pack<Wide<T>, kCount> wide;
#pragma unroll
  for (int i = 0; i < kCount; ++i) wide.at[i] = widen(pack.at[i]);
  return wide;
}

// Two 16-bit floats in a word, the first in its lower half.
template <class T>
__device__ uint32_t pair_of(float first, float second) {
#if __CUDA_ARCH__ >= 800
  uint32_t pair;
  if constexpr (std::is_same_v<T, Float16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
#else
  return cast<T>(first).bits | uint32_t{cast<T>(second).bits} << 16;
#endif
}

template <class T, class From, int kCount>
__device__ Pack<T, kCount> cast(const Pack<From, kCount>& from) {
  if constexpr (std::is_same_v<T, From>) {
    return from;
  } else if constexpr (kIsHalf<T> && std::is_same_v<From, float> && kCount % 2 == 0) {
    Pack<uint32_t, kCount / 2> pairs;
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) pairs.at[i] = pair_of<T>(from.at[2 * i], from.at[2 * i + 1]);
    return same_bits<Pack<T, kCount>>(pairs);
  } else {
    Pack<T, kCount> pack;
#pragma unroll
    for (int i = 0; i < kCount; ++i) pack.at[i] = cast<T>(from.at[i]);
    return pack;
  }
}

// As load() and store(), from `index` on.
template <class T, int kCount>
__device__ Pack<Wide<T>, kCount> load_pack(const void* data, int64_t index) {
  return widen(read_pack<kCount>(static_cast<const T*>(data) + index));
}

template <class T, class From, int kCount>
__device__ void store_pack(void* data, int64_t index, const Pack<From, kCount>& values) {
  write_pack(static_cast<T*>(data) + index, cast<T>(values));
}

// Asks for memory to be brought into the L2 cache. That is safe even while an earlier kernel writes it.
__device__ inline void prefetch([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

}  // namespace keel::cuda
