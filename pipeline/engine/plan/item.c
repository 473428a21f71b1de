#include "pipeline/engine/plan/item.h"

#include <string.h>

#include "pipeline/engine/plan/crops.h"
#include "pipeline/engine/plan/form.h"
#include "pipeline/engine/plan/text.h"
#include "pipeline/engine/plan/video.h"

static fovea_status check_item(const fovea_item *item, fovea_error *err)
{
    static const char *const names[] = {"a file",      "an image",         "a video",
                                        "a raw frame", "a list of frames", "a text"};
    const fovea_item_type type = item->type;
    if ((unsigned)type > FOVEA_ITEM_TEXT)
        return fv_fail(err, FOVEA_BAD_REQUEST, "type is %d: expected a fovea_item_type", (int)type);
    const size_t payloads = item->payloads ? item->payload_count : 0;
    const bool list = type == FOVEA_ITEM_FRAMES, video = type == FOVEA_ITEM_VIDEO || type == FOVEA_ITEM_AUTO;
    const bool raw = type == FOVEA_ITEM_RAW || (list && item->format);
    if (list ? !payloads : payloads != 1)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s takes %s payload, not %zu", names[type],
                       list ? "at least one" : "one", payloads);

    const struct {
        const char *name;
        bool set, applies;
    } fields[] = {
        {"fps", item->fps != 0, video || list},
        {"num_frames", item->num_frames, video},
        {"start", item->start != 0, video},
        {"end", item->end != 0, video},
        {"timestamps", item->timestamps, list},
        {"crops", item->crop_count, !list && type != FOVEA_ITEM_VIDEO && type != FOVEA_ITEM_TEXT},
        {"format", item->format, raw},
        {"width", item->width, raw},
        {"height", item->height, raw},
        {"stride", item->stride, raw},
        {"matrix", item->matrix, raw},
        {"range", item->range, raw},
    };
    for (size_t i = 0; i < FV_COUNT(fields); i++)
        if (fields[i].set && !fields[i].applies)
            return fv_fail(err, FOVEA_BAD_REQUEST, "%s does not apply to %s%s", fields[i].name, names[type],
                           list && !raw ? " without a format" : "");
    return FOVEA_OK;
}

static bool is_video_file(const fovea_item *item)
{
    const fovea_payload *file = item->payloads;
    return item->type == FOVEA_ITEM_VIDEO ||
           (item->type == FOVEA_ITEM_AUTO && file->data && fv_is_video(file->data, file->bytes));
}

static fovea_status plan_picture(const fv_item_planning *p, fovea_error *err)
{
    const fv_source source = p->given->type == FOVEA_ITEM_RAW ? FV_SOURCE_RAW : FV_SOURCE_FILE;
    FV_TRY(fv_create_segments(p, (fv_job_segment){.source = source}, 1, err));
    FV_TRY(fv_probe_frame(p->given, 0, source, p->item->segments->frames, err));
    if (p->given->crop_count)
        return fv_plan_crops(p, err);
    return fv_plan_segment(p->settings, p->item->segments, p->bounds->picture, err);
}

static void shape_array(const fv_item_planning *p, fovea_result *result)
{
    const fv_model *model = p->settings->model;
    const fv_output_form *form = &p->job->form;
    const fv_job_item *item = p->item;
    const fv_job_segment *first = item->segments;
    const bool frame_by_frame = first->is_video && p->settings->model_info->temporal == 1;
    const int64_t rows = fv_form_rows(model, form, &first->geometry);
    int64_t axes[1 + FV_COUNT(result->shape)], *axis = axes;
    if (item->crops.count)
        *axis++ = item->crops.count;
    if (form->layer_count)
        *axis++ = form->layer_count;
    if (frame_by_frame)
        *axis++ = item->segment_count;
    if (!form->pooled)
        *axis++ = first->is_video && !frame_by_frame ? rows * item->segment_count : rows;
    result->bytes = fv_encoded_row_bytes(form->encoding, form->dtype, fv_form_cols(model, form));
    for (const int64_t *length = axes; length < axis; length++)
        result->bytes *= (size_t)*length;
    *axis++ = fv_form_cols(model, form);

    result->rank = (int)FV_MIN((size_t)(axis - axes), FV_COUNT(result->shape));
    result->outer_axis = axis - axes > result->rank ? (int)axes[0] : 0;
    memcpy(result->shape, axis - result->rank, (size_t)result->rank * sizeof *axes);
}

static void shape_result(const fv_item_planning *p, fovea_result *result)
{
    const fv_model_info *model = p->settings->model_info;
    const fv_job_item *item = p->item;
    const fv_job_segment *first = item->segments;
    shape_array(p, result);
    result->grid_thw[0] = first->is_video ? item->segment_count : 1;
    result->grid_thw[1] = first->geometry.grid_height;
    result->grid_thw[2] = first->geometry.grid_width;
    result->timestamps = item->timestamps;
    result->frames = item->choice.indexes;
    result->frame_count = item->choice.count;
    if (first->is_video && model->clip.reports_seconds_per_grid)
        result->second_per_grid_ts = model->temporal / item->choice.fps;
}

fovea_status fv_plan_item(const fv_item_planning *p, fovea_error *err)
{
    FV_TRY(check_item(p->given, err));
    if (p->given->type == FOVEA_ITEM_TEXT)
        return fv_plan_text(p, err);
    if (p->given->crop_count && is_video_file(p->given))
        return fv_fail(err, FOVEA_BAD_REQUEST, "crops does not apply to a video");
    FV_TRY(p->given->type == FOVEA_ITEM_FRAMES ? fv_plan_frame_list(p, err)
           : is_video_file(p->given)           ? fv_plan_video_file(p, err)
                                               : plan_picture(p, err));
    shape_result(p, p->item->result);
    return FOVEA_OK;
}
