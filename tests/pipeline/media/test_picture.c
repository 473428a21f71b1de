/* Pixels are compared with Pillow's in tests/pipeline/media. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "pipeline/media/exif.h"
#include "pipeline/media/jpeg_reduced.h"
#include "pipeline/media/picture.h"

static uint8_t file[1 << 17];

static size_t load(const char *name)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/golden/pictures/%s", FOVEA_TESTS_DIR, name);
    FILE *in = fopen(path, "rb");
    assert_non_null(in);
    const size_t bytes = fread(file, 1, sizeof file, in);
    fclose(in);
    assert_in_range(bytes, 1, sizeof file - 1);
    return bytes;
}

/* From a copy of exactly that size, so that a sanitizer sees any read past it. */
static fovea_status decode_start(size_t bytes, fv_picture_info *info, fovea_error *err)
{
    uint8_t *copy = memcpy(malloc(bytes), file, bytes);
    fovea_status status = fv_picture_probe(copy, bytes, info, err);
    if (status == FOVEA_OK) {
        uint8_t *buffer = test_malloc(info->pixel_bytes); /* with guard bytes */
        fv_pixels pixels;
        status = fv_picture_decode(copy, bytes, info, buffer, &pixels, err);
        test_free(buffer);
    }
    free(copy);
    return status;
}

static void headers_describe_the_result(void **state)
{
    (void)state;
    fv_picture_info info;
    assert_int_equal(decode_start(load("wide.jpg"), &info, NULL), FOVEA_OK);
    assert_true(info.width == 160 && info.height == 120 && info.orientation == 1);
    assert_int_equal(info.pixel_bytes, 160 * 120 * 3);
    assert_int_equal(decode_start(load("turned.jpg"), &info, NULL), FOVEA_OK);
    assert_in_range(info.orientation, 5, 8);
    assert_int_equal(decode_start(load("grey.png"), &info, NULL), FOVEA_OK);
    assert_int_equal(info.pixel_format, FV_GRAY);
    assert_int_equal(decode_start(load("translucent.png"), &info, NULL), FOVEA_OK);
    assert_int_equal(info.pixel_format, FV_RGBA);
}

static void every_cut_is_refused(void **state)
{
    (void)state;
    enum { SIGNATURE = 8, PNG_END = 12, DENSE = 700 };
    static const char *const names[] = {"wide.jpg", "turned.jpg", "odd.png", "translucent.png"};
    for (size_t i = 0; i < FV_COUNT(names); i++) {
        const size_t bytes = load(names[i]);
        for (size_t kept = 1; kept < bytes - PNG_END; kept += kept < DENSE ? 1 : 97) {
            fv_picture_info info;
            fovea_error err;
            assert_int_equal(decode_start(kept, &info, &err), FOVEA_BAD_MEDIA);
            assert_non_null(strstr(err.message, kept < SIGNATURE ? "bytes" : "ends after"));
        }
    }
}

/* Its pixels are tested elsewhere, but those tests would also pass if it left every file to libjpeg. */
static void the_reduced_decoder_takes_a_plain_jpeg_unless_its_scan_is_short(void **state)
{
    (void)state;
    const size_t bytes = load("wide.jpg");
    for (int halvings = 1; halvings <= 3; halvings++) {
        fv_picture_info info;
        assert_int_equal(fv_picture_probe(file, bytes, &info, NULL), FOVEA_OK);
        fv_picture_reduce(&info, bytes, halvings);
        uint8_t *out = test_malloc(info.pixel_bytes), *copy = memcpy(test_malloc(bytes), file, bytes);
        assert_true(fv_jpeg_decode_reduced(copy, bytes, &info, out));
        memcpy(copy + bytes - 3, file + bytes - 2, 2); /* the end marker comes a byte early */
        assert_false(fv_jpeg_decode_reduced(copy, bytes - 1, &info, out));
        test_free(copy);
        test_free(out);
    }
}

static void other_files_are_named(void **state)
{
    (void)state;
    fv_picture_info info;
    fovea_error err;
    assert_int_equal(fv_picture_probe(NULL, 0, &info, &err), FOVEA_BAD_MEDIA);
    assert_string_equal(err.message, "the file is empty");
    assert_int_equal(fv_picture_probe((const uint8_t *)"\0\0\0\14ftypisom", 12, &info, &err),
                     FOVEA_BAD_MEDIA);
    assert_string_equal(err.message, "the file is a video, not a picture");
}

static void damaged_exif_says_nothing(void **state)
{
    (void)state;
    uint8_t exif[] = {'M', 'M', 0, '*', 0, 0, 0, 8, 0xFF, 0xFF, 1, 0x12, 0, 3, 0, 0, 0, 1, 0, 6, 0, 0};
    for (size_t bytes = 0; bytes <= sizeof exif; bytes++)
        assert_int_equal(fv_metadata_orientation(&(fv_metadata){.exif = exif, .exif_bytes = bytes}),
                         bytes == sizeof exif ? 6 : 1);
    memset(exif + 4, 0xFF, 4);
    assert_int_equal(fv_metadata_orientation(&(fv_metadata){.exif = exif, .exif_bytes = sizeof exif}), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(headers_describe_the_result),
        cmocka_unit_test(every_cut_is_refused),
        cmocka_unit_test(the_reduced_decoder_takes_a_plain_jpeg_unless_its_scan_is_short),
        cmocka_unit_test(other_files_are_named),
        cmocka_unit_test(damaged_exif_says_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
