// What the generated code of a look-up calls. See lookups/lookup.hpp.
#pragma once

#include "kernels/elementwise.cuh"

namespace keel::cuda {

// Where element `i` of a dense tensor of kAxes axes lies in another. See Route.
template <int kAxes, class Index>
__device__ Index follow(const int64_t* route, Index i) {
  auto at = static_cast<Index>(route[0]);
  repeat<kAxes - 1>([&](int axis) {
    const int64_t* leg = route + 2 + 3 * axis;
    int64_t rest = sizeof i == 4 ? i & INT32_MAX : i;  // which spares the test for a long division
    at += static_cast<Index>(same_bits<Divisor>(Pack<int64_t, 2>{leg[0], leg[1]}).take(rest)) *
          static_cast<Index>(leg[2]);
    i = static_cast<Index>(rest);
  });
  return at + i * static_cast<Index>(route[1]);
}

// Checks indices without a branch, so that the loads of several gathers are in flight together.
struct IndexCheck {
  // `axis` has a size and a stride. Returns the offset that `index` picks, and clears `valid` if there is
  // none.
  template <class Index>
  __device__ Index pick(const int64_t* axis, int64_t index, bool& valid) {
    const int64_t position = index < 0 ? index + axis[0] : index;
    const bool inside = static_cast<uint64_t>(position) < static_cast<uint64_t>(axis[0]);
    valid &= inside;
    value = inside ? value : index;
    limit = inside ? limit : axis[0];
    return inside ? static_cast<Index>(position) * static_cast<Index>(axis[1]) : 0;
  }

  int64_t value = 0, limit = -1;  // of one that was out of range
};

// `element(check, i, lane)` is element i + lane of the output, where i is a multiple of kLanes.
template <class T, class Index, int kLanes, int kWords, class Element>
__device__ void look_up(const LookupParameters<kWords>& p, const Element& element) {
  IndexCheck check;
  each(
      p.count,
      [&](int64_t i) {
        Pack<T, kLanes> result;
        repeat<kLanes>(
            [&](int lane) { result.at[lane] = element(check, static_cast<Index>(i * kLanes), lane); });
        return result;
      },
      [&](int64_t i, const Pack<T, kLanes>& result) {
        write_pack(static_cast<T*>(p.output) + i * kLanes, result, is_aligned(p.output));
      });
  if (check.limit >= 0) report(p.fault, Fault::kIndex, check.value, check.limit);
}

}  // namespace keel::cuda
