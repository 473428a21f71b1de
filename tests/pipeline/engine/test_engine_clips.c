/* Raw frames, lists of frames and video. Each is checked against a simpler way to the same pixels. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/media/raw.h"
#include "tests/pipeline/engine/fixture.h"

enum { WIDTH = 70, HEIGHT = 50, MAX_FRAMES = 40 };

static const fovea_request plain;
static const char *const devices[] = {"cpu", "cuda"};

static fovea_item list_of(const fovea_payload *frames, size_t count)
{
    return (fovea_item){.type = FOVEA_ITEM_FRAMES, .payloads = frames, .payload_count = count};
}

static fovea_item video_of(const fovea_payload *file, int num_frames)
{
    return (fovea_item){.payloads = file, .payload_count = 1, .num_frames = num_frames};
}

static fovea_item as_rgb(fovea_item item)
{
    item.format = "rgb";
    item.width = WIDTH;
    item.height = HEIGHT;
    return item;
}

static fovea_payload to_rgb(const fv_pixels *pixels, uint8_t rgb[HEIGHT][WIDTH][3])
{
    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH; x++) {
            const fv_rgb c = fv_upright_pixel(pixels, x, y);
            memcpy(rgb[y][x], (uint8_t[]){(uint8_t)c.r, (uint8_t)c.g, (uint8_t)c.b}, 3);
        }
    }
    return (fovea_payload){rgb, (size_t)HEIGHT * WIDTH * 3};
}

/* Frees both. */
static void expect_same(fovea_job *a, fovea_job *b)
{
    assert_error(&a->results->error, FOVEA_OK, "");
    assert_true(same_result(a->results, b->results));
    fovea_job_free(a);
    fovea_job_free(b);
}

static void every_raw_format_equals_its_rgb(void **state)
{
    (void)state;
    enum { STRIDE = 300, PLANE = STRIDE * HEIGHT };
    static const char *const formats[] = {"rgb",  "bgr",  "rgba", "bgra", "gray",
                                          "yuyv", "uyvy", "nv12", "nv21", "i420"};
    static uint8_t data[PLANE * 3 / 2], rgb[HEIGHT][WIDTH][3];
    for (unsigned i = 0; i < sizeof data; i++)
        data[i] = (uint8_t)(i * 2654435761u >> 24);
    for (size_t d = 0; d < FV_COUNT(devices); d++) {
        fovea_engine *engine = open_engine((fovea_options){.device = devices[d]});
        for (size_t f = 0; f < FV_COUNT(formats); f++) {
            const fv_raw_layout layout = {
                formats[f], WIDTH, HEIGHT, STRIDE, f >= 5 ? "bt709" : NULL, f == 7 ? "full" : NULL};
            const fovea_payload frame = {data, f >= 7 ? sizeof data : PLANE};
            fv_pixels pixels;
            assert_int_equal(fv_raw_describe(&layout, data, frame.bytes, &pixels, NULL), FOVEA_OK);
            const fovea_payload converted = to_rgb(&pixels, rgb);
            const fovea_item simple =
                as_rgb((fovea_item){.type = FOVEA_ITEM_RAW, .payloads = &converted, .payload_count = 1});
            fovea_item item = simple;
            item.payloads = &frame;
            item.format = layout.format;
            item.stride = layout.stride;
            item.matrix = layout.matrix;
            item.range = layout.range;
            expect_same(embed_item(engine, plain, item), embed_item(engine, plain, simple));
        }
        assert_int_equal(mock.resizes, d ? 2 * FV_COUNT(formats) : 0);
        fovea_close(engine);
    }
}

