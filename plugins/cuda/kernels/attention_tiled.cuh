// Attention on tensor cores. Keys and values stream through shared memory, and scores stay in registers.
#pragma once

#include "kernels/attention_scores.cuh"
#include "kernels/warp_matrix.cuh"

namespace keel::cuda {

// One block's task. Lane 4 * g + t has rows g and g + 8 of each strip of 16 queries: see warp_matrix.cuh.
// `Products` lays out the operands and multiplies them. Unless kWarpsAreFree, no warp may skip a product.
template <class T, int kSize, AttentionTiling kTiling, class Products, class Steps>
class TiledTask {
  using P = AttentionParameters;
  using Summary = MaskSummaryParameters;
  static constexpr int kLanes = kLanesOf<T>, kPadded = padded_size(kSize), kPitch = Products::kPitch;
  static constexpr int kRows = kTiling.rows(), kKeys = kTiling.keys(), kThreads = kTiling.warps() * kWarp;
  static constexpr int kStrips = kTiling.strips, kOwnKeys = kTiling.warp_keys;
  static constexpr int kMaskTiles = kOwnKeys / Summary::kColumns;
  using Scores = SumFragment[kStrips][kOwnKeys / 8];
  using Uniforms = float[Steps::kRoom][kStrips][kMaskTiles];

 public:
  __device__ TiledTask(const P& p, void* shared, int64_t task)
      : p_(p),
        shared_(Products::aligned(shared)),
        // Under a causal mask the last queries have the most to do, so they start first.
        first_query_((p.row_blocks.value - 1 - p.row_blocks.take(task)) * kRows),
        keys_(p.causal ? Min{}(p.keys, p.past + first_query_ + kRows) : p.keys),
        starts_(p, task) {
    repeat<kStrips>([&](int s) { most_[s][0] = most_[s][1] = -INFINITY; });
  }

  __device__ void run() {
    follow_earlier_kernels();
    fetch<kRows>(shared_, p_.q, starts_.q, p_.q.row, first_query_, p_.queries);
    fetch_stage(0);
    fetch_stage(kKeys);
    const int seen = p_.causal ? Min{}(p_.keys, p_.past + own_query() + 16 * kStrips) : p_.keys;
    KEEL_ROLLED
    for (int first = 0; first < keys_; first += kKeys) {
      const int key = first + key_warp() * kOwnKeys;
      const bool has_work = !Products::kWarpsAreFree || (key < seen && own_query() < p_.queries);
      Uniforms uniforms;
      if (has_work) read_summaries(key, uniforms);
      await_copies<1>();
      Products::publish_copies();
      __syncthreads();
      if (first == 0) products_.load_queries(shared_, own_row());
      if (has_work) {
        const T* keys = stage(first) + key_warp() * kOwnKeys * kPitch;
        Scores scores = {};
        products_.multiply(keys, scores);
        adjust(key, uniforms, scores);
        float decays[kStrips][2];
        weigh(scores, decays);
        products_.accumulate(keys + kKeys * kPitch, scores, decays, sums_);
      }
      if (first + 2 * kKeys < keys_) __syncthreads();  // until this stage has been read
      fetch_stage(first + 2 * kKeys);
    }
    await_copies<0>();
    __syncthreads();
    finish();
  }

 private:
  __device__ static int lane() { return threadIdx.x; }
  __device__ static int g() { return lane() / 4; }
  __device__ static int t() { return lane() % 4; }
  __device__ static int thread() { return threadIdx.y * kWarp + threadIdx.x; }
  __device__ static int key_warp() { return kTiling.key_warps == 1 ? 0 : threadIdx.y / kTiling.row_warps; }
  __device__ static int own_row() { return threadIdx.y % kTiling.row_warps * kStrips * 16; }
  __device__ int own_query() const { return first_query_ + own_row(); }
  // The keys from `first` on, and behind them their values.
  __device__ T* stage(int first) const { return shared_ + (kRows + first / kKeys % 2 * 2 * kKeys) * kPitch; }

