/* Who is served when. Holding the mock GPU makes the order of events certain. */
#include <stdlib.h>

#include "tests/pipeline/engine/fixture.h"

static const fovea_request plain;

static void waiting_requests_share_a_batch(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){0});
    flight blocker, flights[6];
    occupy(engine, &blocker);
    for (unsigned i = 0; i < 6; i++)
        take_off_copies(&flights[i], engine, plain, noise_jpeg(64, 64, i), 1);
    AWAIT(decoded_patches(engine) == 96);
    assert_int_equal(mock.batches, 2);
    assert_int_equal(fovea_queued_patches(engine), 2 * 64 + 96);

    mock_hold(false);
    assert_int_equal(land(&blocker), FOVEA_OK);
    for (int i = 0; i < 6; i++) {
        assert_int_equal(land(&flights[i]), FOVEA_OK);
        assert_int_equal(flights[i].place, 1 + i);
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
    pthread_mutex_lock(&engine->lock);
    engine->ms_per_row = 1e6;
    pthread_mutex_unlock(&engine->lock);

    const fovea_payload file = noise_jpeg(64, 64, 1);
    flight lone, early, late;
    mock_hold(true);
    take_off_copies(&lone, engine, plain, file, 1);
    AWAIT(mock.batches == 1);
    take_off_copies(&early, engine, plain, file, 1);
    AWAIT(decoded_patches(engine) == 16 || mock.batches > 1);
    take_off_copies(&late, engine, plain, file, 3);
    AWAIT(mock.batches > 1);
    assert_int_equal(mock.batch_sizes[1], 4);
    mock_hold(false);
    assert_int_equal(land(&lone) | land(&early) | land(&late), FOVEA_OK);
    fovea_close(engine);
}

static void batch_wait_holds_a_batch_until_it_is_full_or_the_engine_closes(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){.batch_wait_ms = 60000});
    flight full, rest;
    take_off_copies(&full, engine, plain, noise_jpeg(64, 64, 1), 4);
    assert_int_equal(land(&full), FOVEA_OK);
    take_off_copies(&rest, engine, plain, noise_jpeg(64, 64, 1), 1);
    AWAIT(decoded_patches(engine) == 16);
    assert_int_equal(mock.batches, 1);
    fovea_close(engine);
    assert_int_equal(land(&rest), FOVEA_OK);
}

static void priority_passes_a_backlog(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){.decode_threads = 1});
    const fovea_payload file = noise_jpeg(128, 128, 1);
    flight blocker, first, backlog, urgent;
    occupy(engine, &blocker);
    take_off_copies(&first, engine, plain, file, 1);
    take_off_copies(&backlog, engine, plain, file, 10);
    AWAIT(decoded_patches(engine) == 128); /* the lookahead */
    take_off_copies(&urgent, engine, (fovea_request){.priority = 1}, file, 1);
    AWAIT(decoded_patches(engine) == 192);

    mock_hold(false);
    assert_int_equal(land(&blocker) | land(&first) | land(&backlog) | land(&urgent), FOVEA_OK);
    assert_int_equal(urgent.place, 1);
    assert_int_equal(first.place, 2);
    fovea_close(engine);
}

static void cancelling_drops_what_has_not_started(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){0});
    const fovea_payload file = noise_jpeg(128, 128, 1);
    flight blocker, doomed, spared;
    occupy(engine, &blocker);
    take_off_copies(&doomed, engine, plain, file, 10);
    take_off_copies(&spared, engine, plain, file, 1);
    AWAIT(decoded_patches(engine) >= 128);

    fovea_cancel(blocker.job);
    fovea_cancel(doomed.job);
    fovea_cancel(doomed.job);
    assert_int_equal(land(&doomed), FOVEA_CANCELLED);
    mock_hold(false);
    assert_int_equal(land(&blocker) | land(&spared), FOVEA_OK);
    assert_int_equal(mock.batches, 3);
    fovea_close(engine);
}

