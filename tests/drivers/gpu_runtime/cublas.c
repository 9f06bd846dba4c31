// A stand-in libcublas on top of the stand-in libcuda. It multiplies nothing, and takes memory in the
// ways that the version in STAND_IN_CUBLAS is reported to. The amounts are made up.
#include <cublas_v2.h>
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

#include "fault.h"

enum { LOADED_ONCE = 24 << 20, PER_HANDLE = 8 << 20, WORKSPACE = 4 << 20 };

struct cublasContext {
  CUstream stream;
  bool given_workspace, own_workspace;
  cuuint64_t last_capture;
  size_t count;
  CUdeviceptr owned[64];
};

cublasStatus_t cublasGetProperty(libraryPropertyType type, int *value) {
  int major, minor, patch;
  if (sscanf(getenv("STAND_IN_CUBLAS") ?: "", "%d.%d.%d", &major, &minor, &patch) != 3)
    fault_misuse("STAND_IN_CUBLAS is not a version");
  *value = type == MAJOR_VERSION ? major : type == MINOR_VERSION ? minor : patch;
  return type <= PATCH_LEVEL ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

const char *cublasGetStatusName(cublasStatus_t status) {
  return status == CUBLAS_STATUS_ALLOC_FAILED ? "CUBLAS_STATUS_ALLOC_FAILED" : "<unknown>";
}

static cublasStatus_t take(cublasHandle_t handle, size_t size) {
  if (cuMemAlloc(&handle->owned[handle->count], size)) return CUBLAS_STATUS_ALLOC_FAILED;
  return handle->count++, CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
  static CUdeviceptr loaded;
  if (!loaded && cuMemAlloc(&loaded, LOADED_ONCE)) return CUBLAS_STATUS_ALLOC_FAILED;
  return take(*handle = calloc(1, sizeof **handle), PER_HANDLE);
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  while (handle->count) cuMemFree(handle->owned[--handle->count]);
  return free(handle), CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->given_workspace = false;
  return handle->stream = stream, CUBLAS_STATUS_SUCCESS;
}

static void expect_room(const void *memory, size_t needed) {
  CUdeviceptr base;
  size_t size;
  if (cuMemGetAddressRange(&base, &size, (uintptr_t)memory) || size < needed)
    fault_misuse("a matrix or workspace is larger than its allocation");
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t size) {
  expect_room(workspace, size);
  return handle->given_workspace = true, CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t find_workspace(cublasHandle_t handle) {
  size_t kib = WORKSPACE >> 10, count = 1;
  sscanf(getenv("CUBLAS_WORKSPACE_CONFIG") ?: "", ":%zu:%zu", &kib, &count);
  const size_t size = kib * count << 10;
  CUstreamCaptureStatus status;
  cuuint64_t capture;
  cuStreamGetCaptureInfo(handle->stream, &status, &capture, NULL, NULL, NULL);
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
    return handle->own_workspace ? CUBLAS_STATUS_SUCCESS : (handle->own_workspace = true, take(handle, size));

  int major, minor;
  cublasGetProperty(MAJOR_VERSION, &major);
  cublasGetProperty(MINOR_VERSION, &minor);
  if (major * 100 + minor >= 1202) {
    CUdeviceptr scratch = 0;
    cuMemAllocAsync(&scratch, size, handle->stream);
    cuMemFreeAsync(scratch, handle->stream);
  } else if (handle->last_capture != capture) {
    handle->last_capture = capture;
    return take(handle, size);
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
                           const float *alpha, const float *a, int a_rows, const float *b, int b_rows,
                           const float *beta, float *c, int c_rows) {
  if (!handle->stream || op_a != CUBLAS_OP_N || op_b != CUBLAS_OP_N || a_rows < m || b_rows < k || c_rows < m ||
      *alpha != 1 || *beta != 0)
    return CUBLAS_STATUS_INVALID_VALUE;
  expect_room(a, sizeof *a * a_rows * k);
  expect_room(b, sizeof *b * b_rows * n);
  cublasStatus_t status = handle->given_workspace ? CUBLAS_STATUS_SUCCESS : find_workspace(handle);
  if (status) return status;
  return cuMemsetD8Async((uintptr_t)c, 0, sizeof *c * c_rows * n, handle->stream) ? CUBLAS_STATUS_EXECUTION_FAILED
                                                                                  : CUBLAS_STATUS_SUCCESS;
}
