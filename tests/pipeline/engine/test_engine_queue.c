/* Who is served when. Holding the mock GPU makes the order of events certain. */
#include <pthread.h>
#include <stdlib.h>

#include "tests/pipeline/engine/fixture.h"

static const fovea_request plain;

static void waiting_requests_share_a_batch(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){0});
    pending_job blocker, pending[6];
    occupy(engine, &blocker);
    for (unsigned i = 0; i < 6; i++)
        submit_copies(&pending[i], engine, plain, noise_jpeg(64, 64, i), 1);
    AWAIT(decoded_segments(engine) == 6);
    assert_int_equal(mock.batches, 2);
    assert_int_equal(fovea_queued_patches(engine), 2 * 64 + 96);

    mock_hold(false);
    assert_int_equal(await(&blocker), FOVEA_OK);
    for (int i = 0; i < 6; i++) {
        assert_int_equal(await(&pending[i]), FOVEA_OK);
        assert_int_equal(pending[i].place, 1 + i);
    }
    assert_int_equal(mock.batches, 4);
    assert_int_equal(mock.batch_sizes[2], 4);
    assert_int_equal(mock.batch_sizes[3], 2);
    fovea_close(engine);
}

static void a_batch_with_room_waits_while_the_device_is_busy(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){0});
    fv_scheduler_set_ms_per_row(engine->device->scheduler, &engine->settings.vision_tower, 1e6);

    const fovea_payload file = noise_jpeg(64, 64, 1);
    pending_job lone, early, late;
    mock_hold(true);
    submit_copies(&lone, engine, plain, file, 1);
    AWAIT(mock.batches == 1);
    submit_copies(&early, engine, plain, file, 1);
    AWAIT(decoded_segments(engine) == 1 || mock.batches > 1);
    submit_copies(&late, engine, plain, file, 3);
    AWAIT(mock.batches > 1);
    assert_int_equal(mock.batch_sizes[1], 4);
    mock_hold(false);
    assert_int_equal(await(&lone) | await(&early) | await(&late), FOVEA_OK);
    fovea_close(engine);
}

static void batch_wait_holds_a_batch_until_it_is_full_or_the_engine_closes(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){.batch_wait_ms = 60000});
    pending_job full, rest;
    submit_copies(&full, engine, plain, noise_jpeg(64, 64, 1), 4);
    assert_int_equal(await(&full), FOVEA_OK);
    submit_copies(&rest, engine, plain, noise_jpeg(64, 64, 1), 1);
    AWAIT(decoded_segments(engine) == 1);
    assert_int_equal(mock.batches, 1);
    fovea_close(engine);
    assert_int_equal(await(&rest), FOVEA_OK);
}

static void priority_passes_a_backlog(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){.decode_threads = 1});
    const fovea_payload file = noise_jpeg(128, 128, 1);
    pending_job blocker, first, backlog, urgent;
    occupy(engine, &blocker);
    submit_copies(&first, engine, plain, file, 1);
    submit_copies(&backlog, engine, plain, file, 10);
    AWAIT(decoded_segments(engine) == 2); /* the lookahead */
    submit_copies(&urgent, engine, (fovea_request){.priority = 1}, file, 1);
    AWAIT(decoded_segments(engine) == 3);

    mock_hold(false);
    assert_int_equal(await(&blocker) | await(&first) | await(&backlog) | await(&urgent), FOVEA_OK);
    assert_int_equal(urgent.place, 1);
    assert_int_equal(first.place, 2);
    fovea_close(engine);
}

static void cancelling_drops_what_has_not_started(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){0});
    const fovea_payload file = noise_jpeg(128, 128, 1);
    pending_job blocker, doomed, spared;
    occupy(engine, &blocker);
    submit_copies(&doomed, engine, plain, file, 10);
    submit_copies(&spared, engine, plain, file, 1);
    AWAIT(decoded_segments(engine) >= 2);

    fovea_cancel(blocker.job);
    fovea_cancel(doomed.job);
    fovea_cancel(doomed.job);
    assert_int_equal(await(&doomed), FOVEA_CANCELLED);
    mock_hold(false);
    assert_int_equal(await(&blocker) | await(&spared), FOVEA_OK);
    assert_int_equal(mock.batches, 3);
    fovea_close(engine);
}

