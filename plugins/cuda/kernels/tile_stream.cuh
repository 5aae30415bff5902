// A layer of many tiles. A block stays on its multiprocessor and takes one tile after another, so the next
// one's operands arrive while the last one's results leave.
#pragma once

#include "kernels/stages.cuh"

namespace keel::cuda {

// Two warpgroups multiply. With kAlternates each takes every other tile, and finishes it while the other one
// multiplies; otherwise each takes half the rows of every tile.
//
// A warp's results leave in patches of 16 rows of 128 bytes, through kBuffers buffers of its own. The copy
// engine empties those, and first brings the residual there.
template <class T, bool kExact, int kRows, int kColumns, bool kAlternates, int kBuffers>
class TileStream {
 public:
  static constexpr int kMultipliers = 8;  // warps

  __device__ explicit TileStream(const TileStreamParameters& p) : p_(p), stages_(p.tiles) {
    if (warp_ < kMultipliers && leads()) {
      if (warp_ % 4 == 1) turn_of(group()).initialize(4);
      repeat<kBuffers>([&](int number) { arrived(number).initialize(1); });
      publish_barriers();
    }
    stages_.initialize(kAlternates ? 4 : kMultipliers);
  }

  __device__ void fill() {
    stages_.template fill<true>(stages_.corner(blockIdx.x), 0, p_.tiles.slices);
    for (int tile = blockIdx.x + gridDim.x; tile < p_.count; tile += gridDim.x)
      stages_.template fill<false>(stages_.corner(tile), 0, p_.tiles.slices);
  }

  template <class Functor>
  __device__ void compute() {
    if (leads()) prefetch_map(p_.outputs[0]);
    follow_earlier_kernels();
    if (adds() && leads()) repeat<kBuffers - 1>([&](int number) { ask_for_residual(number); });

    for (int turn = 0; own_tile(turn) < p_.count; ++turn) {
      const Corner corner = stages_.corner(own_tile(turn));
      const Biases biases = biases_of(corner);
      float sums[kBands][kColumns / 2] = {};
      if constexpr (kAlternates) {
        if (turn + group() > 0) stages_.skip(p_.tiles.slices);
        turn_of(group()).wait((turn + group() + 1) % 2);
      }
      stages_.multiply(sums, first_row(), p_.tiles.slices, [&] {
        if (kAlternates && leads()) turn_of(1 - group()).arrive();
      });
#pragma unroll
      for (int patch = 0; patch < kPatches; ++patch)
        finish<Functor>(corner, sums[patch / kAcross], biases, turn * kPatches + patch, patch);
    }
    if (leads()) await_stores<0>();  // the buffers go with the block
  }

 private:
  // Lane i has columns 2i and 2i + 1 of each 64.
  using Biases = Pack<Words<2 * sizeof(T)>, kColumns / 64>;

  static constexpr int kBands = kRows / (kAlternates ? 64 : 128);
  static constexpr int kRowBytes = TileParameters::kSliceBytes, kPatchColumns = kRowBytes / sizeof(T);
  static constexpr int kPatchBytes = TileStreamParameters::kPatchBytes;
  static constexpr int kAcross = kColumns / kPatchColumns, kPatches = kBands * kAcross;

  __device__ int group() const { return warp_ / 4; }
  static __device__ int lane() { return threadIdx.x % kWarp; }
  __device__ Barrier turn_of(int group) const { return stages_.spare(group); }
  __device__ int first_row() const { return kAlternates ? 0 : group() * (kRows / 2); }
  __device__ int own_tile(int turn) const {
    return blockIdx.x + (kAlternates ? 2 * turn + group() : turn) * gridDim.x;
  }
  __device__ int row_of(const Corner& corner, int patch) const {
    return corner.row + first_row() + patch / kAcross * 64 + warp_ % 4 * 16;
  }
  static __device__ int column_of(const Corner& corner, int patch) {
    return corner.column + patch % kAcross * kPatchColumns;
  }

