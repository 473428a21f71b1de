/* From an item to its tasks and the shape of its result, by headers alone. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "pipeline/engine/engine.h"
#include "pipeline/media/raw.h"

enum {
    RUNS_PER_THREAD = 4,        /* more would balance no better, and each may have to decode from the start */
    MAX_JOB_SEGMENTS = 1 << 16, /* a tiny video can ask for hundreds of tasks */
};

static const double LIST_FPS = 2;

static fv_pixels stored_size(const fv_picture_info *picture)
{
    return (fv_pixels){
        .width = picture->width, .height = picture->height, .orientation = picture->orientation};
}

static fovea_status check_memory(const fovea_engine *engine, const fv_task *task, fovea_error *err)
{
    const fv_picture_info *picture = &task->frames[0].picture;
    const uint64_t limit = engine->settings.options.decode_bytes;
    const size_t need = fv_decode_need(engine, task) + fv_reader_need(task);
    if (need > limit)
        return fv_fail(err, FOVEA_TOO_LARGE,
                       "decoding this %s of %d x %d takes %zu bytes: decode_bytes is %" PRIu64,
                       task->moving ? "video" : "picture", picture->width, picture->height, need, limit);
    return FOVEA_OK;
}

fovea_status fv_task_plan(const fovea_engine *engine, fv_task *task, fv_sizing bounds, fovea_error *err)
{
    const fv_pixels stored = stored_size(&task->frames[0].picture);
    const int64_t limit = engine->settings.options.max_source_pixels;
    if ((int64_t)stored.width * stored.height > limit)
        return fv_fail(err, FOVEA_TOO_LARGE, "the picture is %d x %d: max_source_pixels is %" PRId64,
                       stored.width, stored.height, limit);
    bounds.width = fv_upright_width(&stored);
    bounds.height = fv_upright_height(&stored);
    FV_TRY(fv_model_geometry(engine->model, &bounds, &task->geometry, err));
    FV_TRY(fv_encoder_check(&engine->encoder, task, err));

    const fv_output_form *form = &task->form;
    const int cols = form->pooled ? engine->info.dim : engine->info.token_cols;
    const size_t rows = form->pooled ? 1 : (size_t)task->geometry.tokens;
    task->out_bytes = rows * fv_encoded_row_bytes(form->encoding, form->dtype, cols);
    return check_memory(engine, task, err);
}

/* ---- Frames, from payloads ---- */

static fovea_status describe_raw(const fovea_item *item, fv_frame *frame, fovea_error *err)
{
    const fv_raw_layout layout = {item->format, item->width,  item->height,
                                  item->stride, item->matrix, item->range};
    fv_pixels *pixels = &frame->resize.source;
    FV_TRY(fv_raw_describe(&layout, frame->payload.data, frame->payload.bytes, pixels, err));
    frame->picture = (fv_picture_info){
        .width = pixels->width, .height = pixels->height, .pixel_bytes = frame->payload.bytes};
    return FOVEA_OK;
}

static fovea_status describe_frame(const fovea_item *item, size_t index, fv_source source, fv_frame *frame,
                                   fovea_error *err)
{
    frame->payload = item->payloads[index].data ? item->payloads[index] : (fovea_payload){0};
    if (source == FV_SOURCE_RAW)
        return describe_raw(item, frame, err);
    if (!frame->payload.bytes)
        return fv_fail(err, FOVEA_BAD_MEDIA, "the file is empty");
    return fv_picture_probe(frame->payload.data, frame->payload.bytes, &frame->picture, err);
}

static fovea_status create_tasks(fv_job *job, fv_entry *entry, fv_task pattern, int frames, fovea_error *err)
{
    const int temporal = job->engine->info.temporal, count = FV_DIV_UP(frames, temporal);
    if (pattern.moving && job->task_count + (size_t)count > MAX_JOB_SEGMENTS)
        return fv_fail(err, FOVEA_TOO_LARGE, "the request's videos have over %d temporal patches in all",
                       MAX_JOB_SEGMENTS);
    if (!(entry->tasks = calloc((size_t)count, sizeof *entry->tasks)))
        return fv_fail_memory(err);
    pattern.job = job;
    pattern.entry = entry;
    pattern.form = job->form;
    pattern.turn = FV_NO_TURN;
    for (int i = 0; i < count; i++) {
        entry->tasks[i] = pattern;
        entry->tasks[i].frame_count = FV_MIN(temporal, frames - i * temporal);
    }
    entry->task_count = count;
    return FOVEA_OK;
}

static fovea_status plan_picture(fv_job *job, fv_entry *entry, const fovea_item *item,
                                 const fv_bounds *bounds, fovea_error *err)
{
    const fv_source source = item->type == FOVEA_ITEM_RAW ? FV_SOURCE_RAW : FV_SOURCE_FILE;
    FV_TRY(create_tasks(job, entry, (fv_task){.source = source}, 1, err));
    FV_TRY(describe_frame(item, 0, source, entry->tasks->frames, err));
    return fv_task_plan(job->engine, entry->tasks, bounds->picture, err);
}

