// Kernels that move elements by their size, so that one of each serves every type.
#pragma once

#include "kernels/packs.cuh"

namespace keel::cuda {

template <class Visit>
__device__ void with_unit(int32_t bytes, const Visit& visit) {
  if (bytes == 4) return visit(uint32_t{});
  if (bytes == 2) return visit(uint16_t{});
  if (bytes == 8) return visit(uint64_t{});
  visit(uint8_t{});
}

// For kernels that may also move several neighbouring elements as one.
template <class Visit>
__device__ void with_wide_unit(int32_t bytes, const Visit& visit) {
  bytes == 16 ? visit(Words<16>{}) : with_unit(bytes, visit);
}

__device__ inline void copy(const CopyParameters& p) {
  with_wide_unit(p.unit, [&](auto unit) {
    using Unit = decltype(unit);
    each<4>(
        p.count,
        [&](int64_t i) { return static_cast<const Unit*>(p.from.data)[p.box.offset(i, p.from.strides)]; },
        [&](int64_t i, Unit value) { static_cast<Unit*>(p.to)[p.box.offset(i, p.to_strides)] = value; });
  });
}

// A block of kWarp x 8 threads takes each tile through shared memory, so that both its reads and its writes
// are along rows.
__device__ inline void transpose(const TransposeParameters& p) {
  constexpr int kSide = TransposeParameters::kSide, kPasses = kSide * kSide / kBlock;
  __shared__ uint64_t memory[kSide * (kSide + 1)];
  with_unit(p.unit, [&](auto unit) {
    using Unit = decltype(unit);
    Unit* const tile = reinterpret_cast<Unit*>(memory);
    for (int64_t task = blockIdx.x; task < p.count; task += gridDim.x) {
      int64_t matrix = task;
      const int64_t column = p.column_tiles.take(matrix) * kSide, row = p.row_tiles.take(matrix) * kSide;
      const int x = threadIdx.x;
      const Unit* from =
          static_cast<const Unit*>(p.from.data) + p.box.offset(matrix, p.from.strides) + row + x;
      Unit* to = static_cast<Unit*>(p.to) + p.box.offset(matrix, p.to_strides) + column + x;
      const auto each_line = [&](const auto& visit) {
        repeat<kPasses>([&](int i) { visit(i, i * (kSide / kPasses) + threadIdx.y); });
      };
      Unit values[kPasses] = {};
      each_line([&](int i, int y) {
        if (row + x < p.rows && column + y < p.columns) values[i] = from[(column + y) * p.from_pitch];
      });
      __syncthreads();  // until the last tile has been read
      each_line([&](int i, int y) { tile[y * (kSide + 1) + x] = values[i]; });
      __syncthreads();
      each_line([&](int, int y) {
        if (row + y < p.rows && column + x < p.columns)
          to[(row + y) * p.to_pitch] = tile[x * (kSide + 1) + y];
      });
    }
  });
}

__device__ inline void fill(const FillParameters& p) {
  with_unit(p.unit, [&](auto unit) {
    using Unit = decltype(unit);
    generate<Unit>(p.count, p.output, [&](int64_t) { return static_cast<Unit>(p.pattern); });
  });
}

__device__ inline void gather(const GatherParameters& p) {
  with_wide_unit(p.unit, [&](auto unit) {
    using Unit = decltype(unit);
    generate<Unit>(p.count, p.output, [&](int64_t i) {
      const int64_t first = p.box.offset(i, p.indices.strides);
      int64_t offset = p.box.offset(i, p.data.strides);
      for (int k = 0; k < p.depth; ++k) {
        const int64_t index = p.narrow_indices ? load<int32_t>(p.indices.data, first + k)
                                               : load<int64_t>(p.indices.data, first + k);
        if (index < -p.sizes[k] || index >= p.sizes[k]) {
          report(p.fault, Fault::kIndex, index, p.sizes[k]);
          return Unit{};
        }
        offset += (index < 0 ? index + p.sizes[k] : index) * p.steps[k];
      }
      return load<Unit>(p.data.data, offset);
    });
  });
}

__device__ inline void triangle(const TriangleParameters& p) {
  const int64_t diagonal = p.diagonal ? *p.diagonal : 0;
  with_unit(p.unit, [&](auto unit) {
    using Unit = decltype(unit);
    generate<Unit>(p.count, p.output, [&](int64_t i) {
      int64_t rest = i;
      const int64_t column = p.columns.take(rest);
      const int64_t above = column - p.rows.take(rest);
      return (p.upper ? above >= diagonal : above <= diagonal) ? load<Unit>(p.input, i) : Unit{};
    });
  });
}

}  // namespace keel::cuda
