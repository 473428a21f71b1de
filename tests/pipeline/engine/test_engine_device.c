/* The device path, on the mock GPU. Its arithmetic is the CPU's, so results must be equal bit for bit. */
#include <stdlib.h>
#include <string.h>

#include "tests/pipeline/engine/fixture.h"

enum { FILES = 12 };

static const fovea_request plain;

/* Some need no resize, some are over the budget, and some are too large for a staging of 1 MiB. */
static void make_files(fovea_payload files[FILES])
{
    static const char *const names[] = {"wide.jpg", "turned.jpg", "odd.png", "grey.png", "translucent.png"};
    static const int sizes[][2] = {{64, 64}, {33, 47}, {10, 10}, {160, 160}, {640, 480}, {301, 99}, {70, 60}};
    for (size_t i = 0; i < FV_COUNT(names); i++)
        *files++ = golden_picture(names[i]);
    for (unsigned i = 0; i < FV_COUNT(sizes); i++)
        *files++ = noise_jpeg(sizes[i][0], sizes[i][1], i);
}

static void embed_each_alone(fovea_options options, fovea_request request, const fovea_payload *files,
                             fovea_job *alone[FILES])
{
    fovea_engine *engine = open_engine(
        (fovea_options){.model = options.model, .device = "cpu", .max_pixels = options.max_pixels});
    for (int i = 0; i < FILES; i++)
        alone[i] = embed_files(engine, request, &files[i], 1);
    fovea_close(engine);
}

static void expect_the_cpus_bytes(fovea_options options, fovea_request request)
{
    fovea_payload files[FILES], shuffled[2 * FILES];
    fovea_job *alone[FILES];
    make_files(files);
    embed_each_alone(options, request, files, alone);

    fovea_engine *engine = open_engine(options);
    const int creations = mock.creations;
    for (int step = 1; step < FILES; step += 6) {
        for (int i = 0; i < 2 * FILES; i++)
            shuffled[i] = files[(i * step + i / FILES) % FILES];
        fovea_job *job = embed_files(engine, request, shuffled, FV_COUNT(shuffled));
        for (int i = 0; i < 2 * FILES; i++)
            assert_true(same_result(&job->results[i], alone[(i * step + i / FILES) % FILES]->results));
        fovea_job_free(job);
    }
    assert_int_equal(mock.creations, creations);
    assert_int_equal(mock.pageable_copies, 0);
    fovea_close(engine);
    for (int i = 0; i < FILES; i++)
        fovea_job_free(alone[i]);
}

static void batch_mates_change_nothing_on_the_cpu(void **state)
{
    (void)state;
    expect_the_cpus_bytes((fovea_options){.device = "cpu", .batch_patches = 256, .batch_wait_ms = 2}, plain);
    expect_the_cpus_bytes((fovea_options){.model = DINO, .device = "cpu", .batch_wait_ms = 2}, plain);
}

static void the_device_gives_the_cpus_bytes(void **state)
{
    (void)state;
    expect_the_cpus_bytes((fovea_options){.device = "cuda", .batch_patches = 256}, plain);
    assert_true(mock.resizes > 0 && mock.replays > 0 && mock.batches < 6 * FILES);
    expect_the_cpus_bytes(
        (fovea_options){.device = "cuda"},
        (fovea_request){.output = FOVEA_OUTPUT_POOLED, .dtype = FOVEA_F16, .normalize = true});
    expect_the_cpus_bytes((fovea_options){.device = "cuda", .jpeg_decoder = "cuda"}, plain);
    expect_the_cpus_bytes((fovea_options){.device = "cuda", .jpeg_decoder = "libjpeg-turbo"}, plain);
    mock.integrated = true;
    expect_the_cpus_bytes((fovea_options){.model = DINO, .device = "cuda"},
                          (fovea_request){.output = FOVEA_OUTPUT_TOKENS, .dtype = FOVEA_BF16});
}

