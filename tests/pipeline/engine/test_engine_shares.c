/* Fair shares and streams. Holding the mock GPU makes the order of events certain. */
#include "tests/pipeline/engine/fixture.h"

static fovea_engine *open_orderly_engine(void)
{
    return open_engine((fovea_options){.decode_threads = 1});
}

static void a_newcomer_passes_a_flood(void **state)
{
    (void)state;
    fovea_engine *engine = open_orderly_engine();
    const fovea_payload file = noise_jpeg(128, 128, 1);
    pending_job blocker, flood[12], newcomer;
    occupy(engine, &blocker);
    for (int i = 0; i < 12; i++)
        submit_copies(&flood[i], engine, (fovea_request){.client = 1}, file, 1);
    AWAIT(decoded_segments(engine) == 2);
    submit_copies(&newcomer, engine, (fovea_request){.client = 2}, file, 1);
    AWAIT(decoded_segments(engine) == 3);

    mock_hold(false);
    assert_int_equal(await(&blocker) | await(&newcomer), FOVEA_OK);
    for (int i = 0; i < 12; i++)
        assert_int_equal(await(&flood[i]), FOVEA_OK);
    assert_int_equal(newcomer.place, 2); /* after the blocker, and the one that was due */
    fovea_close(engine);
}

static void shares_are_of_patches_not_of_requests(void **state)
{
    (void)state;
    enum { LARGE = 12, SMALL = 4 * LARGE };
    fovea_engine *engine = open_orderly_engine();
    const fovea_payload large_file = noise_jpeg(128, 128, 1), small_file = noise_jpeg(64, 64, 1);
    pending_job blocker, large[LARGE], small[SMALL];
    occupy(engine, &blocker);
    for (int i = 0; i < LARGE; i++)
        submit_copies(&large[i], engine, (fovea_request){.client = 1}, large_file, 1);
    AWAIT(decoded_segments(engine) == 2); /* the lookahead */
    for (int i = 0; i < SMALL; i++)
        submit_copies(&small[i], engine, (fovea_request){.client = 2}, small_file, 1);
    AWAIT(decoded_segments(engine) == 2 + 4); /* the small ones that go before the second large one */

    mock_hold(false);
    assert_int_equal(await(&blocker), FOVEA_OK);
    for (int i = 0; i < SMALL; i++)
        assert_int_equal(await(&small[i]), FOVEA_OK);
    for (int i = 0; i < LARGE; i++)
        assert_int_equal(await(&large[i]), FOVEA_OK);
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
    pending_job blocker, clip, picture;
    occupy(engine, &blocker);
    const fovea_item list = {
        .type = FOVEA_ITEM_FRAMES, .payloads = frames, .payload_count = FV_COUNT(frames)};
    submit(&clip, plan_item(engine, (fovea_request){0}, list));
    AWAIT(decoded_segments(engine) == 8);
    submit_copies(&picture, engine, (fovea_request){0}, frames[0], 1);
    AWAIT(decoded_segments(engine) == 9);
    assert_int_equal(fovea_statistics(engine).waiting_segments, 32);

    mock_hold(false);
    assert_int_equal(await(&blocker) | await(&picture) | await(&clip), FOVEA_OK);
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
        pending_job blocker, before, frames[3], after;
        mock.batches = 0;
        occupy(engine, &blocker);
        if (ahead)
            submit_copies(&before, engine, (fovea_request){0}, file, ahead);
        submit_copies(&frames[0], engine, camera, file, 1);
        submit_copies(&after, engine, (fovea_request){0}, file, 1);
        for (int i = 1; i < 3; i++) {
            AWAIT(decoded_segments(engine) == 2); /* the lookahead */
            submit_copies(&frames[i], engine, camera, file, 1);
            AWAIT(frames[i - 1].answers);
            assert_error(&frames[i - 1].job->error, FOVEA_CANCELLED, "same stream");
            await(&frames[i - 1]);
        }
        AWAIT(decoded_segments(engine) == 2); /* the lookahead */
        mock_hold(false);
        assert_int_equal(await(&blocker) | await(&frames[2]) | await(&after), FOVEA_OK);
        assert_true(!ahead || (await(&before) == FOVEA_OK && before.place < frames[2].place));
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
    pending_job pending[FV_COUNT(requests)], bad;
    mock_hold(true);
    for (int i = 0; i < (int)FV_COUNT(requests); i++) {
        submit_copies(&pending[i], engine, requests[i], file, 1);
        AWAIT(mock.batches == FV_MIN(i + 1, 2));
    }
    submit_copies(&bad, engine, requests[0], broken, 1);
    assert_int_equal(await(&bad), FOVEA_OK);
    mock_hold(false);
    for (size_t i = 0; i < FV_COUNT(requests); i++)
        assert_int_equal(await(&pending[i]), FOVEA_OK);
    fovea_close(engine);
}

