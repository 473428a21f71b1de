/* Video on the device's decoder. Whatever happens there, the answer must be the host's. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/pipeline/engine/fixture.h"
#include "tests/support/mock_video.h"

#define FFMPEG "ffmpeg -v error -nostdin "
#define SOURCE(size, frames) FFMPEG "-f lavfi -i testsrc2=r=10:s=" size " -frames:v " #frames " -threads 1 "
#define SMALL SOURCE("70x50", 36)
#define MKV " -f matroska -"

enum { FRAMES = 36, MOST_BYTES = 1 << 20 };
enum { H264, OPEN_GOP, START_CODES, HEVC, VP9, AV1, TEN_BITS, NEW_COLOURS, LONG, CLIPS };

static const char *const commands[CLIPS] = {
    [H264] = SMALL "-c:v libx264 -x264-params keyint=12:bframes=3:b-adapt=0:slices=2 -colorspace bt709" MKV,
    [OPEN_GOP] = SMALL "-c:v libx264 -x264-params keyint=12:bframes=3:b-adapt=0:open-gop=1" MKV,
    [START_CODES] = SMALL "-c:v libx264 -g 12 -bf 0 -color_range pc -f avi -",
    [HEVC] = SMALL "-c:v libx265 -preset ultrafast -x265-params log-level=none:keyint=10:pools=none" MKV,
    [VP9] = SMALL "-c:v libvpx-vp9 -g 12 -cpu-used 5" MKV,
    [AV1] =
        SMALL "-c:v libaom-av1 -g 12 -usage realtime -cpu-used 8 -movflags frag_keyframe+delay_moov -f mp4 -",
    [TEN_BITS] = SMALL "-c:v libx264 -g 12 -pix_fmt yuv420p10" MKV,
    [NEW_COLOURS] =
        "for matrix in bt709 bt470bg; do " SOURCE("70x50", 18) "-bf 0 -colorspace $matrix -f h264 -; "
                                                               "done | " FFMPEG
                                                               "-r 10 -f h264 -i - -c copy -f avi -",
    [LONG] = FFMPEG "-f lavfi -i color=s=640x360 -frames:v 480 -c:v libx264 -preset ultrafast -g 60" MKV,
};

static const fovea_request plain;

/* Skips the test if the ffmpeg program is missing. */
static fovea_payload clip(int which)
{
    static uint8_t files[CLIPS][MOST_BYTES];
    static size_t bytes[CLIPS];
    if (!bytes[which]) {
        FILE *pipe = popen(commands[which], "r"); /* NOLINT(cert-env33-c) */
        assert_non_null(pipe);
        bytes[which] = fread(files[which], 1, MOST_BYTES, pipe);
        const int status = pclose(pipe);
        if (WEXITSTATUS(status) == 127)
            skip();
        assert_int_equal(status, 0);
    }
    return (fovea_payload){files[which], bytes[which]};
}

static int set_up(void **state)
{
    memset(&mock_video, 0, sizeof mock_video);
    const int result = set_up_test(state);
    mock.video = &mock_video_ops;
    return result;
}

static int tear_down(void **state)
{
    return tear_down_test(state) || mock_video.decoders;
}

static fovea_item sampled(const fovea_payload *file, int frames)
{
    return (fovea_item){.payloads = file, .payload_count = 1, .num_frames = frames};
}

static fovea_engine *open_on(const char *decoder, fovea_options options)
{
    options.video_decoder = decoder;
    return open_engine(options);
}

typedef struct engines {
    fovea_engine *host, *device;
} engines;

static engines open_both(fovea_options options)
{
    fovea_engine *host = open_engine((fovea_options){.model = options.model, .device = "cpu"});
    return (engines){host, open_on("nvdec", options)};
}

static void close_both(engines e)
{
    assert_int_equal(fovea_statistics(e.device).decoding_bytes, 0);
    assert_int_equal(fovea_health(e.device, NULL), FOVEA_OK);
    fovea_close(e.host);
    fovea_close(e.device);
}

typedef struct outcome {
    int frames, on_device, returned;
    fovea_status status;
} outcome;

static outcome expect_the_hosts_answer(engines e, fovea_request request, fovea_item item)
{
    const fovea_stats before = fovea_statistics(e.device);
    fovea_job *expected = embed_item(e.host, request, item), *job = embed_item(e.device, request, item);
    const fovea_result *result = job->results;
    assert_int_equal(result->error.status, expected->results->error.status);
    assert_int_equal(result->salvaged, expected->results->salvaged);
    /* Even on the host, concealed pixels depend on where a reader starts. */
    assert_true(result->error.status || result->salvaged || same_result(result, expected->results));

    const fovea_stats after = fovea_statistics(e.device);
    const outcome found = {result->frame_count, (int)(after.device_frames - before.device_frames),
                           (int)(after.returned_videos - before.returned_videos), result->error.status};
    fovea_job_free(job);
    fovea_job_free(expected);
    return found;
}

