#include "tools/check/bench_shapes.h"

#include <stdio.h>
#include <string.h>

static bool wanted(const char *only, const char *op)
{
    return !only || !strcmp(only, op);
}

typedef struct tower {
    const char *name;
    int width, hidden, head_dim; /* the last only if it rotates */
} tower;

static const tower DINOV2_S = {"DINOv2-S", 384, 1536, 0}, QWEN_2B = {"2B", 1024, 4096, 64},
                   QWEN_8B = {"8B", 1152, 4304, 72};

static void bench_tower(const bench *b, const tower *t, fv_weight_format format, const int *rows)
{
    const linear_case normed = {t->width, .norm = FV_NORM_LAYER, .join = 1, .fused_norm = true,
                                .format = format};
    const linear_case proj = {t->width, t->width, .accumulate = true, .fused_norm = true, .format = format};
    linear_case qkv = normed, up = normed, down = proj;
    qkv.outputs = 3 * t->width;
    qkv.head_dim = t->head_dim;
    up.outputs = down.inputs = t->hidden;
    up.activation = t->head_dim ? FV_GELU_TANH : FV_GELU_ERF;
    bench_layer(b, t->name, "qkv", qkv, rows);
    bench_layer(b, t->name, "proj", proj, rows);
    bench_layer(b, t->name, "fc1", up, rows);
    bench_layer(b, t->name, "fc2", down, rows);
}

/* The first two are PyTorch tensors, with a bias for each index of their third dimension. */
static void bench_window_shapes(const bench *b)
{
    const int images = b->blank->effort == EFFORT_GPU ? 128 : 4;
    for (int bias = 0; bias < 2; bias++)
        bench_windows(b, "6x12x40x60x32",
                      &(window_case){60, 1, 6 * 12 * 40, 32, bias * 40, .layout = PLANAR});
    for (int bias = 0; bias < 2; bias++)
        bench_windows(b, "12x6x80x60x32",
                      &(window_case){60, 1, 12 * 6 * 80, 32, bias * 80, .layout = PLANAR});
    bench_windows(b, "Swin-T stage 1", &(window_case){49, images * 64, 3, 32, 3, PACKED, SHIFTED, 7, 56});
    bench_windows(b, "Swin-T stage 3", &(window_case){49, images * 4, 12, 32, 12, PACKED, SHIFTED, 7, 14});
    bench_windows(b, "Swin-B/12 stage 3", &(window_case){144, images, 16, 32, 16, PACKED, SHIFTED, 12, 24});
    bench_windows(b, "Qwen2.5-VL", &(window_case){64, 100, 16, 80, .pattern = RAGGED});
}

static void bench_nvfp4_shapes(const bench *b)
{
    static const int shapes[][2] = {{512, 512},   {32, 4096},   {128, 8200},
                                    {4096, 4096}, {8192, 8192}, {12288, 12288}};
    for (size_t i = 0; i < (b->blank->effort == EFFORT_GPU ? FV_COUNT(shapes) : 4); i++)
        bench_nvfp4(b, shapes[i][0], shapes[i][1]);
}

static void bench_gpu_shapes(const bench *b, const char *only)
{
    static const int shapes[][2] = {{1, 784}, {32, 784}, {8, 4096}, {1, 10240}};
    static const int rows[] = {784, 4096, 32768, 0}, patches[] = {10240, 0},
                     short_spans[] = {50, 128, 197, 257};
    for (int head_dim = 64; wanted(only, "attention") && head_dim <= 72; head_dim += 8)
        for (size_t i = 0; i < FV_COUNT(shapes); i++)
            bench_attention(b, 16, head_dim, shapes[i][0], shapes[i][1], false);
    for (size_t i = 0; wanted(only, "attention") && i < 2 * FV_COUNT(short_spans); i++)
        bench_attention(b, 12, 64, 128, short_spans[i / 2], i % 2);
    if (wanted(only, "linear")) {
        bench_tower(b, &QWEN_2B, FV_WEIGHTS_FLOAT, rows);
        bench_tower(b, &QWEN_8B, FV_WEIGHTS_FLOAT, rows);
    }
    if (wanted(only, "quantized")) {
        bench_tower(b, &QWEN_2B, FV_WEIGHTS_FP8, rows);
        bench_tower(b, &QWEN_8B, FV_WEIGHTS_FP8, rows);
        bench_tower(b, &QWEN_2B, FV_WEIGHTS_NVFP4, rows);
    }
    if (wanted(only, "int8")) {
        bench_tower(b, &QWEN_2B, FV_WEIGHTS_INT8, rows);
        bench_tower(b, &QWEN_8B, FV_WEIGHTS_INT8, rows);
    }
    if (wanted(only, "patch")) {
        bench_layer(b, "2B", "patch", (linear_case){1536, 1024, .accumulate = false}, patches);
        bench_layer(b, "2B", "patch-add", (linear_case){1536, 1024, .accumulate = true, .fused_norm = true},
                    patches);
    }
}

