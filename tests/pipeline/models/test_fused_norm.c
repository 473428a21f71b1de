/* The fused-norm promise of fv_linear_args. A tower that breaks it is right on a CPU and wrong on Hopper, so
 * the mock GPU checks it. These tests show that the mock catches each breach, and that no tower commits one.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glob.h>

#include "pipeline/models/model.h"
#include "tests/support/mock_gpu.h"

static const fv_backend_ops *const ops = &mock_gpu;
static fv_backend *gpu;
static fv_stream *stream;

static int open_gpu(void **state)
{
    (void)state;
    mock.survives_broken_promises = true;
    mock.broken_promise = NULL;
    mock.kept_promises = 0;
    gpu = ops->open(&(fv_backend_options){0}, NULL);
    stream = ops->stream_create(gpu, NULL);
    return 0;
}

static int close_gpu(void **state)
{
    (void)state;
    ops->stream_destroy(stream);
    ops->close(gpu);
    return 0;
}

/* Waits for the stream, and returns the first rule that was broken since the last call, or "". */
static const char *take_broken_rule(void)
{
    assert_int_equal(ops->stream_wait(stream, NULL), FOVEA_OK);
    const char *rule = atomic_exchange(&mock.broken_promise, NULL);
    return rule ? rule : "";
}

/* ---- The mock's check, on two calls ---- */

enum { ROWS = 4, COLS = 16, FLOATS = 2 * ROWS * COLS };

/* A call that makes a promise, an optional write, and the call that should keep it. */
typedef struct call_pair {
    const fv_linear *first, *second;
    fv_linear_args first_args, second_args;
    float *overwritten;
} call_pair;

static fv_linear *plain, *normed, *narrow, *activated;
static float *memory; /* three matrices, each with room to spare, and then zeros */

static fv_linear *pack(int inputs, fv_norm_kind norm, fv_activation activation)
{
    float ones[COLS * COLS];
    for (size_t i = 0; i < FV_COUNT(ones); i++)
        ones[i] = 1;
    const fv_linear_spec spec = {.inputs = inputs,
                                 .outputs = COLS,
                                 .slices = {{ones, FV_F32, COLS, NULL, 0}},
                                 .bias = ones,
                                 .norm = {norm, 1e-6f, ones, NULL},
                                 .activation = activation};
    fv_linear *layer = ops->linear_pack(gpu, &spec, NULL);
    assert_int_equal(ops->linear_reserve(gpu, layer, ROWS, NULL), FOVEA_OK);
    return layer;
}

static int open_layers(void **state)
{
    open_gpu(state);
    plain = pack(COLS, FV_NORM_NONE, FV_IDENTITY);
    normed = pack(COLS, FV_NORM_RMS, FV_IDENTITY);
    narrow = pack(COLS / 2, FV_NORM_RMS, FV_IDENTITY);
    activated = pack(COLS, FV_NORM_NONE, FV_GELU_TANH);
    memory = ops->alloc(gpu, FV_MEMORY_DEVICE, sizeof(float) * 4 * FLOATS, NULL);
    return 0;
}

static int close_layers(void **state)
{
    ops->free(gpu, FV_MEMORY_DEVICE, memory);
    ops->linear_destroy(gpu, activated);
    ops->linear_destroy(gpu, narrow);
    ops->linear_destroy(gpu, normed);
    ops->linear_destroy(gpu, plain);
    return close_gpu(state);
}

static float *array(size_t index)
{
    return memory + index * FLOATS;
}

static fv_matrix matrix(size_t index)
{
    return (fv_matrix){array(index), FV_F32, ROWS, COLS, COLS};
}

static call_pair honest_pair(void)
{
    return (call_pair){.first = plain,
                       .first_args = {.in = matrix(0), .out = matrix(1), .next_layer = normed},
                       .second = normed,
                       .second_args = {.in = matrix(1), .out = matrix(2), .norm_prepared = true}};
}

static void queue_pair(const call_pair *pair)
{
    ops->linear(stream, pair->first, &pair->first_args);
    if (pair->overwritten)
        ops->copy(stream, pair->overwritten, array(3), sizeof(float));
    ops->linear(stream, pair->second, &pair->second_args);
}

/* The pair must break `rule`, or none if that is "", both when it is called and when a graph replays it. */
static void expect_rule(const call_pair *pair, const char *rule)
{
    queue_pair(pair);
    assert_string_equal(take_broken_rule(), rule);

    ops->graph_begin(stream);
    queue_pair(pair);
    fv_graph *graph = ops->graph_end(stream, NULL);
    assert_string_equal(take_broken_rule(), "");
    ops->graph_replay(stream, graph);
    assert_string_equal(take_broken_rule(), rule);
    ops->graph_destroy(graph);
}

