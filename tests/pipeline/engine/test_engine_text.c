/* Texts on their way through the scheduler. The server's tests compare their vectors with transformers'. */
#include "tests/pipeline/engine/fixture.h"

#include <string.h>

#define CLIP FOVEA_TESTS_DIR "/golden/text_models/clip"     /* a text takes only its own tokens */
#define SIGLIP FOVEA_TESTS_DIR "/golden/text_models/siglip" /* every text takes 64 */

enum { MAX_TEXTS = 64 };

static const char *const texts[] = {"a photo of a cat", "x", "Zwei H\xc3\xa4user am See, und ein Boot",
                                    "a dog"};

/* The texts in turn, from the `first` on. */
static fovea_job *plan_texts(fovea_engine *engine, fovea_request request, size_t first, size_t count)
{
    fovea_payload payloads[MAX_TEXTS];
    fovea_item items[MAX_TEXTS];
    for (size_t i = 0; i < count; i++) {
        const char *text = texts[(first + i) % FV_COUNT(texts)];
        payloads[i] = (fovea_payload){text, strlen(text)};
        items[i] = (fovea_item){.type = FOVEA_ITEM_TEXT, .payloads = &payloads[i], .payload_count = 1};
    }
    request.items = items;
    request.item_count = count;
    fovea_job *job;
    assert_int_equal(fovea_plan(engine, &request, &job, NULL), FOVEA_OK);
    return job;
}

static fovea_job *finish(fovea_job *job)
{
    pending_job pending;
    submit(&pending, job);
    AWAIT(pending.answers);
    return job;
}

static void expect_the_cpus_bytes(const char *model, int batch_patches)
{
    fovea_job *alone[FV_COUNT(texts)];
    fovea_engine *engine = open_engine((fovea_options){.model = model, .device = "cpu", .text_tower = true});
    for (size_t i = 0; i < FV_COUNT(texts); i++)
        alone[i] = finish(plan_texts(engine, (fovea_request){0}, i, 1));
    fovea_close(engine);

    engine = open_engine((fovea_options){.model = model, .batch_patches = batch_patches, .text_tower = true});
    const int creations = mock.creations;
    fovea_job *together = finish(plan_texts(engine, (fovea_request){0}, 0, 11));
    for (size_t i = 0; i < together->count; i++)
        assert_true(same_result(&together->results[i], alone[i % FV_COUNT(texts)]->results));
    assert_string_equal(together->fingerprint, fovea_describe(engine)->fingerprint);
    const fovea_stats stats = fovea_statistics(engine);
    assert_int_equal(stats.patches, together->patches);
    assert_int_equal(stats.batches == together->count, batch_patches == 1);
    assert_true(mock.replays > 0 && mock.creations == creations && !mock.pageable_copies);
    fovea_job_free(together);
    fovea_close(engine);
    for (size_t i = 0; i < FV_COUNT(texts); i++)
        fovea_job_free(alone[i]);
}

static void a_batch_on_the_device_gives_the_bytes_of_each_text_alone(void **state)
{
    (void)state;
    expect_the_cpus_bytes(CLIP, 1);
    expect_the_cpus_bytes(CLIP, 100);
    expect_the_cpus_bytes(SIGLIP, 200);
}

static int polls_for(fovea_job *job)
{
    mock.polls = 0;
    assert_int_equal(finish(job)->error.status, FOVEA_OK);
    fovea_job_free(job);
    return mock.polls;
}

static void only_a_lone_query_is_polled_for(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){.model = SIGLIP, .text_tower = true});
    assert_int_not_equal(polls_for(plan_texts(engine, (fovea_request){0}, 0, 1)), 0);
    assert_int_equal(polls_for(plan_texts(engine, (fovea_request){0}, 0, 2)), 0);

    pending_job picture;
    submit_copies(&picture, engine, (fovea_request){0}, noise_jpeg(64, 64, 1), 1);
    assert_int_equal(await(&picture), FOVEA_OK);
    assert_int_equal(mock.polls, 0);
    fovea_close(engine);
}

/* ---- Behind pictures ---- */

enum { PICTURES, WORDS };

/* The device is held, with two batches of another model's pictures in flight. */
static void open_and_occupy(fovea_engine **engines, pending_job *blocker)
{
    const fovea_options options = {.decode_threads = 1, .text_tower = true};
    open_engines(options, (const char *[]){[PICTURES] = QWEN, [WORDS] = SIGLIP}, 2, engines);
    occupy(engines[PICTURES], blocker);
}

static void close_both(fovea_engine **engines)
{
    fovea_close(engines[PICTURES]);
    fovea_close(engines[WORDS]);
}

