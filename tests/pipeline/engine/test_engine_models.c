/* Several models on one device. */
#include "tests/pipeline/engine/fixture.h"

#include <string.h>

/* A picture costs the large model about six times the arithmetic. A batch holds 4 of its pictures, or 7 of
 * the small one's. */
enum { LARGE, SMALL };
static const char *const pair[] = {[LARGE] = DINO, [SMALL] = VIT};

static void close_all(fovea_engine **engines, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fovea_close(engines[i]);
}

static void expect_bytes_as_alone(const char *device)
{
    /* The first needs the least of every buffer. */
    static const char *const models[] = {VIT, QWEN, MODELS "swin", MODELS "naflex"};
    enum { COUNT = FV_COUNT(models) };
    const fovea_options options = {.device = device, .jpeg_decoder = strcmp(device, "cpu") ? "cuda" : NULL};
    const fovea_payload files[] = {noise_jpeg(300, 200, 1), golden_picture("odd.png"), noise_jpeg(64, 96, 2)};
    const fovea_request request = {.output = FOVEA_OUTPUT_TOKENS};
    fovea_job *alone[COUNT];
    for (int i = 0; i < COUNT; i++) {
        fovea_engine *engine;
        open_engines(options, &models[i], 1, &engine);
        alone[i] = embed_files(engine, request, files, FV_COUNT(files));
        fovea_close(engine);
    }

    fovea_engine *engines[COUNT];
    open_engines(options, models, COUNT, engines);
    const int creations = mock.creations;
    pending_job pending[2 * COUNT];
    for (int i = 0; i < 2 * COUNT; i++)
        submit(&pending[i], plan_files(engines[i % COUNT], request, files, FV_COUNT(files)));
    for (int i = 0; i < 2 * COUNT; i++) {
        AWAIT(pending[i].answers);
        assert_string_equal(pending[i].job->fingerprint, alone[i % COUNT]->fingerprint);
        for (size_t file = 0; file < FV_COUNT(files); file++)
            assert_true(same_result(&pending[i].job->results[file], &alone[i % COUNT]->results[file]));
        await(&pending[i]);
    }
    assert_int_equal(mock.creations, creations);
    for (int i = 0; i < COUNT; i++) {
        assert_string_equal(fovea_describe(engines[i])->model, models[i]);
        assert_int_equal(fovea_statistics(engines[i]).patches, 2 * alone[i]->patches);
        fovea_job_free(alone[i]);
    }
    close_all(engines, COUNT);
}

static void each_model_gives_the_bytes_that_it_gives_alone(void **state)
{
    (void)state;
    expect_bytes_as_alone("cpu");
    expect_bytes_as_alone("cuda");
    assert_true(mock.replays > 0);
}

static void the_models_share_the_buffers(void **state)
{
    (void)state;
    fovea_engine *engines[2];
    fovea_memory_plan alone[2];
    for (int i = 0; i < 2; i++) {
        open_engines((fovea_options){0}, &pair[i], 1, engines);
        alone[i] = fovea_describe(engines[0])->memory;
        fovea_close(engines[0]);
    }
    open_engines((fovea_options){0}, pair, 2, engines);
    const fovea_memory_plan *plan = &fovea_describe(engines[SMALL])->memory;
    assert_memory_equal(plan, &fovea_describe(engines[LARGE])->memory, sizeof *plan);
    assert_int_equal(plan->weights, alone[0].weights + alone[1].weights);
    assert_int_equal(plan->activations + plan->transfers, mock.device_bytes);
    assert_true(plan->transfers < alone[0].transfers + alone[1].transfers / 8);
    assert_int_equal(plan->pinned, alone[0].pinned);
    close_all(engines, 2);
}

