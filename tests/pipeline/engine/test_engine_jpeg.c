/* Who decodes a JPEG, on the mock GPU. Whoever does, the answer is the one that a CPU gives. */
#include <string.h>

#include "tests/pipeline/engine/fixture.h"

static const fovea_request plain;
static const fovea_options on_device = {.device = "cuda", .jpeg_decoder = "cuda"};

static void expect_the_cpus_answer(fovea_options options, fovea_request request, const fovea_payload *files,
                                   size_t count, int given, int returned)
{
    fovea_engine *cpu = open_engine((fovea_options){.model = options.model, .device = "cpu"});
    fovea_engine *gpu = open_engine(options);
    fovea_job *expected = embed_files(cpu, request, files, count),
              *got = embed_files(gpu, request, files, count);
    for (size_t i = 0; i < count; i++) {
        const fovea_error *error = &expected->results[i].error;
        assert_error(&got->results[i].error, error->status, error->message);
        assert_true(error->status || same_result(&got->results[i], &expected->results[i]));
    }
    assert_int_equal(fovea_statistics(gpu).device_jpegs, given);
    assert_int_equal(fovea_statistics(gpu).returned_jpegs, returned);
    assert_int_equal(fovea_statistics(gpu).decoding_bytes, 0);
    assert_string_equal(fovea_describe(gpu)->fingerprint, fovea_describe(cpu)->fingerprint);
    fovea_job_free(expected);
    fovea_job_free(got);
    fovea_close(cpu);
    fovea_close(gpu);
}

static void each_setting_gives_the_device_its_share(void **state)
{
    (void)state;
    const fovea_payload files[] = {golden_picture("turned.jpg"), noise_jpeg(33, 47, 1),
                                   golden_picture("odd.png")};
    expect_the_cpus_answer(on_device, plain, files, 3, 2, 0);
    expect_the_cpus_answer((fovea_options){.jpeg_decoder = "nvjpeg"}, plain, files, 3, 2, 0);
    expect_the_cpus_answer((fovea_options){.jpeg_decoder = "libjpeg-turbo"}, plain, files, 3, 0, 0);
}

static void by_default_an_idle_device_decodes_all_but_the_smallest(void **state)
{
    (void)state;
    const fovea_payload photo = noise_jpeg(1000, 800, 1), icon = noise_jpeg(32, 32, 1);
    expect_the_cpus_answer((fovea_options){.model = DINO}, plain, &photo, 1, 1, 0);
    expect_the_cpus_answer((fovea_options){.model = DINO}, plain, &icon, 1, 0, 0);
}

static void by_default_the_host_decodes_while_the_device_has_work(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){.batch_wait_ms = 60000});
    fv_scheduler_set_ms_per_row(engine->device->scheduler, &engine->settings.vision_tower, 1000);
    pending_job first, second;
    submit_copies(&first, engine, (fovea_request){.max_pixels = 4096}, golden_picture("odd.png"), 1);
    AWAIT(decoded_segments(engine) == 1);
    submit_copies(&second, engine, (fovea_request){.max_pixels = 4096}, noise_jpeg(640, 480, 1), 1);
    AWAIT(decoded_segments(engine) == 2);
    fv_scheduler_begin_service(engine->device->scheduler, 0, 60000);
    assert_int_equal(await(&first) | await(&second), FOVEA_OK);
    assert_int_equal(fovea_statistics(engine).device_jpegs, 0);
    fovea_close(engine);
}

static void damaged_files_get_the_hosts_answer_and_harm_no_other(void **state)
{
    (void)state;
    const fovea_payload whole = noise_jpeg(64, 64, 1);
    const fovea_payload files[] = {whole, short_jpeg(64, 64, 2), {whole.data, whole.bytes / 2}, whole};
    expect_the_cpus_answer(on_device, plain, files, 4, 3, 1);
}

static void a_picture_too_large_for_the_scratch_stays_on_the_host(void **state)
{
    (void)state;
    const fovea_payload files[] = {noise_jpeg(640, 480, 1), noise_jpeg(64, 64, 1)};
    expect_the_cpus_answer((fovea_options){.model = DINO, .jpeg_decoder = "cuda", .staging_bytes = 1 << 16},
                           plain, files, 2, 1, 0);
}

/* Writes a JPEG with an EXIF orientation to `room`. */
static fovea_payload turned_jpeg(int width, int height, int orientation, uint8_t *room)
{
    static const char exif[] = "\xFF\xD8\xFF\xE1\0\x22"
                               "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0?\0\0\0\0\0\0";
    const fovea_payload file = noise_jpeg(width, height, (unsigned)orientation);
    const size_t added = sizeof exif - 1;
    memcpy(room, exif, added);
    *(uint8_t *)memchr(room, '?', added) = (uint8_t)orientation;
    memcpy(room + added, (const uint8_t *)file.data + 2, file.bytes - 2);
    return (fovea_payload){room, added + file.bytes - 2};
}