static void a_query_passes_its_own_models_pictures(void **state)
{
    (void)state;
    fovea_engine *engine =
        open_engine((fovea_options){.model = SIGLIP, .batch_patches = 1, .text_tower = true});
    pending_job pictures[8], query;
    mock_hold(true);
    for (size_t i = 0; i < FV_COUNT(pictures); i++) {
        submit_copies(&pictures[i], engine, (fovea_request){0}, noise_jpeg(64, 64, 1), 1);
        AWAIT(mock.batches == FV_MIN((int)i + 1, 2));
    }
    submit(&query, plan_texts(engine, (fovea_request){0}, 0, 1));
    mock_hold(false);
    assert_int_equal(await(&query), FOVEA_OK);
    for (size_t i = 0; i < FV_COUNT(pictures); i++)
        assert_int_equal(await(&pictures[i]), FOVEA_OK);
    assert_int_equal(query.place, 2); /* after those in flight */
    fovea_close(engine);
}

static void a_query_passes_another_clients_flood_of_text(void **state)
{
    (void)state;
    fovea_engine *engines[2];
    pending_job blocker, flood[8], query;
    open_and_occupy(engines, &blocker);
    for (size_t i = 0; i < FV_COUNT(flood); i++)
        submit(&flood[i], plan_texts(engines[WORDS], (fovea_request){.client = 1}, i, 1));
    submit(&query, plan_texts(engines[WORDS], (fovea_request){.client = 2}, 0, 1));
    mock_hold(false);
    assert_int_equal(await(&blocker) | await(&query), FOVEA_OK);
    for (size_t i = 0; i < FV_COUNT(flood); i++)
        assert_int_equal(await(&flood[i]), FOVEA_OK);
    assert_int_equal(query.place, 2); /* after the blocker, and the one that was due */
    close_both(engines);
}

static void texts_are_cancelled_replaced_and_expired_like_pictures(void **state)
{
    (void)state;
    fovea_engine *engines[2];
    pending_job blocker, cancelled, late, typed[2];
    open_and_occupy(engines, &blocker);
    fovea_engine *engine = engines[WORDS];
    submit(&cancelled, plan_texts(engine, (fovea_request){0}, 0, MAX_TEXTS));
    assert_int_equal(fovea_queued_patches(engine), MAX_TEXTS * 64);
    fovea_cancel(cancelled.job);
    assert_int_equal(await(&cancelled), FOVEA_CANCELLED);
    for (size_t i = 0; i < 2; i++)
        submit(&typed[i], plan_texts(engine, (fovea_request){.stream = "search box"}, i, 1));
    assert_int_equal(await(&typed[0]), FOVEA_CANCELLED);
    submit(&late, plan_texts(engine, (fovea_request){.deadline_ms = 1e-6}, 0, 1));

    mock_hold(false);
    assert_int_equal(await(&late), FOVEA_DEADLINE);
    assert_int_equal(await(&blocker) | await(&typed[1]), FOVEA_OK);
    assert_int_equal(fovea_statistics(engine).segments, 1);
    assert_int_equal(fovea_queued_patches(engine), 0);
    close_both(engines);
}

static void a_hung_device_answers_its_texts(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine(
        (fovea_options){.model = SIGLIP, .text_tower = true, .fault = "hang:1", .watchdog_ms = 20});
    fovea_job *job = finish(plan_texts(engine, (fovea_request){0}, 0, 8));
    assert_error(&job->error, FOVEA_INTERNAL, "the device has failed");
    fovea_job_free(job);
    AWAIT(!fv_scheduler_is_stuck(engine->device->scheduler));
    fovea_close(engine);
}

static void a_text_takes_one_payload_and_no_other_field(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){.model = CLIP, .device = "cpu", .text_tower = true});
    const fovea_payload payloads[] = {{"a", 1}, {NULL, 5}};
    const struct {
        fovea_item item;
        const char *words;
    } cases[] = {
        {{FOVEA_ITEM_TEXT, payloads, .payload_count = 2}, "a text takes one payload, not 2"},
        {{FOVEA_ITEM_TEXT, payloads, 1, .fps = 2}, "fps does not apply to a text"},
        {{FOVEA_ITEM_TEXT, payloads + 1, .payload_count = 1}, "empty"},
    };
    for (size_t i = 0; i < FV_COUNT(cases); i++) {
        fovea_job *job = embed_item(engine, (fovea_request){0}, cases[i].item);
        assert_error(&job->results->error, FOVEA_BAD_REQUEST, cases[i].words);
        fovea_job_free(job);
    }
    fovea_close(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(a_batch_on_the_device_gives_the_bytes_of_each_text_alone),
        ENGINE_TEST(only_a_lone_query_is_polled_for),
        ENGINE_TEST(a_query_passes_its_own_models_pictures),
        ENGINE_TEST(a_query_passes_another_clients_flood_of_text),
        ENGINE_TEST(texts_are_cancelled_replaced_and_expired_like_pictures),
        ENGINE_TEST(a_hung_device_answers_its_texts),
        ENGINE_TEST(a_text_takes_one_payload_and_no_other_field),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
