/* Fair shares and streams. Holding the mock GPU makes the order of events certain. */
#include "tests/pipeline/engine/fixture.h"

/* Until the workers have decoded all that they may. */
static void await_rest(fovea_engine *engine)
{
    for (int quiet = 0; quiet < 25; usleep(400))
        quiet = fovea_statistics(engine).decoding_segments ? 0 : quiet + 1;
}

static fovea_engine *open_orderly_engine(void)
{
    return open_engine((fovea_options){.decode_threads = 1});
}

static void a_newcomer_passes_a_flood(void **state)
{
    (void)state;
    fovea_engine *engine = open_orderly_engine();
    const fovea_payload file = noise_jpeg(128, 128, 1);
    flight blocker, flood[12], newcomer;
    occupy(engine, &blocker);
    for (int i = 0; i < 12; i++)
        take_off_copies(&flood[i], engine, (fovea_request){.client = 1}, file, 1);
    AWAIT(decoded_patches(engine) == 128);
    take_off_copies(&newcomer, engine, (fovea_request){.client = 2}, file, 1);
    AWAIT(decoded_patches(engine) == 192);

    mock_hold(false);
    assert_int_equal(land(&blocker) | land(&newcomer), FOVEA_OK);
    for (int i = 0; i < 12; i++)
        assert_int_equal(land(&flood[i]), FOVEA_OK);
    assert_int_equal(newcomer.place, 2); /* after the blocker, and the one that was due */
    fovea_close(engine);
}

static void shares_are_of_patches_not_of_requests(void **state)
{
    (void)state;
    enum { LARGE = 12, SMALL = 4 * LARGE };
    fovea_engine *engine = open_orderly_engine();
    const fovea_payload large_file = noise_jpeg(128, 128, 1), small_file = noise_jpeg(64, 64, 1);
    flight blocker, large[LARGE], small[SMALL];
    occupy(engine, &blocker);
    for (int i = 0; i < LARGE; i++)
        take_off_copies(&large[i], engine, (fovea_request){.client = 1}, large_file, 1);
    for (int i = 0; i < SMALL; i++)
        take_off_copies(&small[i], engine, (fovea_request){.client = 2}, small_file, 1);
    await_rest(engine);

    mock_hold(false);
    assert_int_equal(land(&blocker), FOVEA_OK);
    for (int i = 0; i < SMALL; i++)
        assert_int_equal(land(&small[i]), FOVEA_OK);
    for (int i = 0; i < LARGE; i++)
        assert_int_equal(land(&large[i]), FOVEA_OK);
    for (int i = 2; i < LARGE; i++)
        assert_in_range(large[i].place, 1 + 5 * i - 4, 1 + 5 * i + 4);
    fovea_close(engine);
}

static void a_picture_passes_its_own_clients_video(void **state)
{
    (void)state;
    fovea_engine *engine = open_orderly_engine();
    fovea_payload frames[80];
    frames[0] = noise_jpeg(64, 64, 1);
    for (size_t i = 1; i < FV_COUNT(frames); i++)
        frames[i] = frames[0];
    flight blocker, clip, picture;
    occupy(engine, &blocker);
    const fovea_item list = {
        .type = FOVEA_ITEM_FRAMES, .payloads = frames, .payload_count = FV_COUNT(frames)};
    take_off(&clip, plan_item(engine, (fovea_request){0}, list));
    AWAIT(decoded_patches(engine) == 128);
    take_off_copies(&picture, engine, (fovea_request){0}, frames[0], 1);
    AWAIT(decoded_patches(engine) == 144);
    assert_int_equal(fovea_statistics(engine).waiting_segments, 32);

    mock_hold(false);
    assert_int_equal(land(&blocker) | land(&picture) | land(&clip), FOVEA_OK);
    assert_int_equal(mock.batch_sizes[2], 3); /* the picture, and half a batch of video */
    for (int i = 3; i < mock.batches; i++)
        assert_in_range(mock.batch_sizes[i], 1, 2);
    fovea_close(engine);
}

