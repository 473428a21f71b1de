#include "tests/pipeline/engine/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#include "pipeline/engine/lifecycle/open.h"

enum { MAX_PICTURES = 1024, MAX_FILES = 64 };

static void *pictures[MAX_PICTURES];
static int picture_count;
static atomic_int answers_so_far;

int set_up_test(void **state)
{
    (void)state;
    memset(&mock, 0, sizeof mock);
    mock.total_memory = (size_t)80 << 30;
    answers_so_far = 0;
    return 0;
}

int tear_down_test(void **state)
{
    (void)state;
    while (picture_count)
        free(pictures[--picture_count]);
    return mock.live_objects;
}

fovea_status try_engines(fovea_options o, const char *const *models, size_t count, fovea_engine **engines,
                         fovea_error *err)
{
    o.threads = o.threads ? o.threads : 2;
    o.decode_threads = o.decode_threads ? o.decode_threads : 3;
    o.batch_patches = o.batch_patches ? o.batch_patches : 64;
    o.max_pixels = o.max_pixels ? o.max_pixels : (int64_t)160 * 160;
    o.staging_bytes = o.staging_bytes ? o.staging_bytes : 1 << 20;
    return fv_engines_open(&o, models, count, &mock_gpu, engines, err);
}

fovea_status try_engine(fovea_options options, fovea_engine **engine, fovea_error *err)
{
    *engine = NULL;
    return try_engines(options, &(const char *){options.model ? options.model : QWEN}, 1, engine, err);
}

void open_engines(fovea_options options, const char *const *models, size_t count, fovea_engine **engines)
{
    fovea_error err;
    if (try_engines(options, models, count, engines, &err) != FOVEA_OK)
        fail_msg("%s", err.message);
    mock.batches = mock.resizes = mock.replays = mock.pageable_copies = 0;
    mock.jpeg_blocks_skipped = 0;
}

fovea_engine *open_engine(fovea_options options)
{
    fovea_engine *engine = NULL;
    open_engines(options, &(const char *){options.model ? options.model : QWEN}, 1, &engine);
    return engine;
}

static fovea_payload keep(void *data, size_t bytes)
{
    assert_true(picture_count < MAX_PICTURES);
    pictures[picture_count++] = data;
    return (fovea_payload){data, bytes};
}

static fovea_payload keep_file(FILE *file)
{
    enum { MOST = 1 << 20 };
    void *data = malloc(MOST);
    assert(file && data);
    const size_t bytes = fread(data, 1, MOST, file);
    fclose(file);
    return keep(data, bytes);
}

