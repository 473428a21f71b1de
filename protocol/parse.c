#include "protocol/request.h"

#include <float.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/fields.h"

#define CHOICE(fields, name, names) fv_field_choice(fields, name, names, FV_COUNT(names))

const char *const fv_wire_op_names[FV_OP_COUNT] = {"embed", "plan", "info", "cancel"};
static const char *const output_names[] = {NULL, "tokens", "pooled"};
const char *const fv_wire_dtype_names[FV_WIRE_DTYPE_COUNT] = {"f32", "f16", "bf16", "int8", "fp8", "binary"};
static const char *const fit_names[] = {"crop", "stretch"};
static const char *const type_names[] = {"auto", "image", "video", "raw", "frames"};

/* Wide enough for any clock, and narrow enough that sums and quotients stay finite. */
static const double latest_time = 1e16, lowest_fps = 1e-6, highest_fps = 1e6;

/* ---- Items ---- */

static void read_pixel_layout(fv_fields *fields, fv_wire_item *item)
{
    item->format = fv_field_text(fields, "format");
    item->width = fv_field_integer(fields, "width", 1, INT_MAX);
    item->height = fv_field_integer(fields, "height", 1, INT_MAX);
    item->stride = fv_field_integer(fields, "stride", 1, INT_MAX);
    item->matrix = fv_field_text(fields, "matrix");
    item->range = fv_field_text(fields, "range");
    if (item->type == FV_WIRE_RAW || item->format || item->width || item->height || item->stride ||
        item->matrix || item->range) {
        fv_field_require(fields, "format");
        fv_field_require(fields, "width");
        fv_field_require(fields, "height");
    }
}

static void read_fps(fv_fields *fields, fv_wire_item *item)
{
    item->fps = json_number_value(fv_field(fields, "fps"));
    if (item->fps < lowest_fps || item->fps > highest_fps)
        fv_field_refuse(fields, "fps", "a number from 0.000001 to 1000000");
}

static void read_sampling(fv_fields *fields, fv_wire_item *item)
{
    item->num_frames = (int)fv_field_integer(fields, "num_frames", 1, INT_MAX);
    item->start = fv_field_number(fields, "start");
    item->end = fv_field_number(fields, "end");
    if (item->end == 0)
        fv_field_refuse(fields, "end", "a number above 0");
}

static bool are_timestamps(const json_t *list, size_t count)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *time = json_array_get(list, i);
        if (!json_is_number(time) || json_number_value(time) < 0 || json_number_value(time) > latest_time)
            return false;
    }
    return count && json_array_size(list) == count;
}

static fovea_status read_frame_list(fv_fields *fields, fv_wire_item *item, fovea_error *err)
{
    fv_field_require(fields, "count");
    item->payload_count = (size_t)fv_field_integer(fields, "count", 1, FV_WIRE_MAX_PAYLOADS);
    const json_t *list = fv_field(fields, "timestamps");
    if (!are_timestamps(list, item->payload_count)) {
        fv_field_refuse(fields, "timestamps", "an array of seconds from 0 to 1e16, one for each frame");
        return FOVEA_OK;
    }
    item->timestamps = malloc(item->payload_count * sizeof *item->timestamps);
    if (!item->timestamps)
        return fv_fail_memory(err);
    for (size_t i = 0; i < item->payload_count; i++)
        item->timestamps[i] = json_number_value(json_array_get(list, i));
    return FOVEA_OK;
}

static fovea_status read_item(json_t *object, size_t index, fv_wire_item *item, fovea_error *err)
{
    if (!json_is_object(object))
        return fv_fail(err, FOVEA_BAD_REQUEST, "items[%zu] must be an object, such as {\"type\":\"image\"}",
                       index);
    char prefix[32];
    snprintf(prefix, sizeof prefix, "items[%zu].", index);
    fv_fields fields = {.object = object, .prefix = prefix};

    item->object = object;
    fv_field_require(&fields, "type");
    item->type = CHOICE(&fields, "type", type_names);
    if (item->type == FV_WIRE_RAW || item->type == FV_WIRE_FRAMES)
        read_pixel_layout(&fields, item);
    const bool sampled = item->type == FV_WIRE_VIDEO || item->type == FV_WIRE_AUTO;
    if (sampled || item->type == FV_WIRE_FRAMES)
        read_fps(&fields, item);
    if (sampled)
        read_sampling(&fields, item);
    if (item->type == FV_WIRE_FRAMES)
        FV_TRY(read_frame_list(&fields, item, err));
    return fv_fields_end(&fields, err);
}

/* `list` is null if each payload is an item. */
static fovea_status read_items(fv_wire_request *request, const json_t *list, size_t payload_count,
                               size_t max_items, fovea_error *err)
{
    const size_t count = list ? json_array_size(list) : payload_count;
    if (!count)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "%s needs at least one item, with its payload after the header",
                       fv_wire_op_names[request->op]);
    if (count > max_items)
        return fv_fail(err, FOVEA_TOO_LARGE, "%zu items exceed the limit of %zu in one request (max_items)",
                       count, max_items);
    request->items = calloc(count, sizeof *request->items);
    if (!request->items)
        return fv_fail_memory(err);
    request->item_count = count;

    size_t next = 0;
    for (size_t i = 0; i < count; i++) {
        fv_wire_item *item = &request->items[i];
        *item = (fv_wire_item){.first_payload = next, .payload_count = 1};
        if (list)
            FV_TRY(read_item(json_array_get(list, i), i, item, err));
        next += item->payload_count;
    }
    if (next != payload_count)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the items describe %zu payload(s), but %zu came", next,
                       payload_count);
    return FOVEA_OK;
}