static void late_work_never_reaches_the_device(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){0});
    const fovea_payload file = noise_jpeg(128, 128, 1);
    pending_job blocker, late, patient;
    occupy(engine, &blocker);
    submit_copies(&patient, engine, (fovea_request){.deadline_ms = 1e300}, file, 1);
    submit_copies(&late, engine, (fovea_request){.deadline_ms = 5}, file, 10);
    const double submitted = fv_now_ms();
    AWAIT(fv_now_ms() > submitted + 5);
    mock_hold(false);
    assert_int_equal(await(&late), FOVEA_DEADLINE);
    assert_int_equal(await(&blocker) | await(&patient), FOVEA_OK);
    assert_int_equal(mock.batches, 3);
    fovea_close(engine);

    engine = open_engine((fovea_options){.batch_wait_ms = 60000});
    submit_copies(&late, engine, (fovea_request){.deadline_ms = 5}, noise_jpeg(64, 64, 1), 1);
    assert_int_equal(await(&late), FOVEA_DEADLINE);
    assert_int_equal(mock.batches, 0);
    fovea_close(engine);
}

static void small_pictures_do_not_starve_a_large_one(void **state)
{
    (void)state;
    const fovea_payload small = noise_jpeg(280, 280, 1), large = noise_jpeg(720, 720, 2);
    fovea_engine *engine = open_engine((fovea_options){.decode_bytes = 2 << 20,
                                                       .staging_bytes = 8 << 20,
                                                       .max_pixels = 16384,
                                                       .jpeg_decoder = "libjpeg-turbo"});
    pending_job blocker, before, big, after, urgent;
    occupy(engine, &blocker);
    /* The large one does not fit beside these three; those after it would. */
    const fovea_request little = {.max_pixels = 4096};
    submit_copies(&before, engine, little, small, 3);
    submit_copies(&big, engine, plain, large, 1);
    submit_copies(&after, engine, little, small, 20);
    AWAIT(decoded_segments(engine) >= 3);

    /* A worker that finishes a picture looks for the next before it lets go of the lock. So once this one is
     * decoded and no worker is busy, one has seen all the others and declined them. */
    submit_copies(&urgent, engine, (fovea_request){.max_pixels = 4096, .priority = 1}, small, 1);
    fovea_stats now;
    AWAIT((now = fovea_statistics(engine)).decoded_segments >= 4 && !now.decoding_segments);
    assert_int_equal(now.decoded_segments, 4);
    assert_int_equal(now.waiting_segments, 1 + 20);

    mock_hold(false);
    AWAIT(big.answers);
    assert_int_equal(big.job->results->error.status, FOVEA_OK);
    assert_int_equal(await(&blocker) | await(&before) | await(&big) | await(&after) | await(&urgent),
                     FOVEA_OK);
    fovea_close(engine);
}

static void the_budget_reuses_buffers_within_its_limit(void **state)
{
    (void)state;
    fv_budget *budget = fv_budget_create(400000);
    assert_true(fv_budget_reserve(budget, 90000));
    fv_buffer *buffer = fv_buffer_take(budget, 90000);
    buffer->data[0] = 7;
    fv_buffer_return(budget, buffer);

    assert_true(fv_budget_reserve(budget, 50000));
    buffer = fv_buffer_take(budget, 50000);
    assert_int_equal(buffer->data[0], 7);
    assert_false(fv_budget_reserve(budget, 310001));
    fv_buffer_return(budget, buffer);
    assert_int_equal(fv_budget_cached(budget), 90000);

    assert_true(fv_budget_reserve(budget, 400000));
    fv_budget_trim(budget);
    assert_int_equal(fv_budget_cached(budget), 0);
    fv_buffer_return(budget, fv_buffer_take(budget, 400000));
    assert_int_equal(fv_budget_cached(budget), 0);
    fv_budget_destroy(budget);
}