  // Here and below, `number` counts the warp's patches over all its tiles.
  __device__ int slot(unsigned number) const { return warp_ * kBuffers + number % kBuffers; }
  __device__ char* buffer(unsigned number) const { return stages_.end() + slot(number) * kPatchBytes; }
  __device__ Barrier arrived(unsigned number) const { return stages_.spare(2 + slot(number)); }
  __device__ bool adds() const { return p_.tiles.results.parts[0].residual != nullptr; }

  __device__ void ask_for_residual(unsigned number) const {
    const int tile = own_tile(number / kPatches), patch = number % kPatches;
    if (tile >= p_.count) return;
    const Corner corner = stages_.corner(tile);
    arrived(number).announce(kPatchBytes);
    copy_box(shared_address(buffer(number)), p_.residual, arrived(number), column_of(corner, patch),
             row_of(corner, patch));
  }

  __device__ Biases biases_of(const Corner& corner) const {
    const T* bias = static_cast<const T*>(p_.tiles.results.parts[corner.part].bias);
    Biases biases{};
    repeat<kColumns / 64>([&](int i) {
      if (const int column = corner.column + 64 * i + 2 * lane(); bias && column < p_.tiles.results.width)
        biases.at[i] = *reinterpret_cast<const Words<2 * sizeof(T)>*>(bias + column);
    });
    return biases;
  }

  template <class Functor>
  __device__ __forceinline__ void finish(const Corner& corner, float (&band)[kColumns / 2],
                                         const Biases& biases, unsigned number, int patch) const {
    constexpr int kEighths = kPatchColumns / 8;
    const LayerResults& results = p_.tiles.results;
    const int first = patch % kAcross * kEighths;
    char* const memory = buffer(number);
    const int own = lane() / 4 * kRowBytes + (lane() % 4 * 2 * sizeof(T) ^ lane() / 4 * 16);
    const auto each_pair = [&](const auto& visit) {
      repeat<2 * kEighths>([&](int i) {
        const int offset = (own ^ i / 2 * 8 * int{sizeof(T)}) + i % 2 * 8 * kRowBytes;
        visit(band[4 * first + 2 * i], band[4 * first + 2 * i + 1], reinterpret_cast<T*>(memory + offset));
      });
    };

    repeat<kEighths>([&](int i) {
      const int j = first + i;
      auto words = biases.at[j / 8];
      for (auto& word : words.at) word = __shfl_sync(0xFFFFFFFF, word, j % 8 * 4 + lane() % 4);
      const auto bias = widen(same_bits<Pack<T, 2>>(words));
      repeat<4>([&](int e) { band[4 * j + e] = results.alpha * band[4 * j + e] + bias.at[e % 2]; });
    });
    if (adds()) {
      arrived(number).wait(number / kBuffers % 2);
      each_pair([](float& left, float& right, const T* place) {
        const auto residual = widen(read_pack<2>(place));
        left += residual.at[0];
        right += residual.at[1];
      });
    } else {
      if (leads()) await_stores<kBuffers - 1>();
      __syncwarp();
    }
    each_pair([&](float left, float right, T* place) {
      write_pack(place, cast<T>(Pack<float, 2>{apply<Functor>(results.activation, left),
                                               apply<Functor>(results.activation, right)}));
    });
    publish_stores();
    __syncwarp();
    if (leads()) {
      store_box(p_.outputs[corner.part], shared_address(memory), column_of(corner, patch),
                row_of(corner, patch));
      if (adds()) {
        await_stores<1>();
        ask_for_residual(number + kBuffers - 1);
      }
    }
  }

  const TileStreamParameters& p_;
  Stages<T, kExact, kRows, kColumns> stages_;
  int warp_ = own_warp();
};

template <class T, bool kExact, int kRows, int kColumns, class Functor, bool kAlternates, int kBuffers>
__device__ void tile_stream(const TileStreamParameters& p) {
  using Block = TileStream<T, kExact, kRows, kColumns, kAlternates, kBuffers>;
  Block block(p);
  if (const int warp = own_warp(); warp >= Block::kMultipliers) {
    lend_registers<40>();
    if (warp == Block::kMultipliers && leads()) block.fill();
  } else {
    borrow_registers<232>();
    block.template compute<Functor>();
  }
}

}  // namespace keel::cuda
