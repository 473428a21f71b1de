#include "kernels/cuda/linear/cublaslt.h"

#include <assert.h>
#include <cublasLt.h>
#include <stdlib.h>

#include "kernels/cuda/runtime/stream.h"
#include "kernels/cuda/runtime/vendor.h"

#define FUNCTIONS(F)                         \
    F(cublasLtCreate)                        \
    F(cublasLtDestroy)                       \
    F(cublasLtGetStatusString)               \
    F(cublasLtMatmul)                        \
    F(cublasLtMatmulAlgoGetHeuristic)        \
    F(cublasLtMatmulDescInit_internal)       \
    F(cublasLtMatmulDescSetAttribute)        \
    F(cublasLtMatmulPreferenceInit_internal) \
    F(cublasLtMatmulPreferenceSetAttribute)  \
    F(cublasLtMatrixLayoutInit_internal)

/* cuBLASLt keeps one running sum over all of an fp32 row's inputs. Over thousands of inputs that loses
 * several times more than a CPU's blocked sums do, and trained towers magnify it. So we multiply in slices of
 * this many inputs, and add up the slices' products. */
enum { FP32_SLICE_INPUTS = 128 };

struct fv_cublaslt {
    struct {
        FUNCTIONS(FV_VENDOR_POINTER)
    } api;
    cublasLtHandle_t handle;
};

struct fv_matmul {
    fv_cublaslt *lt;
    fv_dtype dtype;
    size_t slice_bytes; /* of each operand's rows, for one call */
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatmulAlgo_t algorithm;
};

fv_cublaslt *fv_cublaslt_open(fovea_error *err)
{
    static const char *const names[] = {FUNCTIONS(FV_VENDOR_NAME) NULL};
    fv_cublaslt *lt = fv_cuda_new(sizeof *lt, err);
    if (lt && fv_vendor_load("cublasLt", names, &lt->api, err) == FOVEA_OK) {
        const cublasStatus_t result = lt->api.cublasLtCreate(&lt->handle);
        if (result == CUBLAS_STATUS_SUCCESS)
            return lt;
        fv_error_set(err, FOVEA_INTERNAL, "cuBLASLt did not start: %s",
                     lt->api.cublasLtGetStatusString(result));
    }
    free(lt);
    return NULL;
}

void fv_cublaslt_close(fv_cublaslt *lt)
{
    if (lt)
        lt->api.cublasLtDestroy(lt->handle);
    free(lt);
}

/* cuBLASLt is column-major, so it sees each of our matrices transposed, and computes out' = weights in'. */
static cublasLtMatrixLayoutOpaque_t layout_of(const fv_matmul *matmul, const fv_operand *m)
{
    static const cudaDataType types[] = {
        [FV_F32] = CUDA_R_32F, [FV_F16] = CUDA_R_16F, [FV_BF16] = CUDA_R_16BF};
    const size_t size = m->format == FV_WEIGHTS_FP8 ? 1 : fv_dtype_size(matmul->dtype);
    cublasLtMatrixLayoutOpaque_t layout;
    matmul->lt->api.cublasLtMatrixLayoutInit_internal(
        &layout, sizeof layout, m->format == FV_WEIGHTS_FP8 ? CUDA_R_8F_E4M3 : types[matmul->dtype],
        m->row_bytes / size, (uint64_t)m->rows, (int64_t)(m->pitch / size));
    return layout;
}

static fv_operand slice_of(const fv_matmul *matmul, const fv_operand *m, size_t first_byte)
{
    fv_operand slice = *m;
    slice.data = (char *)m->data + first_byte;
    slice.row_bytes = FV_MIN(matmul->slice_bytes, m->row_bytes - first_byte);
    return slice;
}

static void describe_operation(fv_matmul *matmul, const void *bias, bool gelu)
{
    const cublasOperation_t transposed = CUBLAS_OP_T;
    const cublasLtEpilogue_t epilogue = gelu ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
    __typeof__(cublasLtMatmulDescSetAttribute) *set = matmul->lt->api.cublasLtMatmulDescSetAttribute;
    matmul->lt->api.cublasLtMatmulDescInit_internal(&matmul->operation, sizeof matmul->operation,
                                                    CUBLAS_COMPUTE_32F, CUDA_R_32F);
    set(&matmul->operation, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed);
    if (!bias)
        return;
    set(&matmul->operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue);
    set(&matmul->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias);
}

/* A row's bits must not depend on its batch. So a layer keeps one algorithm, which is the library's choice
 * for a one-megapixel picture. Split-K is ruled out: it gets no workspace and no reduction scheme. */
