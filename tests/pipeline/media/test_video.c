/* How videos and readers may be shared. Codecs and containers are compared with FFmpeg in
 * tests/pipeline/media. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "pipeline/media/video.h"

enum { FRAMES = 40, READERS = 4 };

/* A GIF of one pixel, whose red is the frame's index. */
static fv_video *open_counter(void)
{
    static const char screen[] = "GIF89a\1\0\1\0\0\0\0";
    static const char frame[] = "!\xF9\4\0\x14\0\0\0"   /* shown for 0.2 s */
                                ",\0\0\0\0\1\0\1\0\x80" /* with a palette of two */
                                "R\0\0\0\0\0\2\2\x44\1\0";
    static uint8_t file[sizeof screen + FRAMES * (sizeof frame - 1)];
    uint8_t *at = mempcpy(file, screen, sizeof screen - 1);
    for (int i = 0; i < FRAMES; i++, at += sizeof frame - 1)
        *(uint8_t *)memchr(memcpy(at, frame, sizeof frame - 1), 'R', sizeof frame - 1) = (uint8_t)i;
    *at = ';';

    fv_video *video;
    fovea_error err;
    const fovea_status status = fv_video_open(file, sizeof file, NULL, &video, &err);
    if (status == FOVEA_UNSUPPORTED) {
        print_message("%s\n", err.message);
        skip();
    }
    assert_int_equal(status, FOVEA_OK);
    return video;
}

typedef struct turn {
    fv_video_reader *reader;
    int red;
} turn;

static void *read_one(void *argument)
{
    turn *t = argument;
    uint8_t buffer[4];
    fv_pixels pixels;
    t->red =
        fv_video_read(t->reader, buffer, &pixels, NULL) == FOVEA_OK ? fv_upright_pixel(&pixels, 0, 0).r : -1;
    return NULL;
}

static void readers_share_a_video_and_change_threads(void **state)
{
    (void)state;
    static const int indexes[READERS][3] = {{0, 1, 2}, {5, 5, 20}, {1, 30, 39}, {39, 39, 39}};
    fv_video *video = open_counter();
    assert_int_equal(fv_video_describe(video)->frame_count, FRAMES);
    assert_int_equal(fv_video_describe(video)->frame_bytes, 4);
    turn turns[READERS];
    for (int r = 0; r < READERS; r++)
        assert_int_equal(fv_video_reader_open(video, indexes[r], 3, &turns[r].reader, NULL), FOVEA_OK);
    for (int i = 0; i < 3; i++) {
        pthread_t threads[READERS];
        for (int r = 0; r < READERS; r++)
            assert_int_equal(pthread_create(&threads[r], NULL, read_one, &turns[r]), 0);
        for (int r = 0; r < READERS; r++) {
            pthread_join(threads[r], NULL);
            assert_int_equal(turns[r].red, indexes[r][i]);
        }
    }
    for (int r = 0; r < READERS; r++)
        fv_video_reader_close(turns[r].reader);
    fv_video_close(video);
}

static void bad_indexes_are_refused(void **state)
{
    (void)state;
    static const int indexes[][2] = {{-1, 0}, {2, 1}, {0, FRAMES}};
    fv_video *video = open_counter();
    fv_video_reader *reader;
    for (size_t i = 0; i < FV_COUNT(indexes); i++)
        assert_int_equal(fv_video_reader_open(video, indexes[i], 2, &reader, NULL), FOVEA_BAD_REQUEST);
    fv_video_close(video);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(readers_share_a_video_and_change_threads),
        cmocka_unit_test(bad_indexes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