static void every_codec_gives_the_hosts_bytes(void **state)
{
    (void)state;
    static const int codecs[] = {H264, START_CODES, HEVC, VP9, AV1}, counts[] = {3, 7, FRAMES + 5};
    for (int i = 0; i < 2; i++) {
        const engines e = open_both((fovea_options){
            .model = i ? DINO : QWEN, .decode_threads = 1 + i, .video_decoder_bytes = i ? 0 : 1 << 20});
        for (size_t c = 0; c < FV_COUNT(codecs) * FV_COUNT(counts); c++) {
            const fovea_payload file = clip(codecs[c / FV_COUNT(counts)]);
            const outcome o = expect_the_hosts_answer(e, plain, sampled(&file, counts[c % FV_COUNT(counts)]));
            assert_int_equal(o.status, FOVEA_OK);
            assert_int_equal(o.on_device, o.frames);
        }
        close_both(e);
    }
}

static void the_device_gets_only_the_packets_that_it_needs(void **state)
{
    (void)state;
    const fovea_payload file = clip(H264);
    const engines e = open_both((fovea_options){.model = DINO});
    const fovea_item last = {FOVEA_ITEM_VIDEO, &file, 1, .num_frames = 1, .start = 3.45};
    assert_int_equal(expect_the_hosts_answer(e, plain, last).on_device, 1);
    assert_in_range(mock_video.packets, 2, 8); /* its keyframe is 11 frames back, and half are B-frames */
    assert_int_equal(mock.resizes, 1);
    close_both(e);
}

static void what_the_device_cannot_vouch_for_goes_to_the_host(void **state)
{
    (void)state;
    const fovea_payload deep = clip(TEN_BITS), open = clip(OPEN_GOP);
    const engines e =
        open_both((fovea_options){.model = DINO, .decode_threads = 1, .video_decoder_bytes = 3 << 20});
    outcome o = expect_the_hosts_answer(e, plain, sampled(&deep, 6));
    assert_true(o.status == FOVEA_OK && o.on_device == 0 && mock_video.packets == 0);

    /* A range may not start at a keyframe that is no IDR picture. */
    o = expect_the_hosts_answer(e, plain, sampled(&open, FRAMES));
    assert_true(o.status == FOVEA_OK && o.returned == 1 && o.on_device == 12);

    const fovea_payload large = clip(LONG); /* than the session's memory */
    o = expect_the_hosts_answer(e, plain,
                                (fovea_item){FOVEA_ITEM_VIDEO, &large, 1, .num_frames = 1, .end = 0.1});
    assert_true(o.status == FOVEA_OK && o.on_device == 0 && o.returned == 1);
    close_both(e);
}

static void a_feed_declines_where_the_colours_change(void **state)
{
    (void)state;
    static const int indexes[] = {17, 18};
    const fovea_payload file = clip(NEW_COLOURS);
    fv_video *video;
    assert_int_equal(fv_video_open(file.data, file.bytes, NULL, &video, NULL), FOVEA_OK);
    fv_video_feed *feed = fv_video_feed_open(video, indexes, 2);
    fv_feed_step step;
    for (int i = 0; i < 18; i++)
        assert_int_equal(feed->ops->step(feed, &step), FV_FEED_DECODE);
    assert_int_equal(feed->ops->step(feed, &step), FV_FEED_TAKE);
    assert_int_equal(feed->ops->step(feed, &step), FV_FEED_DECLINED);
    feed->ops->close(feed);
    fv_video_close(video);
}

static void the_host_takes_over_at_any_packet(void **state)
{
    (void)state;
    const fovea_payload file = clip(H264);
    const engines e = open_both((fovea_options){0});
    for (int packet = 1; packet <= 17; packet += 2) {
        mock_video.packets_left = packet;
        const outcome o = expect_the_hosts_answer(e, plain, sampled(&file, 12));
        assert_true(o.status == FOVEA_OK && o.returned == 1 && o.on_device < o.frames);
    }
    close_both(e);
}

