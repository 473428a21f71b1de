/* Batching, graphs and loading, on a CPU back end that is wrapped to record graphs as a GPU's does. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/models/model.h"

#define MODELS FOVEA_TESTS_DIR "/golden/models/"

/* ---- The recording back end ---- */

/* One of the first five is set. */
typedef struct call {
    const fv_linear *layer;
    const fv_segments *segments;
    fv_norm norm;
    fv_window_args windows;
    fv_gather_args gather;
    fv_linear_args matrices;
    fv_attention_args attention;
} call;

typedef struct recording {
    call calls[48];
    size_t count;
} recording;

static recording *open_recording;
static int graphs_alive, replayed_rows;
static atomic_int packs_allowed;

static void run(fv_stream *s, const call *c)
{
    if (c->layer)
        fv_cpu_backend.linear(s, c->layer, &c->matrices);
    else if (c->segments)
        fv_cpu_backend.attention(s, c->segments, &c->attention);
    else if (c->windows.size)
        fv_cpu_backend.window_attention(s, &c->windows);
    else if (c->gather.rows)
        fv_cpu_backend.gather(s, &c->gather);
    else
        fv_cpu_backend.norm(s, &c->norm, &c->matrices.in, &c->matrices.out);
}

static void run_or_record(fv_stream *s, call c)
{
    if (!open_recording) {
        run(s, &c);
        return;
    }
    assert_true(open_recording->count < FV_COUNT(open_recording->calls));
    open_recording->calls[open_recording->count++] = c;
}

static void linear(fv_stream *s, const fv_linear *layer, const fv_linear_args *args)
{
    run_or_record(s, (call){.layer = layer, .matrices = *args});
}

static void attention(fv_stream *s, const fv_segments *segments, const fv_attention_args *args)
{
    run_or_record(s, (call){.segments = segments, .attention = *args});
}

static void norm(fv_stream *s, const fv_norm *n, const fv_matrix *in, const fv_matrix *out)
{
    run_or_record(s, (call){.norm = *n, .matrices = {.in = *in, .out = *out}});
}

static void windows(fv_stream *s, const fv_window_args *args)
{
    run_or_record(s, (call){.windows = *args});
}

static void gather(fv_stream *s, const fv_gather_args *args)
{
    run_or_record(s, (call){.gather = *args});
}

static void graph_begin(fv_stream *s)
{
    (void)s;
    open_recording = calloc(1, sizeof *open_recording);
}

static fv_graph *graph_end(fv_stream *s, fovea_error *err)
{
    (void)s, (void)err;
    fv_graph *graph = (fv_graph *)open_recording;
    open_recording = NULL;
    graphs_alive++;
    return graph;
}

static void graph_replay(fv_stream *s, fv_graph *graph)
{
    const recording *r = (const recording *)graph;
    replayed_rows = r->calls[0].matrices.in.rows;
    for (size_t i = 0; i < r->count; i++)
        run(s, &r->calls[i]);
}

static void graph_destroy(fv_graph *graph)
{
    graphs_alive -= graph != NULL;
    free(graph);
}

static fv_linear *linear_pack(fv_backend *b, const fv_linear_spec *spec, fovea_error *err)
{
    if (atomic_fetch_sub(&packs_allowed, 1) > 0)
        return fv_cpu_backend.linear_pack(b, spec, err);
    fv_error_set(err, FOVEA_TOO_LARGE, "the device is full");
    return NULL;
}

/* A tower must not count on its arena's contents: a graph's spare rows may hold anything. */
static void *alloc(fv_backend *b, fv_memory_kind kind, size_t bytes, fovea_error *err)
{
    void *memory = fv_cpu_backend.alloc(b, kind, bytes, err);
    return memory ? memset(memory, 0xff, bytes) : NULL;
}

/* ---- A tower on it ---- */

typedef struct rig {
    fv_backend_ops ops;
    fv_backend *backend;
    fv_stream *stream;
    fv_model *model;
    fv_tower *tower;
} rig;

static fovea_status open_rig(rig *r, const char *folder, fv_tower_limits limits, int packs, fovea_error *err)
{
    *r = (rig){.ops = fv_cpu_backend};
    r->ops.alloc = alloc;
    r->ops.linear_pack = linear_pack;
    r->ops.linear = linear;
    r->ops.attention = attention;
    r->ops.norm = norm;
    r->ops.window_attention = windows;
    r->ops.gather = gather;
    r->ops.graph_begin = graph_begin;
    r->ops.graph_end = graph_end;
    r->ops.graph_replay = graph_replay;
    r->ops.graph_destroy = graph_destroy;
    r->backend = r->ops.open(&(fv_backend_options){.threads = 1}, err);
    assert_non_null(r->backend);
    r->backend->ops = &r->ops;
    r->stream = r->ops.stream_create(r->backend, err);
    atomic_store(&packs_allowed, packs);
    FV_TRY(fv_model_open(folder, &r->model, err));
    return fv_tower_load(r->model, r->backend, &limits, &r->tower, err);
}

static void close_rig(rig *r)
{
    fv_tower_destroy(r->tower);
    fv_model_close(r->model);
    r->ops.stream_destroy(r->stream);
    r->ops.close(r->backend);
    assert_int_equal(graphs_alive, 0);
}

enum { MAX_SEGMENTS = 4, MAX_FLOATS = 4096 };

typedef struct batch {
    int widths[MAX_SEGMENTS]; /* of pictures 32 high; each width has its own pixels */
    int graph_rows;           /* of the graph that it should replay, if any */
} batch;