static void expect_agreement(fovea_options options, fovea_dtype dtype)
{
    const fovea_payload files[] = {golden_picture("turned.jpg"), noise_jpeg(70, 60, 1)};
    const char *decoder = options.jpeg_decoder;
    fovea_job *jobs[2][2];
    options.decode_threads = 1;
    options.max_pixels = 4096;
    for (int gpu = 0; gpu < 2; gpu++) {
        options.device = gpu ? "cuda" : "cpu";
        options.jpeg_decoder = gpu ? decoder : NULL;
        fovea_engine *engine = open_engine(options);
        for (int pooled = 0; pooled < 2; pooled++) {
            const fovea_request request = {.output = pooled ? FOVEA_OUTPUT_POOLED : FOVEA_OUTPUT_TOKENS,
                                           .dtype = dtype};
            jobs[pooled][gpu] = embed_files(engine, request, files, 2);
        }
        fovea_close(engine);
    }
    for (int pooled = 0; pooled < 2; pooled++) {
        for (int i = 0; i < 2; i++)
            assert_true(same_result(&jobs[pooled][0]->results[i], &jobs[pooled][1]->results[i]));
        fovea_job_free(jobs[pooled][0]);
        fovea_job_free(jobs[pooled][1]);
    }
}

/* One model for each way of using the device. */
static void other_families_and_precisions_give_the_cpus_bytes(void **state)
{
    (void)state;
    static const char *const models[] = {MODELS "qwen2_5_vl", MODELS "clip",        MODELS "naflex",
                                         MODELS "swin",       MODELS "swin_padded", MODELS "dinov3"};
    for (size_t i = 0; i < FV_COUNT(models); i++)
        expect_agreement((fovea_options){.model = models[i]}, FOVEA_F32);
    expect_agreement((fovea_options){.model = MODELS "dinov3", .jpeg_decoder = "cuda"}, FOVEA_F32);
    expect_agreement((fovea_options){.precision = "fp8"}, FOVEA_FP8);
    expect_agreement((fovea_options){.precision = "int8"}, FOVEA_INT8);
    expect_agreement((fovea_options){.precision = "nvfp4"}, FOVEA_BINARY);
}

/* Chunks of 16 KiB: pictures and results both cross in several pieces. */
static void transfers_larger_than_the_pinned_memory_pass_in_pieces(void **state)
{
    (void)state;
    expect_the_cpus_bytes(
        (fovea_options){
            .device = "cuda", .staging_bytes = 1 << 16, .max_pixels = 400000, .batch_patches = 512},
        plain);
}

static void a_pinned_transfer_shares_large_copies_among_threads(void **state)
{
    (void)state;
    enum { BYTES = 9 << 20, CUT = 3000001 };
    fovea_error err;
    fv_backend *backend = mock_gpu.open(&(fv_backend_options){0}, &err);
    uint8_t *area = mock_gpu.alloc(backend, FV_MEMORY_DEVICE, BYTES + 64, &err);
    uint8_t *sent = malloc(BYTES), *received = calloc(1, BYTES);
    assert(sent && received);
    for (unsigned i = 0; i < BYTES; i++)
        sent[i] = (uint8_t)(i * 2654435761u >> 24);
    const fv_copy_range up[] = {{sent, 0, CUT}, {sent + CUT, CUT + 64, BYTES - CUT}};
    const fv_copy_range down[] = {{received, 0, CUT}, {received + CUT, CUT + 64, BYTES - CUT}};

    fv_pinned_transfer *transfer;
    assert_int_equal(fv_pinned_transfer_open(backend, 2 << 20, 3, &transfer, &err), FOVEA_OK);
    assert_int_equal(fv_pinned_transfer_upload(transfer, area, up, 2, &err), FOVEA_OK);
    assert_int_equal(fv_pinned_transfer_download(transfer, area, down, 2, true, &err), FOVEA_OK);
    assert_true(!memcmp(sent, received, BYTES));
    fv_pinned_transfer_close(transfer);
    mock_gpu.free(backend, FV_MEMORY_DEVICE, area);
    mock_gpu.close(backend);
    free(sent);
    free(received);
}

static void the_memory_plan_is_what_was_allocated(void **state)
{
    (void)state;
    size_t pinned[2];
    for (int i = 0; i < 2; i++) {
        fovea_engine *engine =
            open_engine((fovea_options){.jpeg_decoder = "cuda", .max_pixels = i ? 1 << 18 : 1 << 14});
        const fovea_memory_plan *plan = &fovea_describe(engine)->memory;
        assert_int_equal(plan->activations + plan->transfers, mock.device_bytes);
        assert_int_equal(plan->pinned, mock.pinned_bytes);
        assert_true(plan->weights > 0);
        pinned[i] = plan->pinned;
        fovea_close(engine);
    }
    assert_int_equal(pinned[0], pinned[1]);
}

