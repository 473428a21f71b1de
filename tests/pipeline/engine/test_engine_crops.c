/* Crops on the mock GPU: whoever decodes and resizes, and over however many batches, the picture is decoded
 * once and the bytes are the CPU's. The server's tests hold those to the crops sent alone. */
#include "tests/pipeline/engine/fixture.h"

enum { MOST_CROPS = 24, WIDTH = 200, HEIGHT = 150 };

static int boxes[4 * MOST_CROPS];

/* Of every parity, place and size, down to one pixel. */
static fovea_item cropped(const fovea_payload *file, int width, int height, int count)
{
    for (int i = 0, *box = boxes; i < count; i++, box += 4) {
        box[2] = i == 1 ? 1 : 1 + (17 + 53 * i) % width;
        box[3] = 1 + (30 + 29 * i) % height;
        box[0] = i == 2 ? width - box[2] : (19 + 37 * i) % (width - box[2] + 1);
        box[1] = i == 2 ? height - box[3] : (9 + 11 * i) % (height - box[3] + 1);
    }
    return (fovea_item){.payloads = file, .payload_count = 1, .crops = boxes, .crop_count = (size_t)count};
}

static fovea_stats expect_the_cpus_answer(fovea_options options, fovea_request request, fovea_item item)
{
    fovea_engine *cpu = open_engine((fovea_options){.model = options.model, .device = "cpu"});
    fovea_engine *gpu = open_engine(options);
    const int creations = mock.creations;
    fovea_job *expected = embed_item(cpu, request, item), *got = embed_item(gpu, request, item);
    const fovea_error *error = &expected->results->error;
    assert_error(&got->results->error, error->status, error->message);
    assert_true(error->status || same_result(got->results, expected->results));
    assert_int_equal(mock.creations, creations);
    AWAIT(!fovea_statistics(gpu).decoding_bytes);
    const fovea_stats stats = fovea_statistics(gpu);
    fovea_job_free(expected);
    fovea_job_free(got);
    fovea_close(cpu);
    fovea_close(gpu);
    return stats;
}

static void the_device_decodes_a_jpeg_once_for_a_batch_of_crops(void **state)
{
    (void)state;
    const fovea_options options = {.model = DINO, .jpeg_decoder = "cuda", .batch_patches = 16 * MOST_CROPS};
    const fovea_payload photo = noise_jpeg(WIDTH, HEIGHT, 1), turned = golden_picture("turned.jpg");
    const int counts[] = {1, 2, MOST_CROPS};
    for (size_t i = 0; i < 2 * FV_COUNT(counts); i++) {
        const int count = counts[i / 2];
        const fovea_item item =
            i % 2 ? cropped(&turned, 45, 200, count) : cropped(&photo, WIDTH, HEIGHT, count);
        const fovea_stats stats = expect_the_cpus_answer(options, (fovea_request){0}, item);
        assert_true(stats.decoded_pictures == 1 && stats.device_jpegs == 1 && stats.batches == 1);
        assert_int_equal(stats.segments, count);
        assert_int_equal(mock.resizes, count);
    }
}

static void crops_that_span_batches_are_decoded_and_uploaded_once(void **state)
{
    (void)state;
    const fovea_payload photo = noise_jpeg(WIDTH, HEIGHT, 1);
    const fovea_item item = cropped(&photo, WIDTH, HEIGHT, MOST_CROPS - 1);
    for (int integrated = 0; integrated < 2; integrated++) { /* a ring of three batches, or of two */
        mock.integrated = integrated;
        const fovea_stats stats =
            expect_the_cpus_answer((fovea_options){.model = DINO, .jpeg_decoder = "cuda"},
                                   (fovea_request){.output = FOVEA_OUTPUT_TOKENS}, item);
        assert_true(stats.decoded_pictures == 1 && stats.batches == 6);
        assert_int_equal(mock.resizes, item.crop_count);
        assert_in_range(stats.uploaded_bytes, WIDTH * HEIGHT * 3, WIDTH * HEIGHT * 3 * 2 - 1);
    }
}

static void a_source_that_results_overwrite_is_uploaded_again(void **state)
{
    (void)state;
    int layers[60] = {1, 2};
    const fovea_payload photo = noise_jpeg(WIDTH, HEIGHT, 1);
    const fovea_request request = {.layers = layers, .layer_count = FV_COUNT(layers)};
    const fovea_stats stats =
        expect_the_cpus_answer((fovea_options){.model = DINO}, request, cropped(&photo, WIDTH, HEIGHT, 9));
    assert_int_equal(stats.decoded_pictures, 1);
    assert_true(stats.uploaded_bytes > (uint64_t)2 * WIDTH * HEIGHT * 3);
}

static void the_host_resizes_the_crops_of_a_large_source(void **state)
{
    (void)state;
    const fovea_payload photo = noise_jpeg(640, 480, 1);
    const fovea_stats stats = expect_the_cpus_answer((fovea_options){.model = VIT}, (fovea_request){0},
                                                     cropped(&photo, 640, 480, MOST_CROPS));
    assert_true(stats.decoded_pictures == 1 && mock.resizes == 0);
}

