// The copy engine's descriptors, checked against the limits that cuda.h states.
#include <algorithm>
#include <span>

#include "stand_in.hpp"

using namespace stand_in;

namespace {

StandInTensorMap& describe(CUtensorMap* map, CUtensorMapDataType type, const void* data,
                           std::span<const cuuint64_t> dims, const cuuint64_t* strides, cuuint32_t innermost,
                           const cuuint32_t* steps) {
  const size_t unit = type == CU_TENSOR_MAP_DATA_TYPE_UINT16 ? 2 : 4;
  size_t bytes = dims[0] * unit;
  for (size_t axis = 1; axis < dims.size(); ++axis) {
    expect(strides[axis - 1] % 16 == 0 && strides[axis - 1] >= bytes,
           "strides are multiples of 16 that do not overlap");
    expect(steps[axis] >= 1 && steps[axis] <= 8, "a step is from 1 to 8");
    bytes = strides[axis - 1] * dims[axis];
  }
  expect(bytes > 0, "no dimension is zero");
  expect(innermost * unit == 128, "a swizzled row has 128 bytes");
  expect_on_device(data, bytes, 16);
  auto& kept = *new (map) StandInTensorMap{.data = static_cast<const char*>(data),
                                           .dims = {1, 1, 1, 1},
                                           .box = {1, 1, 1},
                                           .unit = static_cast<int>(unit),
                                           .rounds = type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32};
  std::ranges::copy(dims, kept.dims);
  std::copy_n(strides, dims.size() - 1, kept.strides);
  return kept;
}

}  // namespace

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* data,
                                const cuuint64_t* dims, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave /*interleave*/,
                                CUtensorMapSwizzle /*swizzle*/, CUtensorMapL2promotion /*promotion*/,
                                CUtensorMapFloatOOBfill /*fill*/) {
  std::copy(box + 1, box + rank, describe(map, type, data, {dims, rank}, strides, box[0], steps).box);
  expect(*std::max_element(box, box + rank) <= 256, "a box has at most 256 elements along an axis");
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* data,
                                 const cuuint64_t* dims, const cuuint64_t* strides, const int* near,
                                 const int* far, cuuint32_t channels, cuuint32_t pixels,
                                 const cuuint32_t* steps, CUtensorMapInterleave /*interleave*/,
                                 CUtensorMapSwizzle /*swizzle*/, CUtensorMapL2promotion /*promotion*/,
                                 CUtensorMapFloatOOBfill /*fill*/) {
  StandInTensorMap& kept = describe(map, type, data, {dims, rank}, strides, channels, steps);
  kept.box[0] = static_cast<int>(pixels);
  std::copy_n(near, 2, kept.near);
  std::copy_n(far, 2, kept.far);
  std::copy_n(steps + 1, 2, kept.steps);
  for (size_t axis = 0; axis + 2 < rank; ++axis) {
    expect(std::min(near[axis], far[axis]) >= -128 && std::max(near[axis], far[axis]) < 128,
           "a corner fits in a byte");
    expect(static_cast<int64_t>(dims[axis + 1]) + far[axis] > near[axis], "the corners enclose a pixel");
  }
  return CUDA_SUCCESS;
}