/* That is what opening a model beside a running one would do. */
static void the_mock_notices_a_graph_older_than_a_reservation(void **state)
{
    (void)state;
    mock.survives_broken_promises = true;
    fovea_engine *engine = open_engine((fovea_options){.model = VIT});
    assert_null(mock.broken_promise);
    fv_tower *late;
    const fv_tower_limits limits = {.max_rows = 64, .max_segments = 1, .threads = 1};
    assert_int_equal(fv_tower_load(engine->model, engine->device->backend, &limits, &late, NULL), FOVEA_OK);
    const fovea_payload file = noise_jpeg(48, 48, 1);
    fovea_job_free(embed_files(engine, (fovea_request){0}, &file, 1));
    assert_non_null(strstr(mock.broken_promise, "linear_reserve"));
    fv_tower_destroy(late);
    fovea_close(engine);
}

/* ---- Shares. The mock is stepped through its batches, and its times depend on their arithmetic alone. ----
 */

static void open_pair(fovea_engine **engines)
{
    mock.times_by_work = true;
    open_engines((fovea_options){.decode_threads = 1}, pair, 2, engines);
    for (int i = 0; i < 2; i++) /* the warm-up's figure includes time on the host's clock */
        fv_scheduler_set_ms_per_row(engines[i]->device->scheduler, &engines[i]->settings.vision_tower, 0);
    mock_hold(true);
}

/* Lets one batch end, once `decoded` segments wait, and returns when the next one is queued. */
static void step(fovea_engine **engines, int decoded)
{
    AWAIT(mock.batches >= 2 && decoded_segments(engines[0]) >= decoded);
    const int batches = mock.batches;
    mock_step();
    AWAIT(mock.batches > batches &&
          fovea_statistics(engines[LARGE]).batches + fovea_statistics(engines[SMALL]).batches ==
              (uint64_t)batches - 1);
}

static void cancel_all(pending_job *pending, int count)
{
    for (int i = 0; i < count; i++)
        fovea_cancel(pending[i].job);
    mock_hold(false);
    for (int i = 0; i < count; i++)
        await(&pending[i]);
}

static void models_get_equal_time_whatever_their_size_and_clients(void **state)
{
    (void)state;
    enum { JOBS = 6, BATCHES = 40, LOOKAHEAD = 8 + 15 };
    const fovea_payload file = noise_jpeg(48, 48, 1);
    for (int crowded = LARGE; crowded <= SMALL; crowded++) {
        fovea_engine *engines[2];
        pending_job pending[2 * JOBS];
        open_pair(engines);
        for (int i = 0; i < 2 * JOBS; i++)
            submit_copies(&pending[i], engines[i % 2],
                          (fovea_request){.client = i % 2 == crowded ? (uint64_t)i : 0}, file, 64);
        for (int i = 0; i < BATCHES; i++)
            step(engines, LOOKAHEAD);

        const fovea_stats large = fovea_statistics(engines[LARGE]), small = fovea_statistics(engines[SMALL]);
        assert_in_range(100 * large.compute_ms / (large.compute_ms + small.compute_ms), 40, 59);
        assert_true(small.segments > 3 * large.segments);
        cancel_all(pending, 2 * JOBS);
        close_all(engines, 2);
    }
}

static void a_model_that_was_idle_has_saved_nothing_but_is_waited_for(void **state)
{
    (void)state;
    fovea_engine *engines[2];
    pending_job pending[2];
    const fovea_payload file = noise_jpeg(48, 48, 1);
    open_pair(engines);
    submit_copies(&pending[0], engines[LARGE], (fovea_request){0}, file, 64);
    for (int i = 0; i < 4; i++)
        step(engines, 8);
    assert_int_equal(mock.batches, 6);

    /* The newcomer goes next. Then the large model keeps its batches short, in case more follows. */
    submit_copies(&pending[1], engines[SMALL], (fovea_request){0}, file, 3);
    step(engines, 8 + 3);
    for (int i = 0; i < 3; i++)
        step(engines, 8);
    const int expected[] = {4, 3, 1, 1, 4};
    for (size_t i = 0; i < FV_COUNT(expected); i++)
        assert_int_equal(mock.batch_sizes[5 + i], expected[i]);
    assert_int_equal(await(&pending[1]), FOVEA_OK);

    /* A flood makes up for the two batches in flight, which are worth three of its own each, and no more. */
    step(engines, 8);
    submit_copies(&pending[1], engines[SMALL], (fovea_request){0}, file, 64);
    const int first = mock.batches;
    do
        step(engines, 8 + 15);
    while (mock.batch_sizes[mock.batches - 1] == 7);
    assert_in_range(mock.batches - 1 - first, 6, 7);
    cancel_all(pending, 2);
    close_all(engines, 2);
}

