// Attention for a few queries, which is bound by reading the keys and values. It can append to their cache
// on the way, so that they are read only once.
#pragma once

#include "kernels/attention_scores.cuh"

namespace keel::cuda {

// A block takes one query, and a span of keys. A few neighbouring threads share each key and its value, 16
// bytes each, and all of a thread's reads for kDecodedKeys keys are in flight together.
template <class T, int kSize, class Steps>
class DecodingTask {
  using P = AttentionParameters;
  static constexpr int kLanes = kLanesOf<T>, kPieces = kSize / kLanes;
  static constexpr int kTeam = kPieces <= 4 ? 4 : (kPieces <= 8 ? 8 : (kPieces <= 16 ? 16 : kWarp));
  static constexpr int kTeams = kBlock / kTeam;
  static constexpr int kOwnKeys = P::kDecodedKeys / kTeams < 8 ? P::kDecodedKeys / kTeams : 8;
  using Piece = Pack<T, kLanes>;

 public:
  static constexpr int kWarps = kBlock / kWarp, kPitch = part_pitch(kSize, sizeof(T));

  __device__ DecodingTask(const P& p, int64_t task)
      : p_(p),
        task_(task),
        first_key_(p.column_blocks.take(task) * p.span),
        query_(p.row_blocks.take(task)),
        starts_(p, task) {}

  __device__ void run(float (&parts)[kWarps][kPitch]) {
    const int cached_end = Min{}(first_key_ + P::kDecodedKeys, p_.cached);
    for (int key = first_key_ + threadIdx.x / kTeam; key < cached_end && has_piece(); key += kTeams)
      repeat<2>([&](int which) { prefetch(row_of(which, key) + column()); });
    follow_earlier_kernels();
    const auto q = widen(read(static_cast<const T*>(p_.q.operand.data) + starts_.q + query_ * p_.q.row));
    const int end = Min{}(first_key_ + p_.span, p_.keys);
    const int seen = p_.causal ? Min{}(int64_t{end}, p_.past + query_ + 1) : end;
    for (int first = first_key_; first < end; first += kOwnKeys * kTeams) {
      const auto key_of = [&](int i) { return first + i * kTeams + static_cast<int>(threadIdx.x) / kTeam; };
      Piece rows[2][kOwnKeys];
      float operands[Steps::kRoom][kOwnKeys], scores[kOwnKeys];
      repeat<kOwnKeys>([&](int i) {
        const int key = Min{}(key_of(i), end - 1);
        repeat<2>([&](int which) { rows[which][i] = read(row_of(which, key)); });
        Steps::each([&](int s, StepKind kind) {
          const P::Matrices& of = p_.steps[s].operand;
          operands[s][i] =
              step_operand<T>(kind, p_.steps[s], starts_.steps[s] + query_ * of.row + key * of.column);
        });
      });
      repeat<kOwnKeys>([&](int i) {
        if (key_of(i) < end) repeat<2>([&](int which) { append(which, key_of(i), rows[which][i]); });
        scores[i] = dot(q, widen(rows[0][i])) * p_.scale;
        Steps::each([&](int s, StepKind kind) {
          scores[i] = take_step(kind, p_.steps[s].value, scores[i], operands[s][i]);
        });
        if (key_of(i) < seen) return;
        scores[i] = -INFINITY;
        rows[1][i] = {};
      });
      accumulate(scores, rows[1]);
    }
    finish(parts);
  }

 private:
  __device__ static int column() { return threadIdx.x % kTeam * kLanes; }
  __device__ static bool has_piece() { return kPieces == kTeam || column() < kSize; }

  __device__ static Piece read(const T* row) {
    return has_piece() ? read_pack<kLanes>(row + column()) : Piece{};
  }

  // Of the keys (0) or the values (1).
  __device__ const T* row_of(int which, int key) const {
    const bool cached = key < p_.cached;
    const P::Matrices &earlier = p_.earlier[which], &fresh = p_.fresh[which];
    return static_cast<const T*>(cached ? earlier.operand.data : fresh.operand.data) +
           (cached ? starts_.earlier[which] + key * earlier.row
                   : starts_.fresh[which] + (key - p_.cached) * fresh.row);
  }

