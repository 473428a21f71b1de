/* Resampling filters: pixels against torchvision's, and the promises that fv_taps makes to kernels. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <jansson.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/backend.h"
#include "pipeline/resize/taps.h"

static fv_staging make_staging(size_t bytes)
{
    uint8_t *memory = malloc(bytes);
    assert_non_null(memory);
    return (fv_staging){.host = memory, .device = memory, .capacity = bytes};
}

static void check_promises(const fv_taps *taps, int source)
{
    for (int i = 0; i < taps->count; i++)
        assert_in_range(taps->first[i], i ? taps->first[i - 1] : 0, source - taps->width);
}

/* The same as in tests/golden/regenerate.py. */
static uint8_t *noise(size_t bytes)
{
    uint8_t *values = malloc(bytes);
    assert_non_null(values);
    for (uint32_t i = 0; i < bytes; i++) {
        const uint32_t mixed = i * 2654435761u;
        values[i] = (uint8_t)((mixed ^ mixed >> 15) * 2246822519u >> 24);
    }
    return values;
}

static void check_resize(fv_stream *stream, const fv_axis *x, const fv_axis *y, fv_filter filter,
                         const char *expected)
{
    const size_t stride = (size_t)x->source * 3, bytes = (size_t)x->count * y->count * 3;
    fv_staging staging = make_staging(fv_pixel_taps_size(x, filter) + fv_pixel_taps_size(y, filter));
    uint8_t *source = noise(stride * y->source);
    fv_resize_job job = {
        .source = {.plane = {source},
                   .stride = {stride},
                   .width = x->source,
                   .height = y->source,
                   .orientation = 1},
        .out = malloc(bytes),
    };
    job.x = fv_pixel_taps(x, filter, &staging);
    job.y = fv_pixel_taps(y, filter, &staging);
    assert_int_equal(staging.used, staging.capacity);
    check_promises(&job.x, x->source);
    check_promises(&job.y, y->source);
    fv_cpu_backend.resize(stream, &job, 1);
    assert_int_equal(fv_cpu_backend.stream_wait(stream, NULL), FOVEA_OK);

    uint8_t hash[16];
    char hex[2 * sizeof hash + 1];
    crypto_generichash(hash, sizeof hash, job.out, bytes, NULL, 0);
    free(job.out);
    free(source);
    free(staging.host);
    if (strcmp(sodium_bin2hex(hex, sizeof hex, hash, sizeof hash), expected) != 0)
        fail_msg("%d x %d to %d x %d, filter %d", x->source, y->source, x->resized, y->resized, filter);
}

static fv_filter filter_named(const char *name)
{
    return strcmp(name, "bicubic") == 0   ? FV_FILTER_BICUBIC
           : strcmp(name, "lanczos") == 0 ? FV_FILTER_LANCZOS
                                          : FV_FILTER_BILINEAR;
}

static void resizes_as_torchvision_does(void **state)
{
    (void)state;
    assert_true(sodium_init() >= 0);
    fv_backend *backend = fv_cpu_backend.open(&(fv_backend_options){.threads = 1}, NULL);
    fv_stream *stream = fv_cpu_backend.stream_create(backend, NULL);
    json_t *cases = json_load_file(FOVEA_TESTS_DIR "/golden/expected/resize.json", 0, NULL);
    assert_true(json_array_size(cases) > 0);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const char *filter, *hash;
        fv_axis x = {0}, y = {0};
        assert_false(json_unpack(json_array_get(cases, i), "{s:s, s:[iiii], s:[iiii], s:s}", "filter",
                                 &filter, "x", &x.source, &x.resized, &x.crop, &x.count, "y", &y.source,
                                 &y.resized, &y.crop, &y.count, "blake2b", &hash));
        check_resize(stream, &x, &y, filter_named(filter), hash);
    }
    json_decref(cases);
    fv_cpu_backend.stream_destroy(stream);
    fv_cpu_backend.close(backend);
}

static void an_unchanged_axis_has_one_tap(void **state)
{
    (void)state;
    const fv_axis axis = {.source = 100, .resized = 100, .crop = 10, .count = 80};
    fv_staging staging = make_staging(fv_pixel_taps_size(&axis, FV_FILTER_BICUBIC));
    const fv_taps taps = fv_pixel_taps(&axis, FV_FILTER_BICUBIC, &staging);
    assert_int_equal(taps.width, 1);
    for (int i = 0; i < taps.count; i++) {
        assert_int_equal(taps.first[i], 10 + i);
        assert_int_equal(((const int16_t *)taps.weights)[i], 1 << taps.shift);
    }
    free(staging.host);
}

static void check_table(int source, int count, fv_table_filter filter)
{
    fv_staging staging = make_staging(fv_table_taps_size(source, count, filter));
    const fv_taps taps = fv_table_taps(source, count, filter, &staging);
    check_promises(&taps, source);
    assert_true(source != count || taps.width == 1);
    for (int i = 0; i < count; i++) {
        float sum = 0;
        for (int k = 0; k < taps.width; k++)
            sum += ((const float *)taps.weights)[i * taps.width + k];
        assert_float_equal(sum, 1, 1e-6f);
    }
    free(staging.host);
}

/* The patch bias is folded into the table, which is sound only if so. */
static void table_weights_sum_to_one(void **state)
{
    (void)state;
    for (int source = 1; source <= 48; source++)
        for (int count = 1; count <= 70; count++)
            for (int filter = FV_TABLE_BILINEAR_CORNERS; filter <= FV_TABLE_BICUBIC_ANTIALIASED; filter++)
                check_table(source, count, (fv_table_filter)filter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resizes_as_torchvision_does),
        cmocka_unit_test(an_unchanged_axis_has_one_tap),
        cmocka_unit_test(table_weights_sum_to_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