/* ---- Clips: videos, and lists of frames ---- */

/* A model with temporal patches pools a clip into one row, which the host makes from the tasks' means. */
static bool pools_whole_clips(const fv_job *job)
{
    return job->form.pooled && job->engine->info.temporal > 1;
}

static fovea_status plan_clip(fv_job *job, fv_entry *entry, const fv_bounds *bounds, fovea_error *err)
{
    const fovea_info *info = &job->engine->info;
    fv_sizing sizing = bounds->clip;
    sizing.frames = entry->choice.count;
    FV_FOR_EACH_TASK (task, entry) {
        if (pools_whole_clips(job))
            task->form = (fv_output_form){.pooled = true, .dtype = FV_F32};
        FV_TRY(fv_task_plan(job->engine, task, sizing, err));
    }
    if (!(entry->timestamps = calloc((size_t)entry->task_count, sizeof *entry->timestamps)))
        return fv_fail_memory(err);
    fv_patch_timestamps(entry->choice.times, entry->choice.count, info->temporal, entry->timestamps);
    return FOVEA_OK;
}

static fovea_status time_list(const fovea_item *item, fv_frame_choice *choice, fovea_error *err)
{
    if (!isfinite(item->fps) || item->fps < 0 || (item->fps > 0 && item->fps < 1e-9))
        return fv_fail(err, FOVEA_BAD_REQUEST, "fps must be positive, not %g", item->fps);
    const int count = (int)item->payload_count;
    FV_TRY(fv_frame_choice_allocate(choice, count, err));
    choice->fps = item->fps > 0 ? item->fps : LIST_FPS;
    double *times = choice->times;
    for (int i = 0; i < count; i++) {
        choice->indexes[i] = i;
        times[i] = item->timestamps ? item->timestamps[i] : i / choice->fps;
        if (!(fabs(times[i]) < 1e18) || (i && times[i] < times[i - 1]))
            return fv_fail(err, FOVEA_BAD_REQUEST, "timestamp %d is %g: they must be finite and in order", i,
                           times[i]);
    }
    if (item->timestamps && times[count - 1] > times[0])
        choice->fps = (count - 1) / (times[count - 1] - times[0]);
    return FOVEA_OK;
}

static fovea_status check_same_size(const fv_frame *first, const fv_frame *frame, fovea_error *err)
{
    const fv_pixels a = stored_size(&first->picture), b = stored_size(&frame->picture);
    if (fv_upright_width(&a) != fv_upright_width(&b) || fv_upright_height(&a) != fv_upright_height(&b))
        return fv_fail(err, FOVEA_BAD_MEDIA, "it is %d x %d, but frame 0 is %d x %d; a video has one size",
                       fv_upright_width(&b), fv_upright_height(&b), fv_upright_width(&a),
                       fv_upright_height(&a));
    return FOVEA_OK;
}

static fovea_status plan_list(fv_job *job, fv_entry *entry, const fovea_item *item, const fv_bounds *bounds,
                              fovea_error *err)
{
    const int limit = job->engine->settings.options.max_sampled_frames;
    if (item->payload_count > (size_t)limit)
        return fv_fail(err, FOVEA_TOO_LARGE, "the list has %zu frames: max_sampled_frames is %d",
                       item->payload_count, limit);
    const fv_source source = item->format ? FV_SOURCE_RAW : FV_SOURCE_FILE;
    FV_TRY(time_list(item, &entry->choice, err));
    FV_TRY(create_tasks(job, entry, (fv_task){.moving = true, .source = source}, entry->choice.count, err));
    FV_FOR_EACH_TASK (task, entry) {
        for (fv_frame *frame = task->frames; frame < task->frames + task->frame_count; frame++) {
            const int number = fv_frame_number(task, frame);
            if (describe_frame(item, (size_t)number, source, frame, err) != FOVEA_OK ||
                check_same_size(entry->tasks->frames, frame, err) != FOVEA_OK)
                return fv_fail(err, err->status, "frame %d: %s", number, err->message);
        }
    }
    return plan_clip(job, entry, bounds, err);
}

/* Cuts only where the keyframe changes, so that no reader repeats another's work. */
static fovea_status cut_runs(fv_entry *entry, int threads, fovea_error *err)
{
    const int most = FV_MIN(entry->task_count, RUNS_PER_THREAD * threads);
    const int shortest = FV_DIV_UP(entry->task_count, most);
    if (!(entry->runs = calloc((size_t)most, sizeof *entry->runs)))
        return fv_fail_memory(err);
    const int *keyframes = fv_video_describe(entry->video)->keyframes, *indexes = entry->choice.indexes;
    int length = 0;
    FV_FOR_EACH_TASK (task, entry) {
        const int first = fv_frame_number(task, task->frames);
        if (!first || (length >= shortest && keyframes[indexes[first]] != keyframes[indexes[first - 1]])) {
            entry->run_count++;
            length = 0;
        }
        task->run = &entry->runs[entry->run_count - 1];
        task->run->end = first + task->frame_count;
        length++;
    }
    return FOVEA_OK;
}

