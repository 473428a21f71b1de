/* fovea's kernels for other programs, on the caller's own buffers and stream. Link with -lfovea_kernels.
 *
 * On a GPU, arrays are device memory, `stream` is a cudaStream_t, and a call only queues work; it leaves that
 * GPU as the thread's current device. On the CPU, `stream` is ignored and the work is done on return.
 * A fovea_kernels serves one thread at a time.
 *
 * Zero-initialise every struct: later releases add fields. A function that takes one is an inline wrapper,
 * which tells the library how large the struct was when you compiled. From another language, call NAME_sized
 * with the size of your declaration. */
#ifndef FOVEA_KERNELS_H
#define FOVEA_KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <fovea/error.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct fovea_kernels fovea_kernels;

enum { FOVEA_KERNELS_CPU = -1 };

/* `device` is a CUDA ordinal or FOVEA_KERNELS_CPU. `type`, "fp32", "fp16" or "bf16", is that of every array
 * not declared otherwise; the CPU has only "fp32". */
FOVEA_API fovea_status fovea_kernels_open(int device, const char *type, fovea_kernels **kernels,
                                          fovea_error *err);
/* Destroy its patch embeddings first. Accepts null. */
FOVEA_API void fovea_kernels_close(fovea_kernels *kernels);
/* Waits for the stream. Calls check their arguments at once, but the device's own failures show only here. */
FOVEA_API fovea_status fovea_kernels_wait(fovea_kernels *kernels, void *stream, fovea_error *err);

/* ---- Attention ----
 * head_dim is a multiple of 8, and at most 128. A scale of 0 means 1 / sqrt(head_dim). */

/* Element d of head h of token t is data[t * token_stride + h * head_stride + d], and every head starts at a
 * multiple of 16 bytes. So [tokens][heads][dim] and [heads][tokens][dim] both fit. PyTorch's
 * [windows][heads][size][dim] is one window of windows * heads heads, with `bias_heads` set to `heads`.
 * Other structs contain this one, so it never gains a field. */
typedef struct fovea_heads {
    void *data;
    int64_t token_stride, head_stride;
} fovea_heads;

/* softmax(scale Q K' + bias) V within each of `windows` consecutive runs of `size` tokens, 1 to 256. */
typedef struct fovea_window_attention_args {
    fovea_heads q, k, v, out;
    int heads, head_dim, windows, size;
    float scale;
    const float *bias; /* optional and finite: [bias_heads][size][size], the same for every window */
    int bias_heads;    /* head h takes number h % bias_heads; 0 means `heads` */
    /* Promises that no kernel still running writes the bias, as with a trained one. It is then read while the
     * kernel before this one finishes, and costs next to nothing. */
    bool constant_bias;
    char reserved[3]; /* ignored */
} fovea_window_attention_args;

FOVEA_API fovea_status fovea_window_attention_sized(fovea_kernels *kernels, void *stream,
                                                    const fovea_window_attention_args *args, size_t args_size,
                                                    fovea_error *err);
static inline fovea_status fovea_window_attention(fovea_kernels *kernels, void *stream,
                                                  const fovea_window_attention_args *args, fovea_error *err)
{
    return fovea_window_attention_sized(kernels, stream, args, sizeof *args, err);
}

/* softmax(scale Q K') V within each of several sequences of any lengths, laid end to end. */
typedef struct fovea_attention_args {
    const void *qkv; /* [tokens][3][heads][head_dim], aligned to 16 bytes */
    void *out;       /* [tokens][heads][head_dim], likewise */
    int heads, head_dim;
    float scale;
    const int *lengths; /* host memory */
    int sequences;
    char reserved[4]; /* ignored */
} fovea_attention_args;

/* Calls share a work list on the device, so they must not run at once on two streams. A call allocates if it
 * is larger than any before or has another number of heads, so do not capture such a call in a graph. */
FOVEA_API fovea_status fovea_attention_sized(fovea_kernels *kernels, void *stream,
                                             const fovea_attention_args *args, size_t args_size,
                                             fovea_error *err);
static inline fovea_status fovea_attention(fovea_kernels *kernels, void *stream,
                                           const fovea_attention_args *args, fovea_error *err)
{
    return fovea_attention_sized(kernels, stream, args, sizeof *args, err);
}

/* ---- The patch embedding as one GEMM: what a convolution whose stride is its size computes ---- */

typedef struct fovea_patch_embedding fovea_patch_embedding;

/* `weights` is [features][values], as a convolution has them with its last dimensions flattened; `features`
 * is a multiple of 8. `bias` may be null. Both may be host or device memory. They are copied at once, so
 * the kernels that write them must have finished. */
FOVEA_API fovea_status fovea_patch_embedding_create(fovea_kernels *kernels, const void *weights,
                                                    const float *bias, int features, int values,
                                                    fovea_patch_embedding **embedding, fovea_error *err);
FOVEA_API void fovea_patch_embedding_destroy(fovea_patch_embedding *embedding);

/* `patches` is [count][values rounded up to a multiple of 8], with finite padding; `out` is
 * [count][features]. Both are aligned to 16 bytes. A call with more patches than any before may allocate. */
FOVEA_API fovea_status fovea_embed_patches(fovea_patch_embedding *embedding, void *stream,
                                           const void *patches, void *out, int count, fovea_error *err);

/* ---- NVFP4 ---- */

/* Rounds a dense [rows][cols] array to NVFP4 and back, with the values of Model-Optimizer's
 * fp4_fake_quant_block: blocks of 16 along each row, E4M3 block scales, and a global scale of *amax / 2688.
 * `type` is named as for fovea_kernels_open, but may be any of the three on any device. `out` may be `in`. */
FOVEA_API fovea_status fovea_fake_quantize_nvfp4(fovea_kernels *kernels, void *stream, const char *type,
                                                 const void *in, void *out, int64_t rows, int64_t cols,
                                                 const float *amax, fovea_error *err);

#ifdef __cplusplus
}
#endif
#endif