static void the_newest_frame_takes_the_oldest_place(void **state)
{
    (void)state;
    const fovea_payload file = noise_jpeg(128, 128, 1);
    const fovea_request camera = {.stream = "door"};
    /* With two jobs ahead of it, a frame waits undecoded. */
    for (int ahead = 0; ahead <= 2; ahead += 2) {
        fovea_engine *engine = open_orderly_engine();
        flight blocker, before, frames[3], after;
        mock.batches = 0;
        occupy(engine, &blocker);
        if (ahead)
            take_off_copies(&before, engine, (fovea_request){0}, file, ahead);
        take_off_copies(&frames[0], engine, camera, file, 1);
        take_off_copies(&after, engine, (fovea_request){0}, file, 1);
        for (int i = 1; i < 3; i++) {
            await_rest(engine);
            take_off_copies(&frames[i], engine, camera, file, 1);
            AWAIT(frames[i - 1].answers);
            assert_error(&frames[i - 1].job->error, FOVEA_CANCELLED, "same stream");
            land(&frames[i - 1]);
        }
        await_rest(engine);
        mock_hold(false);
        assert_int_equal(land(&blocker) | land(&frames[2]) | land(&after), FOVEA_OK);
        assert_true(!ahead || (land(&before) == FOVEA_OK && before.place < frames[2].place));
        assert_true(frames[2].place < after.place);
        assert_int_equal(mock.batches, 4 + ahead);
        fovea_close(engine);
    }
}

static void a_stream_is_one_clients_and_spares_what_has_begun(void **state)
{
    (void)state;
    fovea_engine *engine = open_orderly_engine();
    const fovea_payload file = noise_jpeg(128, 128, 1), broken = {"?", 1};
    const fovea_request requests[] = {
        {.stream = "a"}, {.stream = "a"}, {.stream = "a"}, {.stream = "b"}, {.stream = "a", .client = 1}};
    flight flights[FV_COUNT(requests)], bad;
    mock_hold(true);
    for (int i = 0; i < (int)FV_COUNT(requests); i++) {
        take_off_copies(&flights[i], engine, requests[i], file, 1);
        AWAIT(mock.batches == FV_MIN(i + 1, 2));
    }
    take_off_copies(&bad, engine, requests[0], broken, 1);
    assert_int_equal(land(&bad), FOVEA_OK);
    mock_hold(false);
    for (size_t i = 0; i < FV_COUNT(requests); i++)
        assert_int_equal(land(&flights[i]), FOVEA_OK);
    fovea_close(engine);
}

static void a_camera_faster_than_the_decoder_still_gets_answers(void **state)
{
    (void)state;
    enum { FRAMES = 16 };
    fovea_engine *engine = open_engine((fovea_options){.device = "cpu"});
    const fovea_payload file = noise_jpeg(600, 600, 1);
    flight flights[FRAMES] = {0};
    /* Never a pause, so only the end of the test would let a frame through that could always be replaced. */
    for (int answered = 0, i = 0; answered < 3; i = (i + 1) % FRAMES) {
        if (flights[i].job && !flights[i].answers)
            continue;
        answered += flights[i].job && land(&flights[i]) == FOVEA_OK;
        take_off_copies(&flights[i], engine, (fovea_request){.stream = "fast"}, file, 1);
        usleep(50);
    }
    for (int i = 0; i < FRAMES; i++)
        if (flights[i].job)
            assert_true(land(&flights[i]) != FOVEA_INTERNAL);
    assert_true(fovea_statistics(engine).segments >= 3);
    fovea_close(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(a_newcomer_passes_a_flood),
        ENGINE_TEST(shares_are_of_patches_not_of_requests),
        ENGINE_TEST(a_picture_passes_its_own_clients_video),
        ENGINE_TEST(the_newest_frame_takes_the_oldest_place),
        ENGINE_TEST(a_stream_is_one_clients_and_spares_what_has_begun),
        ENGINE_TEST(a_camera_faster_than_the_decoder_still_gets_answers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
