// A layer of few tiles. A block, or a cluster that divides its depth, computes one tile of the results. Each
// warpgroup multiplies 64 of its rows.
#pragma once

#include "kernels/stages.cuh"

namespace keel::cuda {

// Adds up a tile's staged sums over the cluster, in a fixed order, and writes the block's share of its rows.
// A thread keeps to kCount columns. Each of its steps reads one row from one block, and kBatch steps have
// their loads in flight together.
template <class T, int kRows, int kColumns, int kCount, int kBatch>
class TileWriter {
 public:
  static constexpr int kPitch = kColumns + TileParameters::kRowPadding;

  __device__ TileWriter(const TileParameters& p, const Corner& corner, int share)
      : p_(p), part_(p.results.parts[corner.part]), column_(threadIdx.x % kAcross * kCount) {
    const int rows = corner.column + column_ < p.results.width ? min(kRows, p.results.rows - corner.row) : 0;
    first_ = p.portion(rows, share) + threadIdx.x / kAcross;
    end_ = p.portion(rows, share + 1);
    place_ = int64_t{corner.row} * p.results.width + (corner.column + column_);
    if (part_.bias && rows > 0) bias_ = read(part_.bias, corner.column + column_);
  }

  __device__ void load_residuals(int first_step) {
    repeat<kBatch>([&](int k) {
      if (const int step = first_step + k; part_.residual && row(step) < end_ && closes(step))
        residuals_[k] = read(part_.residual, place(step));
    });
  }

  // `has_residuals` says that the first batch's are loaded.
  template <class Functor>
  __device__ void write(const float* staged, bool has_residuals) {
    const LayerResults& results = p_.results;
    const auto bias = widen(same_bits<Pack<T, kCount>>(bias_));
    Pack<float, kCount> sum{};
#pragma unroll 1
    for (int first = 0; row(first) < end_; first += kBatch) {
      if (first > 0 || !has_residuals) load_residuals(first);
      Pack<float, kCount> terms[kBatch] = {};
      const auto gather = [&](const auto& load) {
        repeat<kBatch>([&](int k) {
          if (row(first + k) < end_)
            terms[k] = load(block(first + k), staged + row(first + k) * kPitch + column_);
        });
      };
      if (p_.shares.value == 1) {
        gather([](int, const float* sums) { return read_pack<kCount>(sums); });
      } else {
        gather(
            [](int rank, const float* sums) { return load_from_block<kCount>(rank, shared_address(sums)); });
      }
      repeat<kBatch>([&](int k) {
        repeat<kCount>([&](int i) { sum.at[i] += terms[k].at[i]; });
        if (row(first + k) >= end_ || !closes(first + k)) return;
        const auto residual = widen(same_bits<Pack<T, kCount>>(residuals_[k]));
        repeat<kCount>([&](int i) {
          sum.at[i] =
              apply<Functor>(results.activation, results.alpha * sum.at[i] + bias.at[i] + residual.at[i]);
        });
        store_pack<T>(part_.output, place(first + k), sum);
        sum = {};
      });
    }
  }

 private:
  using Bits = Words<kCount * sizeof(T)>;
  static constexpr int kAcross = kColumns / kCount, kDown = kRows / 64 * kWarpgroup / kAcross;

  static __device__ Bits read(const void* data, int64_t index) {
    return *reinterpret_cast<const Bits*>(static_cast<const T*>(data) + index);
  }
  __device__ int row(int step) const { return first_ + (step >> p_.shares.shift) * kDown; }
  __device__ int block(int step) const { return step & (int(p_.shares.value) - 1); }
  __device__ bool closes(int step) const { return block(step + 1) == 0; }
  __device__ int64_t place(int step) const { return place_ + int64_t{row(step)} * p_.results.width; }

  const TileParameters& p_;
  const LayerResults::Part& part_;
  int column_, first_, end_;  // within the tile
  int64_t place_;             // of the thread's columns, in the tile's first row
  Bits bias_{}, residuals_[kBatch] = {};
};

template <class T, bool kExact, int kRows, int kColumns>
class Tile {
 public:
  static constexpr int kMultipliers = kRows / 64 * kWarpgroup;