static void what_a_crop_discards_is_skipped_in_every_orientation(void **state)
{
    (void)state;
    static uint8_t room[16][32 << 10];
    fovea_payload files[16];
    for (int i = 0; i < 16; i++)
        files[i] = turned_jpeg(i < 8 ? 233 : 71, i < 8 ? 71 : 233, i % 8 + 1, room[i]);
    expect_the_cpus_answer((fovea_options){.model = DINO, .jpeg_decoder = "cuda"}, plain, files, 16, 16, 0);
    assert_true(mock.jpeg_blocks_skipped > 16 * 200);
}

/* DINOv3 is resized as floats. The mock resizes as the reference back end does. */
static void floats_do_not_depend_on_who_resizes(void **state)
{
    (void)state;
    static uint8_t room[8][64 << 10];
    fovea_payload files[8];
    for (int i = 0; i < 8; i++)
        files[i] = turned_jpeg(251, 133, i + 1, room[i]);
    expect_the_cpus_answer((fovea_options){.model = MODELS "dinov3", .jpeg_decoder = "cuda"}, plain, files, 8,
                           8, 0);
}

static void fast_decoding_stays_on_the_host(void **state)
{
    (void)state;
    const fovea_payload photo = noise_jpeg(640, 480, 1);
    expect_the_cpus_answer((fovea_options){.model = DINO, .jpeg_decoder = "cuda"},
                           (fovea_request){.decode = FOVEA_DECODE_FAST}, &photo, 1, 0, 0);
}

static void a_returned_frame_keeps_its_place_in_a_clip(void **state)
{
    (void)state;
    fovea_payload frames[6];
    for (unsigned i = 0; i < 6; i++)
        frames[i] = (i == 1 ? short_jpeg : noise_jpeg)(96, 64, i);
    const fovea_item clip = {.type = FOVEA_ITEM_FRAMES, .payloads = frames, .payload_count = 6};
    fovea_engine *cpu = open_engine((fovea_options){.device = "cpu"}), *gpu = open_engine(on_device);
    for (fovea_output output = FOVEA_OUTPUT_TOKENS; output <= FOVEA_OUTPUT_POOLED; output++) {
        fovea_job *expected = embed_item(cpu, (fovea_request){.output = output}, clip);
        fovea_job *got = embed_item(gpu, (fovea_request){.output = output}, clip);
        assert_true(same_result(got->results, expected->results));
        fovea_job_free(expected);
        fovea_job_free(got);
    }
    assert_int_equal(fovea_statistics(gpu).returned_jpegs, 2 * 2);
    fovea_close(cpu);
    fovea_close(gpu);
}

static void a_cancelled_job_ends_when_the_device_returns_its_file(void **state)
{
    (void)state;
    enum { COPIES = 8 }; /* each is a batch, so most still wait when the job is cancelled */
    fovea_engine *engine = open_engine(on_device);
    pending_job pending;
    mock_hold(true);
    submit_copies(&pending, engine, plain, short_jpeg(128, 128, 1), COPIES);
    AWAIT(mock.batches);
    fovea_cancel(pending.job);
    mock_hold(false);
    assert_int_equal(await(&pending), FOVEA_CANCELLED);
    assert_in_range(fovea_statistics(engine).returned_jpegs, 1, FV_MAX_BATCHES);
    assert_int_equal(fovea_queued_patches(engine), 0);
    fovea_close(engine);
}

static void a_deadline_applies_again_to_a_returned_file(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine(on_device);
    enum { DEADLINE_MS = 50 };
    pending_job late, witness;
    mock_hold(true);
    submit_copies(&late, engine, (fovea_request){.deadline_ms = DEADLINE_MS}, short_jpeg(128, 128, 1), 1);
    const double passed = fv_now_ms() + DEADLINE_MS;
    AWAIT((mock.batches || late.answers) && fv_now_ms() > passed);
    /* Once this has expired, the engine has looked at the other deadline too, and found its job on the
     * device. */
    submit_copies(&witness, engine, (fovea_request){.deadline_ms = 1e-6}, noise_jpeg(128, 128, 1), 1);
    assert_int_equal(await(&witness), FOVEA_DEADLINE);
    mock_hold(false);
    assert_int_equal(await(&late), FOVEA_DEADLINE);
    fovea_close(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(each_setting_gives_the_device_its_share),
        ENGINE_TEST(by_default_an_idle_device_decodes_all_but_the_smallest),
        ENGINE_TEST(by_default_the_host_decodes_while_the_device_has_work),
        ENGINE_TEST(damaged_files_get_the_hosts_answer_and_harm_no_other),
        ENGINE_TEST(a_picture_too_large_for_the_scratch_stays_on_the_host),
        ENGINE_TEST(what_a_crop_discards_is_skipped_in_every_orientation),
        ENGINE_TEST(floats_do_not_depend_on_who_resizes),
        ENGINE_TEST(fast_decoding_stays_on_the_host),
        ENGINE_TEST(a_returned_frame_keeps_its_place_in_a_clip),
        ENGINE_TEST(a_cancelled_job_ends_when_the_device_returns_its_file),
        ENGINE_TEST(a_deadline_applies_again_to_a_returned_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
