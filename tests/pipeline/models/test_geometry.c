/* What each kind of processor does to a picture's size. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "pipeline/models/model.h"
#include "pipeline/models/spec/architecture.h"

#define MODELS FOVEA_TESTS_DIR "/golden/models/"

static fovea_status size_up(const char *folder, fv_sizing sizing, fv_geometry *g, fovea_error *err)
{
    fv_model *model;
    assert_int_equal(fv_model_open(folder, &model, NULL), FOVEA_OK);
    const fovea_status status = fv_model_geometry(model, &sizing, g, err);
    fv_model_close(model);
    return status;
}

static fv_sizing still(int width, int height, int64_t least, int64_t most)
{
    return (fv_sizing){.width = width, .height = height, .min_pixels = least, .max_pixels = most};
}

static void assert_axis(const fv_axis *axis, fv_axis expected)
{
    assert_memory_equal(axis, &expected, sizeof expected);
}

static void qwen_sizes_are_those_of_transformers(void **state)
{
    (void)state;
    json_t *cases = json_load_file(FOVEA_TESTS_DIR "/golden/expected/geometry.json", 0, NULL);
    assert_true(json_array_size(cases) > 0);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        int width, height, least, most, across, down;
        assert_false(json_unpack(json_array_get(cases, i), "{s:[ii], s:[ii], s:[ii]}", "source", &width,
                                 &height, "bounds", &least, &most, "resized", &across, &down));
        fv_geometry g;
        assert_int_equal(size_up(MODELS "qwen3_vl", still(width, height, least, most), &g, NULL), FOVEA_OK);
        assert_axis(&g.x, (fv_axis){width, across, 0, across, 0, 0});
        assert_axis(&g.y, (fv_axis){height, down, 0, down, 0, 0});
        assert_int_equal(g.rows, across * down / 256);
        assert_int_equal(g.tokens, across * down / 1024);
    }
    json_decref(cases);
}

static void clip_sizes_are_those_of_transformers(void **state)
{
    (void)state;
    json_t *cases = json_load_file(FOVEA_TESTS_DIR "/golden/expected/clips.json", 0, NULL);
    assert_true(json_array_size(cases) > 0);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        fv_sizing s = {.max_pixels = INT64_MAX};
        int total, across, down;
        assert_false(json_unpack(json_array_get(cases, i), "{s:[iii], s:i, s:[ii]}", "source", &s.width,
                                 &s.height, &s.frames, "total", &total, "resized", &across, &down));
        s.total_pixels = total;
        fv_geometry g;
        assert_int_equal(size_up(MODELS "qwen3_vl", s, &g, NULL), FOVEA_OK);
        assert_axis(&g.x, (fv_axis){s.width, across, 0, across, 0, 0});
        assert_axis(&g.y, (fv_axis){s.height, down, 0, down, 0, 0});
    }
    json_decref(cases);
}

/* Bounds that are zero take the checkpoint's values. */
static fv_geometry size_capped(const char *name, int tokens, fv_sizing s)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, MODELS "%s", name);
    fv_model *model;
    assert_int_equal(fv_model_open(folder, &model, NULL), FOVEA_OK);
    model->processor.max_video_tokens = tokens;
    const fv_clip_info *clip = &model->info.clip;
    s.min_pixels = clip->min_pixels;
    s.max_pixels = s.max_pixels ? s.max_pixels : clip->max_pixels;
    s.total_pixels = s.total_pixels ? s.total_pixels : clip->total_pixels;
    fv_geometry g;
    assert_int_equal(fv_model_geometry(model, &s, &g, NULL), FOVEA_OK);
    fv_model_close(model);
    return g;
}

static void capped_clip_sizes_are_those_of_transformers(void **state)
{
    (void)state;
    json_t *cases = json_load_file(FOVEA_TESTS_DIR "/golden/expected/capped_clips.json", 0, NULL);
    assert_true(json_array_size(cases) > 0);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        fv_sizing s = {0};
        const char *model;
        int tokens, across, down;
        assert_false(json_unpack(json_array_get(cases, i), "{s:s, s:i, s:[iii], s:[ii]}", "model", &model,
                                 "tokens", &tokens, "source", &s.width, &s.height, &s.frames, "resized",
                                 &across, &down));
        const fv_geometry g = size_capped(model, tokens, s);
        assert_int_equal(g.x.count, across);
        assert_int_equal(g.y.count, down);
    }
    json_decref(cases);
}

