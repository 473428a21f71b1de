#include "clients/c/answer.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const char *text_at(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

static int64_t integer_at(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static double number_at(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}

/* The status of a reply or an item, which is FOVEA_OK unless it has an error. */
static fovea_status read_error(const json_t *object, fovea_error *err)
{
    const json_t *error = json_object_get(object, "error");
    if (!error)
        return FOVEA_OK;
    fovea_status status = FOVEA_BAD_REQUEST;
    while (status < FOVEA_INTERNAL && strcmp(fovea_status_name(status), text_at(error, "code")) != 0)
        status++;
    return fv_fail(err, status, "%s", text_at(error, "message"));
}

/* Sets the type, the shape and the bytes of the whole array. */
static bool read_shape(const json_t *item, fovea_array *array)
{
    const json_t *shape = json_object_get(item, "shape");
    const size_t outer = json_array_size(shape) > FV_COUNT(array->shape),
                 rank = json_array_size(shape) - outer;
    const json_int_t first = json_integer_value(json_array_get(shape, 0));
    if (rank < 1 || rank > FV_COUNT(array->shape) || first < 1 || first > INT_MAX)
        return false;
    array->outer_axis = outer ? (int)first : 0;
    array->dtype = text_at(item, "dtype");
    array->rank = (int)rank;
    for (size_t i = 0; i < rank; i++) {
        array->shape[i] = json_integer_value(json_array_get(shape, outer + i));
        if (array->shape[i] < 1 || array->shape[i] > INT_MAX)
            return false;
    }
    array->bytes = fovea_row_bytes(array->dtype, array->shape[rank - 1]);
    for (size_t i = 0; i + 1 < rank; i++)
        if (__builtin_mul_overflow(array->bytes, array->shape[i], &array->bytes))
            return false;
    return !__builtin_mul_overflow(array->bytes, FV_MAX(array->outer_axis, 1), &array->bytes) &&
           array->bytes > 0;
}

static bool read_times(const json_t *item, fovea_array *array)
{
    const json_t *times = json_object_get(item, "timestamps"), *used = json_object_get(item, "frames");
    const size_t time_count = json_array_size(times), frame_count = json_array_size(used);
    double *timestamps = time_count ? calloc(time_count, sizeof *timestamps) : NULL;
    int *frames = frame_count ? calloc(frame_count, sizeof *frames) : NULL;
    array->timestamps = timestamps;
    array->frames = frames;
    if (time_count && (!timestamps || time_count != (size_t)array->grid_thw[0]))
        return false;
    if (frame_count && !frames)
        return false;
    for (size_t i = 0; i < time_count; i++)
        timestamps[i] = json_number_value(json_array_get(times, i));
    for (size_t i = 0; i < frame_count; i++)
        frames[i] = (int)json_integer_value(json_array_get(used, i));
    array->frame_count = (int)frame_count;
    array->second_per_grid_ts = number_at(item, "second_per_grid_ts");
    return true;
}

/* Points the array at the rows that no part brought, in its frame or in the region. */
static bool find_data(fv_exchange *exchange, const json_t *item, fovea_array *array)
{
    array->first_row = integer_at(item, "first_row");
    if (array->first_row != (exchange->rows_received ? exchange->rows_received[array->item] : 0) ||
        array->first_row > (array->rank > 1 ? array->shape[0] : 0))
        return false;
    array->bytes -= array->bytes / (size_t)array->shape[0] * (size_t)array->first_row;
    if (!exchange->reply.shared) {
        array->data = zmq_msg_data(&exchange->frames[array->item]);
        return zmq_msg_size(&exchange->frames[array->item]) == array->bytes;
    }
    const fv_shared_region *region = exchange->region;
    const size_t offset = (size_t)integer_at(item, "offset");
    if (!json_object_get(item, "offset") || offset > region->size || array->bytes > region->size - offset)
        return false;
    array->data = region->data + offset;
    return true;
}

static bool read_array(fv_exchange *exchange, json_t *item, fovea_array *array)
{
    int *grid = array->grid_thw;
    array->salvaged = json_is_true(json_object_get(item, "salvaged"));
    array->truncated = json_is_true(json_object_get(item, "truncated"));
    array->text_tokens = (int)integer_at(item, "tokens");
    return (array->text_tokens > 0 ||
            !json_unpack(item, "{s[iii]}", "grid_thw", &grid[0], &grid[1], &grid[2])) &&
           read_shape(item, array) && read_times(item, array) &&
           (exchange->plan || find_data(exchange, item, array));
}

static fovea_status read_items(fv_exchange *exchange, fovea_error *err)
{
    const json_t *items = json_object_get(exchange->header, "items");
    const size_t count = exchange->item_count;
    if (json_array_size(items) != count || exchange->frame_count != (exchange->plan ? 0 : count))
        return fv_fail(err, FOVEA_INTERNAL, "the server answered %zu items with %zu results in %zu frames",
                       count, json_array_size(items), exchange->frame_count);
    const size_t shared_bytes = (size_t)integer_at(exchange->header, "shm_bytes");
    exchange->reply.shared = shared_bytes > 0;
    if (shared_bytes && !(exchange->region && fv_shared_region_map(exchange->region, shared_bytes)))
        return fv_fail(err, FOVEA_INTERNAL, "cannot map the reply's %zu bytes of shared memory",
                       shared_bytes);

    for (size_t i = 0; i < count; i++) {
        json_t *item = json_array_get(items, i);
        fovea_array *array = &exchange->items[i];
        array->item = i;
        if (read_error(item, &array->error) == FOVEA_OK && !read_array(exchange, item, array))
            return fv_fail(err, FOVEA_INTERNAL,
                           "the server's array for item %zu does not match its description", i);
    }
    return FOVEA_OK;
}

void fv_decode_answer(fv_exchange *exchange)
{
    fovea_reply *reply = &exchange->reply;
    const json_t *header = exchange->header, *timing = json_object_get(header, "timing_ms");
    reply->error = (fovea_error){0};
    reply->retry_after_ms = number_at(json_object_get(header, "error"), "retry_after_ms");
    if (read_error(header, &reply->error) != FOVEA_OK)
        return;
    reply->malformed = read_items(exchange, &reply->error) != FOVEA_OK;
    if (reply->malformed)
        return;
    reply->items = exchange->items;
    reply->count = exchange->item_count;
    reply->fingerprint = text_at(header, "fingerprint");
    reply->numerics = text_at(header, "numerics");
    reply->decode_ms = number_at(timing, "decode");
    reply->queue_ms = number_at(timing, "queue");
    reply->encode_ms = number_at(timing, "encode");
    reply->total_ms = number_at(timing, "total");
}

void fv_decode_part(fv_exchange *part, fv_exchange *whole)
{
    fovea_array *array = part->items;
    array->item = (size_t)integer_at(part->header, "item");
    array->first_row = integer_at(part->header, "first_row");
    if (!whole->rows_received)
        whole->rows_received = calloc(whole->item_count, sizeof *whole->rows_received);
    part->reply.malformed = !whole->parts || !whole->rows_received || array->item >= whole->item_count ||
                            array->first_row != whole->rows_received[array->item] ||
                            !read_shape(part->header, array) || array->rank < 2 || !part->frame_count ||
                            zmq_msg_size(part->frames) != array->bytes;
    if (part->reply.malformed)
        return;
    whole->rows_received[array->item] += array->shape[0];
    array->data = zmq_msg_data(part->frames);
    part->reply.items = array;
    part->reply.count = 1;
    part->reply.fingerprint = part->reply.numerics = "";
}

fovea_status fv_decode_info(const json_t *header, fovea_server_info *info, fovea_error *err)
{
    FV_TRY(read_error(header, err));
    const json_t *limits = json_object_get(header, "limits");
    if (!limits)
        return fv_fail(err, FOVEA_INTERNAL, "what answered is not a fovea server");
    *info = (fovea_server_info){
        .model = text_at(header, "model"),
        .family = text_at(header, "family"),
        .fingerprint = text_at(header, "fingerprint"),
        .numerics = text_at(header, "numerics"),
        .dim = (int)integer_at(header, "dim"),
        .deepstack = (int)integer_at(header, "deepstack"),
        .merge = (int)integer_at(header, "merge"),
        .max_items = integer_at(limits, "max_items"),
        .max_request_bytes = integer_at(limits, "max_request_bytes"),
        .max_pixels = integer_at(limits, "max_pixels"),
        .max_text_tokens = (int)integer_at(header, "max_text_tokens"),
        .logit_scale = number_at(header, "logit_scale"),
        .logit_bias = number_at(header, "logit_bias"),
        .text_fingerprint = text_at(header, "text_fingerprint"),
        .classifier_fingerprint = text_at(header, "classifier_fingerprint"),
    };
    return FOVEA_OK;
}
