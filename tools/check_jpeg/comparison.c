#include "tools/check_jpeg/comparison.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "pipeline/media/jpeg_scan.h"
#include "pipeline/media/picture.h"

enum { GUARD = 0xA5, GUARD_BYTES = 64 };

/* A case that the host offers. Each part has its exact size, so that a sanitizer sees any step outside it. */
typedef struct offer {
    jpeg_case *of;
    fv_picture_info info;
    fv_rectangle crop;
    fv_jpeg_job job; /* points to the host's copies */
    size_t input_bytes, scratch_bytes;
} offer;

static fv_rectangle crop_of(const fv_picture_info *info, unsigned crop)
{
    const int left = info->width * (int)(crop & 15) / 32, top = info->height * (int)(crop >> 4 & 15) / 32;
    const int right = info->width * (int)(crop >> 8 & 15) / 32,
              bottom = info->height * (int)(crop >> 12 & 15) / 32;
    return (fv_rectangle){left, top, info->width - left - right, info->height - top - bottom};
}

static void give_host_memory(fv_jpeg_job *job, size_t scratch_bytes)
{
    job->scratch = malloc(scratch_bytes);
    job->failed = calloc(1, sizeof *job->failed);
    assert(job->scratch && job->failed);
    memset(job->scratch, GUARD, scratch_bytes);
}

static bool make_offer(jpeg_case *c, offer *o)
{
    fv_jpeg_scan scan;
    fovea_error err;
    *o = (offer){.of = c};
    if (fv_picture_probe(c->file, c->bytes, &o->info, &err) != FOVEA_OK ||
        !fv_jpeg_scan_read(c->file, c->bytes, &o->info, &scan))
        return false;
    uint8_t *input = malloc(o->input_bytes = scan.input_bytes);
    assert(input);
    fv_jpeg_scan_write(&scan, input);
    o->job = scan.job;
    o->job.input = input;
    fv_jpeg_want(&o->job, o->crop = crop_of(&o->info, c->crop));
    o->scratch_bytes = fv_jpeg_scratch_bytes(&o->job) + GUARD_BYTES;
    give_host_memory(&o->job, o->scratch_bytes);
    return true;
}

/* ---- Running ---- */

static void *upload(fv_backend *backend, fv_stream *stream, const void *data, size_t bytes, fovea_error *err)
{
    void *copy = backend->ops->alloc(backend, FV_MEMORY_DEVICE, bytes, err);
    if (copy)
        backend->ops->copy(stream, copy, data, bytes);
    return copy;
}

static fovea_status decode(fv_backend *backend, fv_stream *stream, const offer *offers, fv_jpeg_job *jobs,
                           int count, double *ms, fovea_error *err)
{
    const fv_backend_ops *ops = backend->ops;
    for (int i = 0; i < count; i++) {
        const offer *o = &offers[i];
        jobs[i] = o->job;
        jobs[i].input = upload(backend, stream, o->job.input, o->input_bytes, err);
        jobs[i].scratch = upload(backend, stream, o->job.scratch, o->scratch_bytes, err);
        jobs[i].failed = upload(backend, stream, o->job.failed, sizeof(int32_t), err);
        if (!jobs[i].input || !jobs[i].scratch || !jobs[i].failed)
            return err->status;
    }
    ops->jpeg(stream, jobs, count);
    for (int i = 0; i < count; i++) {
        ops->copy(stream, offers[i].job.scratch, jobs[i].scratch, offers[i].scratch_bytes);
        ops->copy(stream, offers[i].job.failed, jobs[i].failed, sizeof(int32_t));
    }
    FV_TRY(ops->stream_wait(stream, err));
    if (!ms)
        return FOVEA_OK;
    const double began = fv_now_ms();
    ops->jpeg(stream, jobs, count);
    FV_TRY(ops->stream_wait(stream, err));
    *ms = fv_now_ms() - began;
    return FOVEA_OK;
}

static fovea_status run(fv_backend *backend, const offer *offers, int count, double *ms, fovea_error *err)
{
    const fv_backend_ops *ops = backend->ops;
    fv_jpeg_job jobs[MAX_CASES] = {0};
    fv_stream *stream = ops->stream_create(backend, err);
    const fovea_status status = stream ? decode(backend, stream, offers, jobs, count, ms, err) : err->status;
    for (int i = 0; i < count; i++) {
        ops->free(backend, FV_MEMORY_DEVICE, (void *)jobs[i].input);
        ops->free(backend, FV_MEMORY_DEVICE, jobs[i].scratch);
        ops->free(backend, FV_MEMORY_DEVICE, jobs[i].failed);
    }
    ops->stream_destroy(stream);
    return status;
}

/* ---- Judging ---- */

static bool twin_fails(const offer *o)
{
    fv_jpeg_job job = o->job;
    give_host_memory(&job, fv_jpeg_scratch_bytes(&job));
    fv_reference_backend.jpeg(NULL, &job, 1);
    const bool failed = *job.failed;
    free(job.scratch);
    free(job.failed);
    return failed;
}

#define WRONG(o, ...) (snprintf((o)->of->fault, sizeof((o)->of->fault), __VA_ARGS__), OUTCOME_WRONG)

static outcome judge_pixels(const offer *o, uint8_t *buffer)
{
    const fv_pixels ours = fv_jpeg_pixels(&o->job, 1);
    fv_pixels theirs;
    fovea_error err;
    fv_picture_info info = o->info;
    if (fv_picture_decode(o->of->file, o->of->bytes, &info, buffer, &theirs, &err) != FOVEA_OK)
        return WRONG(o, "the host refuses it: %.128s", err.message);
    for (int y = o->crop.y; y < o->crop.y + o->crop.height; y++) {
        for (int x = o->crop.x; x < o->crop.x + o->crop.width; x++) {
            const fv_rgb a = fv_stored_pixel(&ours, x, y), b = fv_stored_pixel(&theirs, x, y);
            if (a.r != b.r || a.g != b.g || a.b != b.b)
                return WRONG(o, "pixel %d, %d is %d %d %d, not %d %d %d", x, y, a.r, a.g, a.b, b.r, b.g, b.b);
        }
    }
    return OUTCOME_EQUAL;
}

static outcome judge(const offer *o, bool is_twin)
{
    for (size_t i = o->scratch_bytes - GUARD_BYTES; i < o->scratch_bytes; i++)
        if (o->job.scratch[i] != GUARD)
            return WRONG(o, "bytes after the scratch were written");
    if (!is_twin && twin_fails(o) != (*o->job.failed != 0))
        return WRONG(o, "only one of the device and its twin gave up");
    if (*o->job.failed)
        return OUTCOME_RETURNED;
    uint8_t *buffer = malloc(o->info.pixel_bytes);
    assert(buffer);
    const outcome verdict = judge_pixels(o, buffer);
    free(buffer);
    return verdict;
}

fovea_status compare_jpegs(fv_backend *backend, jpeg_case *cases, int count, double *ms, fovea_error *err)
{
    offer offers[MAX_CASES];
    int offered = 0;
    assert(count <= MAX_CASES);
    for (jpeg_case *c = cases; c < cases + count; c++) {
        c->outcome = OUTCOME_KEPT;
        offered += make_offer(c, &offers[offered]);
    }
    const fovea_status status = run(backend, offers, offered, ms, err);
    for (offer *o = offers; o < offers + offered; o++) {
        if (status == FOVEA_OK)
            o->of->outcome = judge(o, backend->ops == &fv_reference_backend);
        free((void *)o->job.input);
        free(o->job.scratch);
        free(o->job.failed);
    }
    return status;
}