static fovea_status sample_video(const fovea_engine *engine, fv_entry *entry, const fovea_item *item,
                                 fovea_error *err)
{
    const fovea_options *o = &engine->settings.options;
    const fv_video_limits limits = {o->max_video_seconds, o->max_video_frames, o->max_source_pixels,
                                    o->max_video_pixels};
    if (!item->payloads->data || !item->payloads->bytes)
        return fv_fail(err, FOVEA_BAD_MEDIA, "the file is empty");
    FV_TRY(fv_video_open(item->payloads->data, item->payloads->bytes, &limits, &entry->video, err));

    const fv_model_info *model = fv_model_describe(engine->model);
    const fv_sampling sampling = {
        .fps = item->fps || item->num_frames ? item->fps : model->clip.fps,
        .num_frames = item->num_frames,
        .min_frames = model->clip.min_frames,
        .max_frames =
            item->num_frames ? o->max_sampled_frames : FV_MIN(model->clip.max_frames, o->max_sampled_frames),
        .start = item->start,
        .end = item->end,
        .stride_multiple = model->clip.strided ? model->temporal : 0,
    };
    return fv_sample_frames(fv_video_describe(entry->video), &sampling, &entry->choice, err);
}

static fovea_status plan_video(fv_job *job, fv_entry *entry, const fovea_item *item, const fv_bounds *bounds,
                               fovea_error *err)
{
    FV_TRY(sample_video(job->engine, entry, item, err));
    const fv_video_info *video = fv_video_describe(entry->video);
    fv_task pattern = {.moving = true, .source = FV_SOURCE_VIDEO};
    for (size_t i = 0; i < FV_COUNT(pattern.frames); i++)
        pattern.frames[i].picture = (fv_picture_info){
            .width = video->width, .height = video->height, .pixel_bytes = video->frame_bytes};
    FV_TRY(create_tasks(job, entry, pattern, entry->choice.count, err));
    FV_TRY(cut_runs(entry, job->engine->settings.options.decode_threads, err));
    return plan_clip(job, entry, bounds, err);
}

/* ---- Items ---- */

static fovea_status check_item(const fovea_item *item, fovea_error *err)
{
    static const char *const names[] = {"a file", "an image", "a video", "a raw frame", "a list of frames"};
    const fovea_item_type type = item->type;
    if ((unsigned)type > FOVEA_ITEM_FRAMES)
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

static void shape_result(const fv_job *job, const fv_entry *entry, fovea_result *result)
{
    const fovea_info *info = &job->engine->info;
    const fv_task *task = entry->tasks;
    const bool frame_by_frame = task->moving && info->temporal == 1;
    const int64_t tokens = task->geometry.tokens;
    int64_t *axis = result->shape;
    if (frame_by_frame)
        *axis++ = entry->task_count;
    if (!job->form.pooled)
        *axis++ = frame_by_frame ? tokens : tokens * entry->task_count;
    *axis++ = job->form.pooled ? info->dim : info->token_cols;
    result->rank = (int)(axis - result->shape);
    result->bytes = pools_whole_clips(job)
                        ? fv_encoded_row_bytes(job->form.encoding, job->form.dtype, info->dim)
                        : task->out_bytes * (size_t)entry->task_count;

    result->grid_thw[0] = entry->task_count;
    result->grid_thw[1] = task->geometry.grid_height;
    result->grid_thw[2] = task->geometry.grid_width;
    result->timestamps = entry->timestamps;
    result->frames = entry->choice.indexes;
    result->frame_count = entry->choice.count;
    if (task->moving && fv_model_describe(job->engine->model)->clip.reports_seconds_per_grid)
        result->second_per_grid_ts = info->temporal / entry->choice.fps;
}

static bool is_video(const fovea_item *item)
{
    const fovea_payload *file = item->payloads;
    return item->type == FOVEA_ITEM_VIDEO ||
           (item->type == FOVEA_ITEM_AUTO && file->data && fv_is_video(file->data, file->bytes));
}

fovea_status fv_entry_plan(fv_job *job, fv_entry *entry, const fovea_item *item, const fv_bounds *bounds,
                           fovea_error *err)
{
    FV_TRY(check_item(item, err));
    FV_TRY(item->type == FOVEA_ITEM_FRAMES ? plan_list(job, entry, item, bounds, err)
           : is_video(item)                ? plan_video(job, entry, item, bounds, err)
                                           : plan_picture(job, entry, item, bounds, err));
    shape_result(job, entry, entry->result);
    return FOVEA_OK;
}

void fv_entry_free(fv_entry *entry)
{
    fv_video_close(entry->video);
    fv_frame_choice_free(&entry->choice);
    free(entry->runs);
    free(entry->means);
    free(entry->timestamps);
    free(entry->tasks);
    free(entry->owned);
    *entry = (fv_entry){.result = entry->result};
}
