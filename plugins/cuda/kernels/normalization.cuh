// Kernels that rescale each lane of a tensor. After a team's last fold, a thread reads only the elements that
// it writes, so the output may be an input.
#pragma once

#include "kernels/packs.cuh"
#include "kernels/team.cuh"

namespace keel::cuda {

template <class T, bool kLog>
__device__ void softmax(const LaneParameters& p) {
  using W = Wide<T>;
  each_task(p.count, [&](int64_t lane) {
    const int64_t start = p.start(lane);
    const auto x = [&](int64_t i) { return load<T>(p.input, start + i * p.inner.value); };
    const W most = fold<W>(p.length, -INFINITY, Max{}, x);
    const W total = fold<W>(p.length, 0, Add{}, [&](int64_t i) { return std::exp(x(i) - most); });
    const W scale = kLog ? std::log(total) : 1 / total;
    share(p.length, [&](int64_t i) {
      store<T>(p.output, start + i * p.inner.value,
               kLog ? x(i) - most - scale : std::exp(x(i) - most) * scale);
    });
  });
}

template <class T>
__device__ void layer_norm(const LayerNormParameters& p) {
  using W = Wide<T>;
  using P = LayerNormParameters;
  each_task(p.count, [&](int64_t row) {
    int64_t starts[P::kPorts];
#pragma unroll
    for (int port = 0; port < P::kPorts; ++port) starts[port] = p.rows.offset(row, p.operands[port].strides);
    const auto read = [&](P::Port port, int64_t i, W absent) {
      const void* data = p.operands[port].data;
      return data ? load<T>(data, starts[port] + p.columns.offset(i, p.column_strides[port])) : absent;
    };
    const auto given = [&](int64_t i) { return read(P::kX, i, 0) + read(P::kResidual, i, 0); };
    // Measured from its first element, a row keeps a small variance beside a large mean.
    const W first = p.centered && p.length > 0 ? given(0) : 0;
    const W pivot = std::isinf(first) ? 0 : first;
    const auto x = [&](int64_t i) { return given(i) - pivot; };
    const auto average = [&](const auto& term) {
      return fold<W>(p.length, 0, Add{}, term) / static_cast<W>(p.length);
    };

    const W mean = p.centered ? average(x) : 0;
    const W variance = average([&](int64_t i) {
      const W deviation = x(i) - mean;
      return deviation * deviation;
    });
    const W inverse = 1 / std::sqrt(variance + static_cast<W>(p.epsilon));
    if (p.means && threadIdx.x == 0) p.means[row] = static_cast<float>(pivot + mean);
    if (p.inverses && threadIdx.x == 0) p.inverses[row] = static_cast<float>(inverse);
    share(p.output ? p.length : 0, [&](int64_t i) {
      store<T>(p.output, row * p.length + i,
               (x(i) - mean) * inverse * read(P::kScale, i, 1) + read(P::kBias, i, 0));
    });
  });
}

// For contiguous, aligned rows of kLength elements, which a team of kTeam threads holds in registers. The
// scale and the bias are the same for all rows. Bit i of kPresent says whether port i has an operand.
template <class T, int kLength, int kTeam, int kPresent>
__device__ void layer_norm_rows(const LayerNormParameters& p) {
  using P = LayerNormParameters;
  constexpr int kLanes = kLanesOf<T>, kOwn = (kLength + kTeam * kLanes - 1) / (kTeam * kLanes);
  const auto each_pack = [](const auto& visit) {
    repeat<kOwn>([&](int i) {
      const int column = (i * kTeam + threadIdx.x) * kLanes;
      if (i + 1 < kOwn || column < kLength) visit(i, column);
    });
  };
  const auto average = [](float own) {
    return (kTeam == kWarp ? across_warp(own, Add{}) : across_team(own, 0.0F, Add{})) * (1.0F / kLength);
  };
  constexpr auto has = [](int port) { return (kPresent >> port & 1) != 0; };
  const auto operand = [&](int port) { return static_cast<const T*>(p.operands[port].data); };
  each_pack([&](int, int column) {
    if (blockIdx.x == 0 && has(P::kScale)) prefetch(operand(P::kScale) + column);
    if (blockIdx.x == 0 && has(P::kBias)) prefetch(operand(P::kBias) + column);
  });
  each_task(p.count, [&](int64_t row) {
    const T* starts[P::kPorts];
    repeat<P::kPorts>([&](int port) { starts[port] = operand(port); });
    p.rows.split(row, [&](int axis, int64_t position) {
      repeat<P::kPorts>([&](int port) {
        if (port == P::kX || port == P::kResidual)
          starts[port] += position * p.operands[port].strides.along[axis];
      });
    });
    follow_earlier_kernels();
    Words<16> words[P::kPorts][kOwn];
    each_pack([&](int i, int column) {
      repeat<P::kPorts>([&](int port) {
        if (has(port)) words[port][i] = *reinterpret_cast<const Words<16>*>(starts[port] + column);
      });
    });
    const auto given = [&](int port, int i, int e) {
      return widen(same_bits<Pack<T, kLanes>>(words[port][i]).at[e]);
    };

    Pack<float, kLanes> x[kOwn];
    // Four sums, so that the additions need not wait for one another.
    const auto total = [&](const auto& term) {
      float sums[4] = {};
      each_pack([&](int i, int) { repeat<kLanes>([&](int e) { sums[e % 4] += term(i, e); }); });
      return (sums[0] + sums[1]) + (sums[2] + sums[3]);
    };
    const float sum = total([&](int i, int e) {
      x[i].at[e] = given(P::kX, i, e);
      return has(P::kResidual) ? x[i].at[e] += given(P::kResidual, i, e) : x[i].at[e];
    });
    const float mean = p.centered ? average(sum) : 0;
    // What rounding has left of a large mean.
    const float drift = average(total([&](int i, int e) { return x[i].at[e] -= mean; }));
    const float rest = p.centered ? drift : 0;
    const float variance =
        average(total([&](int i, int e) { return x[i].at[e] * x[i].at[e]; })) - rest * rest;
    const float inverse = rsqrtf((variance < 0 ? 0 : variance) + static_cast<float>(p.epsilon));
    each_pack([&](int i, int column) {
      repeat<kLanes>([&](int e) {
        const float normal = x[i].at[e] * inverse - rest * inverse;
        const float scaled = has(P::kScale) ? normal * given(P::kScale, i, e) : normal;
        x[i].at[e] = has(P::kBias) ? scaled + given(P::kBias, i, e) : scaled;
      });
      store_pack<T>(p.output, row * kLength + column, x[i]);
    });
    if (p.means && threadIdx.x == 0) p.means[row] = mean + rest;
    if (p.inverses && threadIdx.x == 0) p.inverses[row] = inverse;
  });
}

}  // namespace keel::cuda