static void raw_pixels_equal_the_file_that_they_came_from(void **state)
{
    (void)state;
    static uint8_t buffer[64 * 64 * 3];
    const fovea_payload file = noise_jpeg(64, 64, 1), frame = {buffer, sizeof buffer};
    fv_picture_info info;
    fv_pixels pixels;
    assert_int_equal(fv_picture_probe(file.data, file.bytes, &info, NULL), FOVEA_OK);
    assert_int_equal(fv_picture_decode(file.data, file.bytes, &info, buffer, &pixels, NULL), FOVEA_OK);
    const fovea_item raw = {FOVEA_ITEM_RAW, &frame, 1, .format = "rgb", .width = 64, .height = 64};
    for (int i = 0; i < 4; i++) {
        fovea_engine *engine =
            open_engine((fovea_options){.model = i / 2 ? DINO : QWEN, .device = devices[i % 2]});
        expect_same(embed_item(engine, plain, raw), embed_files(engine, plain, &file, 1));
        fovea_close(engine);
    }
}

static void a_list_is_its_pairs_end_to_end(void **state)
{
    (void)state;
    fovea_payload frames[5];
    for (unsigned i = 0; i < 5; i++)
        frames[i] = noise_jpeg(96, 64, i);
    for (int i = 0; i < 3; i++) {
        fovea_engine *engine =
            open_engine((fovea_options){.device = devices[i > 0], .jpeg_decoder = i == 2 ? "cuda" : NULL});
        fovea_job *job = embed_item(engine, plain, list_of(frames, 5));
        const fovea_result *whole = job->results;
        assert_memory_equal(whole->grid_thw, ((int[]){3, 4, 6}), sizeof whole->grid_thw);
        assert_memory_equal(whole->shape, ((int64_t[]){18, 72, 0}), sizeof whole->shape);
        assert_memory_equal(whole->timestamps, ((double[]){0.25, 1.25, 2}), 3 * sizeof(double));
        assert_int_equal(whole->frame_count, 5);
        assert_int_equal(job->decoded_bytes, 5 * 96 * 64 * 3);

        /* A frame that fills a pair alone is a still picture. */
        fovea_job *pieces[] = {embed_item(engine, plain, list_of(frames, 2)),
                               embed_item(engine, plain, list_of(frames + 2, 2)),
                               embed_files(engine, plain, frames + 4, 1)};
        for (size_t p = 0; p < 3; p++) {
            assert_memory_equal((char *)whole->data + p * whole->bytes / 3, pieces[p]->results->data,
                                whole->bytes / 3);
            fovea_job_free(pieces[p]);
        }
        fovea_job *swapped = embed_item(engine, plain, list_of((fovea_payload[]){frames[1], frames[0]}, 2));
        assert_memory_not_equal(whole->data, swapped->results->data, whole->bytes / 3);
        fovea_job_free(swapped);
        fovea_job_free(job);
        fovea_close(engine);
    }
}

static void a_pooled_clip_is_the_mean_of_its_main_tokens(void **state)
{
    (void)state;
    enum { DIM = 24, COLS = 72 };
    const fovea_payload file = noise_video(WIDTH, HEIGHT, 10);
    for (size_t d = 0; d < FV_COUNT(devices); d++) {
        fovea_engine *engine = open_engine((fovea_options){.device = devices[d]});
        fovea_job *tokens = embed_item(engine, plain, video_of(&file, 10));
        fovea_job *pooled = embed_item(
            engine, (fovea_request){.output = FOVEA_OUTPUT_POOLED, .normalize = true}, video_of(&file, 10));
        assert_int_equal(pooled->results->rank, 1);
        assert_int_equal(pooled->results->bytes, DIM * sizeof(float));
        double sums[DIM] = {0}, length = 0;
        for (int col = 0; col < DIM; col++) {
            for (int64_t row = 0; row < tokens->results->shape[0]; row++)
                sums[col] += ((float *)tokens->results->data)[row * COLS + col];
            length = hypot(length, sums[col]);
        }
        for (int col = 0; col < DIM; col++)
            assert_float_equal(((float *)pooled->results->data)[col], sums[col] / length, 1e-6);
        fovea_job_free(tokens);
        fovea_job_free(pooled);
        fovea_close(engine);
    }
}

