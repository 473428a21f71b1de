/* What the .cu files offer to host code. Each queues kernels on a stream; a failure goes to fv_cuda_fault. */
#ifndef FV_KERNELS_CUDA_LAUNCHERS_H
#define FV_KERNELS_CUDA_LAUNCHERS_H

#include "kernels/cuda/runtime/context.h"

FV_BEGIN_C

/* ---- Operations of the back-end interface ---- */

void fv_cuda_resize(fv_stream *s, const fv_resize_job *jobs, int count);
void fv_cuda_patchify(fv_stream *s, const fv_patchify_args *args, const fv_patchify_job *jobs, int count);
void fv_cuda_positions(fv_stream *s, const fv_position_args *args, const fv_position_job *jobs, int count);
void fv_cuda_norm(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_matrix *out);
void fv_cuda_window_attention(fv_stream *s, const fv_window_args *args);
void fv_cuda_attention_pool(fv_stream *s, const fv_attention_pool_args *args, const fv_span *spans,
                            int count);
void fv_cuda_gather(fv_stream *s, const fv_gather_args *args);
void fv_cuda_fake_nvfp4(fv_stream *s, const fv_fake_nvfp4_args *args);
void fv_cuda_write_output(fv_stream *s, const fv_output_job *jobs, int count);

/* ---- The parts of a linear layer ---- */

/* One side of a product: rows of the back end's type, or of E4M3 with a scale each. */
typedef struct fv_operand {
    void *data;
    int rows;
    size_t row_bytes, pitch;
    float *scales; /* null unless E4M3 */
} fv_operand;

FV_INLINE fv_operand fv_operand_of(const fv_matrix *m)
{
    const size_t size = fv_dtype_size(m->dtype);
    const fv_operand operand = {m->data, m->rows, (size_t)m->cols * size, m->stride * size, NULL};
    return operand;
}

/* norm.cu: what comes before a product. The norm's kind may be FV_NORM_NONE. */
enum { FV_CUDA_MAX_NORMED = 32768 }; /* columns */

void fv_cuda_norm_to_fp8(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_operand *out);
void fv_cuda_norm_to_nvfp4(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_matrix *out);

/* finish.cu: what cuBLASLt leaves to do after its product, which may lie in `call.out` itself. */
typedef struct fv_finish_args {
    fv_linear_args call;
    fv_matrix product;
    const float *bias;                        /* null if cuBLASLt has added it, and the residual */
    const float *row_scales, *feature_scales; /* FP8's, which need `bias` */
    fv_activation activation;
} fv_finish_args;

void fv_cuda_finish(fv_stream *s, const fv_finish_args *args);

/* pack.cu */

/* NVFP4 weights at rest: a weight is its code, times its block's scale, times its row's. */
typedef struct fv_nvfp4_weights {
    uint8_t *codes, *block_scales;
    int blocks; /* in a row */
    float *row_scales;
} fv_nvfp4_weights;

typedef struct fv_pack_args {
    fv_linear_spec spec;    /* pointing to device memory; a norm there is one that the GEMM will finish */
    float gain_factor;      /* a power of two that the norm's gain has passed on to the weights */
    fv_operand weights;     /* padded, and zero so far */
    fv_nvfp4_weights nvfp4; /* takes their place in that format */
    float *gained_sums;     /* of each row's weights, times the gain */
    void *bias;
    fv_dtype bias_dtype;
} fv_pack_args;

void fv_cuda_pack(fv_stream *s, const fv_pack_args *args);
void fv_cuda_expand(fv_stream *s, const fv_nvfp4_weights *from, const fv_operand *to);
/* Copies a few kilobytes inside kernel arguments, so that `from` is free at once and need not be pinned. */
void fv_cuda_write(fv_stream *s, void *to, const void *from, size_t bytes);

/* gemm_sm90.cu */

enum { FV_MOMENT_SPAN = 64 };

/* A norm that one GEMM begins and the next one finishes. The first writes its rows times the gain, and takes
 * their moments; the second centres and scales its products. Folding the gain into the weights instead would
 * round them anew, and that error, unlike the activations', does not average out over a picture's tokens. */
typedef struct fv_half_normed {
    const float *gain;
    void *data;     /* dense, typed like the rows; null for none */
    float *moments; /* [rows][parts][sum, sum of squares] */
    int parts;      /* of FV_MOMENT_SPAN columns */
} fv_half_normed;

typedef struct fv_gemm_args {
    fv_linear_args call;
    fv_operand weights, inputs; /* E4M3 needs an output in bf16 */
    const float *bias;
    fv_activation activation;
    fv_norm_kind norm; /* with one, `inputs` is `normed.data` */
    float epsilon;
    const float *gained_sums;
    fv_half_normed normed, for_reader;
} fv_gemm_args;

/* Readies the kernel, and fills in how many clusters fit the device. */
cudaError_t fv_cuda_gemm_sm90_prepare(fv_dtype dtype, fv_gpu_shape *gpu);
void fv_cuda_gemm_sm90(fv_stream *s, const fv_gemm_args *args, fv_gemm_tiling tiling);

/* ---- Attention over spans ---- */

/* The work list is in device memory, so that a recorded graph follows it. */
typedef struct fv_query_list {
    const int *count;
    const fv_query_tile *tiles;
    int heads;
} fv_query_list;

void fv_cuda_attention_f32(fv_stream *s, const fv_query_list *list, const fv_attention_args *args);
void fv_cuda_attention_sm80(fv_stream *s, const fv_query_list *list, const fv_attention_args *args);
void fv_cuda_attention_sm90(fv_stream *s, const fv_query_list *list, const fv_attention_args *args);

FV_END_C
#endif
