#include "pipeline/engine/device/input.h"

#include <stdlib.h>

#include "pipeline/engine/device/usage.h"

fovea_status fv_batch_input_allocate(fv_batch_input *input, const fv_device_settings *settings,
                                     fovea_error *err)
{
    const size_t segments = (size_t)settings->batch_segments;
    /* Address space for the worst case; tables are small, so little of it is ever touched. */
    input->tables = aligned_alloc(FV_STAGING_ALIGNMENT, fv_staging_size(settings->input_bytes));
    input->uploads = calloc(FV_MAX_TEMPORAL * segments + 1, sizeof *input->uploads);
    input->copies = calloc(segments, sizeof *input->copies);
    input->jpegs = calloc(FV_MAX_TEMPORAL * segments, sizeof *input->jpegs);
    input->resizes = calloc(FV_MAX_TEMPORAL * segments, sizeof *input->resizes);
    input->tower_segments = calloc(segments, sizeof *input->tower_segments);
    if (!input->tables || !input->uploads || !input->copies || !input->jpegs || !input->resizes ||
        !input->tower_segments)
        return fv_fail_memory(err);
    return FOVEA_OK;
}

void fv_batch_input_free(fv_batch_input *input)
{
    free(input->tables);
    free(input->uploads);
    free(input->copies);
    free(input->jpegs);
    free(input->resizes);
    free(input->tower_segments);
}

/* A batch as it is being laid out, and how much of each of the device's areas it has taken so far. */
typedef struct layout {
    fv_batch_input *input;
    const fv_batch *batch;
    size_t uploaded, scratch, resized;
    size_t copied; /* from the far end of the batch's input, so that the upload stays one stretch */
} layout;

/* Returns where the back end will find the bytes. */
static const uint8_t *upload(layout *l, uint8_t *host, size_t bytes)
{
    const size_t offset = fv_area_append(&l->uploaded, bytes);
    l->input->uploads[l->input->upload_count++] = (fv_copy_range){host, offset, bytes};
    return l->batch->backend->host_memory ? host : l->batch->input + offset;
}

/* Crops that span batches find their source where an earlier batch had it, unless that has been overwritten.
 */
static const uint8_t *place_source(layout *l, fv_crops *crops, const fv_frame *frame)
{
    const fv_batch *batch = l->batch;
    if (!crops->uploaded_by || crops->uploaded_by->input_version != crops->input_version) {
        crops->uploaded_to = upload(l, frame->buffer->data, frame->input_bytes);
    } else if (crops->uploaded_by != batch) {
        fv_area_append(&l->copied, frame->input_bytes);
        const size_t end = batch->tower->device->input_bytes / FV_STAGING_ALIGNMENT * FV_STAGING_ALIGNMENT;
        uint8_t *to = batch->input + end - l->copied;
        l->input->copies[l->input->copy_count++] =
            (fv_device_copy){to, crops->uploaded_to, frame->input_bytes};
        crops->uploaded_to = to;
    }
    crops->uploaded_by = batch;
    crops->input_version = batch->input_version;
    return crops->uploaded_to;
}

/* Lists the decoding of a JPEG that is uploaded to `copy`. Returns the pixels that it will give. */
static fv_pixels lay_out_jpeg(layout *l, const fv_frame *frame, const uint8_t *copy, fv_segment_flags *flags)
{
    fv_jpeg_job *jpeg = &l->input->jpegs[l->input->jpeg_count++];
    *jpeg = frame->jpeg;
    jpeg->input = copy;
    jpeg->scratch = l->input->scratch + fv_area_append(&l->scratch, fv_jpeg_scratch_bytes(jpeg));
    jpeg->failed = &flags->returned;
    return fv_jpeg_pixels(jpeg, frame->picture.orientation);
}

