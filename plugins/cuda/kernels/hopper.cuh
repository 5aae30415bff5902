// Compute capability 9.0's instructions: barriers in shared memory, the tensor copy engine, clusters, and
// the products of a warpgroup. Addresses in shared memory are 32-bit.
#pragma once

#include "kernels/layer_parameters.hpp"
#include "kernels/warp_matrix.cuh"

namespace keel::cuda::hopper {

inline constexpr int kWarpgroup = 4 * kWarp;

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// The compiler then knows that the warp agrees on it, and keeps what follows from it in uniform registers.
__device__ inline int own_warp() { return __shfl_sync(0xFFFFFFFF, threadIdx.x / kWarp, 0); }

// True in one thread of a warp, always the same. The whole warp must call. Under any other condition, the
// compiler wraps each instruction for the copy engine in a loop over the threads.
__device__ inline bool leads() {
  uint32_t elected;
  asm volatile("{ .reg .pred one; elect.sync _|one, 0xFFFFFFFF; selp.u32 %0, 1, 0, one; }" : "=r"(elected));
  return elected;
}

// A phase ends when all its arrivals, and all the bytes that they announced, have come.
struct Barrier {
  uint32_t address;

  __device__ void initialize(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  __device__ void announce(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  __device__ void wait(uint32_t parity) const {
    asm volatile(
        "{ .reg .pred over;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;\n"
        "@!over bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

// Makes this thread's stores to shared memory visible to the copy engine and to the products.
__device__ inline void publish_stores() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Likewise for new barriers.
__device__ inline void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  publish_stores();
}

__device__ inline void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Coordinates are innermost first, and what lies outside the tensor arrives as zeros.
__device__ inline void copy_box(uint32_t to, const TensorMap& map, Barrier barrier, int x, int y) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], "
      "[%2];" ::"r"(to),
      "l"(&map), "r"(barrier.address), "r"(x), "r"(y)
      : "memory");
}

__device__ inline void copy_box(uint32_t to, const TensorMap& map, Barrier barrier, int x, int y, int z) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5, "
      "0}], [%2];" ::"r"(to),
      "l"(&map), "r"(barrier.address), "r"(x), "r"(y), "r"(z)
      : "memory");
}

// What lies outside the tensor is dropped.
__device__ inline void store_box(const TensorMap& map, uint32_t from, int x, int y) {
  asm volatile(
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%2, %3}], [%1];\n"
      "cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(from), "r"(x), "r"(y)
      : "memory");
}

// Waits until only this thread's latest `kPending` stores may still read their shared memory.
template <int kPending>
__device__ void await_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

// Into the L2 cache.
__device__ inline void prefetch_box(const TensorMap& map, int x, int y, int z) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, 0}];" ::"l"(&map), "r"(x),
               "r"(y), "r"(z)
               : "memory");
}

// One tap of consecutive windows, the first of which has its corner at (x, y) of `image`.
__device__ inline void copy_taps(uint32_t to, const TensorMap& map, Barrier barrier, int channel, int x,
                                 int y, int image, uint16_t right, uint16_t down) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(barrier.address), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(right), "h"(down)
      : "memory");
}

// For the threads of a cluster that have not ended. It orders only shared memory, which spares a wait for
// the L2 cache.
__device__ inline void synchronize_cluster() {
  asm volatile(
      "fence.release.sync_restrict::shared::cta.cluster;\n"
      "barrier.cluster.arrive.relaxed;\n barrier.cluster.wait;" ::
          : "memory");
}

// For the first `kThreads` of a block.
template <int kThreads>
__device__ void synchronize_first() {
  asm volatile("bar.sync 1, %0;" ::"n"(kThreads) : "memory");
}

// From the shared memory of a block in this cluster.
template <int kCount>
__device__ Pack<float, kCount> load_from_block(int rank, uint32_t address) {
  Pack<float, kCount> v;
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  if constexpr (kCount == 4) {
    asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(v.at[0]), "=f"(v.at[1]), "=f"(v.at[2]), "=f"(v.at[3])
                 : "r"(address));
  } else {
    asm volatile("ld.shared::cluster.f32 %0, [%1];" : "=f"(v.at[0]) : "r"(address));
  }
  return v;
}

// All of a warpgroup must call these, to have kCount registers each from then on.
template <int kCount>
__device__ void lend_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

template <int kCount>
__device__ void borrow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

// Describes rows of 128 bytes as the copy engine swizzles them: in groups of eight, 1024 bytes apart.
__device__ inline uint64_t describe_rows(uint32_t address) {
  return uint64_t{1} << 62 | uint64_t{1024 / 16} << 32 | 1 << 16 | (address & 0x3FFFF) / 16;
}

