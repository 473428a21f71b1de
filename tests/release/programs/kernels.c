/* Calls libfovea_kernels on the CPU. */
#include <fovea/kernels.h>

#include "support.h"

enum { HEADS = 2, DIM = 8, TOKENS = 12, COLS = HEADS * DIM, QKV_COLS = 3 * COLS, OUT_VALUES = TOKENS * COLS };

static float *values(size_t count)
{
    float *made = NEW(float, count);
    for (size_t i = 0; i < count; i++)
        made[i] = (float)(i * i % 101) / 50 - 1;
    return made;
}

static fovea_heads heads_at(float *data, int64_t token_stride)
{
    const fovea_heads heads = {data, token_stride, DIM};
    return heads;
}

static void window_attention(fovea_kernels *kernels, float *qkv, float *out)
{
    fovea_window_attention_args *args = NEW(fovea_window_attention_args, 1);
    float *k = qkv + COLS, *v = k + COLS;
    args->q = heads_at(qkv, QKV_COLS);
    args->k = heads_at(k, QKV_COLS);
    args->v = heads_at(v, QKV_COLS);
    args->out = heads_at(out, COLS);
    args->heads = HEADS;
    args->head_dim = DIM;
    args->windows = 3;
    args->size = 4;
    args->scale = 0.5f;
    args->bias = values(16);
    args->bias_heads = 1;
    args->constant_bias = true;
    DIRTY_PADDING_AFTER(args->constant_bias);
    must(fovea_window_attention(kernels, NULL, args, &err));
    show_floats("window_attention", out, OUT_VALUES);
}

static void attention(fovea_kernels *kernels, const float *qkv, float *out)
{
    static const int lengths[] = {4, 1, 7};
    fovea_attention_args *args = NEW(fovea_attention_args, 1);
    args->qkv = qkv;
    args->out = out;
    args->heads = HEADS;
    args->head_dim = DIM;
    args->scale = 0.25f;
    args->lengths = lengths;
    args->sequences = 3;
    DIRTY_PADDING_AFTER(args->sequences);
    must(fovea_attention(kernels, NULL, args, &err));
    show_floats("attention", out, OUT_VALUES);
}

int main(void)
{
    fovea_kernels *kernels;
    float *qkv = values((size_t)TOKENS * QKV_COLS), *out = NEW(float, OUT_VALUES);
    must(fovea_kernels_open(FOVEA_KERNELS_CPU, "fp32", &kernels, &err));
    window_attention(kernels, qkv, out);
    attention(kernels, qkv, out);

    fovea_patch_embedding *embedding;
    must(fovea_patch_embedding_create(kernels, values((size_t)COLS * QKV_COLS), values(COLS), COLS, QKV_COLS,
                                      &embedding, &err));
    must(fovea_embed_patches(embedding, NULL, qkv, out, TOKENS, &err));
    show_floats("patches", out, OUT_VALUES);
    fovea_patch_embedding_destroy(embedding);

    const float amax = 1;
    must(fovea_fake_quantize_nvfp4(kernels, NULL, "fp32", qkv, out, TOKENS, COLS, &amax, &err));
    must(fovea_kernels_wait(kernels, NULL, &err));
    show_floats("nvfp4", out, OUT_VALUES);
    fovea_kernels_close(kernels);
    return 0;
}
