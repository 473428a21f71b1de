#include "pipeline/engine/device/usage.h"

enum { SOURCES_PER_BATCH = 4 }; /* a source that would leave no room for this many is resized on the host */

bool fv_device_resizes(const fv_job_segment *segment, const fv_frame *frame)
{
    const fv_geometry *geometry = &segment->geometry;
    const size_t share = segment->tower->staging_bytes / SOURCES_PER_BATCH;
    return !segment->tower->device->host_memory && fv_source_bytes(frame, geometry) <= share &&
           fv_resize_scratch_bytes(geometry) <= share;
}

static size_t jpeg_scratch_bytes(const fv_jpeg_job *jpeg, const fv_geometry *geometry)
{
    return fv_staging_size(fv_jpeg_scratch_bytes(jpeg)) + fv_staging_size(fv_resize_scratch_bytes(geometry));
}

bool fv_device_decodes(const fv_job_segment *segment, const fv_jpeg_job *jpeg, size_t input_bytes)
{
    const fv_geometry *geometry = &segment->geometry;
    const size_t frames = (size_t)segment->frame_count;
    return frames * fv_staging_size(input_bytes) + fv_tables_bytes(segment) <=
               segment->tower->capacity.input &&
           frames * jpeg_scratch_bytes(jpeg, geometry) <= segment->tower->capacity.scratch;
}

size_t fv_tables_bytes(const fv_job_segment *segment)
{
    return fv_staging_size(fv_tower_staging_size(segment->tower->model, &segment->geometry));
}

/* Results may run on into the input: see fv_batch. A host back end writes them where they belong. */
static size_t most_output(const fv_tower_settings *tower)
{
    return tower->device->host_memory ? SIZE_MAX : tower->capacity.output + tower->capacity.input;
}

static size_t output_bytes(const fv_job_segment *segment)
{
    return (size_t)fv_arrays_each(&segment->form) * fv_staging_size(segment->out_bytes);
}

fovea_status fv_check_batch_fit(const fv_job_segment *segment, const fv_geometry *geometry, fovea_error *err)
{
    const fv_batch_usage *most = &segment->tower->capacity;
    const size_t pixels =
        FV_MAX(fv_resized_bytes(geometry), segment->tower->staging_bytes / SOURCES_PER_BATCH);
    const size_t input = (size_t)segment->frame_count * fv_staging_size(pixels) + fv_tables_bytes(segment);
    if (geometry->rows > most->rows || input > most->input)
        return fv_fail(err, FOVEA_TOO_LARGE,
                       "the picture resizes to %d x %d, or %d patches; memory is planned for %d",
                       geometry->x.count, geometry->y.count, fv_patch_count(geometry), most->rows);
    if (output_bytes(segment) > most_output(segment->tower))
        return fv_fail(
            err, FOVEA_TOO_LARGE,
            "the picture's %d layers take %zu bytes, and the device has room for %zu: ask for fewer "
            "or for a narrower dtype, or raise staging_bytes",
            segment->form.layer_count, output_bytes(segment), most_output(segment->tower));
    return FOVEA_OK;
}

bool fv_batch_usage_add(fv_batch_usage *usage, const fv_job_segment *segment)
{
    const fv_geometry *geometry = &segment->geometry;
    fv_batch_usage sum = *usage;
    sum.segments++;
    sum.pictures++;
    sum.patches += fv_patch_count(geometry);
    sum.rows += geometry->rows;
    sum.video_patches += segment->is_video ? fv_patch_count(geometry) : 0;
    sum.input += fv_tables_bytes(segment);
    sum.output += output_bytes(segment);
    for (const fv_frame *frame = segment->frames; frame < segment->frames + segment->frame_count; frame++) {
        sum.input += fv_staging_size(frame->input_bytes);
        sum.jpegs += frame->form == FV_FRAME_JPEG;
        if (frame->form == FV_FRAME_JPEG)
            sum.scratch += jpeg_scratch_bytes(&frame->jpeg, geometry);
        else if (frame->form == FV_FRAME_SOURCE)
            sum.scratch += fv_staging_size(fv_resize_scratch_bytes(geometry));
    }

    const fv_batch_usage *most = &segment->tower->capacity;
    const bool in_budget =
        sum.patches <= most->patches && (!segment->is_video || sum.video_patches <= most->video_patches);
    const bool fits = sum.segments <= most->segments && sum.rows <= most->rows && sum.input <= most->input &&
                      sum.scratch <= most->scratch && sum.output <= most_output(segment->tower) &&
                      (in_budget || !usage->segments);
    assert(fits || usage->segments);
    if (fits)
        *usage = sum;
    return fits;
}
