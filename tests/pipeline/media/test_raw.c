#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "pipeline/media/raw.h"

static void planes_follow_each_other(void **state)
{
    (void)state;
    static const struct {
        fv_raw_layout layout;
        size_t bytes, stride[3], start[3];
    } cases[] = {
        {{"bgr", 5, 3, .stride = 0}, 45, {15}, {0}},
        {{"rgba", 5, 3, .stride = 32}, 96, {32}, {0}},
        {{"gray", 5, 3, .stride = 0}, 15, {5}, {0}},
        {{"yuyv", 5, 3, .stride = 0}, 36, {12}, {0}},
        {{"uyvy", 5, 3, .stride = 0}, 36, {12}, {0}},
        {{"nv21", 5, 3, .stride = 0}, 27, {5, 6}, {0, 15}},
        {{"nv12", 5, 3, .stride = 0}, 27, {5, 6}, {0, 15}},
        {{"nv12", 4, 4, .stride = 16}, 96, {16, 16}, {0, 64}},
        {{"i420", 5, 3, .stride = 0}, 27, {5, 3, 3}, {0, 15, 21}},
        {{"i420", 4, 4, .stride = 16}, 96, {16, 8, 8}, {0, 64, 80}},
    };
    static const uint8_t data[97];
    for (size_t i = 0; i < FV_COUNT(cases); i++) {
        const fv_raw_layout *layout = &cases[i].layout;
        fv_pixels p;
        assert_int_equal(fv_raw_describe(layout, data, cases[i].bytes - 1, &p, NULL), FOVEA_BAD_MEDIA);
        assert_int_equal(fv_raw_describe(layout, data, cases[i].bytes + 1, &p, NULL), FOVEA_BAD_MEDIA);
        assert_int_equal(fv_raw_describe(layout, data, cases[i].bytes, &p, NULL), FOVEA_OK);
        for (int plane = 0; plane < 3; plane++) {
            assert_int_equal(p.stride[plane], cases[i].stride[plane]);
            assert_ptr_equal(p.plane[plane], p.stride[plane] ? data + cases[i].start[plane] : NULL);
        }
    }
}

/* Pure red in each standard, to the rounding of its Y, U and V. */
static void matrix_and_range_apply(void **state)
{
    (void)state;
    static const struct {
        const char *matrix, *range;
        uint8_t yuv[3];
    } cases[] = {
        {NULL, NULL, {81, 90, 240}},
        {"bt601", "full", {76, 85, 255}},
        {"bt709", "limited", {63, 102, 240}},
        {"bt2020", NULL, {74, 97, 240}},
    };
    for (size_t i = 0; i < FV_COUNT(cases); i++) {
        const fv_raw_layout layout = {"i420", 1, 1, 0, cases[i].matrix, cases[i].range};
        fv_pixels p;
        assert_int_equal(fv_raw_describe(&layout, cases[i].yuv, 3, &p, NULL), FOVEA_OK);
        const fv_rgb c = fv_upright_pixel(&p, 0, 0);
        assert_true(c.r >= 254 && c.g <= 1 && c.b <= 1);
    }
}

static void refusals_name_the_value(void **state)
{
    (void)state;
    static const struct {
        fv_raw_layout layout;
        fovea_status status;
        const char *text;
    } cases[] = {
        {{"yv12", 2, 2, .stride = 0}, FOVEA_BAD_REQUEST, "yv12"},
        {{NULL, 2, 2, .stride = 0}, FOVEA_BAD_REQUEST, "format"},
        {{"rgb", 0, 2, .stride = 0}, FOVEA_BAD_REQUEST, "0x2"},
        {{"rgb", 2, 2, .stride = 5}, FOVEA_BAD_REQUEST, "stride 5"},
        {{"rgb", 2, 2, .stride = INT64_MAX}, FOVEA_BAD_REQUEST, "stride"},
        {{"rgb", 2, 2, .range = "full"}, FOVEA_BAD_REQUEST, "not to rgb"},
        {{"nv12", 2, 2, .matrix = "709"}, FOVEA_BAD_REQUEST, "matrix \"709"},
        {{"nv12", 2, 2, .range = "tv"}, FOVEA_BAD_REQUEST, "tv"},
        {{"rgb", 60000, 60000, .stride = 0}, FOVEA_TOO_LARGE, "60000x60000"},
        {{"rgb", INT64_MAX, INT64_MAX, .stride = 0}, FOVEA_TOO_LARGE, "raw frame"},
        {{"rgb", 2, 2, .stride = 0}, FOVEA_BAD_MEDIA, "12 bytes, not 0"},
    };
    for (size_t i = 0; i < FV_COUNT(cases); i++) {
        fv_pixels p;
        fovea_error err;
        assert_int_equal(fv_raw_describe(&cases[i].layout, NULL, 0, &p, &err), cases[i].status);
        assert_non_null(strstr(err.message, cases[i].text));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(planes_follow_each_other),
        cmocka_unit_test(matrix_and_range_apply),
        cmocka_unit_test(refusals_name_the_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
