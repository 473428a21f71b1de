#include "pipeline/engine/plan/crops.h"

#include <stdlib.h>

#include "pipeline/engine/device/usage.h"
#include "pipeline/engine/plan/decoding.h"
#include "pipeline/engine/plan/form.h"

static fovea_status check_window(fv_rectangle w, int width, int height, fovea_error *err)
{
    if (w.width < 1 || w.height < 1)
        return fv_fail(err, FOVEA_BAD_REQUEST, "its width and height must be positive");
    if (w.x < 0 || w.y < 0 || w.x > width - w.width || w.y > height - w.height)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "[x, y, width, height] must lie within the upright picture, which is %d x %d", width,
                       height);
    return FOVEA_OK;
}

static fovea_status plan_crop(const fv_item_planning *p, fv_crop *crop, fovea_error *err)
{
    const fv_model *model = p->settings->model;
    fv_job_segment *first = p->item->segments;
    const fv_pixels stored = fv_stored_size(first->frames);
    FV_TRY(check_window(crop->window, fv_upright_width(&stored), fv_upright_height(&stored), err));
    fv_sizing sizing = p->bounds->picture;
    sizing.width = crop->window.width;
    sizing.height = crop->window.height;
    FV_TRY(fv_model_geometry(model, &sizing, &crop->geometry, err));

    const int rows = fv_form_rows(model, &first->form, &crop->geometry);
    const int first_rows = fv_form_rows(model, &first->form, &p->item->crops.at->geometry);
    if (rows != first_rows)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "it gives %d rows, but crops[0] gives %d. The crops' arrays must have one shape: make "
                       "the crops of one size, or ask for \"pooled\"",
                       rows, first_rows);
    first->out_bytes = fv_form_bytes(model, &first->form, &crop->geometry);

    fv_geometry in_place = crop->geometry; /* the scratch is indexed as the whole source is */
    in_place.x.source = fv_upright_width(&stored);
    in_place.y.source = fv_upright_height(&stored);
    crop->scratch_bytes = fv_resize_scratch_bytes(&in_place);
    return fv_check_batch_fit(first, &crop->geometry, err);
}

static fovea_status plan_each(const fv_item_planning *p, fovea_error *err)
{
    fv_crops *crops = &p->item->crops;
    if (!p->given->crops || p->given->crop_count > FOVEA_MAX_CROPS)
        return fv_fail(err, FOVEA_BAD_REQUEST, "crops has %zu entries: expected 1 to %d",
                       p->given->crops ? p->given->crop_count : 0, FOVEA_MAX_CROPS);
    if (!(crops->at = calloc(p->given->crop_count, sizeof *crops->at)))
        return fv_fail_memory(err);
    for (const int *box = p->given->crops; crops->count < (int)p->given->crop_count;
         box += 4, crops->count++) {
        fv_crop *crop = &crops->at[crops->count];
        crop->window = (fv_rectangle){box[0], box[1], box[2], box[3]};
        if (plan_crop(p, crop, err) != FOVEA_OK)
            return fv_fail(err, err->status, "crops[%d] is [%d, %d, %d, %d]: %s", crops->count, box[0],
                           box[1], box[2], box[3], err->message);
        crop->resized_at = crops->resized_bytes;
        crops->resized_bytes += fv_staging_size(fv_resized_bytes(&crop->geometry));
        crops->taps_bytes += fv_resize_taps_bytes(&crop->geometry);
        crops->most_scratch_bytes = FV_MAX(crops->most_scratch_bytes, crop->scratch_bytes);
    }
    return FOVEA_OK;
}

/* A copy of the first segment, with as many crops from `from` on as fit a batch. */
static fv_job_segment segment_from(const fv_job_item *item, int from)
{
    fv_job_segment segment = *item->segments;
    segment.crops = item->crops.at + from;
    segment.crop_count = item->crops.count - from;
    segment.geometry = segment.crops->geometry;
    segment.follows = from > 0;
    const fv_batch_usage usage = fv_crops_that_fit(&segment);
    segment.crop_count = usage.pictures;
    segment.crop_patches = usage.patches;
    return segment;
}

static fovea_status share_out(fv_job_item *item, fovea_error *err)
{
    int count = 0;
    for (int from = 0; from < item->crops.count; count++)
        from += segment_from(item, from).crop_count;
    fv_job_segment *segments = reallocarray(item->segments, (size_t)count, sizeof *segments);
    if (!segments)
        return fv_fail_memory(err);
    item->segments = segments;
    item->segment_count = count;
    /* A JPEG that the device decodes lasts for one batch. */
    if (count > 1)
        segments->jpeg_place = FV_JPEG_ON_HOST;
    for (int i = 0, from = 0; i < count; from += segments[i++].crop_count)
        segments[i] = segment_from(item, from);
    return FOVEA_OK;
}

fovea_status fv_plan_crops(const fv_item_planning *p, fovea_error *err)
{
    fv_job_item *item = p->item;
    FV_TRY(fv_check_source_size(p->settings, item->segments, err));
    item->segments->tower = &p->settings->vision_tower;
    FV_TRY(plan_each(p, err));
    FV_TRY(share_out(item, err));
    if (item->segments->source == FV_SOURCE_FILE)
        fv_plan_decoding(&p->job->request, item->segments);
    return fv_check_decoding_memory(p->settings, item->segments, err);
}