static void a_slow_model_takes_short_turns_only_beside_another(void **state)
{
    (void)state;
    fovea_engine *engines[2];
    pending_job pending[2];
    const fovea_payload file = noise_jpeg(48, 48, 1);
    open_pair(engines);
    submit_copies(&pending[0], engines[SMALL], (fovea_request){0}, file, 64);
    for (int i = 0; i < 2; i++)
        step(engines, 15);
    assert_int_equal(mock.batch_sizes[3], 7);

    /* It is the newcomer's turn, and two of its pictures are all that fit in one. */
    fv_scheduler_set_ms_per_row(engines[LARGE]->device->scheduler, &engines[LARGE]->settings.vision_tower,
                                2.5);
    submit_copies(&pending[1], engines[LARGE], (fovea_request){0}, file, 8);
    step(engines, 15 + 8);
    assert_int_equal(mock.batch_sizes[4], 2);
    cancel_all(pending, 2);
    close_all(engines, 2);
}

static void priority_counts_across_models(void **state)
{
    (void)state;
    fovea_engine *engines[2];
    pending_job pending[2];
    const fovea_payload file = noise_jpeg(48, 48, 1);
    open_pair(engines);
    submit_copies(&pending[0], engines[SMALL], (fovea_request){0}, file, 64);
    AWAIT(mock.batches == 2 && decoded_segments(engines[0]) == 15);
    const int64_t left = 64 - mock.batch_sizes[0] - mock.batch_sizes[1];
    submit_copies(&pending[1], engines[LARGE], (fovea_request){.priority = 1}, file, 8);
    AWAIT(decoded_segments(engines[0]) == 15 + 8);
    while (decoded_segments(engines[0]) > 15)
        step(engines, 15);
    const fovea_stats now = fovea_statistics(engines[SMALL]);
    assert_int_equal(now.waiting_segments + now.decoded_segments, left);
    cancel_all(pending, 2);
    close_all(engines, 2);
}

static double decoded_at(const pending_job *pending)
{
    return ((const fv_job *)pending->job)->items->segments->decode_started;
}

static void broken_files_for_one_model_do_not_keep_the_decoders(void **state)
{
    (void)state;
    enum { FLOOD = 12 };
    fovea_engine *engines[2];
    pending_job flood[FLOOD], other;
    const fovea_payload whole = noise_jpeg(128, 128, 1), broken = {whole.data, whole.bytes / 2};
    open_engines((fovea_options){.decode_threads = 1, .jpeg_decoder = "libjpeg-turbo"}, pair, 2, engines);

    /* Nothing is decoded until the budget is free, and the last submission then wakes the worker. */
    fv_budget *budget = engines[0]->device->budget;
    assert_true(fv_budget_reserve(budget, fv_budget_limit(budget)));
    submit_copies(&other, engines[1], (fovea_request){0}, broken, 1);
    for (int i = 0; i < FLOOD; i++) {
        if (i == FLOOD - 1)
            fv_budget_release(budget, fv_budget_limit(budget));
        submit_copies(&flood[i], engines[0], (fovea_request){0}, broken, 1);
    }
    AWAIT(other.answers && flood[8].answers);
    assert_true(decoded_at(&other) < decoded_at(&flood[8]));
    for (int i = 0; i < FLOOD; i++)
        await(&flood[i]);
    await(&other);
    assert_int_equal(mock.batches, 0);
    close_all(engines, 2);
}

/* ---- Their own affairs ---- */