static void a_kept_promise_is_counted(void **state)
{
    (void)state;
    call_pair pair = honest_pair();
    expect_rule(&pair, "");
    pair.overwritten = array(1) + (ptrdiff_t)ROWS * COLS; /* just past the matrix */
    expect_rule(&pair, "");
    assert_int_equal(mock.kept_promises, 4);
}

static void only_a_plain_call_may_promise(void **state)
{
    (void)state;
    call_pair pairs[] = {honest_pair(), honest_pair(), honest_pair()};
    pairs[0].first = normed;
    pairs[1].first = activated;
    pairs[2].first_args.rope = (fv_rope){array(3), 8, 8};
    for (size_t i = 0; i < FV_COUNT(pairs); i++)
        expect_rule(&pairs[i], "a call with a norm, an activation or RoPE has a next_layer");
}

static void the_next_call_must_be_the_promised_layer(void **state)
{
    (void)state;
    call_pair pair = honest_pair();
    pair.second = plain;
    expect_rule(&pair, "another layer runs in place of the next_layer");
}

static void norm_prepared_is_set_exactly_when_promised(void **state)
{
    (void)state;
    call_pair unclaimed = honest_pair(), unpromised = honest_pair();
    unclaimed.second_args.norm_prepared = false;
    unpromised.first_args.next_layer = NULL;
    expect_rule(&unclaimed, "the next_layer is called without norm_prepared");
    expect_rule(&unpromised, "norm_prepared is set, but the call before had no next_layer");
}

static void the_next_call_must_read_the_same_matrix(void **state)
{
    (void)state;
    call_pair pairs[] = {honest_pair(), honest_pair(), honest_pair(), honest_pair()};
    pairs[0].second_args.in = matrix(0);
    pairs[1].second_args.in.rows = pairs[1].second_args.out.rows = ROWS - 1;
    pairs[2].second_args.in.stride *= 2;
    pairs[3].second = pairs[3].first_args.next_layer = narrow;
    pairs[3].second_args.in.cols = COLS / 2;
    for (size_t i = 0; i < FV_COUNT(pairs); i++)
        expect_rule(&pairs[i], "the next_layer reads another matrix than the call before wrote");
}

static void nothing_may_write_the_matrix_in_between(void **state)
{
    (void)state;
    call_pair pair = honest_pair();
    pair.overwritten = array(1) + (ptrdiff_t)ROWS * COLS - 1;
    expect_rule(&pair, "the matrix changed before the next_layer read it");
}

static void a_promise_holds_across_the_start_of_a_graph(void **state)
{
    (void)state;
    const call_pair pair = honest_pair();
    ops->graph_begin(stream);
    ops->linear(stream, pair.second, &pair.second_args);
    fv_graph *graph = ops->graph_end(stream, NULL);
    ops->linear(stream, pair.first, &pair.first_args);
    ops->graph_replay(stream, graph);
    assert_string_equal(take_broken_rule(), "");
    ops->graph_replay(stream, graph);
    assert_string_equal(take_broken_rule(), "norm_prepared is set, but the call before had no next_layer");
    ops->graph_destroy(graph);
}

/* ---- Every golden model ---- */

enum { MAX_SEGMENTS = 3, PIXEL_BYTES = 1 << 20, STAGING_BYTES = 1 << 16 };

typedef struct golden_tower {
    const char *folder;
    fv_model *model;
    fv_tower *tower;
    uint8_t *pixels, *staging; /* on the device */
} golden_tower;

static fv_geometry geometry_of(const fv_model *model, int index)
{
    const fv_sizing sizing = {.width = 64 + 32 * index, .height = 32, .min_pixels = 1, .max_pixels = 1 << 12};
    fv_geometry geometry;
    assert_int_equal(fv_model_geometry(model, &sizing, &geometry, NULL), FOVEA_OK);
    return geometry;
}

static golden_tower load_tower(const char *folder, fv_quantization quantization)
{
    golden_tower t = {.folder = folder};
    assert_int_equal(fv_model_open(folder, &t.model, NULL), FOVEA_OK);
    assert_int_equal(fv_model_quantize(t.model, &quantization, NULL), FOVEA_OK);
    int rows = 0;
    for (int i = 0; i < MAX_SEGMENTS; i++)
        rows += geometry_of(t.model, i).rows;
    const fv_tower_limits limits = {
        .max_rows = rows, .max_segments = MAX_SEGMENTS, .graph_rows = rows, .threads = 1};
    assert_int_equal(fv_tower_load(t.model, gpu, &limits, &t.tower, NULL), FOVEA_OK);
    t.pixels = ops->alloc(gpu, FV_MEMORY_DEVICE, PIXEL_BYTES, NULL);
    t.staging = ops->alloc(gpu, FV_MEMORY_DEVICE, STAGING_BYTES, NULL);
    return t;
}

