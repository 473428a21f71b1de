/* The quantizer against minifloat.h and int8.h, and quantized towers through the public interface. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fovea/fovea.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "kernels/minifloat.h"
#include "pipeline/models/quant/quantize.h"

#define MODELS FOVEA_TESTS_DIR "/golden/models/"

/* ---- Numbers ---- */

enum { ROWS = 64, COLS = 300, BLOCKS = FV_DIV_UP(COLS, FV_NVFP4_BLOCK) };

static float weights[ROWS][COLS];

/* Row 0 is zeros, and row 1 every E4M3 number and every tie between two. The rest span 16 octaves. */
static void draw_weights(void)
{
    uint32_t seed = 1;
    for (int row = 2; row < ROWS; row++) {
        for (int col = 0; col < COLS; col++) {
            seed = seed * 1664525 + 1013904223;
            weights[row][col] = ldexpf((float)(int32_t)seed, -24 - row / 4 - (int)(seed >> 8 & 3));
        }
    }
    for (int i = 0; i <= 2 * 126; i++)
        weights[1][i] =
            (fv_e4m3_value((uint8_t)(i / 2)) + fv_e4m3_value((uint8_t)((i + 1) / 2))) / (i % 3 ? 2 : -2);
}

static fovea_status quantize(fv_weight_format format, fv_weight_rows *out, void **memory, fovea_error *err)
{
    const fv_weight_rows in = {.data = weights, .dtype = FV_F32, .rows = ROWS};
    return fv_quantize_rows(&in, COLS, format, "w", out, memory, err);
}

static void fp8_rounds_as_defined(void **state)
{
    (void)state;
    fv_weight_rows q;
    void *memory;
    draw_weights();
    assert_int_equal(quantize(FV_WEIGHTS_FP8, &q, &memory, NULL), FOVEA_OK);
    for (int row = 0; row < ROWS; row++) {
        float largest = 0;
        for (int col = 0; col < COLS; col++)
            largest = fmaxf(largest, fabsf(weights[row][col]));
        const float scale = ((const float *)q.scales)[row];
        assert_true(scale == (row ? largest / FV_E4M3_MAX : 1));
        for (int col = 0; col < COLS; col++)
            assert_int_equal(((const uint8_t *)q.data)[row * COLS + col],
                             fv_e4m3_code(weights[row][col] / scale));
    }
    free(memory);
}

/* An entry of the rotation, written out as a matrix. */
static double hadamard(int row, int col)
{
    const int bent = (col & 3) == 3, more = (col & 12) == 12, most = (col & 48) == 48;
    return (__builtin_popcount(row & col) + bent + more + most) % 2 ? -1 : 1;
}

static void int8_is_the_rotated_row_to_half_a_step(void **state)
{
    (void)state;
    enum { GROUP = 128, PADDED = FV_ROUND_UP(COLS, GROUP) };
    fv_weight_rows q;
    void *memory;
    draw_weights();
    assert_int_equal(quantize(FV_WEIGHTS_INT8, &q, &memory, NULL), FOVEA_OK);
    for (int row = 0; row < ROWS; row++) {
        const int8_t *codes = (const int8_t *)q.data + row * PADDED;
        const double step = GROUP * ((const float *)q.scales)[row];
        int largest = 0;
        for (int col = 0; col < PADDED; col++) {
            double rotated = 0;
            for (int i = 0, first = col / GROUP * GROUP; i < GROUP && first + i < COLS; i++)
                rotated += hadamard(col % GROUP, i) * weights[row][first + i];
            assert_true(fabs(codes[col] * step - rotated) <= 0.5001 * step);
            largest = FV_MAX(largest, abs(codes[col]));
        }
        assert_int_equal(largest, row ? 127 : 0);
    }
    free(memory);
}

static void the_rotation_spreads_a_mean_and_an_outlier_evenly(void **state)
{
    (void)state;
    float mean[FV_INT8_GROUP], outlier[FV_INT8_GROUP] = {[77] = 1};
    for (int i = 0; i < FV_INT8_GROUP; i++)
        mean[i] = 1;
    fv_int8_rotate(mean, FV_INT8_GROUP);
    fv_int8_rotate(outlier, FV_INT8_GROUP);
    for (int i = 0; i < FV_INT8_GROUP; i++) /* the signs repeat after 64 columns */
        assert_true(fabsf(mean[i]) == (i < 64 ? 16 : 0) && fabsf(outlier[i]) == 1);
}

