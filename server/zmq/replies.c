#include "server/zmq/replies.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/encode.h"

#define INTEGER(value) ((json_int_t)(value))

/* Takes over `body`, and puts the version and the id before its fields. */
static char *finish(json_t *id, json_t *body)
{
    json_t *header = json_pack("{si sO?}", "v", FV_WIRE_VERSION, "id", id);
    const bool whole = json_object_update_new(header, body) == 0;
    char *text = whole ? json_dumps(header, JSON_COMPACT | JSON_REAL_PRECISION(15)) : NULL;
    json_decref(header);
    return text;
}

/* Sets a field, taking over `value`. If that fails the object is freed, so that no reply lacks a field. */
static json_t *with(json_t *object, const char *name, json_t *value)
{
    if (json_object_set_new(object, name, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *describe_error(const fovea_error *error)
{
    return json_pack("{ss ss}", "code", fovea_status_name(error->status), "message", error->message);
}

char *fv_reply_error(json_t *id, const fv_refusal *refusal)
{
    json_t *details = describe_error(&refusal->error);
    if (refusal->error.status == FOVEA_BUSY)
        details = with(details, "retry_after_ms", json_integer(llround(refusal->retry_after_ms)));
    if (refusal->draining)
        details = with(details, "draining", json_true());
    return finish(id, json_pack("{so}", "error", details));
}

char *fv_reply_cancel(json_t *id, size_t matched)
{
    return finish(id, json_pack("{sI}", "matched", INTEGER(matched)));
}

/* ---- Jobs ---- */

/* Adds an array's type and its shape, with `rows` along the first axis. */
static json_t *describe_array(json_t *object, const fv_wire_request *wire, const fovea_result *result,
                              int64_t rows)
{
    json_t *shape = result->outer_axis ? json_pack("[i]", result->outer_axis) : json_array();
    for (int axis = 0; axis < result->rank; axis++)
        shape = fv_json_append(shape, json_integer(axis ? result->shape[axis] : rows));
    object = with(object, "shape", shape);
    return with(object, "dtype", fv_encode_choice(FV_WIRE_DTYPES, wire->embed.dtype));
}

static json_t *describe_clip(json_t *item, const fovea_result *result)
{
    json_t *timestamps = json_array(), *frames = json_array();
    for (int i = 0; i < result->grid_thw[0]; i++)
        timestamps = fv_json_append(timestamps, json_real(result->timestamps[i]));
    for (int i = 0; i < result->frame_count; i++)
        frames = fv_json_append(frames, json_integer(result->frames[i]));
    item = with(item, "timestamps", timestamps);
    item = with(item, "second_per_grid_ts", json_real(result->second_per_grid_ts));
    return with(item, "frames", frames);
}

static json_t *describe_result(const fv_wire_request *wire, const fv_arrays *arrays, size_t index)
{
    const fovea_result *result = &fv_arrays_job(arrays)->results[index];
    const fv_array_state state = fv_arrays_state(arrays, index);
    if (result->error.status != FOVEA_OK)
        return json_pack("{so}", "error", describe_error(&result->error));

    const int *grid = result->grid_thw;
    json_t *item = describe_array(json_object(), wire, result, result->shape[0]);
    item = result->text_tokens ? with(item, "tokens", json_integer(result->text_tokens))
                               : with(item, "grid_thw", json_pack("[iii]", grid[0], grid[1], grid[2]));
    if (result->truncated)
        item = with(item, "truncated", json_true());
    if (result->timestamps)
        item = describe_clip(item, result);
    if (result->salvaged)
        item = with(item, "salvaged", json_true());
    if (state.rows_sent)
        item = with(item, "first_row", json_integer(state.rows_sent));
    if (state.cached)
        item = with(item, "cached", json_true());
    if (fv_arrays_region_bytes(arrays))
        item = with(item, "offset", json_integer(INTEGER(state.offset)));
    return item;
}

static double to_microsecond(double ms)
{
    return round(ms * 1e3) / 1e3;
}

static json_t *describe_region(json_t *body, const fv_arrays *arrays)
{
    const size_t bytes = fv_arrays_region_bytes(arrays);
    return bytes ? with(body, "shm_bytes", json_integer(INTEGER(bytes))) : body;
}

char *fv_reply_job(const fv_job_outcome *outcome)
{
    const fv_wire_request *wire = outcome->wire;
    const fv_arrays *arrays = outcome->arrays;
    const fovea_job *job = fv_arrays_job(arrays);
    json_t *items = json_array();
    for (size_t i = 0; i < job->count; i++)
        items = fv_json_append(items, describe_result(wire, arrays, i));
    json_t *timing =
        json_pack("{sf sf sf sf}", "decode", to_microsecond(job->timing.decode_ms), "queue",
                  to_microsecond(job->timing.queue_ms), "encode", to_microsecond(job->timing.encode_ms),
                  "total", to_microsecond(outcome->total_ms));
    json_t *body = json_pack("{ss ss sI}", "fingerprint", job->fingerprint, "numerics",
                             outcome->model->numerics, "queued_patches", INTEGER(outcome->queued_patches));
    body = with(with(body, "timing_ms", timing), "items", items);
    const char *refusal = fv_arrays_region_refusal(arrays);
    if (refusal)
        body = with(body, "shm_refused", json_string(refusal));
    return finish(wire->id, describe_region(body, arrays));
}

char *fv_reply_part(const fv_wire_request *wire, const fv_arrays *arrays, size_t item, int64_t rows)
{
    const fovea_result *result = &fv_arrays_job(arrays)->results[item];
    const fv_array_state state = fv_arrays_state(arrays, item);
    json_t *body =
        json_pack("{sb sI sI}", "more", true, "item", INTEGER(item), "first_row", INTEGER(state.rows_sent));
    body = describe_array(body, wire, result, rows);
    if (fv_arrays_region_bytes(arrays))
        body = with(body, "offset", json_integer(INTEGER(state.unsent_offset)));
    return finish(wire->id, describe_region(body, arrays));
}

/* ---- The server ---- */

static json_t *describe_limits(const fv_server_facts *facts, int64_t max_frame_bytes)
{
    const fovea_info *info = facts->model;
    const fv_config *config = facts->config;
    const struct {
        const char *name;
        int64_t value;
    } limits[] = {
        {"max_items", config->max_items},
        {"max_payloads", FV_WIRE_MAX_PAYLOADS},
        {"max_header_bytes", FV_WIRE_MAX_HEADER_BYTES},
        {"max_request_bytes", config->max_request_bytes},
        {"max_frame_bytes", max_frame_bytes},
        {"max_pixels", info->options.max_pixels},
        {"max_size_patches", info->max_size_patches},
        {"max_source_pixels", info->options.max_source_pixels},
        {"max_video_seconds", (int64_t)info->options.max_video_seconds},
        {"max_video_frames", info->options.max_video_frames},
        {"max_video_pixels", info->options.max_video_pixels},
        {"max_sampled_frames", info->options.max_sampled_frames},
        {"max_pending", config->max_pending},
        {"max_connections", config->max_connections},
        {"queue_bytes", config->queue_bytes},
    };
    json_t *object = json_object();
    for (size_t i = 0; i < FV_COUNT(limits); i++)
        object = with(object, limits[i].name, json_integer(limits[i].value));
    return object;
}

static json_t *describe_defaults(const fovea_info *info)
{
    return json_pack("{ss sI sI sI}", "output", info->pooled_by_default ? "pooled" : "tokens", "min_pixels",
                     INTEGER(info->min_pixels), "max_pixels", INTEGER(info->default_max_pixels),
                     "total_pixels", INTEGER(info->default_total_pixels));
}

static json_t *describe_memory(const fovea_info *info)
{
    const fovea_memory_plan *plan = &info->memory;
    return json_pack("{sI sI sI sI sI sI}", "weights", INTEGER(plan->weights), "activations",
                     INTEGER(plan->activations), "transfers", INTEGER(plan->transfers), "video_decoders",
                     INTEGER(info->options.video_decoder_bytes), "pinned", INTEGER(plan->pinned), "decoding",
                     INTEGER(plan->decoding));
}

static json_t *describe_features(const fv_server_facts *facts)
{
    json_t *features = fv_encode_features();
    if (facts->model->max_text_tokens)
        features = fv_json_append(features, json_string("text"));
    if (facts->model->label_count)
        features = fv_json_append(features, json_string("logits"));
    if (facts->shm_socket)
        features = fv_json_append(features, json_string("shm"));
    return facts->config->cache_bytes ? fv_json_append(features, json_string("cache")) : features;
}

static json_t *describe_models(json_t *body, const fv_models *models)
{
    json_t *names = json_array(), *fingerprints = json_object();
    for (const fv_served_model *model = models->at; model < models->at + models->count; model++) {
        json_t *name = fv_json_text(model->name);
        fingerprints = with(fingerprints, json_string_value(name), json_string(model->info->fingerprint));
        names = fv_json_append(names, name);
    }
    return with(with(body, "models", names), "fingerprints", fingerprints);
}

static json_t *describe_text_tower(json_t *body, const fovea_info *info)
{
    body = with(body, "max_text_tokens", json_integer(info->max_text_tokens));
    body = with(body, "text_fingerprint", json_string(info->text_fingerprint));
    body = with(body, "logit_scale", json_real(info->logit_scale));
    return with(body, "logit_bias", json_real(info->logit_bias));
}

char *fv_reply_info(json_t *id, const fv_server_facts *facts, int64_t max_frame_bytes)
{
    const fovea_info *info = facts->model;
    json_t *body = json_pack("{so ss ss ss}", "model", fv_json_text(info->model), "family", info->family,
                             "fingerprint", info->fingerprint, "numerics", info->numerics);
    body = with(body, "dim", json_integer(info->dim));
    body = with(body, "deepstack", json_integer(info->deepstack));
    body = with(body, "merge", json_integer(info->merge));
    body = with(body, "patch", json_integer(info->patch));
    body = with(body, "temporal", json_integer(info->temporal));
    body = with(body, "token_cols", json_integer(info->token_cols));
    body = with(body, "prefix_tokens", json_integer(info->prefix_tokens));
    body = with(body, "hidden_states", json_integer(info->hidden_states));
    if (info->label_count) {
        body = with(body, "labels", fv_encode_labels(info->labels, info->label_count));
        body = with(body, "classifier_fingerprint", json_string(info->classifier_fingerprint));
    }
    body = with(body, "fixed_size", json_boolean(info->fixed_size));
    if (info->max_text_tokens)
        body = describe_text_tower(body, info);
    body = describe_models(body, facts->models);
    body = with(body, "defaults", describe_defaults(info));
    body = with(body, "limits", describe_limits(facts, max_frame_bytes));
    body = with(body, "memory", describe_memory(info));
    body = with(body, "features", describe_features(facts));
    body = with(body, "queued_patches", json_integer(facts->queued_patches));
    body = with(body, "draining", json_boolean(facts->draining));
    body = with(body, "version", json_string(fovea_version()));
    if (facts->shm_socket)
        body = with(body, "shm_socket", fv_json_text(facts->shm_socket));
    return finish(id, body);
}