/* Gives the tokens of the batch's last picture. */
static void encode(const rig *r, const batch *b, float tokens[MAX_FLOATS])
{
    static uint8_t pixels[1 << 16];
    _Alignas(FV_STAGING_ALIGNMENT) uint8_t tables[8192];
    for (uint32_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)(i * i * 2654435761u >> 24);
    fv_staging staging = {.host = tables, .device = tables, .capacity = sizeof tables};
    fv_segment segments[MAX_SEGMENTS];
    int count = 0;
    size_t planned = 0;
    for (; count < MAX_SEGMENTS && b->widths[count]; count++) {
        fv_segment *s = &segments[count];
        *s = (fv_segment){.frames = {pixels + b->widths[count], pixels + b->widths[count]}};
        const fv_sizing sizing = {
            .width = b->widths[count], .height = 32, .min_pixels = 1, .max_pixels = 1 << 20};
        assert_int_equal(fv_model_geometry(r->model, &sizing, &s->geometry, NULL), FOVEA_OK);
        planned += fv_tower_staging_size(r->model, &s->geometry);
    }
    fv_tower_stage(r->tower, segments, count, &staging);
    assert_int_equal(staging.used, planned);
    fv_tower_encode(r->tower, r->stream, segments, count, (fv_tower_extras){0});

    int32_t not_finite = 0;
    fv_output_job job = fv_tower_result(r->tower, &segments[count - 1], false);
    assert_in_range(job.in.rows * job.in.cols, 1, MAX_FLOATS);
    job.out = memset(tokens, 0, MAX_FLOATS * sizeof *tokens);
    job.not_finite = &not_finite;
    r->ops.write_output(r->stream, &job, 1);
    assert_int_equal(r->ops.stream_wait(r->stream, NULL), FOVEA_OK);
    assert_false(not_finite);
}

/* Every batch ends with the same picture, whose bytes must be those that it has alone and without a graph. */
static void check_batches(const char *folder, fv_tower_limits limits, int graphs, int width,
                          const batch *batches, size_t count)
{
    _Alignas(16) float alone[MAX_FLOATS], among_others[MAX_FLOATS];
    rig r;
    assert_int_equal(open_rig(&r, folder, limits, 1000, NULL), FOVEA_OK);
    encode(&r, &(batch){.widths = {width}}, alone);
    assert_int_equal(fv_tower_record(r.tower, r.stream, NULL), FOVEA_OK);
    assert_int_equal(graphs_alive, graphs);
    for (size_t i = 0; i < count; i++) {
        replayed_rows = 0;
        encode(&r, &batches[i], among_others);
        assert_int_equal(replayed_rows, batches[i].graph_rows);
        assert_memory_equal(among_others, alone, sizeof alone);
    }
    close_rig(&r);
}

static void small_batches_replay_a_graph_of_whole_32_rows(void **state)
{
    (void)state;
    const batch batches[] = {
        {{96}, 32}, {{160, 96}, 32}, {{192, 96}, 64}, {{32, 384, 96}, 64}, {{448, 96}, 0}, {{96}, 32},
    };
    check_batches(MODELS "qwen3_vl", (fv_tower_limits){100, 4, 64, 3}, 2, 96, batches, FV_COUNT(batches));
}

static void the_last_graph_may_exceed_the_batch_limit(void **state)
{
    (void)state;
    const batch batches[] = {{{192, 96}, 64}};
    check_batches(MODELS "qwen3_vl", (fv_tower_limits){36, 4, 1000, 1}, 2, 96, batches, FV_COUNT(batches));
}

static void fixed_size_graphs_hold_whole_pictures(void **state)
{
    (void)state;
    const batch batches[] = {{{50}, 17}, {{60, 50}, 34}, {{70, 60, 50}, 0}};
    check_batches(MODELS "dinov2_registers", (fv_tower_limits){51, 3, 50, 2}, 2, 50, batches,
                  FV_COUNT(batches));
}

static void a_graph_follows_each_batchs_windows(void **state)
{
    (void)state;
    const batch batches[] = {
        {{140, 70}, 128}, {{14, 14, 14, 70}, 64}, {{70}, 64}, {{280, 70}, 0}, {{28, 70}, 64}};
    check_batches(MODELS "qwen2_5_vl", (fv_tower_limits){200, 4, 128, 1}, 4, 70, batches, FV_COUNT(batches));
}

static void a_picture_larger_than_any_graph_still_gets_one(void **state)
{
    (void)state;
    const batch batches[] = {{{60, 70, 50}, 0}, {{50}, 486}};
    check_batches(MODELS "swin", (fv_tower_limits){1500, 3, 100, 2}, 1, 50, batches, FV_COUNT(batches));
}

static void a_full_device_fails_the_load_and_leaks_nothing(void **state)
{
    (void)state;
    rig r;
    fovea_error err;
    assert_int_equal(open_rig(&r, MODELS "qwen3_vl", (fv_tower_limits){64, 4, 64, 3}, 5, &err),
                     FOVEA_TOO_LARGE);
    assert_string_equal(err.message, "the device is full");
    close_rig(&r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_batches_replay_a_graph_of_whole_32_rows),
        cmocka_unit_test(the_last_graph_may_exceed_the_batch_limit),
        cmocka_unit_test(fixed_size_graphs_hold_whole_pictures),
        cmocka_unit_test(a_graph_follows_each_batchs_windows),
        cmocka_unit_test(a_picture_larger_than_any_graph_still_gets_one),
        cmocka_unit_test(a_full_device_fails_the_load_and_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
