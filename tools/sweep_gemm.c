/* Times every tiling of our GEMMs on the towers' layers, to fit and to check the cost models in
 * kernels/cuda/linear/tiling_*.c:
 *
 *     fovea-sweep-gemm sm80|sm90 bf16|int8 ROWS...
 *
 * It prints CSV, in which `chosen` marks the model's pick. It is a build target of its own. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/module.h"
#include "kernels/cuda/linear/gemm_sm80.h"
#include "kernels/cuda/linear/gemm_sm90.h"

extern const fv_module_entry fovea_module;

enum { MAX_ROWS = 32896, MAX_WIDTH = 4352, WEIGHT_SETS = 12, HEAD_DIM = 64 };

typedef struct sweep_layer {
    int features, depth;
    enum { QKV, RESIDUAL, GELU } kind;
} sweep_layer;

typedef struct sweep_rig {
    const fv_backend_ops *ops;
    fv_backend *backend;
    fv_stream *stream;
    fv_event *start, *stop;
    uint16_t *in, *out, *gained, *weights;
    float *floats, *moments;
    bool sm90, int8;
} sweep_rig;

static void *must(void *made, const fovea_error *err)
{
    if (!made) {
        fprintf(stderr, "%s\n", err->message);
        exit(1);
    }
    return made;
}

/* Random values, because zeros draw less power and run faster. */
static void *random_buffer(const sweep_rig *r, fv_dtype dtype, size_t count, float size)
{
    enum { PERIOD = 1000003 };
    static float values[PERIOD], typed[PERIOD];
    uint32_t state = 1;
    for (int i = 0; i < PERIOD; i++) {
        state = state * 1664525 + 1013904223;
        values[i] = size * (float)(int32_t)state * 0x1p-31f;
    }
    fv_from_floats(typed, dtype, values, PERIOD);

    fovea_error err;
    const size_t bytes = fv_dtype_size(dtype);
    char *buffer = must(r->ops->alloc(r->backend, FV_MEMORY_DEVICE, count * bytes, &err), &err);
    for (size_t at = 0; at < count; at += PERIOD)
        r->ops->copy(r->stream, buffer + at * bytes, typed, FV_MIN(PERIOD, count - at) * bytes);
    r->ops->stream_wait(r->stream, NULL);
    return buffer;
}

static fv_matrix matrix(uint16_t *data, int rows, int cols)
{
    return (fv_matrix){
        .data = data, .dtype = FV_BF16, .rows = rows, .cols = cols, .stride = FV_ROUND_UP((size_t)cols, 64)};
}

static fv_operand operand(const sweep_rig *r, uint16_t *data, int rows, int cols)
{
    const fv_matrix m = matrix(data, rows, cols);
    const size_t padded = (size_t)fv_stored_inputs(FV_WEIGHTS_INT8, cols);
    return r->int8 ? (fv_operand){data, rows, padded, padded, r->floats, FV_WEIGHTS_INT8} : fv_operand_of(&m);
}

/* Takes the tiling of the kernel that the rig has. */
static double time_us(const sweep_rig *r, sweep_layer l, int rows, fv_sm90_tiling sm90, fv_sm80_tiling sm80)
{
    fv_gemm_args args = {
        .call = {.in = matrix(r->in, rows, l.depth), .out = matrix(r->out, rows, l.features)},
        .inputs = operand(r, r->in, rows, l.depth),
        .constant_weights = true,
        .bias = r->floats};
    if (l.kind == RESIDUAL) {
        args.call.accumulate = true;
        if (!r->int8)
            args.norm_out = (fv_partial_norm){r->floats, r->gained, r->moments, l.features / FV_MOMENT_COLS};
    } else {
        args.norm = r->int8 ? FV_NORM_NONE : FV_NORM_RMS;
        args.epsilon = 1;
        args.norm_in = (fv_partial_norm){.moments = r->floats, .chunks = l.depth / FV_MOMENT_COLS};
        args.activation = l.kind == GELU ? FV_GELU_TANH : FV_IDENTITY;
        args.call.rope = (fv_rope){l.kind == QKV ? r->floats : NULL, l.features / 3 * 2, HEAD_DIM};
    }

    fovea_error err;
    const int calls = rows > 8192 ? WEIGHT_SETS / 2 : WEIGHT_SETS;
    r->ops->graph_begin(r->stream);
    for (int i = 0; i < calls; i++) {
        args.weights = operand(r, r->weights + (size_t)i * MAX_WIDTH * MAX_WIDTH, l.features, l.depth);
        r->sm90 ? fv_cuda_gemm_sm90(r->stream, &args, sm90) : fv_cuda_gemm_sm80(r->stream, &args, sm80);
    }
    fv_graph *graph = must(r->ops->graph_end(r->stream, &err), &err);
    r->ops->graph_replay(r->stream, graph);
    r->ops->event_record(r->stream, r->start);
    r->ops->graph_replay(r->stream, graph);
    r->ops->graph_replay(r->stream, graph);
    r->ops->event_record(r->stream, r->stop);
    must(r->ops->stream_wait(r->stream, &err) == FOVEA_OK ? graph : NULL, &err);
    r->ops->graph_destroy(graph);
    return r->ops->event_elapsed_ms(r->start, r->stop) * 1e3 / (2 * calls);
}

