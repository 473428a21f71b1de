#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "pipeline/media/sampling.h"

static fv_video_info steady(int frames, double fps)
{
    return (fv_video_info){.frame_count = frames, .fps = fps, .duration = frames / fps};
}

static void expect(fv_video_info video, fv_sampling sampling, const int *indexes, int count)
{
    fv_frame_choice choice;
    assert_int_equal(fv_sample_frames(&video, &sampling, &choice, NULL), FOVEA_OK);
    assert_int_equal(choice.count, count);
    for (int i = 0; i < count; i++) {
        assert_int_equal(choice.indexes[i], indexes[i]);
        assert_true(choice.times[i] == (video.times ? video.times[indexes[i]] : indexes[i] / video.fps));
    }
    fv_frame_choice_free(&choice);
}

static void count_follows_the_rate_within_bounds(void **state)
{
    (void)state;
    expect(steady(74, 25), (fv_sampling){0}, (int[]){0, 18, 36, 55, 73}, 5);
    expect(steady(10, 25), (fv_sampling){0}, (int[]){0, 3, 6, 9}, 4);
    expect(steady(3, 25), (fv_sampling){0}, (int[]){0, 1, 2}, 3);
    expect(steady(1, 25), (fv_sampling){0}, (int[]){0}, 1);
    expect(steady(101, 25), (fv_sampling){.fps = 1e300, .max_frames = 3}, (int[]){0, 50, 100}, 3);
}

static void ties_round_to_even(void **state)
{
    (void)state;
    expect(steady(6, 25), (fv_sampling){.num_frames = 3}, (int[]){0, 2, 5}, 3);
    expect(steady(3, 25), (fv_sampling){.num_frames = 5}, (int[]){0, 0, 1, 2, 2}, 5);
}

static void a_window_includes_its_start_but_not_its_end(void **state)
{
    (void)state;
    expect(steady(100, 10), (fv_sampling){.start = 0.3, .end = 2.2}, (int[]){3, 9, 15, 21}, 4);
    expect(steady(100, 10), (fv_sampling){.start = 9.8, .end = 50}, (int[]){98, 99}, 2);
}

static void a_variable_rate_takes_the_frame_on_show(void **state)
{
    (void)state;
    const fv_video_info video = {.frame_count = 6,
                                 .duration = 4.5,
                                 .variable_rate = true,
                                 .times = (double[]){0, 0.1, 0.2, 0.9, 3, 4}};
    expect(video, (fv_sampling){.num_frames = 5}, (int[]){0, 3, 3, 4, 5}, 5);
    expect(video, (fv_sampling){.fps = 0.7, .min_frames = 1}, (int[]){0, 3, 5}, 3);
}

static void bad_settings_are_refused(void **state)
{
    (void)state;
    const fv_video_info video = steady(100, 10);
    const fv_sampling cases[] = {
        {.fps = -1},   {.fps = NAN},   {.num_frames = -1},     {.fps = 1, .num_frames = 4},
        {.start = -1}, {.start = NAN}, {.start = 2, .end = 1}, {.start = 10}};
    fv_frame_choice choice;
    for (size_t i = 0; i < FV_COUNT(cases); i++)
        assert_int_equal(fv_sample_frames(&video, &cases[i], &choice, NULL), FOVEA_BAD_REQUEST);
    assert_int_equal(fv_sample_frames(&video, &(fv_sampling){.num_frames = 769}, &choice, NULL),
                     FOVEA_TOO_LARGE);
}

static void the_last_frame_fills_a_short_patch(void **state)
{
    (void)state;
    double stamps[3] = {0};
    fv_patch_timestamps((double[]){0, 1, 5}, 3, 2, stamps);
    assert_memory_equal(stamps, ((double[]){0.5, 5, 0}), sizeof stamps);
    fv_patch_timestamps((double[]){0, 1, 5}, 3, 1, stamps);
    assert_memory_equal(stamps, ((double[]){0, 1, 5}), sizeof stamps);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(count_follows_the_rate_within_bounds),
        cmocka_unit_test(ties_round_to_even),
        cmocka_unit_test(a_window_includes_its_start_but_not_its_end),
        cmocka_unit_test(a_variable_rate_takes_the_frame_on_show),
        cmocka_unit_test(bad_settings_are_refused),
        cmocka_unit_test(the_last_frame_fills_a_short_patch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
