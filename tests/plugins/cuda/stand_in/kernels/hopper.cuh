// Takes the place of the provider's file of this name, as NVIDIA's PTX manual describes the instructions. A
// copy lands as early as it may, and a product or a store reads shared memory as late as it may.
#pragma once

#include "kernels/layer_parameters.hpp"
#include "kernels/warp_matrix.cuh"

inline int min(int a, int b) { return a < b ? a : b; }

namespace keel::cuda::hopper {

inline constexpr int kWarpgroup = 4 * kWarp;

inline uint32_t shared_address(const void* pointer) { return (const char*)pointer - (char*)machine->shared; }
inline char* shared_at(uint32_t address) { return (char*)machine->shared + address; }
inline uint32_t swizzled(uint32_t address) { return address ^ (address >> 7 & 7) << 4; }

inline int own_warp() { return threadIdx.x / kWarp; }
inline bool leads() { return __syncwarp(), own_lane() == 7; }

struct Barrier {
  struct State {
    int32_t bytes;
    uint8_t arrivals, missing, parity;
  };
  uint32_t address;

  State& state() const { return *(State*)shared_at(address); }
  void count(int arrivals, int bytes) const {
    State& s = state();
    s.missing -= arrivals;
    s.bytes += bytes;
    if (s.missing == 0 && s.bytes == 0) s = {0, s.arrivals, s.arrivals, uint8_t(s.parity ^ 1)};
  }
  void initialize(int arrivals) const { state() = {0, uint8_t(arrivals), uint8_t(arrivals), 0}; }
  void arrive() const { count(1, 0); }
  void announce(int bytes) const { count(1, bytes); }
  void wait(uint32_t parity) const {
    while (state().parity == parity) machine->pause();
  }
};

inline void publish_stores() {}
inline void publish_barriers() {}
inline void prefetch_map(const TensorMap&) {}
inline void prefetch_box(const TensorMap&, int, int, int) {}
template <int kCount>
void lend_registers() {}
template <int kCount>
void borrow_registers() {}
template <class T, int kCount>
void pin(T (&)[kCount]) {}

inline void copy_row(uint32_t to, const StandInTensorMap& map, Barrier barrier, int c, int x, int y, int z) {
  const auto within = [&](int position, int axis) { return position >= 0 && position < map.dims[axis]; };
  const char* row = map.data + x * map.strides[0] + y * map.strides[1] + z * map.strides[2];
  for (int i = 0; i < 128 / map.unit; ++i) {
    uint32_t bits = 0;
    if (within(c + i, 0) && within(x, 1) && within(y, 2) && within(z, 3))
      memcpy(&bits, row + (c + i) * map.unit, map.unit);
    if (map.rounds) bits = to_tf32(same_bits<float>(bits));
    memcpy(shared_at(swizzled(to + i * map.unit)), &bits, map.unit);
  }
  barrier.count(0, -128);
}

inline void copy_box(uint32_t to, const TensorMap& opaque, Barrier barrier, int c, int x, int y = 0) {
  const auto& map = (const StandInTensorMap&)opaque;
  for (int k = 0; k < map.box[2]; ++k) {
    for (int j = 0; j < map.box[1]; ++j) {
      for (int i = 0; i < map.box[0]; ++i, to += 128) copy_row(to, map, barrier, c, x + i, y + j, k);
    }
  }
}

// Of the one thread in a warp that leads.
struct Stores {
  struct {
    const StandInTensorMap* map;
    uint32_t from;
    int x, y;
  } all[8];
  int count;
};
inline Stores& own_stores() {
  static Stores of_warps[kWarp];
  return of_warps[own_warp()];
}

inline void store_box(const TensorMap& map, uint32_t from, int x, int y) {
  own_stores().all[own_stores().count++] = {(const StandInTensorMap*)&map, from, x, y};
}

template <int kPending>
void await_stores() {
  for (Stores& stores = own_stores(); stores.count > kPending; --stores.count) {
    const auto [map, from, x, y] = stores.all[0];
    for (int row = 0; row < min(map->box[0], map->dims[1] - y); ++row) {
      for (int i = 0; i < min(128 / map->unit, map->dims[0] - x); ++i) {
        memcpy((char*)map->data + (y + row) * map->strides[0] + (x + i) * map->unit,
               shared_at(swizzled(from + row * 128 + i * map->unit)), map->unit);
      }
    }
    for (int i = 1; i < stores.count; ++i) stores.all[i - 1] = stores.all[i];
  }
}

inline void copy_taps(uint32_t to, const TensorMap& opaque, Barrier barrier, int channel, int x, int y,
                      int image, uint16_t right, uint16_t down) {
  const auto& map = (const StandInTensorMap&)opaque;
  for (int pixel = 0; pixel < map.box[0]; ++pixel, to += 128) {
    copy_row(to, map, barrier, channel, x + right, y + down, image);
    if ((x += map.steps[0]) < map.dims[1] + map.far[0]) continue;
    x = map.near[0];
    if ((y += map.steps[1]) < map.dims[2] + map.far[1]) continue;
    y = map.near[1];
    ++image;
  }
}

inline void meet(int threads) {
  static int arrived, generation;
  const int mine = generation;
  if (++arrived == threads) arrived = 0, ++generation;
  while (generation == mine) machine->pause();
}

template <int kThreads>
void synchronize_first() {
  meet(kThreads);
}

// See run_grid for the other blocks. The threads that remain are all but the last warpgroup.
inline void synchronize_cluster() { meet((blockDim.x - 1) / kWarpgroup * kWarpgroup); }

template <int kCount>
Pack<float, kCount> load_from_block(int rank, uint32_t address) {
  return read_pack<kCount>((float*)(machine->cluster[rank] + address));
}

inline uint64_t describe_rows(uint32_t address) { return address / 16; }

// Of one thread. If `held`, its two rows of A are in `words`.
struct Product {
  void (*run)(const Product&);
  float* sums;
  uint32_t a, b, words[2][8];
  int adds;
  bool held;
};
struct Products {
  Product all[32];
  int count, latest;  // where the last batch begins
};
inline Products& own_products() {
  static Products of_threads[2 * kWarpgroup];
  return of_threads[threadIdx.y * blockDim.x + threadIdx.x];
}

template <class T>
void values_of(uint32_t word, float (&into)[2]) {
  static const float* const kHalves = [] {
    static float all[1 << 16];
    if constexpr (kIsHalf<T>) {
      for (uint32_t i = 0; i < 1 << 16; ++i) all[i] = widen(T{uint16_t(i)});
    }
    return all;
  }();
  into[0] = kIsHalf<T> ? kHalves[word & 0xFFFF] : same_bits<float>(word & ~0x1FFFU);
  into[1] = kIsHalf<T> ? kHalves[word >> 16] : 0;
}

template <class T, int kCount>
void compute(const Product& product) {
  const auto word_of = [](uint32_t rows, int row, int word) {
    return *(uint32_t*)shared_at(swizzled(rows + row * 128 + word * 4));
  };
  const int lane = threadIdx.x % kWarp,
            row = (threadIdx.y * blockDim.x + threadIdx.x) % kWarpgroup / kWarp * 16 + lane / 4;
  for (int i = 0; i < kCount; ++i) {
    double sum = product.adds ? product.sums[i] : 0;
    for (int word = 0; word < 8; ++word) {
      float a[2], b[2];
      values_of<T>(
          !product.held ? word_of(product.a, row + i % 4 / 2 * 8, word) : product.words[i % 4 / 2][word], a);
      const int column = i / 4 * 8 + lane % 4 * 2 + i % 2;
      const auto below = [&](int k) { return word_of(product.b, k, column / 2) >> column % 2 * 16 & 0xFFFF; };
      values_of<T>(kIsHalf<T> && product.held ? below(2 * word) | below(2 * word + 1) << 16
                                              : word_of(product.b, column, word),
                   b);
      sum += double(a[0]) * b[0] + double(a[1]) * b[1];
    }
    product.sums[i] = sum;
  }
}

inline void begin_products() { own_products().latest = own_products().count; }

template <int kPending>
void await_products() {
  Products& products = own_products();
  const int done = kPending == 0 ? products.count : products.latest;
  for (int i = 0; i < done; ++i) products.all[i].run(products.all[i]);
  for (int i = done; i < products.count; ++i) products.all[i - done] = products.all[i];
  products.count -= done;
  __syncwarp();
}

template <int kPending>
void end_products() {
  await_products<kPending>();
}

template <class T, int kCount>
void multiply(float (&sums)[kCount], uint64_t a, uint64_t b, int adds) {
  own_products().all[own_products().count++] = {compute<T, kCount>, sums, uint32_t(a * 16),
                                                uint32_t(b * 16),   {},   adds};
}

template <class T, int kCount>
void multiply(float (&sums)[kCount], uint32_t (&a)[4], uint64_t b, int adds) {
  multiply<T>(sums, uint64_t{0}, b, adds);
  own_products().all[own_products().count - 1].held = true;
  const auto of = from_lanes(StandInSlot{a[0], a[1], a[2], a[3]});
  for (int i = 0; i < 16; ++i) {
    own_products().all[own_products().count - 1].words[i / 8][i % 8] =
        of(own_lane() / 4 * 4 + i % 4).words[i % 8 / 4 * 2 + i / 8];
  }
}

}  // namespace keel::cuda::hopper
