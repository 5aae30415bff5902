// cuBLASLt: the real library keeps the descriptors, and a plain loop multiplies.
#include <cublasLt.h>

#include <algorithm>
#include <cmath>
#include <keel/sdk/scalar/activations.hpp>

#include "stand_in.hpp"

#define CUBLAS(name) REAL(KEEL_REAL_CUBLAS, name)

using namespace stand_in;

namespace {

constexpr size_t kWorkspaceBytes = 1000;

template <class T>
T get(cublasLtMatmulDesc_t from, cublasLtMatmulDescAttributes_t name) {
  T value{};
  expect(
      !CUBLAS(cublasLtMatmulDescGetAttribute)(from, name, static_cast<void*>(&value), sizeof value, nullptr),
      "a valid attribute");
  return value;
}

template <class T>
T get(cublasLtMatrixLayout_t from, cublasLtMatrixLayoutAttribute_t name) {
  T value{};
  expect(!CUBLAS(cublasLtMatrixLayoutGetAttribute)(from, name, &value, sizeof value, nullptr),
         "a valid attribute");
  return value;
}

// Column-major, as it is after the operation's transposition.
struct Matrices {
  Matrices(const void* memory, cublasLtMatrixLayout_t layout, size_t alignment, bool transposed = false)
      : data(const_cast<void*>(memory)),
        rows(get<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_ROWS)),
        columns(get<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_COLS)),
        across(get<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_LD)),
        count(get<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)),
        step(get<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)) {
    const auto type = get<uint32_t>(layout, CUBLASLT_MATRIX_LAYOUT_TYPE);
    if (type != CUDA_R_32F)
      dtype = type == CUDA_R_64F ? DType::kFloat64 : type == CUDA_R_16F ? DType::kFloat16 : DType::kBFloat16;
    expect(rows > 0 && columns > 0 && across >= rows,
           "a matrix is not empty, and its columns do not overlap");
    expect(step * size_of(dtype) % alignment == 0, "each matrix of a batch must be aligned");
    expect_on_device(data, (at(count - 1, rows - 1, columns - 1) + 1) * size_of(dtype), alignment);
    if (!transposed) return;
    std::swap(rows, columns);
    std::swap(down, across);
  }

  int64_t at(int64_t matrix, int64_t row, int64_t column) const {
    return matrix * step + row * down + column * across;
  }
  double operator()(int64_t matrix, int64_t row, int64_t column) const {
    return read(dtype, data, at(matrix, row, column));
  }

  void* data;
  DType dtype = DType::kFloat32;
  int64_t rows, columns, down = 1, across, count, step;
};

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = reinterpret_cast<cublasLtHandle_t>(handle);
  return CUBLAS_STATUS_SUCCESS;
}
const char* cublasLtGetStatusString(cublasStatus_t status) { return CUBLAS(cublasLtGetStatusString)(status); }
cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t it, size_t size,
                                               cublasComputeType_t compute, cudaDataType_t scale) {
  return CUBLAS(cublasLtMatmulDescInit_internal)(it, size, compute, scale);
}
cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t it, size_t size, cudaDataType type,
                                                 uint64_t rows, uint64_t columns, int64_t ld) {
  return CUBLAS(cublasLtMatrixLayoutInit_internal)(it, size, type, rows, columns, ld);
}
cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t it, size_t size) {
  return CUBLAS(cublasLtMatmulPreferenceInit_internal)(it, size);
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t it, cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t size) {
  return CUBLAS(cublasLtMatmulDescSetAttribute)(it, name, value, size);
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t it,
                                                cublasLtMatrixLayoutAttribute_t name, const void* value,
                                                size_t size) {
  return CUBLAS(cublasLtMatrixLayoutSetAttribute)(it, name, value, size);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t it,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t size) {
  return CUBLAS(cublasLtMatmulPreferenceSetAttribute)(it, name, value, size);
}

// An algorithm needs all the alignment that it was promised.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t /*a*/, cublasLtMatrixLayout_t /*b*/,
                                              cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
                                              cublasLtMatmulPreference_t preference, int /*room*/,
                                              cublasLtMatmulHeuristicResult_t* results, int* found) {
  uint32_t alignment = 0;
  CUBLAS(cublasLtMatmulPreferenceGetAttribute)(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
                                               &alignment, sizeof alignment, nullptr);
  uint64_t room = 0;
  CUBLAS(cublasLtMatmulPreferenceGetAttribute)(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &room,
                                               sizeof room, nullptr);
  const size_t workspace = room < kWorkspaceBytes ? 0 : kWorkspaceBytes;
  results[0] = {.algo = {{alignment, workspace}}, .workspaceSize = workspace};
  *found = setting("ENGINES", 2) == 2 ||
           get<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_DEFAULT;
  return *found ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a_data, cublasLtMatrixLayout_t a_layout, const void* b_data,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c_data,
                              cublasLtMatrixLayout_t c_layout, void* d_data, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  const size_t alignment = algorithm->data[0];
  const Matrices a(a_data, a_layout, alignment,
                   get<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T);
  const Matrices b(b_data, b_layout, alignment,
                   get<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T);
  const Matrices c(c_data, c_layout, alignment), d(d_data, d_layout, alignment);
  expect(a.rows == d.rows && a.columns == b.rows && b.columns == d.columns && a.count == d.count &&
             b.count == d.count,
         "the matrices must multiply");
  expect(workspace_bytes >= algorithm->data[1], "the workspace must be large enough");
  if (workspace_bytes > 0) expect_on_device(workspace, workspace_bytes, 256);
  const DType scale = get<int32_t>(operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE) == CUDA_R_64F
                          ? DType::kFloat64
                          : DType::kFloat32;
  const auto epilogue = get<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE);
  const auto* bias = get<const void*>(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  if (epilogue & CUBLASLT_EPILOGUE_BIAS) expect_on_device(bias, d.rows * size_of(d.dtype), alignment);

  enqueue(stream, [=, alpha = read(scale, alpha, 0), beta = read(scale, beta, 0)] {
    for (int64_t i = 0; i < d.count * d.rows * d.columns; ++i) {
      const int64_t row = i % d.rows, column = i / d.rows % d.columns, matrix = i / d.rows / d.columns;
      double sum = 0;
      for (int64_t k = 0; k < a.columns; ++k) sum += a(matrix, row, k) * b(matrix, k, column);
      sum = alpha * sum + (beta != 0 ? beta * c(matrix, row, column) : 0);
      if (epilogue & CUBLASLT_EPILOGUE_BIAS) sum += read(d.dtype, bias, row);
      if (epilogue & CUBLASLT_EPILOGUE_RELU) sum = std::max(sum, 0.0);
      if (epilogue & CUBLASLT_EPILOGUE_GELU) sum = keel::sdk::scalar::GeluTanh{}(sum);
      write(d.dtype, d.data, d.at(matrix, row, column), sum);
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