__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// Waits until only the latest `kPending` batches of products are unfinished.
template <int kPending>
__device__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Ends a batch, and then waits likewise.
template <int kPending>
__device__ void end_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  await_products<kPending>();
}

// Keeps the compiler from moving a use of these registers across the statements above.
template <int kCount>
__device__ void pin(float (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

__device__ inline void pin(uint32_t (&words)[4]) {
  asm volatile("" : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])::"memory");
}

// The operands before the sums are always six, and marked as outputs, so that the sums' numbers are fixed.
#define KEEL_NAMES_32 "%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21"
#define KEEL_NAMES_64 KEEL_NAMES_32 ",%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37"
#define KEEL_NAMES_128                                               \
  KEEL_NAMES_64                                                      \
  ",%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53" \
  ",%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,%64,%65,%66,%67,%68,%69"
#define KEEL_NAMES_192                                               \
  KEEL_NAMES_128                                                     \
  ",%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82,%83,%84,%85" \
  ",%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97,%98,%99,%100,%101"
#define KEEL_NAMES_256                                                               \
  KEEL_NAMES_192                                                                     \
  ",%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113,%114,%115,%116,%117" \
  ",%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128,%129,%130,%131,%132,%133"
#define KEEL_SUMS_8(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define KEEL_SUMS_32(i) KEEL_SUMS_8(i), KEEL_SUMS_8(i + 4), KEEL_SUMS_8(i + 8), KEEL_SUMS_8(i + 12)
#define KEEL_SUMS_64(i) KEEL_SUMS_32(i), KEEL_SUMS_32(i + 16)
#define KEEL_SUMS_128(i) KEEL_SUMS_64(i), KEEL_SUMS_64(i + 32)
#define KEEL_SUMS_192(i) KEEL_SUMS_128(i), KEEL_SUMS_64(i + 64)
#define KEEL_SUMS_256(i) KEEL_SUMS_128(i), KEEL_SUMS_128(i + 64)
#define KEEL_PRODUCT(columns, types, operands)                                                          \
  if constexpr (kCount == (columns) / 2)                                                                \
  asm volatile(                                                                                         \
      "{ .reg .pred adds; .reg .b64 a; setp.ne.b32 adds, %5, 0; mov.b64 a, {%0, %1};\n"                 \
      "wgmma.mma_async.sync.aligned.m64n" #columns types " {" KEEL_NAMES_##columns "}, " operands "; }" \
      : "+r"(a[0]), "+r"(a[1]), "+r"(a[2]), "+r"(a[3]), "+l"(b), "+r"(adds), KEEL_SUMS_##columns(0))
#define KEEL_PRODUCTS(types, operands) \
  KEEL_PRODUCT(32, types, operands);   \
  KEEL_PRODUCT(64, types, operands);   \
  KEEL_PRODUCT(128, types, operands);  \
  KEEL_PRODUCT(192, types, operands);  \
  KEEL_PRODUCT(256, types, operands)

// sums = A B' + (adds ? sums : 0), over 32 bytes of depth. A has 64 rows, and B has 2 * kCount. A thread's
// sums 4j to 4j + 3 are two columns from 8j + 2 (lane % 4) of row 16 warp + lane / 4, and of the eighth row
// below.
template <class T, int kCount>
__device__ void multiply(float (&sums)[kCount], uint64_t described, uint64_t b, int adds) {
  uint32_t a[4] = {static_cast<uint32_t>(described), static_cast<uint32_t>(described >> 32)};
  if constexpr (std::is_same_v<T, Float16>) {
    KEEL_PRODUCTS("k16.f32.f16.f16", "a, %4, adds, 1, 1, 0, 0");
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    KEEL_PRODUCTS("k16.f32.bf16.bf16", "a, %4, adds, 1, 1, 0, 0");
  } else {
    KEEL_PRODUCTS("k8.f32.tf32.tf32", "a, %4, adds, 1, 1");
  }
}

// Likewise with A in registers, which must keep their values until the product has finished. For 16-bit
// floats it is A B, and B is 16 rows of 64 elements.
template <class T, int kCount>
__device__ void multiply(float (&sums)[kCount], uint32_t (&a)[4], uint64_t b, int adds) {
  if constexpr (std::is_same_v<T, Float16>) {
    KEEL_PRODUCT(64, "k16.f32.f16.f16", "{%0, %1, %2, %3}, %4, adds, 1, 1, 1");
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    KEEL_PRODUCT(64, "k16.f32.bf16.bf16", "{%0, %1, %2, %3}, %4, adds, 1, 1, 1");
  } else {
    KEEL_PRODUCTS("k8.f32.tf32.tf32", "{%0, %1, %2, %3}, %4, adds, 1, 1");
  }
}

}  // namespace keel::cuda::hopper