static void bench_cpu_shapes(const bench *b, const char *only)
{
    static const int dino_rows[] = {257, 2056, 0}, qwen_rows[] = {784, 0};
    if (wanted(only, "attention")) {
        bench_attention(b, 6, 64, 1, 257, false);
        bench_attention(b, 6, 64, 8, 257, false);
        bench_attention(b, 16, 64, 1, 784, false);
        bench_attention(b, 16, 72, 1, 784, false);
        bench_attention(b, 4, 64, 1, 4096, false);
    }
    if (wanted(only, "linear")) {
        bench_tower(b, &DINOV2_S, FV_WEIGHTS_FLOAT, dino_rows);
        bench_tower(b, &QWEN_2B, FV_WEIGHTS_FLOAT, qwen_rows);
    }
    if (wanted(only, "quantized")) {
        bench_tower(b, &QWEN_2B, FV_WEIGHTS_FP8, qwen_rows);
        bench_tower(b, &QWEN_2B, FV_WEIGHTS_NVFP4, qwen_rows);
    }
    if (wanted(only, "int8")) {
        bench_tower(b, &DINOV2_S, FV_WEIGHTS_INT8, dino_rows);
        bench_tower(b, &QWEN_2B, FV_WEIGHTS_INT8, qwen_rows);
    }
    if (wanted(only, "patch"))
        bench_layer(b, "2B", "patch", (linear_case){1536, 1024, .accumulate = false}, qwen_rows);
}

void run_benchmarks(const bench *b, const char *only)
{
    static const resize_case pictures[] = {
        {"rgb", FV_RGB, 1, 640, 480, 298, 224},           {"rgb", FV_RGB, 1, 1920, 1080, 1344, 736},
        {"nv12", FV_NV12, 1, 1920, 1080, 1344, 736},      {"rgb", FV_RGB, 1, 4032, 3024, 1152, 864},
        {"rgb-turned", FV_RGB, 6, 4032, 3024, 864, 1152},
    };
    if (b->blank->effort == EFFORT_GPU)
        bench_gpu_shapes(b, only);
    else
        bench_cpu_shapes(b, only);
    if (wanted(only, "windows"))
        bench_window_shapes(b);
    if (wanted(only, "nvfp4"))
        bench_nvfp4_shapes(b);
    for (size_t i = 0; wanted(only, "resize") && i < FV_COUNT(pictures); i++)
        bench_resize(b, &pictures[i]);
}

static void race_block(const bench *b, fv_weight_format format, int rows)
{
    double us[MAX_TARGETS] = {0};
    const bench summing = {b->blank, b->pool, false, us};
    bench_tower(&summing, &QWEN_2B, format, (const int[]){rows, 0});
    bench_attention(&summing, QWEN_2B.width / QWEN_2B.head_dim, QWEN_2B.head_dim, 1, rows, false);
    printf("A block of the 2B tower in %s, %d patches", format ? fv_traits_of(format)->name : "bf16", rows);
    for (int i = 0; i < b->blank->target_count; i++)
        printf(" | %s %.0f us", b->blank->targets[i].name, us[i]);
    puts("\n");
}

void race_kernel_sets(const bench *b)
{
    static const fv_weight_format formats[] = {FV_WEIGHTS_FLOAT, FV_WEIGHTS_INT8, FV_WEIGHTS_FP8};
    for (size_t i = 0; i < FV_COUNT(formats); i++) {
        if (formats[i] && !(b->blank->targets->backend->weight_formats >> formats[i] & 1))
            continue;
        race_block(b, formats[i], 784);
        race_block(b, formats[i], 4096);
    }
}