static void a_model_without_temporal_patches_gives_each_frame_its_result(void **state)
{
    (void)state;
    const fovea_payload frames[] = {noise_jpeg(90, 60, 0), noise_jpeg(90, 60, 1), noise_jpeg(90, 60, 2)};
    for (int i = 0; i < 4; i++) {
        fovea_engine *engine = open_engine((fovea_options){.model = DINO, .device = devices[i % 2]});
        const fovea_request request = {.output = i / 2 ? FOVEA_OUTPUT_TOKENS : FOVEA_OUTPUT_POOLED,
                                       .dtype = FOVEA_INT8};
        fovea_item item = list_of(frames, 3);
        item.timestamps = (double[]){1, 1.5, 7};
        fovea_job *job = embed_item(engine, request, item), *apart = embed_files(engine, request, frames, 3);
        const fovea_result *clip = job->results, *one = apart->results;
        assert_int_equal(clip->rank, one->rank + 1);
        assert_memory_equal(clip->shape, ((int64_t[]){3, one->shape[0], one->shape[1]}), sizeof clip->shape);
        assert_memory_equal(clip->timestamps, item.timestamps, 3 * sizeof(double));
        for (size_t f = 0; f < 3; f++)
            assert_memory_equal((char *)clip->data + f * one->bytes, one[f].data, one->bytes);
        fovea_job_free(job);
        fovea_job_free(apart);
        fovea_close(engine);
    }
}

/* Embeds the frames that a video's result says it used, read one by one. */
static fovea_job *embed_frames_of(fovea_engine *engine, fovea_payload file, const fovea_result *result)
{
    static uint8_t rgb[MAX_FRAMES][HEIGHT][WIDTH][3], buffer[HEIGHT * WIDTH * 4];
    fovea_payload frames[MAX_FRAMES];
    fv_video *video;
    assert_int_equal(fv_video_open(file.data, file.bytes, NULL, &video, NULL), FOVEA_OK);
    for (int i = 0; i < result->frame_count; i++) {
        fv_video_reader *reader;
        fv_pixels pixels;
        assert_int_equal(fv_video_reader_open(video, &result->frames[i], 1, &reader, NULL), FOVEA_OK);
        assert_int_equal(fv_video_read(reader, buffer, &pixels, NULL), FOVEA_OK);
        frames[i] = to_rgb(&pixels, rgb[i]);
        fv_video_reader_close(reader);
    }
    fv_video_close(video);
    return embed_item(engine, plain, as_rgb(list_of(frames, (size_t)result->frame_count)));
}

static void a_video_equals_the_list_of_its_sampled_frames(void **state)
{
    (void)state;
    const fovea_payload file = noise_video(WIDTH, HEIGHT, 36);
    for (int i = 0; i < 4; i++) {
        fovea_engine *engine = open_engine(
            (fovea_options){.model = i / 2 ? DINO : QWEN, .device = devices[i % 2], .decode_threads = 1 + i});
        static const int counts[] = {0, 1, 7, MAX_FRAMES};
        for (size_t c = 0; c < FV_COUNT(counts); c++) {
            fovea_job *job = embed_item(engine, plain, video_of(&file, counts[c]));
            assert_int_equal(job->results->frame_count, counts[c] ? counts[c] : 18);
            expect_same(job, embed_frames_of(engine, file, job->results));
        }
        assert_int_equal(fovea_statistics(engine).decoding_bytes, 0);
        fovea_close(engine);
    }

    fovea_engine *engine = open_engine((fovea_options){0});
    fovea_job *job =
        plan_item(engine, plain, (fovea_item){FOVEA_ITEM_VIDEO, &file, 1, .fps = 4, .start = 2, .end = 3.2});
    assert_memory_equal(job->results->frames, ((int[]){8, 9, 10, 11, 12}), 5 * sizeof(int));
    assert_memory_equal(job->results->timestamps, ((double[]){2.125, 2.625, 3}), 3 * sizeof(double));
    fovea_job_free(job);
    fovea_close(engine);
}

/* By then the other videos have had their share, and most of this one's segments have not started. */
static void cancel_at_twenty_patches(void *user, fovea_job *job, const fovea_part *part)
{
    (void)user;
    if (part->first_patch + part->patches >= 20)
        fovea_cancel(job);
}