static void a_file_with_a_hole_gets_the_hosts_answer(void **state)
{
    (void)state;
    static const int codecs[] = {H264, HEVC, VP9};
    const engines e = open_both((fovea_options){.model = DINO, .video_decoder_bytes = 1 << 20});
    int refused = 0, returned = 0;
    for (size_t i = 0; i < 4 * FV_COUNT(codecs); i++) {
        const fovea_payload file = clip(codecs[i / 4]);
        uint8_t *copy = memcpy(malloc(file.bytes), file.data, file.bytes);
        memset(copy + file.bytes * (3 + i % 4) / 7, 0, 40);
        const fovea_item item = sampled(&(fovea_payload){copy, file.bytes}, FRAMES);
        const outcome o = expect_the_hosts_answer(e, (fovea_request){.salvage = i % 2}, item);
        refused += o.status == FOVEA_BAD_MEDIA;
        returned += o.returned;
        free(copy);
    }
    assert_true(refused > 0 && returned > 0);
    close_both(e);
}

static void cancel_at_once(void *user, fovea_job *job, const fovea_part *part)
{
    (void)user, (void)part;
    fovea_cancel(job);
}

/* The pool holds a few segments, so the sessions also wait for batches to end. */
static void many_videos_share_one_session(void **state)
{
    (void)state;
    const fovea_payload file = clip(H264);
    const engines e = open_both((fovea_options){.video_decoder_bytes = 1 << 20});
    fovea_job *expected = embed_item(e.host, plain, sampled(&file, 24));
    pending_job pending[4], doomed;
    fovea_job *endless = plan_item(e.device, (fovea_request){.client = 9}, sampled(&file, 700));
    fovea_watch_parts(endless, cancel_at_once);
    submit(&doomed, endless);
    for (unsigned i = 0; i < 4; i++)
        submit(&pending[i], plan_item(e.device, (fovea_request){.client = i / 2}, sampled(&file, 24)));
    for (int i = 0; i < 4; i++) {
        AWAIT(pending[i].answers);
        assert_true(same_result(pending[i].job->results, expected->results));
        await(&pending[i]);
    }
    assert_int_equal(await(&doomed), FOVEA_CANCELLED);
    assert_true(fovea_statistics(e.device).device_frames >= 96);
    assert_int_equal(mock_video.decoders, 1);
    fovea_job_free(expected);
    close_both(e);
}

static atomic_bool stalling;
static atomic_int stalled;

static void stall(void)
{
    stalled++;
    while (stalling)
        usleep(200);
}

static void stall_sessions(void)
{
    stalled = 0;
    stalling = true;
    mock_video.before_map = stall;
}

static void by_default_the_host_works_beside_the_device(void **state)
{
    (void)state;
    const fovea_payload file = clip(LONG), small = clip(H264);
    engines e = {
        open_engine((fovea_options){.model = DINO, .device = "cpu"}),
        open_engine((fovea_options){.model = DINO, .decode_threads = 1, .video_decoder_bytes = 8 << 20})};
    assert_string_equal(fovea_describe(e.host)->options.video_decoder, "ffmpeg");
    assert_string_equal(fovea_describe(e.device)->options.video_decoder, "auto");
    assert_int_equal(expect_the_hosts_answer(e, plain, sampled(&small, FRAMES)).on_device, 0);
    const fovea_item brief = {FOVEA_ITEM_VIDEO, &file, 1, .num_frames = 1, .end = 0.1};
    assert_int_equal(expect_the_hosts_answer(e, plain, brief).on_device, 0); /* not worth making a decoder */

    /* The last frame before each keyframe, in four ranges. The one session stalls in the first. */
    const fovea_item item = {FOVEA_ITEM_VIDEO, &file, 1, .num_frames = 8, .start = 59 / 25.0};
    fovea_job *expected = embed_item(e.host, plain, item);
    const uint64_t before = fovea_statistics(e.device).segments;
    stall_sessions();
    pending_job pending;
    submit(&pending, plan_item(e.device, plain, item));
    AWAIT(stalled && fovea_statistics(e.device).segments == before + 6);
    stalling = false;
    AWAIT(pending.answers);
    assert_true(same_result(pending.job->results, expected->results));
    assert_int_equal(fovea_statistics(e.device).device_frames, 2);
    await(&pending);
    fovea_job_free(expected);
    assert_int_equal(expect_the_hosts_answer(e, plain, brief).on_device, 1); /* but now there is one */
    close_both(e);
}