/* Returns the number of promises that the batch made and kept. */
static int encode(const golden_tower *t, int count)
{
    static _Alignas(FV_STAGING_ALIGNMENT) uint8_t host[STAGING_BYTES];
    fv_staging staging = {.host = host, .device = t->staging, .capacity = sizeof host};
    fv_segment segments[MAX_SEGMENTS];
    for (int i = 0; i < count; i++)
        segments[i] = (fv_segment){.geometry = geometry_of(t->model, i), .frames = {t->pixels, t->pixels}};
    fv_tower_stage(t->tower, segments, count, &staging);
    mock.kept_promises = 0;
    ops->copy(stream, staging.device, staging.host, staging.used);
    fv_tower_encode(t->tower, stream, segments, count, (fv_tower_extras){0});
    const char *rule = take_broken_rule();
    if (*rule)
        fail_msg("%s: %s", t->folder, rule);
    return mock.kept_promises;
}

static void unload_tower(golden_tower *t)
{
    ops->free(gpu, FV_MEMORY_DEVICE, t->staging);
    ops->free(gpu, FV_MEMORY_DEVICE, t->pixels);
    fv_tower_destroy(t->tower);
    fv_model_close(t->model);
}

/* Returns the promises of one pass, which must be the same alone and in a batch, called and replayed. */
static int check_passes(const char *folder, fv_quantization quantization)
{
    golden_tower t = load_tower(folder, quantization);
    mock.replays = 0;
    const int promises = encode(&t, 1);
    assert_int_equal(encode(&t, MAX_SEGMENTS), promises);
    assert_int_equal(mock.replays, 0);
    assert_int_equal(fv_tower_record(t.tower, stream, NULL), FOVEA_OK);
    assert_int_equal(encode(&t, 1), promises);
    assert_int_equal(encode(&t, MAX_SEGMENTS), promises);
    assert_int_equal(mock.replays, 2);
    unload_tower(&t);
    return promises;
}

/* Measuring mixes quantized layers with their originals, in a pass for each, one exact pass and the batch's
 * own. */
static void check_measuring(const char *folder, int promises)
{
    golden_tower t = load_tower(folder, (fv_quantization){.format = FV_WEIGHTS_FP8, .measure = true});
    const int layers = fv_tower_losses(t.tower, NULL, 0), blocks = layers / 4;
    /* Every block's MLP norm is fused, and the norm before its attention wherever nothing runs in between. */
    assert_in_range(promises, blocks + 1, 2 * blocks);
    fv_tower_start_losses(t.tower);
    assert_int_equal(encode(&t, 2), (layers + 2) * promises);
    unload_tower(&t);
}

static void every_golden_model_makes_promises_and_keeps_them(void **state)
{
    (void)state;
    const fv_quantization quantized[] = {
        {.format = FV_WEIGHTS_FP8},
        {.format = FV_WEIGHTS_INT8, .keep = "*.proj"},
        {.format = FV_WEIGHTS_NVFP4, .keep = "*.up", .fake_inputs = true},
    };
    glob_t models;
    assert_int_equal(glob(FOVEA_TESTS_DIR "/golden/models/*", 0, NULL, &models), 0);
    for (char **folder = models.gl_pathv; *folder; folder++) {
        const int promises = check_passes(*folder, (fv_quantization){0});
        for (size_t i = 0; i < FV_COUNT(quantized); i++)
            assert_int_equal(check_passes(*folder, quantized[i]), promises);
        check_measuring(*folder, promises);
    }
    globfree(&models);
}

#define WITH_LAYERS(test) cmocka_unit_test_setup_teardown(test, open_layers, close_layers)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_LAYERS(a_kept_promise_is_counted),
        WITH_LAYERS(only_a_plain_call_may_promise),
        WITH_LAYERS(the_next_call_must_be_the_promised_layer),
        WITH_LAYERS(norm_prepared_is_set_exactly_when_promised),
        WITH_LAYERS(the_next_call_must_read_the_same_matrix),
        WITH_LAYERS(nothing_may_write_the_matrix_in_between),
        WITH_LAYERS(a_promise_holds_across_the_start_of_a_graph),
        cmocka_unit_test_setup_teardown(every_golden_model_makes_promises_and_keeps_them, open_gpu,
                                        close_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
