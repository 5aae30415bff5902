// Transposition of float matrices. Included once per target.
#if defined(KEEL_CPU_SIMD_TRANSPOSE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef KEEL_CPU_SIMD_TRANSPOSE_INL
#undef KEEL_CPU_SIMD_TRANSPOSE_INL
#else
#define KEEL_CPU_SIMD_TRANSPOSE_INL
#endif

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

// Four floats from each of the rows 0, 4, 8... of a matrix, side by side.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_quads(Tag tag, const float* from, int64_t stride) {
  if constexpr (hn::MaxLanes(Tag()) <= 4) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_quads(half, from + hn::MaxLanes(half) * stride, stride),
                       load_quads(half, from, stride));
  }
}

// Turns kLanes rows of four floats into four rows of kLanes. The loads do the moves between 128-bit blocks.
HWY_INLINE void transpose_quads(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  const Floats r0 = load_quads(kFloats, from, from_stride);
  const Floats r1 = load_quads(kFloats, from + from_stride, from_stride);
  const Floats r2 = load_quads(kFloats, from + 2 * from_stride, from_stride);
  const Floats r3 = load_quads(kFloats, from + 3 * from_stride, from_stride);
  const Floats low02 = hn::InterleaveLower(kFloats, r0, r2);
  const Floats low13 = hn::InterleaveLower(kFloats, r1, r3);
  const Floats high02 = hn::InterleaveUpper(kFloats, r0, r2);
  const Floats high13 = hn::InterleaveUpper(kFloats, r1, r3);
  store(hn::InterleaveLower(kFloats, low02, low13), to);
  store(hn::InterleaveUpper(kFloats, low02, low13), to + to_stride);
  store(hn::InterleaveLower(kFloats, high02, high13), to + 2 * to_stride);
  store(hn::InterleaveUpper(kFloats, high02, high13), to + 3 * to_stride);
}

// to[j * to_stride + i] = from[i * from_stride + j] for i < rows and j < columns.
inline void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                      int64_t to_stride) {
  // Blocks of this many columns keep the lines that are partly written in the first-level cache. Fewer
  // fit if they all fall into one of its sets.
  constexpr int64_t kBlock = 64;
  const int64_t block = to_stride % 512 == 0 ? 16 : kBlock;
  // Sixteen rows that far apart evict each other before a line's four quads are read, so they are copied
  // first.
  const bool same_sets = kLanes > 8 && from_stride % 512 == 0;
  if (rows < kLanes || columns < 4) {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) to[j * to_stride + i] = from[i * from_stride + j];
    }
    return;
  }
  // The last rows and columns overlap those before them, which spares a scalar loop.
  for (int64_t begin = 0; begin < columns; begin += block) {
    const int64_t end = HWY_MIN(begin + block, columns);
    for (int64_t next = 0; next < rows; next += kLanes) {
      const int64_t i = HWY_MIN(next, rows - kLanes);
      int64_t j = begin;
      if (same_sets && end - begin == block) {
        HWY_ALIGN float tile[kLanes * kBlock];
        for (int64_t row = 0; row < kLanes; ++row) {
          for (int64_t k = 0; k < block; k += kLanes)
            store(load(from + (i + row) * from_stride + j + k), tile + row * kBlock + k);
        }
        for (; j < end; j += 4)
          transpose_quads(tile + (j - begin), kBlock, to + j * to_stride + i, to_stride);
      }
      for (; j < end; j += 4) {
        const int64_t column = HWY_MIN(j, columns - 4);
        transpose_quads(from + i * from_stride + column, from_stride, to + column * to_stride + i, to_stride);
      }
    }
  }
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