static atomic_bool holds_decoder;
static atomic_int held_decodings;

/* The linker puts this in the place of fv_picture_decode. NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(fv_picture_decode) __real_fv_picture_decode, __wrap_fv_picture_decode;

fovea_status __wrap_fv_picture_decode(const uint8_t *file, size_t bytes, fv_picture_info *info,
                                      uint8_t *buffer, fv_pixels *pixels, fovea_error *err)
{
    held_decodings += holds_decoder;
    AWAIT(!holds_decoder);
    return __real_fv_picture_decode(file, bytes, info, buffer, pixels, err);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* The camera sends all its frames while the first is still in the decoder. */
static void a_camera_faster_than_the_decoder_still_gets_answers(void **state)
{
    (void)state;
    enum { FRAMES = 16 };
    fovea_engine *engine = open_engine((fovea_options){.decode_threads = 1, .jpeg_decoder = "libjpeg-turbo"});
    const fovea_payload file = noise_jpeg(128, 128, 1);
    pending_job frames[FRAMES];
    held_decodings = 0;
    holds_decoder = true;
    for (int i = 0; i < FRAMES; i++) {
        submit_copies(&frames[i], engine, (fovea_request){.stream = "fast"}, file, 1);
        AWAIT(held_decodings == 1);
    }
    holds_decoder = false;
    for (int i = 0; i < FRAMES; i++)
        AWAIT(frames[i].answers);
    for (int i = 0; i < FRAMES; i++)
        assert_int_equal(await(&frames[i]), i == 0 || i == FRAMES - 1 ? FOVEA_OK : FOVEA_CANCELLED);
    assert_int_equal(fovea_statistics(engine).segments, 2);
    fovea_close(engine);
}

static void a_returned_frame_gives_way_to_a_newer_answer(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){.jpeg_decoder = "cuda"});
    const fovea_payload files[] = {short_jpeg(128, 128, 1), noise_jpeg(128, 128, 2)};
    pending_job frames[2];
    holds_decoder = true;
    mock_hold(true);
    for (int i = 0; i < 2; i++) {
        submit_copies(&frames[i], engine, (fovea_request){.stream = "door"}, files[i], 1);
        AWAIT(mock.batches == i + 1);
    }
    mock_hold(false);
    assert_int_equal(await(&frames[1]), FOVEA_OK);
    holds_decoder = false;
    assert_int_equal(await(&frames[0]), FOVEA_CANCELLED);
    fovea_close(engine);
}

/* The one worker can hold either of the first two frames, and the other must then make way for the third. */
static void returned_frames_do_not_pile_up(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){.decode_threads = 1, .jpeg_decoder = "cuda"});
    pending_job frames[3];
    holds_decoder = true;
    mock_hold(true);
    for (int i = 0; i < 3; i++) {
        submit_copies(&frames[i], engine, (fovea_request){.stream = "door"}, short_jpeg(128, 128, 1), 1);
        AWAIT(i < 2 ? mock.batches == i + 1 : decoded_segments(engine) == 1);
    }
    mock_hold(false);
    AWAIT(fovea_statistics(engine).returned_jpegs == 3 && (frames[0].answers || frames[1].answers));
    holds_decoder = false;
    assert_int_equal(await(&frames[2]), FOVEA_OK);
    const fovea_status first = await(&frames[0]), second = await(&frames[1]);
    assert_true(first == FOVEA_CANCELLED || second == FOVEA_CANCELLED);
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
        ENGINE_TEST(a_returned_frame_gives_way_to_a_newer_answer),
        ENGINE_TEST(returned_frames_do_not_pile_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