static void a_stream_belongs_to_one_model(void **state)
{
    (void)state;
    fovea_engine *engines[2];
    pending_job blocker, frames[2];
    open_engines((fovea_options){0}, (const char *[]){QWEN, VIT}, 2, engines);
    occupy(engines[0], &blocker);
    for (int i = 0; i < 2; i++) {
        submit_copies(&frames[i], engines[i], (fovea_request){.stream = "door"}, noise_jpeg(64, 64, 1), 1);
        AWAIT(decoded_segments(engines[i]) == i + 1);
    }
    assert_int_equal(fovea_queued_patches(engines[1]), 9);
    mock_hold(false);
    assert_int_equal(await(&blocker) | await(&frames[0]) | await(&frames[1]), FOVEA_OK);
    close_all(engines, 2);
}

static void closing_one_engine_leaves_the_other_at_work(void **state)
{
    (void)state;
    const fovea_payload file = noise_jpeg(48, 48, 1);
    for (int first = 0; first < 2; first++) {
        fovea_engine *engines[2];
        pending_job pending;
        open_engines((fovea_options){0}, pair, 2, engines);
        submit_copies(&pending, engines[first], (fovea_request){0}, file, 9);
        fovea_close(engines[first]);
        assert_int_equal(pending.answers, 1);
        assert_int_equal(await(&pending), FOVEA_OK);
        submit_copies(&pending, engines[!first], (fovea_request){0}, file, 1);
        assert_int_equal(await(&pending), FOVEA_OK);
        fovea_close(engines[!first]);
        assert_int_equal(mock.live_objects, 0);
    }
}

static void a_device_failure_reaches_every_model(void **state)
{
    (void)state;
    fovea_engine *engines[2];
    pending_job pending;
    open_engines((fovea_options){.fault = "device:1"}, pair, 2, engines);
    for (int i = 0; i < 2; i++) {
        submit_copies(&pending, engines[i], (fovea_request){0}, noise_jpeg(48, 48, 1), 1);
        assert_int_equal(await(&pending), FOVEA_INTERNAL);
        assert_int_equal(fovea_health(engines[!i], NULL), FOVEA_INTERNAL);
    }
    close_all(engines, 2);
}

static void one_bad_model_opens_none_and_is_named(void **state)
{
    (void)state;
    fovea_engine *engines[2] = {(void *)pair, (void *)pair};
    fovea_error err;
    const fovea_options options = {.device = "cpu", .max_pixels = 100};
    assert_int_not_equal(fovea_open_together(&options, (const char *[]){VIT, QWEN}, 2, engines, &err),
                         FOVEA_OK);
    assert_error(&err, FOVEA_BAD_REQUEST, "qwen3_vl: max_pixels is 100");
    assert_true(!engines[0] && !engines[1]);
    fovea_open_together(&options, (const char *[]){VIT, ""}, 2, engines, &err);
    assert_error(&err, FOVEA_BAD_REQUEST, "no model was given");
    fovea_open_together(&options, pair, 0, engines, &err);
    assert_error(&err, FOVEA_BAD_REQUEST, "0 models were given: expected 1 to 32");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(each_model_gives_the_bytes_that_it_gives_alone),
        ENGINE_TEST(the_models_share_the_buffers),
        ENGINE_TEST(the_mock_notices_a_graph_older_than_a_reservation),
        ENGINE_TEST(models_get_equal_time_whatever_their_size_and_clients),
        ENGINE_TEST(a_model_that_was_idle_has_saved_nothing_but_is_waited_for),
        ENGINE_TEST(a_slow_model_takes_short_turns_only_beside_another),
        ENGINE_TEST(priority_counts_across_models),
        ENGINE_TEST(broken_files_for_one_model_do_not_keep_the_decoders),
        ENGINE_TEST(a_stream_belongs_to_one_model),
        ENGINE_TEST(closing_one_engine_leaves_the_other_at_work),
        ENGINE_TEST(a_device_failure_reaches_every_model),
        ENGINE_TEST(one_bad_model_opens_none_and_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