static void the_cap_yields_to_the_bounds_of_a_request(void **state)
{
    (void)state;
    const fv_sizing clip = {.width = 1000, .height = 1000, .frames = 100, .total_pixels = 100 * 2000};
    fv_geometry g = size_capped("qwen3_vl", 768, clip);
    assert_int_equal(g.x.count * g.y.count, 32 * 32);
    g = size_capped("qwen2_vl", 128000,
                    (fv_sizing){.width = 99, .height = 99, .frames = 2, .max_pixels = 3000});
    assert_int_equal(g.x.count * g.y.count, 28 * 28);
}

static void naflex_sizes_are_those_of_transformers(void **state)
{
    (void)state;
    json_t *cases = json_load_file(FOVEA_TESTS_DIR "/golden/expected/naflex.json", 0, NULL);
    assert_true(json_array_size(cases) > 0);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        int width, height, patches, across, down;
        assert_false(json_unpack(json_array_get(cases, i), "{s:[ii], s:i, s:[ii]}", "source", &width, &height,
                                 "patches", &patches, "resized", &across, &down));
        fv_geometry g;
        assert_int_equal(size_up(MODELS "naflex", still(width, height, 0, 64LL * patches), &g, NULL),
                         FOVEA_OK);
        assert_axis(&g.x, (fv_axis){width, across, 0, across, 0, 0});
        assert_axis(&g.y, (fv_axis){height, down, 0, down, 0, 0});
    }
    json_decref(cases);
}

static void a_frame_keeps_its_own_bound(void **state)
{
    (void)state;
    fv_sizing s = still(1920, 1080, 0, 1 << 20);
    s.frames = 1;
    s.total_pixels = 25165824;
    fv_geometry g;
    assert_int_equal(size_up(MODELS "qwen3_vl", s, &g, NULL), FOVEA_OK);
    assert_int_equal(g.x.count, 1344);
    assert_int_equal(g.y.count, 768);
}

static void stretching_keeps_the_whole_picture(void **state)
{
    (void)state;
    const fv_sizing s = {.width = 100, .height = 200, .stretch = true};
    fv_geometry g;
    assert_int_equal(size_up(MODELS "dinov2", s, &g, NULL), FOVEA_OK);
    assert_axis(&g.x, (fv_axis){100, 56, 0, 56, 0, 0});
    assert_axis(&g.y, (fv_axis){200, 56, 0, 56, 0, 0});
}

static void a_crop_keeps_whole_patches_from_the_centre(void **state)
{
    (void)state;
    fv_geometry g;
    assert_int_equal(size_up(MODELS "dinov2_registers", still(100, 200, 0, 0), &g, NULL), FOVEA_OK);
    assert_axis(&g.x, (fv_axis){100, 61, 0, 56, 0, 0});
    assert_axis(&g.y, (fv_axis){200, 122, 40, 42, 0, 0});
    assert_int_equal(g.rows, 1 + 4 + 4 * 3);
    assert_int_equal(g.tokens, g.rows);
}

static void vit_stretches(void **state)
{
    (void)state;
    fv_geometry g;
    assert_int_equal(size_up(MODELS "vit", still(1000, 1, 0, 0), &g, NULL), FOVEA_OK);
    assert_axis(&g.x, (fv_axis){1000, 48, 0, 48, 0, 0});
    assert_axis(&g.y, (fv_axis){1, 48, 0, 48, 0, 0});
    assert_int_equal(g.filter, FV_FILTER_BILINEAR);
}

static void impossible_sizes_are_refused(void **state)
{
    (void)state;
    fv_geometry g;
    fovea_error err;
    assert_int_equal(size_up(MODELS "qwen3_vl", still(2001, 10, 4096, 65536), &g, &err), FOVEA_UNSUPPORTED);
    assert_non_null(strstr(err.message, "2001 x 10"));
    assert_int_equal(size_up(MODELS "qwen3_vl", still(0, 10, 4096, 65536), &g, &err), FOVEA_BAD_MEDIA);
    assert_int_equal(size_up(MODELS "qwen3_vl", still(9, 9, INT64_MAX, INT64_MAX), &g, &err),
                     FOVEA_TOO_LARGE);
    assert_int_equal(size_up(MODELS "dinov2", still(INT_MAX, 1, 0, 0), &g, &err), FOVEA_TOO_LARGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(qwen_sizes_are_those_of_transformers),
        cmocka_unit_test(clip_sizes_are_those_of_transformers),
        cmocka_unit_test(capped_clip_sizes_are_those_of_transformers),
        cmocka_unit_test(the_cap_yields_to_the_bounds_of_a_request),
        cmocka_unit_test(naflex_sizes_are_those_of_transformers),
        cmocka_unit_test(a_frame_keeps_its_own_bound),
        cmocka_unit_test(stretching_keeps_the_whole_picture),
        cmocka_unit_test(a_crop_keeps_whole_patches_from_the_centre),
        cmocka_unit_test(vit_stretches),
        cmocka_unit_test(impossible_sizes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
