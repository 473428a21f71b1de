/* Failures on request, and a device that hangs: every job gets its one answer, and none gets wrong bytes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/pipeline/engine/fixture.h"

enum { ITEMS = 4, JOBS = 6 };

static const fovea_request plain;

typedef struct tally {
    int right, failed_items, failed_jobs;
} tally;

static fovea_job *plan_mix(fovea_engine *engine, const fovea_payload files[3], fovea_output output)
{
    const fovea_payload frames[] = {files[0], files[1], files[0], files[0], files[1]};
    const fovea_item items[ITEMS] = {{.payloads = &files[0], .payload_count = 1},
                                     {.type = FOVEA_ITEM_FRAMES, .payloads = frames, .payload_count = 5},
                                     {.payloads = &files[1], .payload_count = 1},
                                     {.payloads = &files[2], .payload_count = 1}};
    fovea_job *job;
    const fovea_request request = {.items = items, .item_count = ITEMS, .output = output};
    assert_int_equal(fovea_plan(engine, &request, &job, NULL), FOVEA_OK);
    return job;
}

static void check_job(const fovea_job *job, const fovea_job *expected, const char *words, tally *t)
{
    if (job->error.status) {
        assert_error(&job->error, FOVEA_INTERNAL, words);
        t->failed_jobs++;
        return;
    }
    for (int i = 0; i < ITEMS; i++) {
        if (job->results[i].error.status) {
            assert_error(&job->results[i].error, FOVEA_INTERNAL, words);
            t->failed_items++;
        } else {
            assert_true(same_result(&job->results[i], &expected->results[i]));
            t->right++;
        }
    }
}

/* Runs a mix of items under "kind:N" for several N, on both back ends. */
static tally run_with_faults(const char *kind, const char *words, fovea_status health)
{
    const fovea_payload files[] = {noise_jpeg(90, 70, 1), noise_jpeg(90, 70, 2), noise_video(70, 50, 12)};
    fovea_engine *engine = open_engine((fovea_options){.device = "cpu"});
    pending_job expected[2];
    for (int pooled = 0; pooled < 2; pooled++)
        submit(&expected[pooled],
               plan_mix(engine, files, pooled ? FOVEA_OUTPUT_POOLED : FOVEA_OUTPUT_TOKENS));
    fovea_close(engine);

    tally t = {0};
    for (int n = 1; n < 14; n += 3) {
        char fault[32];
        snprintf(fault, sizeof fault, "%s:%d", kind, n);
        const bool on_gpu =
            n % 2 && strcmp(kind, "hang") != 0; /* a loaded machine could outlast the watchdog */
        engine = open_engine((fovea_options){
            .device = on_gpu ? "cuda" : "cpu", .fault = fault, .watchdog_ms = on_gpu ? 0 : 20});
        pending_job pending[JOBS];
        for (int i = 0; i < JOBS; i++)
            submit(&pending[i], plan_mix(engine, files, i % 2 ? FOVEA_OUTPUT_POOLED : FOVEA_OUTPUT_TOKENS));
        for (int i = 0; i < JOBS; i++) {
            AWAIT(pending[i].answers);
            check_job(pending[i].job, expected[i % 2].job, words, &t);
            await(&pending[i]);
        }
        assert_int_equal(fovea_health(engine, NULL), health);
        assert_int_equal(fovea_queued_patches(engine), 0);
        fovea_close(engine);
    }
    await(&expected[0]);
    await(&expected[1]);
    return t;
}

static void a_failed_allocation_fails_its_item_alone(void **state)
{
    (void)state;
    const tally t = run_with_faults("alloc", "out of host memory", FOVEA_OK);
    assert_true(t.right > 0 && t.failed_items > 0 && !t.failed_jobs);
}

static void an_injected_device_fault_fails_what_is_pending(void **state)
{
    (void)state;
    const tally t = run_with_faults("device", "the device has failed: an injected fault", FOVEA_INTERNAL);
    assert_true(t.failed_jobs > 0 && !t.failed_items);
}

static void an_injected_hang_is_answered_by_the_watchdog(void **state)
{
    (void)state;
    const tally t = run_with_faults("hang", "not answered for 20 ms", FOVEA_INTERNAL);
    assert_true(t.failed_jobs > 0 && !t.failed_items);
}

/* Submits the job, and returns once its batch is launched. */
static void launch(fovea_engine *engine, pending_job *pending, fovea_job *job)
{
    const double before = fovea_statistics(engine).upload_ms;
    submit(pending, job);
    AWAIT(fovea_statistics(engine).upload_ms > before);
}

/* With a short limit from the start, the watchdog could give up on a thread that is merely slow. */
static void shorten_watchdog(fovea_engine *engine, double ms)
{
    fv_scheduler_begin_service(engine->device->scheduler, 0, ms);
}

/* The users free their payloads and reuse their memory while the threads are still stuck. */
static void a_device_that_wakes_too_late_touches_nothing(void **state)
{
    (void)state;
    enum { BYTES = 16 * 72 * sizeof(float) };
    const fovea_payload file = noise_jpeg(128, 128, 1);
    for (int on_device = 0; on_device < 2; on_device++) {
        fovea_engine *engine =
            open_engine((fovea_options){.jpeg_decoder = on_device ? "cuda" : "libjpeg-turbo"});
        static _Alignas(16) uint8_t memory[JOBS][BYTES], untouched[JOBS][BYTES];
        void *copy = memcpy(malloc(file.bytes), file.data, file.bytes);
        mock_hold(true);
        pending_job pending[JOBS];
        for (int i = 0; i < JOBS; i++) {
            fovea_job *job = plan_files(engine, plain, &(fovea_payload){copy, file.bytes}, 1);
            job->results->data = memory[i];
            if (i < 2) /* one batch for the completer to wait for, and one for the dispatcher */
                launch(engine, &pending[i], job);
            else
                submit(&pending[i], job);
        }
        shorten_watchdog(engine, 100);
        for (int i = 0; i < JOBS; i++) {
            AWAIT(pending[i].answers);
            assert_error(&pending[i].job->error, FOVEA_INTERNAL, "not answered for 100 ms");
            await(&pending[i]);
        }
        free(copy);
        assert_int_equal(fovea_health(engine, NULL), FOVEA_INTERNAL);
        assert_true(fv_scheduler_is_stuck(engine->device->scheduler));

        mock_hold(false);
        AWAIT(!fv_scheduler_is_stuck(engine->device->scheduler));
        fovea_close(engine);
        assert_memory_equal(memory, untouched, sizeof memory);
    }
}

static void closing_does_not_wait_for_a_hung_device(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){0});
    pending_job one;
    mock_hold(true);
    const fovea_payload file = noise_jpeg(64, 64, 1);
    launch(engine, &one, plan_files(engine, plain, &file, 1));
    shorten_watchdog(engine, 20);
    fovea_close(engine);
    assert_int_equal(await(&one), FOVEA_INTERNAL);
    assert_true(mock.live_objects > 0);

    /* Only a test may know that the engine is still there. */
    mock_hold(false);
    AWAIT(!fv_scheduler_is_stuck(engine->device->scheduler));
    fovea_close(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(a_failed_allocation_fails_its_item_alone),
        ENGINE_TEST(an_injected_device_fault_fails_what_is_pending),
        ENGINE_TEST(an_injected_hang_is_answered_by_the_watchdog),
        ENGINE_TEST(a_device_that_wakes_too_late_touches_nothing),
        ENGINE_TEST(closing_does_not_wait_for_a_hung_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