/* Lists the work that resizes frame `t` of segment `number`, for each of its pictures. */
static void lay_out_resizes(layout *l, int number, int t, fv_segment *pictures)
{
    fv_batch_input *input = l->input;
    const fv_job_segment *segment = l->batch->segments[number];
    const fv_frame *frame = &segment->frames[t];
    uint8_t *original = frame->buffer->data;
    const bool is_shared = segment->crop_count && segment->item->segment_count > 1;
    const uint8_t *copy =
        is_shared ? place_source(l, &segment->item->crops, frame) : upload(l, original, frame->input_bytes);
    const fv_pixels source = frame->form == FV_FRAME_JPEG
                                 ? lay_out_jpeg(l, frame, copy, (fv_segment_flags *)l->batch->output + number)
                                 : fv_moved_pixels(frame->resize.source, original, copy);
    for (int i = 0; i < fv_picture_count(segment); i++) {
        fv_resize_job *resize = &input->resizes[input->resize_count++];
        *resize = (fv_resize_job){
            .source = source,
            .x = fv_moved_taps(segment->crop_count ? segment->crops[i].x : frame->resize.x, original, copy),
            .y = fv_moved_taps(segment->crop_count ? segment->crops[i].y : frame->resize.y, original, copy),
            .scratch = input->scratch + fv_area_append(&l->scratch, fv_scratch_bytes_at(segment, i)),
            .out = input->resized + fv_area_append(&l->resized, fv_resized_bytes(&pictures[i].geometry)),
            .floats = frame->resize.floats,
        };
        pictures[i].frames[t] = resize->out;
    }
}

/* Tells each picture where the back end will find frame `t` resized. */
static void lay_out_frame(layout *l, int number, int t, fv_segment *pictures)
{
    const fv_job_segment *segment = l->batch->segments[number];
    const fv_frame *frame = &segment->frames[t];
    if (t < segment->frame_count && (frame->form == FV_FRAME_JPEG || frame->form == FV_FRAME_SOURCE)) {
        lay_out_resizes(l, number, t, pictures);
        return;
    }
    for (int i = 0; i < fv_picture_count(segment); i++) {
        const uint8_t **pixels = &pictures[i].frames[t];
        const size_t offset = segment->crop_count ? segment->crops[i].resized_at : 0;
        if (t >= segment->frame_count)
            *pixels = t ? pixels[-1] : NULL;
        else if (frame->form == FV_FRAME_ON_DEVICE)
            *pixels = frame->resize.out;
        else
            *pixels = upload(l, frame->buffer->data + offset, fv_resized_bytes(&pictures[i].geometry));
    }
}

void fv_batch_input_lay_out(fv_batch_input *input, const fv_batch *batch, const fv_tower *tower)
{
    layout l = {.input = input, .batch = batch};
    for (int i = 0; i < batch->usage.segments; i++)
        l.uploaded += fv_tables_bytes(batch->segments[i]);
    fv_staging tables = {input->tables, batch->backend->host_memory ? input->tables : batch->input, 0,
                         l.uploaded};

    input->upload_count = 1;
    input->copy_count = input->jpeg_count = input->resize_count = 0;
    fv_segment *pictures = input->tower_segments;
    for (int number = 0; number < batch->usage.segments; number++) {
        const fv_job_segment *segment = batch->segments[number];
        for (int i = 0; i < fv_picture_count(segment); i++)
            pictures[i] =
                (fv_segment){.geometry = *fv_geometry_at(segment, i),
                             .tokens = segment->source == FV_SOURCE_TEXT ? segment->item->tokens : NULL};
        for (int t = 0; t < FV_MAX_TEMPORAL; t++)
            lay_out_frame(&l, number, t, pictures);
        pictures += fv_picture_count(segment);
    }
    fv_tower_stage(tower, input->tower_segments, batch->usage.pictures, &tables);
    input->uploads[0] = (fv_copy_range){tables.host, 0, tables.used};
    input->uploaded_bytes = l.uploaded;
}