static void late_work_never_reaches_the_device(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){0});
    const fovea_payload file = noise_jpeg(128, 128, 1);
    flight blocker, late, patient;
    occupy(engine, &blocker);
    take_off_copies(&patient, engine, (fovea_request){.deadline_ms = 1e300}, file, 1);
    take_off_copies(&late, engine, (fovea_request){.deadline_ms = 5}, file, 10);
    usleep(6000);
    mock_hold(false);
    assert_int_equal(land(&late), FOVEA_DEADLINE);
    assert_int_equal(land(&blocker) | land(&patient), FOVEA_OK);
    assert_int_equal(mock.batches, 3);
    fovea_close(engine);

    engine = open_engine((fovea_options){.batch_wait_ms = 60000});
    take_off_copies(&late, engine, (fovea_request){.deadline_ms = 5}, noise_jpeg(64, 64, 1), 1);
    assert_int_equal(land(&late), FOVEA_DEADLINE);
    assert_int_equal(mock.batches, 0);
    fovea_close(engine);
}

static void small_pictures_do_not_starve_a_large_one(void **state)
{
    (void)state;
    const fovea_payload small = noise_jpeg(280, 280, 1), large = noise_jpeg(720, 720, 2);
    fovea_engine *engine =
        open_engine((fovea_options){.decode_bytes = 2 << 20, .staging_bytes = 8 << 20, .max_pixels = 16384});
    flight blocker, before, big, after;
    occupy(engine, &blocker);
    /* The large one does not fit beside these three; those after it would. */
    const fovea_request little = {.max_pixels = 4096};
    take_off_copies(&before, engine, little, small, 3);
    take_off_copies(&big, engine, plain, large, 1);
    take_off_copies(&after, engine, little, small, 20);
    AWAIT(decoded_patches(engine) >= 48);
    usleep(5000); /* a chance to do wrong */
    assert_int_equal(decoded_patches(engine), 48);

    mock_hold(false);
    AWAIT(big.answers);
    assert_int_equal(big.job->results->error.status, FOVEA_OK);
    assert_int_equal(land(&blocker) | land(&before) | land(&big) | land(&after), FOVEA_OK);
    fovea_close(engine);
}

static void the_budget_reuses_buffers_within_its_limit(void **state)
{
    (void)state;
    fv_budget budget = {.lock = PTHREAD_MUTEX_INITIALIZER, .limit = 400000};
    assert_true(fv_budget_reserve(&budget, 90000));
    fv_buffer *buffer = fv_buffer_take(&budget, 90000);
    buffer->data[0] = 7;
    fv_buffer_return(&budget, buffer);

    assert_true(fv_budget_reserve(&budget, 50000));
    buffer = fv_buffer_take(&budget, 50000);
    assert_int_equal(buffer->data[0], 7);
    assert_false(fv_budget_reserve(&budget, 310001));
    fv_buffer_return(&budget, buffer);
    assert_int_equal(budget.cached, 90000);

    assert_true(fv_budget_reserve(&budget, 400000));
    fv_budget_trim(&budget);
    assert_int_equal(budget.cached, 0);
    fv_buffer_return(&budget, fv_buffer_take(&budget, 400000));
    assert_int_equal(budget.cached, 0);
    fv_budget_destroy(&budget);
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
        flight f;
        take_off(&f, plan_files(c->engine, request, c->files + first, (size_t)count));
        if (fate == 1) {
            usleep((useconds_t)(rand_r(&c->seed) % 3000));
            fovea_cancel(f.job);
        }
        AWAIT(f.answers);
        const fovea_status status = f.job->error.status;
        for (int i = 0; status == FOVEA_OK && i < count; i++)
            ++*(same_result(&f.job->results[i], &c->expected->results[first + i]) ? &c->right : &c->wrong);
        c->wrong += status && status != (fate == 0 ? FOVEA_DEADLINE : fate == 1 ? FOVEA_CANCELLED : FOVEA_OK);
        land(&f);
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
    crowd((fovea_options){.device = "cuda", .jpeg_decoder = "nvjpeg"});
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
