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
    input->jpegs = calloc(FV_MAX_TEMPORAL * segments, sizeof *input->jpegs);
    input->resizes = calloc(FV_MAX_TEMPORAL * segments, sizeof *input->resizes);
    input->tower_segments = calloc(segments, sizeof *input->tower_segments);
    if (!input->tables || !input->uploads || !input->jpegs || !input->resizes || !input->tower_segments)
        return fv_fail_memory(err);
    return FOVEA_OK;
}

void fv_batch_input_free(fv_batch_input *input)
{
    free(input->tables);
    free(input->uploads);
    free(input->jpegs);
    free(input->resizes);
    free(input->tower_segments);
}

/* How much of each of the device's areas the batch has taken so far. */
typedef struct area_offsets {
    size_t input, scratch, resized;
} area_offsets;

/* Lists the decoding of a JPEG that is uploaded to `copy`. Returns the pixels that it will give. */
static fv_pixels lay_out_jpeg(fv_batch_input *input, const fv_frame *frame, const uint8_t *copy,
                              fv_segment_flags *flags, area_offsets *at)
{
    fv_jpeg_job *jpeg = &input->jpegs[input->jpeg_count++];
    *jpeg = frame->jpeg;
    jpeg->input = copy;
    jpeg->scratch = input->scratch + fv_area_append(&at->scratch, fv_jpeg_scratch_bytes(jpeg));
    jpeg->failed = &flags->returned;
    return fv_jpeg_pixels(jpeg, frame->picture.orientation);
}

/* Lists the work on a frame of segment `number`. Returns where the back end will find it resized. */
static const uint8_t *lay_out_frame(fv_batch_input *input, const fv_batch *batch, int number,
                                    const fv_frame *frame, area_offsets *at)
{
    if (frame->form == FV_FRAME_ON_DEVICE)
        return frame->resize.out;
    const fv_geometry *geometry = &batch->segments[number]->geometry;
    uint8_t *original = frame->buffer->data;
    const size_t offset = fv_area_append(&at->input, frame->input_bytes);
    input->uploads[input->upload_count++] = (fv_copy_range){original, offset, frame->input_bytes};
    const uint8_t *copy = batch->backend->host_memory ? original : batch->input + offset;
    if (frame->form == FV_FRAME_RESIZED)
        return copy;

    fv_resize_job *resize = &input->resizes[input->resize_count++];
    *resize = frame->resize;
    resize->source = frame->form == FV_FRAME_JPEG
                         ? lay_out_jpeg(input, frame, copy, (fv_segment_flags *)batch->output + number, at)
                         : fv_moved_pixels(resize->source, original, copy);
    resize->x = fv_moved_taps(resize->x, original, copy);
    resize->y = fv_moved_taps(resize->y, original, copy);
    resize->scratch = input->scratch + fv_area_append(&at->scratch, fv_resize_scratch_bytes(geometry));
    return resize->out = input->resized + fv_area_append(&at->resized, fv_resized_bytes(geometry));
}

void fv_batch_input_lay_out(fv_batch_input *input, const fv_batch *batch, const fv_tower *tower)
{
    area_offsets at = {0};
    for (int i = 0; i < batch->usage.segments; i++)
        at.input += fv_tables_bytes(batch->segments[i]);
    fv_staging tables = {input->tables, batch->backend->host_memory ? input->tables : batch->input, 0,
                         at.input};

    input->upload_count = 1;
    input->jpeg_count = input->resize_count = 0;
    for (int i = 0; i < batch->usage.segments; i++) {
        const fv_job_segment *segment = batch->segments[i];
        fv_segment *staged = &input->tower_segments[i];
        *staged = (fv_segment){.geometry = segment->geometry,
                               .tokens = segment->source == FV_SOURCE_TEXT ? segment->item->tokens : NULL};
        const uint8_t *pixels = NULL;
        for (int t = 0; t < FV_MAX_TEMPORAL; t++) {
            if (t < segment->frame_count)
                pixels = lay_out_frame(input, batch, i, &segment->frames[t], &at);
            staged->frames[t] = pixels;
        }
    }
    fv_tower_stage(tower, input->tower_segments, batch->usage.segments, &tables);
    input->uploads[0] = (fv_copy_range){tables.host, 0, tables.used};
}
