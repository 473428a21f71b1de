#include "pipeline/engine/plan/segments.h"

#include <inttypes.h>
#include <stdlib.h>

#include "pipeline/engine/decode/decode.h"
#include "pipeline/engine/decode/readers.h"
#include "pipeline/engine/device/usage.h"
#include "pipeline/engine/plan/decoding.h"
#include "pipeline/engine/plan/form.h"
#include "pipeline/media/raw.h"

enum { MAX_JOB_SEGMENTS = 1 << 16 }; /* even a tiny video file can ask for hundreds */

fovea_status fv_create_segments(const fv_item_planning *p, fv_job_segment pattern, int frames,
                                fovea_error *err)
{
    fv_job_item *item = p->item;
    const int temporal = p->settings->model_info->temporal, count = FV_MAX(FV_DIV_UP(frames, temporal), 1);
    if (pattern.is_video && p->job->segment_count + (size_t)count > MAX_JOB_SEGMENTS)
        return fv_fail(err, FOVEA_TOO_LARGE, "the request's videos have over %d temporal patches in all",
                       MAX_JOB_SEGMENTS);
    if (!(item->segments = calloc((size_t)count, sizeof *item->segments)))
        return fv_fail_memory(err);
    pattern.job = p->job;
    pattern.item = item;
    pattern.form = p->job->form;
    pattern.jpeg_place = p->settings->device->jpeg_place;
    pattern.tag = FV_NO_TAG;
    for (int i = 0; i < count; i++) {
        item->segments[i] = pattern;
        item->segments[i].frame_count = FV_MIN(temporal, frames - i * temporal);
    }
    item->segment_count = count;
    return FOVEA_OK;
}

static fovea_status describe_raw(const fovea_item *given, fv_frame *frame, fovea_error *err)
{
    const fv_raw_layout layout = {given->format, given->width,  given->height,
                                  given->stride, given->matrix, given->range};
    fv_pixels *pixels = &frame->resize.source;
    FV_TRY(fv_raw_describe(&layout, frame->payload.data, frame->payload.bytes, pixels, err));
    frame->picture = (fv_picture_info){
        .width = pixels->width, .height = pixels->height, .pixel_bytes = frame->payload.bytes};
    return FOVEA_OK;
}

fovea_status fv_probe_frame(const fovea_item *given, size_t index, fv_source source, fv_frame *frame,
                            fovea_error *err)
{
    frame->payload = given->payloads[index].data ? given->payloads[index] : (fovea_payload){0};
    if (source == FV_SOURCE_RAW)
        return describe_raw(given, frame, err);
    if (!frame->payload.bytes)
        return fv_fail(err, FOVEA_BAD_MEDIA, "the file is empty");
    return fv_picture_probe(frame->payload.data, frame->payload.bytes, &frame->picture, err);
}

fovea_status fv_check_decoding_memory(const fv_model_settings *settings, const fv_job_segment *segment,
                                      fovea_error *err)
{
    const fv_picture_info *picture = &segment->frames[0].picture;
    const uint64_t limit = settings->options.decode_bytes;
    const size_t need = fv_decode_need(segment) + fv_reader_need(segment);
    if (need > limit)
        return fv_fail(err, FOVEA_TOO_LARGE,
                       "decoding this %s of %d x %d takes %zu bytes: decode_bytes is %" PRIu64,
                       segment->is_video ? "video" : "picture", picture->width, picture->height, need, limit);
    return FOVEA_OK;
}

fovea_status fv_check_source_size(const fv_model_settings *settings, const fv_job_segment *segment,
                                  fovea_error *err)
{
    const fv_pixels stored = fv_stored_size(&segment->frames[0]);
    const int64_t limit = settings->options.max_source_pixels;
    if ((int64_t)stored.width * stored.height > limit)
        return fv_fail(err, FOVEA_TOO_LARGE, "the picture is %d x %d: max_source_pixels is %" PRId64,
                       stored.width, stored.height, limit);
    return FOVEA_OK;
}

fovea_status fv_plan_segment(const fv_model_settings *settings, fv_job_segment *segment, fv_sizing bounds,
                             fovea_error *err)
{
    const fv_pixels stored = fv_stored_size(&segment->frames[0]);
    FV_TRY(fv_check_source_size(settings, segment, err));
    segment->tower = &settings->vision_tower;
    bounds.width = fv_upright_width(&stored);
    bounds.height = fv_upright_height(&stored);
    FV_TRY(fv_model_geometry(settings->model, &bounds, &segment->geometry, err));
    if (segment->source == FV_SOURCE_FILE)
        fv_plan_decoding(&segment->job->request, segment);
    segment->out_bytes = fv_form_bytes(settings->model, &segment->form, &segment->geometry);
    FV_TRY(fv_check_batch_fit(segment, &segment->geometry, err));
    return fv_check_decoding_memory(settings, segment, err);
}
