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

// For contiguous, aligned rows of kLength elements, which a team of kTeam threads holds in registers.
// kAdds says whether there is a residual.
template <class T, int kLength, int kTeam, bool kAdds>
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
  each_task(p.count, [&](int64_t row) {
    int64_t starts[P::kPorts] = {};
    p.rows.split(row, [&](int axis, int64_t position) {
      repeat<P::kPorts>([&](int port) { starts[port] += position * p.operands[port].strides.along[axis]; });
    });
    const auto at = [&](int port, int column) {
      return static_cast<const T*>(p.operands[port].data) + starts[port] + column;
    };
    const auto has = [&](int port) {
      return port == P::kX || (port == P::kResidual ? kAdds : p.operands[port].data != nullptr);
    };
    each_pack([&](int, int column) {
      if (row == 0 && has(P::kScale)) prefetch(at(P::kScale, column));
      if (row == 0 && has(P::kBias)) prefetch(at(P::kBias, column));
    });
    follow_earlier_kernels();
    Pack<T, kLanes> given[P::kPorts][kOwn];
    repeat<P::kPorts>([&](int port) {
      each_pack([&](int i, int column) {
        given[port][i] = has(port) ? read_pack<kLanes>(at(port, column)) : Pack<T, kLanes>{};
      });
    });

    Pack<float, kLanes> x[kOwn];
    // Each lane sums apart, so that the additions need not wait for one another.
    const auto total = [&](const auto& term) {
      float sums[kLanes] = {};
      each_pack([&](int i, int) { repeat<kLanes>([&](int e) { sums[e] += term(i, e); }); });
      repeat<kLanes - 1>([&](int e) { sums[0] += sums[e + 1]; });
      return sums[0];
    };
    const float sum = total([&](int i, int e) {
      x[i].at[e] = widen(given[P::kX][i].at[e]);
      return kAdds ? x[i].at[e] += widen(given[P::kResidual][i].at[e]) : x[i].at[e];
    });
    const float mean = p.centered ? average(sum) : 0;
    // What rounding has left of a large mean.
    const float drift = average(total([&](int i, int e) { return x[i].at[e] -= mean; }));
    const float rest = p.centered ? drift : 0;
    const float variance =
        average(total([&](int i, int e) { return x[i].at[e] * x[i].at[e]; })) - rest * rest;
    const float inverse = rsqrtf((variance < 0 ? 0 : variance) + static_cast<float>(p.epsilon));
    if (p.means && threadIdx.x == 0) p.means[row] = mean + rest;
    if (p.inverses && threadIdx.x == 0) p.inverses[row] = inverse;
    each_pack([&](int i, int column) {
      repeat<kLanes>([&](int e) {
        const float scale = has(P::kScale) ? widen(given[P::kScale][i].at[e]) : 1;
        x[i].at[e] = (x[i].at[e] - rest) * inverse * scale + widen(given[P::kBias][i].at[e]);
      });
      store_pack<T>(p.output, row * kLength + column, x[i]);
    });
  });
}

}  // namespace keel::cuda