static void floats_raw_frames_and_grids_of_any_size_are_cropped_too(void **state)
{
    (void)state;
    const fovea_options floats = {.model = MODELS "dinov3", .jpeg_decoder = "cuda"};
    const fovea_payload photo = noise_jpeg(WIDTH, HEIGHT, 1), turned = golden_picture("turned.jpg");
    const fovea_request pooled = {.output = FOVEA_OUTPUT_POOLED};
    assert_int_equal(expect_the_cpus_answer(floats, pooled, cropped(&photo, WIDTH, HEIGHT, 3)).device_jpegs,
                     1);
    assert_int_equal(expect_the_cpus_answer(floats, pooled, cropped(&turned, 45, 200, 3)).device_jpegs, 0);
    assert_true(
        expect_the_cpus_answer((fovea_options){0}, pooled, cropped(&photo, WIDTH, HEIGHT, 9)).batches > 1);

    fovea_item raw = cropped(&(fovea_payload){photo.data, 64 * 48 * 3 / 2}, 64, 48, 9);
    raw.type = FOVEA_ITEM_RAW;
    raw.format = "nv12";
    raw.width = 64;
    raw.height = 48;
    assert_int_equal(expect_the_cpus_answer((fovea_options){.model = DINO}, pooled, raw).segments, 9);
}

static void a_damaged_picture_fails_or_is_salvaged_as_on_the_cpu(void **state)
{
    (void)state;
    const fovea_options options = {.model = DINO, .jpeg_decoder = "cuda"};
    const fovea_payload damaged = short_jpeg(WIDTH, HEIGHT, 1);
    for (int salvage = 0; salvage < 2; salvage++) {
        const fovea_request request = {.salvage = salvage};
        assert_int_equal(
            expect_the_cpus_answer(options, request, cropped(&damaged, WIDTH, HEIGHT, 3)).returned_jpegs, 1);
        assert_int_equal(
            expect_the_cpus_answer(options, request, cropped(&damaged, WIDTH, HEIGHT, 9)).decoded_pictures,
            1);
    }
}

static void other_clients_go_between_the_batches_of_crops(void **state)
{
    (void)state;
    enum { CLIENTS = 3 };
    fovea_engine *engine = open_engine((fovea_options){.model = DINO});
    const fovea_payload photos[CLIENTS] = {noise_jpeg(WIDTH, HEIGHT, 1), noise_jpeg(WIDTH, HEIGHT, 2),
                                           noise_jpeg(WIDTH, HEIGHT, 3)};
    fovea_job *alone[CLIENTS];
    for (int i = 0; i < CLIENTS; i++)
        alone[i] = embed_item(engine, (fovea_request){0}, cropped(&photos[i], WIDTH, HEIGHT, MOST_CROPS));

    pending_job many[CLIENTS], one;
    mock_hold(true);
    for (int i = 0; i < CLIENTS; i++) {
        const fovea_request request = {.client = (uint64_t)i};
        submit(&many[i], plan_item(engine, request, cropped(&photos[i], WIDTH, HEIGHT, MOST_CROPS)));
    }
    submit_copies(&one, engine, (fovea_request){.client = CLIENTS}, photos[0], 1);
    AWAIT(fovea_statistics(engine).decoded_pictures == 2 * CLIENTS + 1);
    mock_hold(false);
    for (int i = 0; i < CLIENTS; i++) {
        AWAIT(many[i].answers);
        assert_true(same_result(many[i].job->results, alone[i]->results));
        assert_true(one.answers && one.place < many[i].place);
        assert_int_equal(await(&many[i]), FOVEA_OK);
        fovea_job_free(alone[i]);
    }
    assert_int_equal(await(&one), FOVEA_OK);
    fovea_close(engine);
}

static void cancelling_or_replacing_crops_frees_their_picture(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){.model = DINO});
    const fovea_payload photo = noise_jpeg(WIDTH, HEIGHT, 1);
    const fovea_item item = cropped(&photo, WIDTH, HEIGHT, MOST_CROPS);
    const fovea_request on_stream = {.stream = "door", .client = 1};
    pending_job begun, older, newer;
    mock_hold(true);
    submit(&begun, plan_item(engine, (fovea_request){0}, item));
    AWAIT(mock.batches == 2);
    submit(&older, plan_item(engine, on_stream, item));
    AWAIT(fovea_statistics(engine).decoded_pictures == 2);
    submit(&newer, plan_item(engine, on_stream, item));
    assert_int_equal(await(&older), FOVEA_CANCELLED);
    fovea_cancel(begun.job);
    mock_hold(false);
    assert_int_equal(await(&begun), FOVEA_CANCELLED);
    assert_int_equal(await(&newer), FOVEA_OK);
    assert_int_equal(fovea_statistics(engine).decoding_bytes, 0);
    assert_int_equal(fovea_statistics(engine).queued_patches, 0);
    fovea_close(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(the_device_decodes_a_jpeg_once_for_a_batch_of_crops),
        ENGINE_TEST(crops_that_span_batches_are_decoded_and_uploaded_once),
        ENGINE_TEST(a_source_that_results_overwrite_is_uploaded_again),
        ENGINE_TEST(the_host_resizes_the_crops_of_a_large_source),
        ENGINE_TEST(floats_raw_frames_and_grids_of_any_size_are_cropped_too),
        ENGINE_TEST(a_damaged_picture_fails_or_is_salvaged_as_on_the_cpu),
        ENGINE_TEST(other_clients_go_between_the_batches_of_crops),
        ENGINE_TEST(cancelling_or_replacing_crops_frees_their_picture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