static void a_nan_fails_its_item_alone(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){.device = "cuda", .batch_wait_ms = 60000});
    const fovea_payload square = noise_jpeg(64, 64, 1), files[] = {square, noise_jpeg(128, 64, 2), square};
    for (int round = 0; round < 2 * FV_MAX_BATCHES; round++) {
        const bool poisoned = round < FV_MAX_BATCHES; /* after that, no batch may keep an old flag */
        mock.poisoned_rows = poisoned ? 8 : 0;
        fovea_job *job = embed_files(engine, plain, files, 3);
        assert_int_equal(mock.batches, round + 1);
        assert_true(same_result(&job->results[0], &job->results[2]));
        assert_error(&job->results[1].error, poisoned ? FOVEA_INTERNAL : FOVEA_OK, poisoned ? "NaN" : "");
        fovea_job_free(job);
    }
    assert_int_equal(fovea_health(engine, NULL), FOVEA_OK);
    fovea_close(engine);
}

/* Each job either has the right bytes or says that the device failed. */
static void fail_at_command(int command, const fovea_payload *files, fovea_job *const *alone)
{
    fovea_engine *engine =
        open_engine((fovea_options){.model = DINO, .jpeg_decoder = command % 2 ? "cuda" : "libjpeg-turbo"});
    mock.commands_left = command;
    for (bool healthy = true; healthy;) {
        pending_job pending[FILES];
        for (int i = 0; i < FILES; i++)
            submit(&pending[i], plan_files(engine, plain, &files[i], 1));
        for (int i = 0; i < FILES; i++) {
            AWAIT(pending[i].answers);
            if (pending[i].job->error.status)
                assert_error(&pending[i].job->error, FOVEA_INTERNAL, "the device has failed: an illegal");
            else
                assert_true(same_result(pending[i].job->results, alone[i]->results));
            healthy &= await(&pending[i]) == FOVEA_OK;
        }
    }

    fovea_error err;
    assert_int_equal(fovea_health(engine, &err), FOVEA_INTERNAL);
    assert_error(&err, FOVEA_INTERNAL, "injected");
    pending_job later;
    submit(&later, plan_files(engine, plain, files, FILES));
    assert_int_equal(await(&later), FOVEA_INTERNAL);
    assert_int_equal(fovea_queued_patches(engine), 0);
    fovea_close(engine);
}

static void a_device_failure_fails_all_later_work(void **state)
{
    (void)state;
    fovea_payload files[FILES];
    fovea_job *alone[FILES];
    make_files(files);
    embed_each_alone((fovea_options){.model = DINO}, plain, files, alone);
    for (int command = 1; command < 200; command += 1 + command / 4)
        fail_at_command(command, files, alone);
    for (int i = 0; i < FILES; i++)
        fovea_job_free(alone[i]);
}

static void every_failure_to_start_is_clean(void **state)
{
    (void)state;
    const fovea_options options = {
        .model = DINO, .device = "cuda", .jpeg_decoder = "cuda", .decode_threads = 2};
    fovea_close(open_engine(options));
    fovea_engine *engine;
    fovea_error err;
    for (int creation = mock.creations; creation > 0; creation--) {
        mock.creations_left = creation;
        assert_int_equal(try_engine(options, &engine, &err), FOVEA_INTERNAL);
        assert_error(&err, FOVEA_INTERNAL, "out of device memory");
        assert_int_equal(mock.live_objects, 0);
    }
    for (int command = 1; command < 150; command += 12) {
        mock.commands_left = command;
        assert_int_equal(try_engine(options, &engine, &err), FOVEA_INTERNAL);
        assert_error(&err, FOVEA_INTERNAL, "illegal address");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(batch_mates_change_nothing_on_the_cpu),
        ENGINE_TEST(the_device_gives_the_cpus_bytes),
        ENGINE_TEST(other_families_and_precisions_give_the_cpus_bytes),
        ENGINE_TEST(transfers_larger_than_the_pinned_memory_pass_in_pieces),
        ENGINE_TEST(a_pinned_transfer_shares_large_copies_among_threads),
        ENGINE_TEST(the_memory_plan_is_what_was_allocated),
        ENGINE_TEST(a_nan_fails_its_item_alone),
        ENGINE_TEST(a_device_failure_fails_all_later_work),
        ENGINE_TEST(every_failure_to_start_is_clean),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