  // Starts to copy kCount rows, with zeros beyond the matrix's edges.
  template <int kCount>
  __device__ static void fetch(T* to, const P::Matrices& from, int64_t start, int step, int first, int rows) {
    constexpr int kPieces = kPadded / kLanes;
    const T* corner = static_cast<const T*>(from.operand.data) + start + int64_t{first} * step;
    repeat<(kCount * kPieces + kThreads - 1) / kThreads>([&](int i) {
      const unsigned piece = thread();
      const bool even = kThreads % kPieces == 0;
      const int row = even ? piece / kPieces + i * (kThreads / kPieces) : (piece + i * kThreads) / kPieces;
      const int column = (even ? piece : piece + i * kThreads) % kPieces * kLanes;
      if (kCount * kPieces % kThreads != 0 && row >= kCount) return;
      start_copy(to + Products::place(kCount, row, column), corner + column + int64_t{row} * step,
                 row < rows - first && (kSize == kPadded || column < kSize));
    });
  }

  __device__ void fetch_stage(int first) const {
    if (first < keys_) {
      fetch<kKeys>(stage(first), p_.k, starts_.k, p_.k.column, first, keys_);
      fetch<kKeys>(stage(first) + kKeys * kPitch, p_.v, starts_.v, p_.v.row, first, keys_);
    }
    group_copies();
  }

  __device__ void read_summaries(int key, Uniforms& uniforms) const {
    Steps::each([&](int i, StepKind) {
      const P::Step& step = p_.steps[i];
      int64_t matrix = starts_.steps[i];
      step.elements.take(matrix);
      repeat<kStrips>([&](int s) {
        const int row = Min{}(own_query() / Summary::kRows + s, step.row_tiles - 1);
        repeat<kMaskTiles>([&](int tile) {
          const int column = Min{}(key / Summary::kColumns + tile, step.column_tiles - 1);
          uniforms[i][s][tile] =
              step.summary ? step.summary[(matrix * step.row_tiles + row) * step.column_tiles + column] : NAN;
        });
      });
    });
  }

  // Calls `visit(score, query, key)` for this thread's scores in one of a mask's tiles.
  template <class Visit>
  __device__ void each_score(Scores& scores, int s, int tile, int first_key, const Visit& visit) const {
    repeat<Summary::kColumns / 8>([&](int i) {
      const int n = tile * Summary::kColumns / 8 + i;
      repeat<4>([&](int e) {
        visit(scores[s][n].at[e], own_query() + s * 16 + e / 2 * 8 + g(),
              first_key + n * 8 + 2 * t() + e % 2);
      });
    });
  }

  // Then scores stay unscaled until they become weights.
  __device__ bool defers_scale() const { return Steps::kCount == 0 && p_.scale > 0; }
  __device__ float deferred_scale() const { return defers_scale() ? p_.scale : 1; }

  __device__ void adjust(int first_key, const Uniforms& uniforms, Scores& scores) const {
    const int last_query = p_.queries - 1, last_key = p_.keys - 1;
    // How far beyond its own position a query sees.
    const int reach = p_.causal ? Min{}(p_.past, p_.keys) : p_.keys;
    const auto each_tile = [](const auto& work) {
      repeat<kStrips>([&](int s) { repeat<kMaskTiles>([&](int tile) { work(s, tile); }); });
    };
    each_tile([&](int s, int tile) {
      const auto each = [&](const auto& visit) { each_score(scores, s, tile, first_key, visit); };
      if (Steps::kCount == 0 && !defers_scale()) each([&](float& score, int, int) { score *= p_.scale; });
      Steps::each([&](int i, StepKind kind) {
        const P::Step& step = p_.steps[i];
        const float scale = i == 0 ? p_.scale : 1, uniform = uniforms[i][s][tile];
        if (kind == StepKind::kSoftcap || !is_nan(uniform))
          return each(
              [&](float& score, int, int) { score = take_step(kind, step.value, score * scale, uniform); });
        each([&](float& score, int query, int key) {
          const int64_t at = starts_.steps[i] + Min{}(query, last_query) * step.operand.row +
                             Min{}(key, last_key) * step.operand.column;
          score = take_step(kind, step.value, score * scale, step_operand<T>(kind, step, at));
        });
      });
    });
    if (first_key + kOwnKeys - 1 <= Min{}(last_key, own_query() + reach)) return;
    each_tile([&](int s, int tile) {
      each_score(scores, s, tile, first_key, [&](float& score, int query, int key) {
        if (key > Min{}(last_key, query + reach)) score = -INFINITY;
      });
    });
  }