  __device__ explicit Tile(const TileParameters& p) : p_(p), stages_(p) {
    int index = blockIdx.x;
    share_ = p.shares.take(index);
    corner_ = stages_.corner(index);
    first_slice_ = p.portion(p.slices, share_);
    slices_ = p.portion(p.slices, share_ + 1) - first_slice_;
    stages_.initialize(kMultipliers / kWarp);
  }

  __device__ void fill() { stages_.template fill<true>(corner_, first_slice_, slices_); }

  template <class Functor>
  __device__ void compute() {
    // A thread of a narrow tile has registers to spare for its residuals.
    constexpr bool kHolds = kColumns <= (kExact ? 32 : 64);
    using Writer = TileWriter < T, kRows, kColumns, 4, kColumns<kRows ? 4 : 8>;
    follow_earlier_kernels();
    // If the results are not aligned, this one has a share beyond the last rows.
    Writer writer(p_, {p_.vectors ? corner_.row : p_.results.rows, corner_.column, corner_.part}, share_);
    kHolds ? writer.load_residuals(0) : prefetch_residual();
    float band[1][kColumns / 2] = {};
    stages_.multiply(band, own_warp() / 4 * 64, slices_, [] {});

    // The stages are free once every warpgroup has read its last.
    synchronize_first<kMultipliers>();
    const int lane = threadIdx.x % kWarp;
    float* const staged = reinterpret_cast<float*>(stages_.begin());
    float* const mine = staged + (threadIdx.x / kWarp * 16 + lane / 4) * Writer::kPitch + lane % 4 * 2;
    repeat<kColumns / 4>([&](int i) {
      write_pack(mine + i / 2 * 8 + i % 2 * 8 * Writer::kPitch,
                 Pack<float, 2>{band[0][2 * i], band[0][2 * i + 1]});
    });
    const bool shared = p_.shares.value > 1;
    shared ? synchronize_cluster() : synchronize_first<kMultipliers>();
    if (p_.vectors) {
      writer.template write<Functor>(staged, kHolds);
    } else {
      TileWriter<T, kRows, kColumns, 1, 1>(p_, corner_, share_).template write<Functor>(staged, false);
    }
    if (shared) synchronize_cluster();  // a block's memory goes with it
  }

 private:
  __device__ void prefetch_residual() const {
    constexpr int kLine = 128 / sizeof(T), kLines = (kColumns + kLine - 1) / kLine;
    const T* residual = static_cast<const T*>(p_.results.parts[corner_.part].residual);
    if (!residual || share_ != 0) return;
    for (int i = threadIdx.x; i < kRows * kLines; i += kMultipliers) {
      const int row = corner_.row + i / kLines, column = corner_.column + i % kLines * kLine;
      if (row < p_.results.rows && column < p_.results.width)
        prefetch(residual + int64_t{row} * p_.results.width + column);
    }
  }

  const TileParameters& p_;
  Stages<T, kExact, kRows, kColumns> stages_;
  Corner corner_;
  int share_, first_slice_, slices_;
};

template <class T, bool kExact, int kRows, int kColumns, class Functor>
__device__ void tiles(const TileParameters& p) {
  using Block = Tile<T, kExact, kRows, kColumns>;
  // Two sets of 64 sums need registers that the filler's whole warpgroup gives up.
  constexpr bool kLends = kExact && kRows == 128 && kColumns == 128;
  Block tile(p);
  if (const int warp = own_warp(); warp >= Block::kMultipliers / kWarp) {
    if constexpr (kLends) lend_registers<40>();
    if (warp == Block::kMultipliers / kWarp && leads()) tile.fill();
  } else {
    if constexpr (kLends) borrow_registers<232>();
    tile.template compute<Functor>();
  }
}

}  // namespace keel::cuda