static double block_error(const float *values, int count, float step)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += pow(fv_nvfp4_round(values[i], step) - values[i], 2);
    return sum;
}

static void nvfp4_rounds_as_defined_and_beats_the_largest_magnitude(void **state)
{
    (void)state;
    fv_weight_rows q;
    void *memory;
    draw_weights();
    assert_int_equal(quantize(FV_WEIGHTS_NVFP4, &q, &memory, NULL), FOVEA_OK);
    assert_true(q.tensor_scale == 448.0f / 2688);
    int bettered = 0;
    for (int block = 0; block < ROWS * BLOCKS; block++) {
        const int first = block % BLOCKS * FV_NVFP4_BLOCK, count = FV_MIN(FV_NVFP4_BLOCK, COLS - first);
        const float *values = &weights[block / BLOCKS][first];
        const uint8_t *codes = (const uint8_t *)q.data + block * FV_NVFP4_BLOCK / 2;
        const float step = fv_e4m3_value(((const uint8_t *)q.scales)[block]) * q.tensor_scale;
        float largest = 0;
        for (int i = 0; i < FV_NVFP4_BLOCK; i++) {
            const float value = i < count ? values[i] : 0;
            assert_true(fv_e2m1_value(codes[i / 2] >> i % 2 * 4 & 15) * step == fv_nvfp4_round(value, step));
            largest = fmaxf(largest, fabsf(value));
        }
        const double ours = block_error(values, count, step),
                     plain = block_error(values, count, fv_nvfp4_step(largest, 448));
        assert_true(ours <= plain * (1 + 1e-6));
        bettered += ours < plain;
    }
    assert_true(bettered > ROWS * BLOCKS / 4);
    free(memory);
}

static void weights_that_are_not_finite_are_refused(void **state)
{
    (void)state;
    const float flaws[] = {NAN, -INFINITY, INFINITY};
    for (size_t i = 0; i < FV_COUNT(flaws); i++) {
        fv_weight_rows q;
        void *memory;
        fovea_error err;
        draw_weights();
        weights[5][COLS - 1] = flaws[i];
        assert_int_equal(quantize(FV_WEIGHTS_FP8 + i, &q, &memory, &err), FOVEA_BAD_REQUEST);
        assert_string_equal(err.message, "tensor w holds a weight that is not finite");
        free(memory);
    }
}

/* ---- Towers ---- */

static char scratch[] = "/tmp/fovea-quantize-XXXXXX", folder[PATH_MAX];

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind;
    return place->level ? remove(path) : 0;
}