static void sweep_sm90(const sweep_rig *r, sweep_layer l, int rows)
{
    const fv_sm90_tiling chosen = fv_choose_sm90_tiling(
        &((fv_cuda *)r->backend)->shape, rows, l.features,
        FV_DIV_UP((int)operand(r, NULL, rows, l.depth).row_bytes, FV_SM90_STEP_BYTES), r->int8);
    fv_sm90_tiling t;
    for (t.features = FV_SM90_FEATURES; t.features >= FV_SM90_NARROW_FEATURES; t.features /= 2) {
        const int most = t.features == FV_SM90_FEATURES ? fv_sm90_most_rows(r->int8) : FV_SM90_SHORT_ROWS;
        const int least = rows > 2048 ? 96 : FV_SM90_ROW_STEP;
        for (t.cluster = 1; t.cluster <= FV_MAX_CLUSTER; t.cluster++)
            for (t.rows = most; t.rows >= least; t.rows = fv_sm90_fewer_rows(t.rows))
                printf("%d,%d,%d,%d,%d,%d,%d,%.2f\n", rows, l.features, l.depth, t.rows, t.features,
                       t.cluster, !memcmp(&t, &chosen, sizeof t),
                       time_us(r, l, rows, t, (fv_sm80_tiling){0}));
    }
}

static void sweep_sm80(const sweep_rig *r, sweep_layer l, int rows)
{
    const fv_gpu_shape *gpu = &((fv_cuda *)r->backend)->shape;
    const fv_sm80_tiling chosen =
        fv_choose_sm80_tiling(gpu, rows, l.features, (int)operand(r, NULL, rows, l.depth).row_bytes);
    for (fv_sm80_tiling t = {0, chosen.band}; t.tile < (int)FV_COUNT(fv_sm80_tiles); t.tile++)
        if (fv_blocks_that_fit(gpu, fv_sm80_ring_bytes(&fv_sm80_tiles[t.tile])))
            printf("%d,%d,%d,%d,%d,%d,%.2f\n", rows, l.features, l.depth, t.tile, t.band,
                   t.tile == chosen.tile, time_us(r, l, rows, (fv_sm90_tiling){0}, t));
}

int main(int argc, char **argv)
{
    static const sweep_layer layers[] = {
        {3072, 1024, QKV}, {1024, 1024, RESIDUAL}, {4096, 1024, GELU}, {1024, 4096, RESIDUAL},
        {3456, 1152, QKV}, {1152, 1152, RESIDUAL}, {4304, 1152, GELU}, {1152, 4304, RESIDUAL},
        {1536, 384, GELU}, {384, 1536, RESIDUAL},
    };
    fovea_error err;
    if (argc < 4) {
        fputs("Usage: fovea-sweep-gemm sm80|sm90 bf16|int8 ROWS...\n", stderr);
        return 1;
    }
    sweep_rig r = {
        .ops = fovea_module.table, .sm90 = !strcmp(argv[1], "sm90"), .int8 = !strcmp(argv[2], "int8")};
    r.backend =
        must(r.ops->open(&(fv_backend_options){.precision = FV_BF16, .kernels = argv[1]}, &err), &err);
    r.stream = must(r.ops->stream_create(r.backend, &err), &err);
    r.start = must(r.ops->event_create(r.backend, &err), &err);
    r.stop = must(r.ops->event_create(r.backend, &err), &err);
    r.in = random_buffer(&r, FV_BF16, (size_t)MAX_ROWS * MAX_WIDTH, 1);
    r.out = random_buffer(&r, FV_BF16, (size_t)MAX_ROWS * MAX_WIDTH, 1);
    r.gained = random_buffer(&r, FV_BF16, (size_t)MAX_ROWS * MAX_WIDTH, 1);
    r.weights = random_buffer(&r, FV_BF16, (size_t)WEIGHT_SETS * MAX_WIDTH * MAX_WIDTH, 0.05f);
    r.floats = random_buffer(&r, FV_F32, (size_t)MAX_ROWS * HEAD_DIM, 1);
    r.moments = random_buffer(&r, FV_F32, (size_t)MAX_ROWS * HEAD_DIM, 1);

    printf("# %s\n", r.backend->name);
    printf("rows,features,depth,%s,chosen,us\n", r.sm90 ? "tile_rows,tile_features,cluster" : "tile,band");
    for (int i = 3; i < argc; i++)
        for (size_t l = 0; l < FV_COUNT(layers); l++)
            (r.sm90 ? sweep_sm90 : sweep_sm80)(&r, layers[l],
                                               (int)FV_CLAMP(strtol(argv[i], NULL, 10), 1, MAX_ROWS));
    return 0;
}