static cublasStatus_t choose_algorithm(fv_matmul *matmul, const fv_operand *weights)
{
    enum { TYPICAL_ROWS = 4096 };
    const fv_cublaslt *lt = matmul->lt;
    const size_t out_bytes = (size_t)weights->rows * fv_dtype_size(matmul->dtype);
    const fv_operand in = {NULL, TYPICAL_ROWS, weights->row_bytes, weights->row_bytes, NULL, weights->format};
    const fv_operand out = {NULL, TYPICAL_ROWS, out_bytes, out_bytes, NULL, FV_WEIGHTS_FLOAT};
    cublasLtMatrixLayoutOpaque_t a = layout_of(matmul, weights), b = layout_of(matmul, &in),
                                 c = layout_of(matmul, &out);

    static const struct {
        cublasLtMatmulPreferenceAttributes_t name;
        uint32_t value;
    } preferences[] = {
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_NONE},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 16},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 16},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 16},
    };
    cublasLtMatmulPreferenceOpaque_t preference;
    lt->api.cublasLtMatmulPreferenceInit_internal(&preference, sizeof preference);
    for (size_t i = 0; i < FV_COUNT(preferences); i++)
        lt->api.cublasLtMatmulPreferenceSetAttribute(&preference, preferences[i].name, &preferences[i].value,
                                                     sizeof preferences[i].value);

    cublasLtMatmulHeuristicResult_t best = {0};
    int found = 0;
    const cublasStatus_t result = lt->api.cublasLtMatmulAlgoGetHeuristic(
        lt->handle, &matmul->operation, &a, &b, &c, &c, &preference, 1, &best, &found);
    matmul->algorithm = best.algo;
    return result == CUBLAS_STATUS_SUCCESS && !found ? CUBLAS_STATUS_NOT_SUPPORTED : result;
}

fv_matmul *fv_matmul_create(fv_cublaslt *lt, fv_dtype dtype, const fv_operand *weights, const void *bias,
                            bool gelu, fovea_error *err)
{
    fv_matmul *matmul = fv_cuda_new(sizeof *matmul, err);
    if (!matmul)
        return NULL;
    assert(dtype != FV_F32 || !bias);
    const size_t slice_bytes = dtype == FV_F32 ? FP32_SLICE_INPUTS * sizeof(float) : weights->row_bytes;
    *matmul = (fv_matmul){.lt = lt, .dtype = dtype, .slice_bytes = slice_bytes};
    describe_operation(matmul, bias, gelu);
    const fv_operand slice = slice_of(matmul, weights, 0);
    const cublasStatus_t result = choose_algorithm(matmul, &slice);
    if (result == CUBLAS_STATUS_SUCCESS)
        return matmul;
    fv_error_set(err, FOVEA_UNSUPPORTED, "cuBLASLt has no algorithm for %d rows of %zu bytes in %s: %s",
                 weights->rows, weights->row_bytes,
                 weights->format == FV_WEIGHTS_FP8 ? "fp8" : fv_dtype_name(dtype),
                 lt->api.cublasLtGetStatusString(result));
    free(matmul);
    return NULL;
}

static void multiply(fv_stream *s, const fv_matmul *matmul, fv_operand weights, fv_operand in,
                     const fv_matrix *out, bool accumulate)
{
    const fv_cublaslt *lt = matmul->lt;
    const float alpha = 1, beta = accumulate ? 1 : 0;
    const fv_operand result_shape = fv_operand_of(out);
    cublasLtMatrixLayoutOpaque_t a = layout_of(matmul, &weights), b = layout_of(matmul, &in),
                                 c = layout_of(matmul, &result_shape);
    const cublasStatus_t result = lt->api.cublasLtMatmul(
        lt->handle, (cublasLtMatmulDesc_t)&matmul->operation, &alpha, weights.data, &a, in.data, &b, &beta,
        out->data, &c, out->data, &c, &matmul->algorithm, NULL, 0, s->handle);
    if (result != CUBLAS_STATUS_SUCCESS)
        fv_cuda_fault(s->cuda, "cuBLASLt", lt->api.cublasLtGetStatusString(result));
}

void fv_matmul_run(fv_stream *s, const fv_matmul *matmul, const fv_operand *weights, const fv_operand *in,
                   const fv_matrix *out, bool accumulate)
{
    for (size_t at = 0; at < weights->row_bytes; at += matmul->slice_bytes)
        multiply(s, matmul, slice_of(matmul, weights, at), slice_of(matmul, in, at), out, accumulate || at);
}

void fv_matmul_destroy(fv_matmul *matmul)
{
    free(matmul);
}