enum { CLIENTS = 8, ROUNDS = 10, KINDS = 6 };

typedef struct client {
    pthread_t thread;
    fovea_engine *engine;
    const fovea_payload *files;
    const fovea_job *expected;
    unsigned seed;
    int right, wrong;
} client;

static void *client_main(void *context)
{
    client *c = context;
    for (int round = 0; round < ROUNDS; round++) {
        const int first = rand_r(&c->seed) % KINDS, count = 1 + rand_r(&c->seed) % (KINDS - first);
        const int fate = rand_r(&c->seed) % 6;
        const fovea_request request = {.priority = rand_r(&c->seed) % 3, .deadline_ms = fate == 0 ? 2 : 0};
        pending_job one;
        submit(&one, plan_files(c->engine, request, c->files + first, (size_t)count));
        if (fate == 1) {
            /* Let the engine get a little further, so that the cancellation meets jobs in every state. */
            const uint64_t later = fovea_statistics(c->engine).segments + (uint64_t)(rand_r(&c->seed) % 8);
            AWAIT(one.answers || fovea_statistics(c->engine).segments >= later);
            fovea_cancel(one.job);
        }
        AWAIT(one.answers);
        const fovea_status status = one.job->error.status;
        for (int i = 0; status == FOVEA_OK && i < count; i++)
            ++*(same_result(&one.job->results[i], &c->expected->results[first + i]) ? &c->right : &c->wrong);
        c->wrong += status && status != (fate == 0 ? FOVEA_DEADLINE : fate == 1 ? FOVEA_CANCELLED : FOVEA_OK);
        await(&one);
    }
    return NULL;
}

static void crowd(fovea_options options)
{
    const fovea_payload files[KINDS] = {noise_jpeg(64, 64, 1),     noise_jpeg(400, 400, 2),
                                        noise_jpeg(31, 90, 3),     noise_jpeg(100, 60, 4),
                                        golden_picture("odd.png"), noise_jpeg(9, 9, 5)};
    options.decode_bytes = 1 << 20;
    options.max_pixels = 16384;
    fovea_engine *engine = open_engine(options);
    fovea_job *expected = embed_files(engine, plain, files, KINDS);
    client clients[CLIENTS];
    for (unsigned i = 0; i < CLIENTS; i++) {
        clients[i] = (client){.engine = engine, .files = files, .expected = expected, .seed = i};
        assert_int_equal(pthread_create(&clients[i].thread, NULL, client_main, &clients[i]), 0);
    }
    for (int i = 0; i < CLIENTS; i++)
        pthread_join(clients[i].thread, NULL);
    for (int i = 0; i < CLIENTS; i++)
        assert_true(clients[i].right > 0 && !clients[i].wrong);
    assert_int_equal(fovea_queued_patches(engine), 0);
    fovea_job_free(expected);
    fovea_close(engine);
}

static void many_threads_each_get_their_own_answer(void **state)
{
    (void)state;
    crowd((fovea_options){.device = "cpu"});
    crowd((fovea_options){.device = "cuda"});
    mock.integrated = true;
    crowd((fovea_options){.device = "cuda", .jpeg_decoder = "cuda"});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(waiting_requests_share_a_batch),
        ENGINE_TEST(a_batch_with_room_waits_while_the_device_is_busy),
        ENGINE_TEST(batch_wait_holds_a_batch_until_it_is_full_or_the_engine_closes),
        ENGINE_TEST(priority_passes_a_backlog),
        ENGINE_TEST(cancelling_drops_what_has_not_started),
        ENGINE_TEST(late_work_never_reaches_the_device),
        ENGINE_TEST(small_pictures_do_not_starve_a_large_one),
        ENGINE_TEST(the_budget_reuses_buffers_within_its_limit),
        ENGINE_TEST(many_threads_each_get_their_own_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