  // Turns scores into weights, relative to the greatest score so far. Earlier sums must shrink by `decays`.
  __device__ void weigh(Scores& scores, float (&decays)[kStrips][2]) {
    const auto each_row = [](const auto& visit) { repeat<2 * kStrips>([&](int r) { visit(r / 2, r % 2); }); };
    const auto each = [&](int s, int half, const auto& visit) {
      repeat<kOwnKeys / 4>([&](int i) { visit(scores[s][i / 2].at[2 * half + i % 2]); });
    };
    const float factor = deferred_scale() * kLog2E;
    float origins[kStrips][2];
    // One instruction can scale and subtract, while an origin's rounding is far below a 16-bit weight's.
    bool small = kIsHalf<T>;
    each_row([&](int s, int half) {
      float most = most_[s][half];
      each(s, half, [&](float score) { most = fmaxf(most, score); });
      most = across_lanes<1, 4>(most, MaxOfNumbers{});
      const float origin = origins[s][half] = most == -INFINITY ? 0 : most;
      const float decay = two_to_the((most_[s][half] - origin) * factor);
      most_[s][half] = most;
      totals_[s][half] *= decay;
      decays[s][half] = without_nan(decay);
      small &= std::fabs(origin * factor) < 256;
    });
    if (!small) {
      each_row([&](int s, int half) {
        each(s, half, [&](float& score) { score -= origins[s][half]; });
        origins[s][half] = 0;
      });
    }
    bool has_nan = false;
    each_row([&](int s, int half) {
      const float offset = origins[s][half] * factor;
      each(s, half, [&](float& score) { totals_[s][half] += score = two_to_the(score * factor - offset); });
      has_nan |= is_nan(totals_[s][half]);
    });
    if (has_nan)
      each_row([&](int s, int half) { each(s, half, [](float& score) { score = without_nan(score); }); });
  }

  // The warps' parts meet in shared memory, and leave it in whole rows.
  __device__ void finish() const {
    constexpr int kPartPitch = part_pitch(kSize, sizeof(T));
    float* const parts = reinterpret_cast<float*>(shared_);
    repeat<2 * kStrips>([&](int r) {
      const int s = r / 2, half = r % 2;
      float* part = parts + (key_warp() * kRows + own_row() + r * 8 + g()) * kPartPitch;
      const float total = across_lanes<1, 4>(totals_[s][half], Add{});
      if (t() == 0) write_pack(part + kPadded, Pack<float, 2>{most_[s][half] * deferred_scale(), total});
      repeat<kPadded / 32>([&](int band) {
        const auto sum = [&](int i, int e) { return sums_[s][band][i].at[2 * half + e]; };
        if constexpr (kIsHalf<T>) {
          repeat<4>([&](int i) {
            write_pack(part + band * 32 + i * 8 + 2 * t(), Pack<float, 2>{sum(i, 0), sum(i, 1)});
          });
        } else {
          repeat<2>([&](int e) {
            write_pack(part + band * 32 + 8 * t() + 4 * e,
                       Pack<float, 4>{sum(0, e), sum(1, e), sum(2, e), sum(3, e)});
          });
        }
      });
    });
    __syncthreads();
    constexpr int kPieces = kSize / kLanes;
    repeat<(kRows * kPieces + kThreads - 1) / kThreads>([&](int i) {
      const unsigned piece = thread() + i * kThreads;
      const int row = piece / kPieces, column = piece % kPieces * kLanes;
      if (row >= kRows || first_query_ + row >= p_.queries) return;
      AttentionPart<kLanes>::template join<kSize>(parts + row * kPartPitch, kTiling.key_warps,
                                                  kRows * kPartPitch, column)
          .template write<T>(p_, starts_.output + (first_query_ + row) * p_.output.row + column);
    });
  }

  const P& p_;
  T* shared_;
  int first_query_, keys_;
  MatrixStarts<Steps> starts_;
  Products products_;
  float most_[kStrips][2];
  float totals_[kStrips][2] = {};  // of this thread's weights
  SumFragment sums_[kStrips][kPadded / 32][4] = {};
};

template <class T, int kSize, AttentionTiling kTiling, class Products, class Steps>
__device__ void attend_tiled(const AttentionParameters& p) {
  KEEL_ROLLED
  for (int64_t task = blockIdx.x; task < p.count; task += gridDim.x) {
    TiledTask<T, kSize, kTiling, Products, Steps>(p, shared_memory(), task).run();
    __syncthreads();
  }
}

}  // namespace keel::cuda