static void many_videos_share_the_room_for_one_reader(void **state)
{
    (void)state;
    const fovea_payload file = noise_video(WIDTH, HEIGHT, 24);
    fv_video *video;
    assert_int_equal(fv_video_open(file.data, file.bytes, NULL, &video, NULL), FOVEA_OK);
    const size_t room = FV_MAX(fv_video_describe(video)->reader_bytes + 100000, 1 << 20);
    fv_video_close(video);

    fovea_engine *engine = open_engine((fovea_options){.decode_bytes = room, .decode_threads = 2});
    fovea_job *expected = embed_item(engine, plain, video_of(&file, 24));
    pending_job pending[4], doomed;
    for (unsigned i = 0; i < 4; i++)
        submit(&pending[i], plan_item(engine, (fovea_request){.client = i}, video_of(&file, 24)));
    fovea_job *endless = plan_item(engine, (fovea_request){.client = 9}, video_of(&file, 700));
    fovea_watch_parts(endless, cancel_at_twenty_patches);
    submit(&doomed, endless);
    for (int i = 0; i < 4; i++) {
        AWAIT(pending[i].answers);
        assert_true(same_result(pending[i].job->results, expected->results));
        await(&pending[i]);
    }
    assert_int_equal(await(&doomed), FOVEA_CANCELLED);
    assert_int_equal(fovea_statistics(engine).decoding_bytes, 0);
    fovea_job_free(expected);
    fovea_close(engine);
}

typedef struct watched {
    pending_job pending; /* first, since the callback gets it */
    fovea_part next;
    uint8_t *copy;
    int calls;
    bool in_order;
} watched;

static void on_part(void *user, fovea_job *job, const fovea_part *part)
{
    watched *w = user;
    w->in_order &= !w->pending.answers && part->item == 1 && part->first_patch == w->next.first_patch &&
                   part->first_row == w->next.first_row && part->offset == w->next.offset;
    w->next = (fovea_part){.first_patch = part->first_patch + part->patches,
                           .first_row = part->first_row + part->rows,
                           .offset = part->offset + part->bytes};
    memcpy(w->copy + part->offset, (uint8_t *)job->results[part->item].data + part->offset, part->bytes);
    w->calls++;
}

static void parts_come_in_order_and_cover_the_result(void **state)
{
    (void)state;
    const fovea_payload picture = noise_jpeg(64, 64, 1), file = noise_video(WIDTH, HEIGHT, 40);
    const fovea_item items[] = {video_of(&picture, 0), video_of(&file, 40)};
    for (size_t d = 0; d < FV_COUNT(devices); d++) {
        fovea_engine *engine = open_engine((fovea_options){.device = devices[d], .decode_threads = 1});
        fovea_job *job;
        assert_int_equal(fovea_plan(engine, &(fovea_request){.items = items, .item_count = 2}, &job, NULL),
                         FOVEA_OK);
        const fovea_result *result = &job->results[1];
        watched w = {.copy = malloc(result->bytes), .in_order = true};
        fovea_watch_parts(job, on_part);
        submit(&w.pending, job);
        AWAIT(w.pending.answers);
        assert_true(w.in_order && w.calls >= 10);
        assert_int_equal(w.next.first_patch, 20);
        assert_int_equal(w.next.first_row, result->shape[0]);
        assert_memory_equal(w.copy, result->data, result->bytes);
        free(w.copy);
        await(&w.pending);
        fovea_close(engine);
    }
}

static void refuse_item(fovea_engine *engine, fovea_item item, fovea_status status, const char *words)
{
    const fovea_payload good = noise_jpeg(8, 8, 0);
    const fovea_item items[] = {item, video_of(&good, 0)};
    fovea_job *job;
    assert_int_equal(fovea_embed(engine, &(fovea_request){.items = items, .item_count = 2}, &job, NULL),
                     FOVEA_OK);
    assert_error(&job->results[0].error, status, words);
    assert_int_equal(job->results[1].error.status, FOVEA_OK);
    assert_int_equal(fovea_statistics(engine).decoding_bytes, 0);
    fovea_job_free(job);
}