fovea_payload noise_jpeg(int width, int height, unsigned seed)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    unsigned char *data = NULL, *row = malloc((size_t)width * 3);
    unsigned long bytes = 0;
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &data, &bytes);
    jpeg.image_width = (JDIMENSION)width;
    jpeg.image_height = (JDIMENSION)height;
    jpeg.input_components = 3;
    jpeg.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    for (int y = 0; y < height; y++) {
        for (int x = 0; x < width * 3; x++)
            row[x] = (unsigned char)(x / 3 + y + rand_r(&seed) % 128);
        jpeg_write_scanlines(&jpeg, &row, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    free(row);
    return keep(data, bytes);
}

/* Begins a RIFF chunk, or with a `type` a list. Returns the place of its size, for end_chunk. */
static long begin_chunk(FILE *file, const char *name, const char *type)
{
    fputs(name, file);
    const long size_at = ftell(file);
    fprintf(file, "size%s", type);
    return size_at;
}

static void end_chunk(FILE *file, long size_at)
{
    const long end = ftell(file);
    fseek(file, size_at, SEEK_SET);
    fwrite(&(uint32_t){(uint32_t)(end - size_at - 4)}, 4, 1, file);
    fseek(file, end, SEEK_SET);
    if (end % 2)
        fputc(0, file);
}

static void write_chunk(FILE *file, const char *name, const void *data, size_t bytes)
{
    const long chunk = begin_chunk(file, name, "");
    fwrite(data, 1, bytes, file);
    end_chunk(file, chunk);
}

static void write_avi(FILE *file, uint32_t width, uint32_t height, uint32_t frames)
{
    enum { VIDS = 0x73646976, MJPG = 0x47504a4d };
    const uint32_t header[14] = {250000, [4] = frames, [6] = 1, [8] = width, height};
    const uint32_t stream[14] = {VIDS, MJPG, [5] = 1, 4, [8] = frames};
    const uint32_t format[10] = {40, width, height, 1 | 24 << 16, MJPG};
    const long riff = begin_chunk(file, "RIFF", "AVI "), headers = begin_chunk(file, "LIST", "hdrl");
    write_chunk(file, "avih", header, sizeof header);
    const long track = begin_chunk(file, "LIST", "strl");
    write_chunk(file, "strh", stream, sizeof stream);
    write_chunk(file, "strf", format, sizeof format);
    end_chunk(file, track);
    end_chunk(file, headers);
    const long movie = begin_chunk(file, "LIST", "movi");
    for (unsigned i = 0; i < frames; i++) {
        const fovea_payload frame = noise_jpeg((int)width, (int)height, i);
        write_chunk(file, "00dc", frame.data, frame.bytes);
        free(pictures[--picture_count]);
    }
    end_chunk(file, movie);
    end_chunk(file, riff);
}

fovea_payload noise_video(int width, int height, int frames)
{
    FILE *file = tmpfile();
    assert(file);
    write_avi(file, (uint32_t)width, (uint32_t)height, (uint32_t)frames);
    rewind(file);
    const fovea_payload payload = keep_file(file);

    fv_video *video;
    fovea_error err;
    if (fv_video_open(payload.data, payload.bytes, NULL, &video, &err) == FOVEA_UNSUPPORTED) {
        print_message("%s\n", err.message);
        skip();
    }
    fv_video_close(video);
    return payload;
}

fovea_payload short_jpeg(int width, int height, unsigned seed)
{
    fovea_payload file = noise_jpeg(width, height, seed);
    file.bytes -= file.bytes / 3;
    memcpy((uint8_t *)file.data + file.bytes - 3, "\x00\xFF\xD9", 3);
    return file;
}

fovea_payload golden_picture(const char *name)
{
    char path[4096];
    snprintf(path, sizeof path, FOVEA_TESTS_DIR "/golden/pictures/%s", name);
    return keep_file(fopen(path, "rb"));
}

fovea_status try_plan(fovea_engine *engine, fovea_request request, const fovea_payload *files, size_t count,
                      fovea_job **job, fovea_error *err)
{
    fovea_item items[MAX_FILES];
    assert(count <= MAX_FILES);
    for (size_t i = 0; i < count; i++)
        items[i] = (fovea_item){.payloads = &files[i], .payload_count = 1};
    request.items = items;
    request.item_count = count;
    return fovea_plan(engine, &request, job, err);
}

fovea_job *plan_files(fovea_engine *engine, fovea_request request, const fovea_payload *files, size_t count)
{
    fovea_job *job;
    fovea_error err;
    if (try_plan(engine, request, files, count, &job, &err) != FOVEA_OK)
        fail_msg("%s", err.message);
    return job;
}

static void on_done(void *user, fovea_job *job)
{
    pending_job *pending = user;
    assert(job == pending->job && !pending->answers);
    pending->place = answers_so_far++;
    pending->answers++;
}

void submit(pending_job *pending, fovea_job *job)
{
    *pending = (pending_job){.job = job};
    fovea_submit(job, on_done, pending);
}

fovea_status await(pending_job *pending)
{
    AWAIT(pending->answers);
    const fovea_status status = pending->job->error.status;
    fovea_job_free(pending->job);
    return status;
}

fovea_job *embed_files(fovea_engine *engine, fovea_request request, const fovea_payload *files, size_t count)
{
    pending_job pending;
    submit(&pending, plan_files(engine, request, files, count));
    AWAIT(pending.answers);
    return pending.job;
}

fovea_job *plan_item(fovea_engine *engine, fovea_request request, fovea_item item)
{
    fovea_job *job;
    fovea_error err;
    request.items = &item;
    request.item_count = 1;
    if (fovea_plan(engine, &request, &job, &err) != FOVEA_OK)
        fail_msg("%s", err.message);
    return job;
}

fovea_job *embed_item(fovea_engine *engine, fovea_request request, fovea_item item)
{
    pending_job pending;
    submit(&pending, plan_item(engine, request, item));
    AWAIT(pending.answers);
    return pending.job;
}

void occupy(fovea_engine *engine, pending_job *pending)
{
    const fovea_payload full = noise_jpeg(128, 128, 0), files[] = {full, full};
    mock_hold(true);
    submit(pending, plan_files(engine, (fovea_request){0}, files, 2));
    AWAIT(mock.batches == 2);
}

void submit_copies(pending_job *pending, fovea_engine *engine, fovea_request request, fovea_payload file,
                   int count)
{
    fovea_payload files[64];
    for (int i = 0; i < count; i++)
        files[i] = file;
    submit(pending, plan_files(engine, request, files, (size_t)count));
}

bool same_result(const fovea_result *a, const fovea_result *b)
{
    return !a->error.status && !b->error.status && a->bytes == b->bytes && a->bytes &&
           !memcmp(a->data, b->data, a->bytes);
}

int64_t decoded_segments(fovea_engine *engine)
{
    return fovea_statistics(engine).decoded_segments;
}

void assert_error(const fovea_error *error, fovea_status status, const char *words)
{
    if (error->status != status || !strstr(error->message, words))
        fail_msg("expected %s with \"%s\", got %s: %s", fovea_status_name(status), words,
                 fovea_status_name(error->status), error->message);
}