  __device__ void append(int which, int key, const Piece& piece) const {
    const void* cache = which == 0 ? p_.k.operand.data : p_.v.operand.data;
    const bool is_there = key < p_.cached && cache == p_.earlier[which].operand.data;
    if (!p_.appends || query_ > 0 || is_there || !has_piece()) return;
    const int64_t row = which == 0 ? starts_.k + key * p_.k.column : starts_.v + key * p_.v.row;
    write_pack(static_cast<T*>(const_cast<void*>(cache)) + row + column(), piece);
  }

  __device__ static float dot(const Pack<float, kLanes>& a, const Pack<float, kLanes>& b) {
    float sum = 0;
    repeat<kLanes>([&](int i) { sum += a.at[i] * b.at[i]; });
    return across_lanes<1, kTeam>(sum, Add{});
  }

  // The whole warp weighs against one greatest score, so that its teams' sums can simply be added.
  __device__ void accumulate(const float (&scores)[kOwnKeys], const Piece (&values)[kOwnKeys]) {
    float most = own_.most;
    repeat<kOwnKeys>([&](int i) { most = fmaxf(most, scores[i]); });
    most = across_lanes<kTeam, kWarp>(most, MaxOfNumbers{});
    const float decay = weight_of(own_.most, most);
    own_.most = most;
    own_.total *= decay;
    repeat<kLanes>([&](int c) { own_.sums.at[c] *= without_nan(decay); });
    repeat<kOwnKeys>([&](int i) {
      const float weight = weight_of(scores[i], most);
      own_.total += weight;
      repeat<kLanes>([&](int c) { own_.sums.at[c] += without_nan(weight) * widen(values[i].at[c]); });
    });
  }

  __device__ void finish(float (&parts)[kWarps][kPitch]) {
    constexpr int kTally = padded_size(kSize);
    own_.total = across_lanes<kTeam, kWarp>(own_.total, Add{});
    repeat<kLanes>([&](int c) { own_.sums.at[c] = across_lanes<kTeam, kWarp>(own_.sums.at[c], Add{}); });
    float* part = parts[threadIdx.x / kWarp];
    if (threadIdx.x % kWarp < kPieces) write_pack(part + column(), own_.sums);
    if (threadIdx.x % kWarp == 0) write_pack(part + kTally, Pack<float, 2>{own_.most, own_.total});
    __syncthreads();
    if (threadIdx.x >= kSize) return;
    auto joined = AttentionPart<1>::join<kSize>(parts[0], kWarps, kPitch, threadIdx.x);
    if (!p_.parts) return joined.template write<T>(p_, starts_.output + query_ * p_.output.row + threadIdx.x);
    part = p_.parts + task_ * kPitch;
    part[threadIdx.x] = joined.sums.at[0];
    if (threadIdx.x == 0) write_pack(part + kTally, Pack<float, 2>{joined.most, joined.total});
  }

  const P& p_;
  int64_t task_, first_key_, query_;
  MatrixStarts<Steps> starts_;
  AttentionPart<kLanes> own_{-INFINITY, 0, {}};
};

template <class T, int kSize, class Steps>
__device__ void attend_decoding(const AttentionParameters& p) {
  using Task = DecodingTask<T, kSize, Steps>;
  alignas(16) __shared__ float parts[Task::kWarps][Task::kPitch];
  for (int64_t task = blockIdx.x; task < p.count; task += gridDim.x) {
    Task(p, task).run(parts);
    __syncthreads();
  }
}

// Follows attend_decoding where several blocks have shared a query. A thread takes each output.
template <class T, int kSize>
__device__ void join_attention(const AttentionParameters& p) {
  constexpr int kPitch = part_pitch(kSize, sizeof(T));
  const int count = p.column_blocks.value;
  for (int64_t task = blockIdx.x; task * count < p.count; task += gridDim.x) {
    int64_t matrix = task;
    const int64_t query = p.row_blocks.take(matrix);
    AttentionPart<1>::join<kSize>(p.parts + task * count * kPitch, count, kPitch, threadIdx.x)
        .template write<T>(
            p, p.batch.offset(matrix, p.output.operand.strides) + query * p.output.row + threadIdx.x);
  }
}

}  // namespace keel::cuda