static int empty_scratch(void **state)
{
    (void)state;
    return nftw(scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static fovea_engine *open_engine(fovea_options options)
{
    fovea_engine *engine;
    fovea_error err;
    options.device = "cpu";
    options.threads = 2;
    options.batch_patches = 256;
    if (fovea_open(&options, &engine, &err) != FOVEA_OK)
        fail_msg("%s", err.message);
    return engine;
}

static fovea_job *embed_with(fovea_engine *engine)
{
    static uint8_t file[1 << 15];
    FILE *stream = fopen(FOVEA_TESTS_DIR "/golden/pictures/odd.png", "rb");
    assert_non_null(stream);
    const fovea_payload payload = {file, fread(file, 1, sizeof file, stream)};
    fclose(stream);
    const fovea_item item = {.payloads = &payload, .payload_count = 1};
    const fovea_request request = {.items = &item, .item_count = 1, .output = FOVEA_OUTPUT_TOKENS};
    fovea_job *job;
    assert_int_equal(fovea_embed(engine, &request, &job, NULL), FOVEA_OK);
    assert_string_equal(job->results[0].error.message, "");
    return job;
}

static fovea_job *embed(fovea_options options)
{
    fovea_engine *engine = open_engine(options);
    fovea_job *job = embed_with(engine);
    fovea_close(engine);
    return job;
}

static double distance(const fovea_job *ours, const fovea_job *reference)
{
    const float *a = ours->results[0].data, *b = reference->results[0].data;
    double difference = 0, length = 0;
    assert_int_equal(ours->results[0].bytes, reference->results[0].bytes);
    for (size_t i = 0; i < ours->results[0].bytes / sizeof *a; i++) {
        difference += pow((double)a[i] - b[i], 2);
        length += pow(b[i], 2);
    }
    return sqrt(difference / length);
}

static void fewer_bits_cost_more_and_have_their_own_fingerprints(void **state)
{
    (void)state;
    const fovea_options ladder[] = {
        {.precision = "fp32"},
        {.precision = "int8", .keep_layers = "blocks.0.*, *.qkv"},
        {.precision = "int8"},
        {.precision = "fp8", .keep_layers = "blocks.0.*, *.qkv"},
        {.precision = "fp8"},
        {.precision = "nvfp4"},
        {.precision = "nvfp4", .quantize_activations = true},
    };
    fovea_job *jobs[FV_COUNT(ladder)];
    for (size_t i = 0; i < FV_COUNT(ladder); i++) {
        fovea_options options = ladder[i];
        options.model = MODELS "dinov2";
        jobs[i] = embed(options);
        for (size_t j = 0; j < i; j++) {
            assert_string_not_equal(jobs[i]->fingerprint, jobs[j]->fingerprint);
            assert_true(distance(jobs[i], jobs[0]) > distance(jobs[j], jobs[0]));
        }
    }
    assert_true(distance(jobs[4], jobs[0]) < 0.05 && distance(jobs[6], jobs[0]) < 0.2);
    for (size_t i = 0; i < FV_COUNT(ladder); i++)
        fovea_job_free(jobs[i]);
}

static void int8_has_under_half_the_error_of_fp8_in_every_family(void **state)
{
    (void)state;
    glob_t models;
    assert_int_equal(glob(MODELS "*", 0, NULL, &models), 0);
    for (char **model = models.gl_pathv; *model; model++) {
        fovea_job *exact = embed((fovea_options){.model = *model});
        fovea_job *int8 = embed((fovea_options){.model = *model, .precision = "int8"});
        fovea_job *fp8 = embed((fovea_options){.model = *model, .precision = "fp8"});
        if (!(distance(int8, exact) > 0 && distance(int8, exact) < distance(fp8, exact) / 2))
            fail_msg("%s: int8 errs by %g, and fp8 by %g", *model, distance(int8, exact),
                     distance(fp8, exact));
        fovea_job_free(exact);
        fovea_job_free(int8);
        fovea_job_free(fp8);
    }
    globfree(&models);
}

static void a_written_tower_gives_the_same_bytes(void **state)
{
    const fovea_options cases[] = {
        {.model = MODELS "qwen3_vl", .precision = "fp8"},
        {.model = MODELS "qwen3_5", .precision = "nvfp4"},
        {.model = MODELS "qwen2_5_vl", .precision = "nvfp4", .keep_layers = "blocks.1.*"},
        {.model = MODELS "dinov3", .precision = "fp8", .keep_layers = "*.down"},
        {.model = MODELS "clip", .precision = "fp8"},
        {.model = MODELS "naflex", .precision = "nvfp4"},
        {.model = MODELS "swin", .precision = "nvfp4"},
        {.model = MODELS "qwen2_5_vl", .precision = "int8"},
        {.model = MODELS "dinov3", .precision = "int8", .keep_layers = "*.down"},
    };
    for (const fovea_options *options = cases; options < cases + FV_COUNT(cases); options++) {
        fovea_error err;
        if (fovea_quantize(options, folder, &err) != FOVEA_OK)
            fail_msg("%s", err.message);
        fovea_job *loaded = embed(*options), *written = embed((fovea_options){.model = folder});
        assert_true(distance(written, loaded) == 0);
        fovea_job_free(loaded);
        fovea_job_free(written);
        assert_false(empty_scratch(state));
    }
}

static void expect(fovea_status found, const fovea_error *err, fovea_status status, const char *words)
{
    if (found != status || !strstr(err->message, words))
        fail_msg("wanted %s with '%s'; got %s with '%s'", fovea_status_name(status), words,
                 fovea_status_name(found), found ? err->message : "");
}

static void a_failed_write_leaves_nothing(void **state)
{
    (void)state;
    const fovea_options options = {.model = MODELS "dinov2", .precision = "fp8"};
    struct rlimit usual;
    fovea_error err;
    assert_false(getrlimit(RLIMIT_FSIZE, &usual));
    signal(SIGXFSZ, SIG_IGN);
    assert_false(setrlimit(RLIMIT_FSIZE, &(struct rlimit){20000, usual.rlim_max}));
    const fovea_status status = fovea_quantize(&options, folder, &err);
    assert_false(setrlimit(RLIMIT_FSIZE, &usual));
    expect(status, &err, FOVEA_INTERNAL, "cannot be written: File too large");

    char pattern[PATH_MAX];
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/*", scratch);
    assert_int_equal(glob(pattern, 0, NULL, &found), GLOB_NOMATCH);
    globfree(&found);
}

static void contradictions_are_refused(void **state)
{
    (void)state;
    const char *const vit = MODELS "vit";
    fovea_error err;
    const fovea_options fp8 = {.model = vit, .precision = "fp8"};
    assert_int_equal(fovea_quantize(&fp8, folder, NULL), FOVEA_OK);
    expect(fovea_quantize(&fp8, folder, &err), &err, FOVEA_BAD_REQUEST, "is not empty");
    expect(fovea_quantize(&(fovea_options){.model = folder, .precision = "fp8"}, folder, &err), &err,
           FOVEA_BAD_REQUEST, "quantized to fp8 already");

    const struct {
        fovea_options options;
        fovea_status status;
        const char *words;
    } cases[] = {
        {{.model = vit, .precision = "fp8", .keep_layers = "*.up,blocks.2.*"},
         FOVEA_BAD_REQUEST,
         "\"blocks.2.*\" matches no layer"},
        {{.model = vit, .precision = "fp8", .keep_layers = "*"}, FOVEA_BAD_REQUEST, "keeps every layer"},
        {{.model = vit, .keep_layers = "*.up"}, FOVEA_BAD_REQUEST, "keep_layers needs precision"},
        {{.model = vit, .precision = "fp8", .quantize_activations = true},
         FOVEA_BAD_REQUEST,
         "needs precision nvfp4"},
        {{.model = folder, .precision = "nvfp4"}, FOVEA_UNSUPPORTED, "quantized to fp8 already"},
        {{.model = folder, .precision = "fp8", .measure_layers = true}, FOVEA_BAD_REQUEST, "not quantized"},
    };
    for (size_t i = 0; i < FV_COUNT(cases); i++) {
        fovea_options options = cases[i].options;
        fovea_engine *engine;
        options.device = "cpu";
        expect(fovea_open(&options, &engine, &err), &err, cases[i].status, cases[i].words);
    }
}

static void losses_name_the_quantized_layers_and_change_no_result(void **state)
{
    (void)state;
    fovea_options options = {.model = MODELS "swin", .precision = "nvfp4", .keep_layers = "*.proj"};
    fovea_job *plain = embed(options);
    options.measure_layers = true;
    fovea_engine *engine = open_engine(options);
    fovea_job *measured = embed_with(engine);
    assert_true(distance(measured, plain) == 0);

    fovea_layer_loss losses[18];
    assert_int_equal(fovea_layer_losses(engine, losses, FV_COUNT(losses)), FV_COUNT(losses));
    assert_string_equal(losses[1].name, "blocks.0.up");
    assert_string_equal(losses[17].name, "blocks.5.down");

    /* A layer's loss is the error of a tower that keeps all the others. */
    options = (fovea_options){.model = options.model};
    fovea_job *exact = embed(options);
    options.precision = "nvfp4";
    options.keep_layers = "blocks.[1-5].*,*.qkv,*.proj,*.down";
    fovea_job *alone = embed(options);
    assert_true(fabs(losses[1].error / distance(alone, exact) - 1) < 1e-6);
    fovea_job_free(exact);
    fovea_job_free(alone);
    fovea_job_free(plain);
    fovea_job_free(measured);
    fovea_close(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fp8_rounds_as_defined),
        cmocka_unit_test(int8_is_the_rotated_row_to_half_a_step),
        cmocka_unit_test(the_rotation_spreads_a_mean_and_an_outlier_evenly),
        cmocka_unit_test(nvfp4_rounds_as_defined_and_beats_the_largest_magnitude),
        cmocka_unit_test(weights_that_are_not_finite_are_refused),
        cmocka_unit_test(fewer_bits_cost_more_and_have_their_own_fingerprints),
        cmocka_unit_test(int8_has_under_half_the_error_of_fp8_in_every_family),
        cmocka_unit_test_teardown(a_written_tower_gives_the_same_bytes, empty_scratch),
        cmocka_unit_test_teardown(a_failed_write_leaves_nothing, empty_scratch),
        cmocka_unit_test_teardown(contradictions_are_refused, empty_scratch),
        cmocka_unit_test(losses_name_the_quantized_layers_and_change_no_result),
    };
    if (!mkdtemp(scratch))
        return EXIT_FAILURE;
    snprintf(folder, sizeof folder, "%s/tower", scratch);
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    remove(scratch);
    return failures;
}
