#include "kernels/cuda/linear/cublaslt.h"

#include <assert.h>
#include <cublasLt.h>
#include <stdlib.h>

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

/* cuBLASLt adds an fp32 row's products one after another. Over thousands of inputs that loses several times
 * more than a CPU's blocked sums do, and trained towers magnify it. */
enum { FP32_SLICE_INPUTS = 128 };

struct fv_cublaslt {
    struct {
        FUNCTIONS(FV_VENDOR_POINTER)
    } api;
    cublasLtHandle_t handle;
};

struct fv_product {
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
static cublasLtMatrixLayoutOpaque_t layout_of(const fv_product *p, const fv_operand *m)
{
    static const cudaDataType types[] = {
        [FV_F32] = CUDA_R_32F, [FV_F16] = CUDA_R_16F, [FV_BF16] = CUDA_R_16BF};
    const size_t size = m->scales ? 1 : fv_dtype_size(p->dtype);
    cublasLtMatrixLayoutOpaque_t layout;
    p->lt->api.cublasLtMatrixLayoutInit_internal(
        &layout, sizeof layout, m->scales ? CUDA_R_8F_E4M3 : types[p->dtype], m->row_bytes / size,
        (uint64_t)m->rows, (int64_t)(m->pitch / size));
    return layout;
}

static fv_operand slice_of(const fv_product *p, const fv_operand *m, size_t first_byte)
{
    fv_operand slice = *m;
    slice.data = (char *)m->data + first_byte;
    slice.row_bytes = FV_MIN(p->slice_bytes, m->row_bytes - first_byte);
    return slice;
}

static void describe_operation(fv_product *p, const void *bias, bool gelu)
{
    const cublasOperation_t transposed = CUBLAS_OP_T;
    const cublasLtEpilogue_t epilogue = gelu ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
    __typeof__(cublasLtMatmulDescSetAttribute) *set = p->lt->api.cublasLtMatmulDescSetAttribute;
    p->lt->api.cublasLtMatmulDescInit_internal(&p->operation, sizeof p->operation, CUBLAS_COMPUTE_32F,
                                               CUDA_R_32F);
    set(&p->operation, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed);
    if (!bias)
        return;
    set(&p->operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue);
    set(&p->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias);
}

/* A row's bits must not depend on its batch. So a layer keeps one algorithm, the library's choice for a
 * one-megapixel picture, and that may not split the sums: it gets no workspace and no reduction. */
static cublasStatus_t choose_algorithm(fv_product *p, const fv_operand *weights)
{
    enum { TYPICAL_ROWS = 4096 };
    const fv_cublaslt *lt = p->lt;
    const size_t out_bytes = (size_t)weights->rows * fv_dtype_size(p->dtype);
    const fv_operand in = {NULL, TYPICAL_ROWS, weights->row_bytes, weights->row_bytes, weights->scales};
    const fv_operand out = {NULL, TYPICAL_ROWS, out_bytes, out_bytes, NULL};
    cublasLtMatrixLayoutOpaque_t a = layout_of(p, weights), b = layout_of(p, &in), c = layout_of(p, &out);

    static const struct {
        cublasLtMatmulPreferenceAttributes_t name;
        uint32_t value;
    } wishes[] = {
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_NONE},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 16},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 16},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 16},
    };
    cublasLtMatmulPreferenceOpaque_t preference;
    lt->api.cublasLtMatmulPreferenceInit_internal(&preference, sizeof preference);
    for (size_t i = 0; i < FV_COUNT(wishes); i++)
        lt->api.cublasLtMatmulPreferenceSetAttribute(&preference, wishes[i].name, &wishes[i].value,
                                                     sizeof wishes[i].value);

    cublasLtMatmulHeuristicResult_t best = {0};
    int found = 0;
    const cublasStatus_t result = lt->api.cublasLtMatmulAlgoGetHeuristic(
        lt->handle, &p->operation, &a, &b, &c, &c, &preference, 1, &best, &found);
    p->algorithm = best.algo;
    return result == CUBLAS_STATUS_SUCCESS && !found ? CUBLAS_STATUS_NOT_SUPPORTED : result;
}

fv_product *fv_product_create(fv_cublaslt *lt, fv_dtype dtype, const fv_operand *weights, const void *bias,
                              bool gelu, fovea_error *err)
{
    fv_product *p = fv_cuda_new(sizeof *p, err);
    if (!p)
        return NULL;
    assert(dtype != FV_F32 || !bias);
    const size_t slice_bytes = dtype == FV_F32 ? FP32_SLICE_INPUTS * sizeof(float) : weights->row_bytes;
    *p = (fv_product){.lt = lt, .dtype = dtype, .slice_bytes = slice_bytes};
    describe_operation(p, bias, gelu);
    const fv_operand slice = slice_of(p, weights, 0);
    const cublasStatus_t result = choose_algorithm(p, &slice);
    if (result == CUBLAS_STATUS_SUCCESS)
        return p;
    fv_error_set(err, FOVEA_UNSUPPORTED, "cuBLASLt has no algorithm for %d rows of %zu bytes in %s: %s",
                 weights->rows, weights->row_bytes, weights->scales ? "fp8" : fv_dtype_name(dtype),
                 lt->api.cublasLtGetStatusString(result));
    free(p);
    return NULL;
}

static void multiply(fv_stream *s, const fv_product *product, fv_operand weights, fv_operand in,
                     const fv_matrix *out, bool accumulate)
{
    const fv_cublaslt *lt = product->lt;
    const float one = 1, keep = accumulate ? 1 : 0;
    const fv_operand result_shape = fv_operand_of(out);
    cublasLtMatrixLayoutOpaque_t a = layout_of(product, &weights), b = layout_of(product, &in),
                                 c = layout_of(product, &result_shape);
    const cublasStatus_t result = lt->api.cublasLtMatmul(
        lt->handle, (cublasLtMatmulDesc_t)&product->operation, &one, weights.data, &a, in.data, &b, &keep,
        out->data, &c, out->data, &c, &product->algorithm, NULL, 0, s->handle);
    if (result != CUBLAS_STATUS_SUCCESS)
        fv_cuda_fault(s->cuda, "cuBLASLt", lt->api.cublasLtGetStatusString(result));
}

void fv_product_run(fv_stream *s, const fv_product *product, const fv_operand *weights, const fv_operand *in,
                    const fv_matrix *out, bool accumulate)
{
    for (size_t at = 0; at < weights->row_bytes; at += product->slice_bytes)
        multiply(s, product, slice_of(product, weights, at), slice_of(product, in, at), out,
                 accumulate || at);
}

void fv_product_destroy(fv_product *product)
{
    free(product);
}