/* ---- The header ---- */

static void read_options(fv_fields *fields, fv_wire_request *request)
{
    request->output = CHOICE(fields, "output", output_names);
    request->dtype = CHOICE(fields, "dtype", fv_wire_dtype_names);
    request->normalize = fv_field_bool(fields, "normalize");
    request->stretch = CHOICE(fields, "fit", fit_names);
    request->min_pixels = fv_field_integer(fields, "min_pixels", 1, FV_FIELD_HUGE);
    request->max_pixels = fv_field_integer(fields, "max_pixels", 1, FV_FIELD_HUGE);
    request->total_pixels = fv_field_integer(fields, "total_pixels", 1, FV_FIELD_HUGE);
}

static void read_steering(fv_fields *fields, fv_wire_request *request)
{
    request->priority = (int)fv_field_integer(fields, "priority", INT_MIN, INT_MAX);
    request->fingerprint = fv_field_text(fields, "fingerprint");
    request->parts = fv_field_bool(fields, "parts");
    request->shm = fv_field_text(fields, "shm");
    request->stream = fv_field_text(fields, "stream");
    if (request->stream && strlen(request->stream) > FV_WIRE_MAX_STREAM_BYTES)
        fv_field_refuse(fields, "stream", "a string of at most 255 bytes");
    request->deadline_ms = fv_field_number(fields, "deadline_ms");
    if (request->deadline_ms == 0 && json_object_get(fields->object, "deadline_ms"))
        request->deadline_ms = DBL_MIN;
}

bool fv_wire_field_is_steering(const char *name)
{
    static const char *const names[] = {"id",    "op",  "priority", "fingerprint",
                                        "parts", "shm", "stream",   "deadline_ms"};
    for (size_t i = 0; i < FV_COUNT(names); i++) {
        if (!strcmp(name, names[i]))
            return true;
    }
    return false;
}

static fovea_status load_header(fv_wire_request *request, const void *text, size_t bytes, fovea_error *err)
{
    if (!bytes)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the request has no header; the shortest is {\"v\":1}");
    if (bytes > FV_WIRE_MAX_HEADER_BYTES)
        return fv_fail(err, *(const char *)text == '{' ? FOVEA_TOO_LARGE : FOVEA_BAD_REQUEST,
                       "the first frame has %zu bytes, but must be a JSON header of at most %d", bytes,
                       FV_WIRE_MAX_HEADER_BYTES);

    /* Integers are read as reals, so that one too large for Jansson does not cost the request its id. */
    const size_t flags = JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL;
    json_error_t why;
    request->header = json_loadb(text, bytes, flags, &why);
    if (!request->header)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the header is not valid JSON: %s, at byte %d", why.text,
                       why.position);
    if (!json_is_object(request->header))
        return fv_fail(err, FOVEA_BAD_REQUEST, "the header must be a JSON object, such as {\"v\":1}");
    return FOVEA_OK;
}

fovea_status fv_wire_request_parse(fv_wire_request *request, const void *text, size_t bytes,
                                   size_t payload_count, size_t max_items, fovea_error *err)
{
    *request = (fv_wire_request){0};
    FV_TRY(load_header(request, text, bytes, err));

    fv_fields fields = {.object = request->header, .prefix = ""};
    fv_field_require(&fields, "v");
    if (json_number_value(fv_field(&fields, "v")) != FV_WIRE_VERSION)
        fv_field_refuse(&fields, "v", "1, the protocol version that this server speaks");
    request->id = fv_field_string(&fields, "id");
    request->op = CHOICE(&fields, "op", fv_wire_op_names);
    request->target = fv_field_string(&fields, "target");
    if (request->op == FV_OP_CANCEL)
        fv_field_require(&fields, "target");
    else
        fv_field_refuse(&fields, "target", "left out unless op is \"cancel\"");
    read_options(&fields, request);
    read_steering(&fields, request);
    const json_t *items = fv_field(&fields, "items");
    if (!json_is_array(items))
        fv_field_refuse(&fields, "items", "an array");
    FV_TRY(fv_fields_end(&fields, err));

    if (request->op == FV_OP_EMBED || request->op == FV_OP_PLAN)
        return read_items(request, items, payload_count, max_items, err);
    if (payload_count || json_array_size(items))
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s takes no items or payloads",
                       fv_wire_op_names[request->op]);
    return FOVEA_OK;
}

void fv_wire_request_free(fv_wire_request *request)
{
    json_decref(request->header);
    for (size_t i = 0; i < request->item_count; i++)
        free(request->items[i].timestamps);
    free(request->items);
    *request = (fv_wire_request){0};
}