static void stalled_sessions_hold_up_no_picture_and_end_by_the_watchdog(void **state)
{
    (void)state;
    const fovea_payload file = clip(H264), picture = noise_jpeg(64, 64, 1);
    void *copy = memcpy(malloc(file.bytes), file.data, file.bytes);
    fovea_engine *engine = open_on("nvdec", (fovea_options){.decode_threads = 1});
    stall_sessions();
    pending_job pending;
    submit(&pending, plan_item(engine, plain, sampled(&(fovea_payload){copy, file.bytes}, FRAMES)));
    AWAIT(stalled == 3); /* one for each keyframe, which is more than the host has workers */
    fovea_job *job = embed_files(engine, plain, &picture, 1);
    assert_error(&job->results->error, FOVEA_OK, "");
    fovea_job_free(job);

    fv_scheduler_begin_service(engine->device->scheduler, 0, 100);
    AWAIT(pending.answers);
    assert_error(&pending.job->error, FOVEA_INTERNAL, "not answered for 100 ms");
    await(&pending);
    free(copy);
    stalling = false;
    AWAIT(!fv_scheduler_is_stuck(engine->device->scheduler));
    fovea_close(engine);
}

static void a_device_failure_fails_the_video(void **state)
{
    (void)state;
    const fovea_payload file = clip(H264);
    for (int command = 1; command < 30; command += 4) {
        fovea_engine *engine =
            open_on("nvdec", (fovea_options){.model = DINO, .video_decoder_bytes = 1 << 29});
        mock.commands_left = command;
        fovea_job *job = embed_item(engine, plain, sampled(&file, FRAMES));
        assert_error(&job->results->error, FOVEA_INTERNAL, "the device has failed");
        fovea_job_free(job);
        fovea_close(engine);
    }
}

static void the_plan_bounds_the_devices_memory(void **state)
{
    (void)state;
    const fovea_payload file = clip(H264);
    for (int on_device = 0; on_device < 2; on_device++) {
        fovea_engine *engine =
            open_on(on_device ? "nvdec" : "ffmpeg", (fovea_options){.video_decoder_bytes = 1 << 20});
        const fovea_info *info = fovea_describe(engine);
        const size_t planned = info->memory.activations + info->memory.transfers;
        assert_int_equal(mock.device_bytes, planned);
        assert_int_equal(info->options.video_decoder_bytes, on_device << 20);
        fovea_job_free(embed_item(engine, plain, sampled(&file, 8)));
        assert_in_range(mock.device_bytes - planned, on_device, info->options.video_decoder_bytes);
        fovea_close(engine);
    }
}

static void a_missing_decoder_is_an_error_only_if_it_was_asked_for(void **state)
{
    (void)state;
    fovea_engine *engine;
    fovea_error err;
    try_engine((fovea_options){.video_decoder = "vaapi"}, &engine, &err);
    assert_error(&err, FOVEA_BAD_REQUEST, "video_decoder is \"vaapi\"");
    try_engine((fovea_options){.video_decoder = "nvdec", .device = "cpu"}, &engine, &err);
    assert_error(&err, FOVEA_UNSUPPORTED, "video_decoder nvdec needs a GPU");
    mock_video.lacks_driver = true;
    try_engine((fovea_options){.video_decoder = "nvdec"}, &engine, &err);
    assert_error(&err, FOVEA_UNSUPPORTED, "the driver has no video");

    const fovea_payload file = clip(LONG);
    engine = open_engine((fovea_options){.model = DINO, .decode_threads = 1, .video_decoder_bytes = 8 << 20});
    fovea_job *job = embed_item(
        engine, plain, (fovea_item){FOVEA_ITEM_VIDEO, &file, 1, .num_frames = 8, .start = 59 / 25.0});
    assert_error(&job->results->error, FOVEA_OK, "");
    assert_int_equal(fovea_statistics(engine).returned_videos, 1);
    fovea_job_free(job);
    fovea_close(engine);
}

#define VIDEO_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        VIDEO_TEST(every_codec_gives_the_hosts_bytes),
        VIDEO_TEST(the_device_gets_only_the_packets_that_it_needs),
        VIDEO_TEST(what_the_device_cannot_vouch_for_goes_to_the_host),
        VIDEO_TEST(a_feed_declines_where_the_colours_change),
        VIDEO_TEST(the_host_takes_over_at_any_packet),
        VIDEO_TEST(a_file_with_a_hole_gets_the_hosts_answer),
        VIDEO_TEST(many_videos_share_one_session),
        VIDEO_TEST(by_default_the_host_works_beside_the_device),
        VIDEO_TEST(stalled_sessions_hold_up_no_picture_and_end_by_the_watchdog),
        VIDEO_TEST(a_device_failure_fails_the_video),
        VIDEO_TEST(the_plan_bounds_the_devices_memory),
        VIDEO_TEST(a_missing_decoder_is_an_error_only_if_it_was_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
