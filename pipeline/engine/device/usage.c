#include "pipeline/engine/device/usage.h"

enum { SOURCES_PER_BATCH = 4 }; /* a source that would leave no room for this many is resized on the host */

bool fv_device_resizes(const fv_job_segment *segment, const fv_frame *frame)
{
    const size_t share = segment->tower->staging_bytes / SOURCES_PER_BATCH;
    const size_t scratch =
        segment->crop_count ? segment->item->crops.most_scratch_bytes : fv_scratch_bytes_at(segment, 0);
    return !segment->tower->device->host_memory && fv_source_bytes(segment, frame) <= share &&
           scratch <= share && !fv_upright_copy_bytes(segment);
}

static size_t tables_bytes(const fv_job_segment *segment, const fv_geometry *geometry)
{
    return fv_staging_size(fv_tower_staging_size(segment->tower->model, geometry));
}

size_t fv_tables_bytes(const fv_job_segment *segment)
{
    size_t bytes = 0;
    for (int i = 0; i < fv_picture_count(segment); i++)
        bytes += tables_bytes(segment, fv_geometry_at(segment, i));
    return bytes;
}

bool fv_device_decodes(const fv_job_segment *segment, const fv_jpeg_job *jpeg, size_t input_bytes)
{
    const fv_batch_usage *most = &segment->tower->capacity;
    const size_t frames = (size_t)segment->frame_count;
    size_t scratch = fv_staging_size(fv_jpeg_scratch_bytes(jpeg));
    for (int i = 0; i < fv_picture_count(segment); i++)
        scratch += fv_staging_size(fv_scratch_bytes_at(segment, i));
    return frames * fv_staging_size(input_bytes) + fv_tables_bytes(segment) <= most->input &&
           frames * scratch <= most->scratch && !fv_upright_copy_bytes(segment);
}

/* Results may run on into the input: see fv_batch. A host back end writes them where they belong. */
static size_t most_output(const fv_tower_settings *tower)
{
    return tower->device->host_memory ? SIZE_MAX : tower->capacity.output + tower->capacity.input;
}

/* Of each of the segment's pictures. */
static size_t output_bytes(const fv_job_segment *segment)
{
    return (size_t)fv_arrays_each(&segment->form) * fv_staging_size(segment->out_bytes);
}

fovea_status fv_check_batch_fit(const fv_job_segment *segment, const fv_geometry *geometry, fovea_error *err)
{
    const fv_batch_usage *most = &segment->tower->capacity;
    const size_t pixels =
        FV_MAX(fv_resized_bytes(geometry), segment->tower->staging_bytes / SOURCES_PER_BATCH);
    const size_t input =
        (size_t)segment->frame_count * fv_staging_size(pixels) + tables_bytes(segment, geometry);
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

/* What a frame takes once, however many crops it has. */
static void add_frame(fv_batch_usage *sum, const fv_frame *frame)
{
    if (frame->form != FV_FRAME_RESIZED)
        sum->input += fv_staging_size(frame->input_bytes);
    if (frame->form == FV_FRAME_JPEG) {
        sum->jpegs++;
        sum->scratch += fv_staging_size(fv_jpeg_scratch_bytes(&frame->jpeg));
    }
}

static void add_picture(fv_batch_usage *sum, const fv_job_segment *segment, int picture)
{
    const fv_geometry *geometry = fv_geometry_at(segment, picture);
    sum->pictures++;
    sum->patches += fv_patch_count(geometry);
    sum->rows += geometry->rows;
    sum->video_patches += segment->is_video ? fv_patch_count(geometry) : 0;
    sum->input += tables_bytes(segment, geometry);
    sum->output += output_bytes(segment);
    for (const fv_frame *frame = segment->frames; frame < segment->frames + segment->frame_count; frame++) {
        if (frame->form == FV_FRAME_RESIZED)
            sum->input += fv_staging_size(fv_resized_bytes(geometry));
        else if (frame->form != FV_FRAME_ON_DEVICE)
            sum->scratch += fv_staging_size(fv_scratch_bytes_at(segment, picture));
    }
}

/* Whether `sum` is allowed, now that the segment or a part of it is counted in. */
static bool fits(const fv_batch_usage *sum, const fv_job_segment *segment)
{
    const fv_batch_usage *most = &segment->tower->capacity;
    const bool in_budget =
        sum->patches <= most->patches && (!segment->is_video || sum->video_patches <= most->video_patches);
    return sum->pictures <= most->segments && sum->rows <= most->rows && sum->input <= most->input &&
           sum->scratch <= most->scratch && sum->output <= most_output(segment->tower) &&
           (in_budget || sum->pictures == 1);
}

fv_batch_usage fv_crops_that_fit(const fv_job_segment *segment)
{
    fv_job_segment decoded = *segment;
    decoded.frames->form = fv_device_resizes(segment, segment->frames) ? FV_FRAME_SOURCE : FV_FRAME_RESIZED;
    decoded.frames->input_bytes = fv_source_bytes(segment, segment->frames);
    fv_batch_usage usage = {0};
    add_frame(&usage, decoded.frames);
    while (usage.pictures < segment->crop_count) {
        fv_batch_usage sum = usage;
        add_picture(&sum, &decoded, usage.pictures);
        if (!fits(&sum, segment))
            break;
        usage = sum;
    }
    assert(usage.pictures > 0);
    return usage;
}

bool fv_batch_usage_add(fv_batch_usage *usage, const fv_job_segment *segment)
{
    fv_batch_usage sum = *usage;
    sum.segments++;
    for (int i = 0; i < segment->frame_count; i++)
        add_frame(&sum, &segment->frames[i]);
    for (int i = 0; i < fv_picture_count(segment); i++)
        add_picture(&sum, segment, i);
    const bool has_room = fits(&sum, segment);
    assert(has_room || usage->segments);
    if (has_room)
        *usage = sum;
    return has_room;
}