static void bad_lists_and_raw_frames_fail_alone(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){.max_sampled_frames = 4});
    const fovea_payload a = noise_jpeg(64, 64, 1), five[] = {a, a, a, a, a};
    const fovea_payload cut[] = {a, a, a, {a.data, a.bytes / 2}}, mixed[] = {a, noise_jpeg(32, 64, 1)};
    refuse_item(engine, list_of(five, 0), FOVEA_BAD_REQUEST, "at least one payload");
    refuse_item(engine, list_of(five, 5), FOVEA_TOO_LARGE, "max_sampled_frames is 4");
    refuse_item(engine, list_of(cut, 4), FOVEA_BAD_MEDIA, "frame 3: JPEG ends");
    refuse_item(engine, list_of(mixed, 2), FOVEA_BAD_MEDIA, "frame 1: it is 32 x 64, but frame 0 is 64 x 64");
    refuse_item(engine, as_rgb(list_of(five, 2)), FOVEA_BAD_MEDIA, "has 10500 bytes");
    refuse_item(engine, (fovea_item){FOVEA_ITEM_FRAMES, five, 2, .timestamps = (double[]){2, 1}},
                FOVEA_BAD_REQUEST, "timestamp 1 is 1");
    refuse_item(engine, (fovea_item){FOVEA_ITEM_FRAMES, five, 2, .fps = -1}, FOVEA_BAD_REQUEST, "fps");
    refuse_item(engine, (fovea_item){FOVEA_ITEM_FRAMES, five, 2, .num_frames = 1}, FOVEA_BAD_REQUEST,
                "num_frames does not apply");
    refuse_item(engine, (fovea_item){FOVEA_ITEM_IMAGE, five, 1, .width = 1}, FOVEA_BAD_REQUEST,
                "width does not apply to an image");
    refuse_item(engine, (fovea_item){FOVEA_ITEM_RAW, five, 1, .width = 1}, FOVEA_BAD_REQUEST, "format");
    fovea_close(engine);
}

static void bad_videos_fail_alone(void **state)
{
    (void)state;
    const fovea_payload file = noise_video(WIDTH, HEIGHT, 20), longer = noise_video(8, 8, 21);
    const fovea_payload picture = noise_jpeg(8, 8, 0);
    fovea_engine *engine = open_engine((fovea_options){.max_video_frames = 20, .max_sampled_frames = 20});
    refuse_item(engine, video_of(&longer, 0), FOVEA_TOO_LARGE, "limit of 20 frames");
    refuse_item(engine, video_of(&file, 21), FOVEA_TOO_LARGE, "num_frames is 21");
    refuse_item(engine, (fovea_item){FOVEA_ITEM_VIDEO, &file, 1, .start = 9}, FOVEA_BAD_REQUEST, "lasts 5 s");
    refuse_item(engine, (fovea_item){FOVEA_ITEM_VIDEO, &picture, 1, .fps = 1}, FOVEA_BAD_MEDIA,
                "is a picture");
    refuse_item(engine, (fovea_item){.type = FOVEA_ITEM_IMAGE, .payloads = &file, .payload_count = 1},
                FOVEA_BAD_MEDIA, "video");

    uint8_t *frame = memmem((uint8_t *)file.data + file.bytes / 2, file.bytes / 2, "00dc", 4);
    memset(frame + 8, 0, 700);
    refuse_item(engine, video_of(&file, 20), FOVEA_BAD_MEDIA, "damaged at or before frame 1");
    fovea_close(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(every_raw_format_equals_its_rgb),
        ENGINE_TEST(raw_pixels_equal_the_file_that_they_came_from),
        ENGINE_TEST(a_list_is_its_pairs_end_to_end),
        ENGINE_TEST(a_pooled_clip_is_the_mean_of_its_main_tokens),
        ENGINE_TEST(a_model_without_temporal_patches_gives_each_frame_its_result),
        ENGINE_TEST(a_video_equals_the_list_of_its_sampled_frames),
        ENGINE_TEST(many_videos_share_the_room_for_one_reader),
        ENGINE_TEST(parts_come_in_order_and_cover_the_result),
        ENGINE_TEST(bad_lists_and_raw_frames_fail_alone),
        ENGINE_TEST(bad_videos_fail_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
