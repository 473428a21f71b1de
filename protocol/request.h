/* A request's header, checked against every rule that needs no model. */
#ifndef FV_PROTOCOL_REQUEST_H
#define FV_PROTOCOL_REQUEST_H

#include <jansson.h>

#include "base/error.h"
#include "protocol/wire.h"

typedef enum fv_wire_op { FV_OP_EMBED, FV_OP_PLAN, FV_OP_INFO, FV_OP_CANCEL, FV_OP_COUNT } fv_wire_op;
typedef enum fv_wire_output { FV_WIRE_DEFAULT, FV_WIRE_TOKENS, FV_WIRE_POOLED } fv_wire_output;
typedef enum fv_wire_dtype {
    FV_WIRE_F32,
    FV_WIRE_F16,
    FV_WIRE_BF16,
    FV_WIRE_INT8,
    FV_WIRE_FP8,
    FV_WIRE_BINARY,
    FV_WIRE_DTYPE_COUNT
} fv_wire_dtype;
typedef enum fv_wire_type {
    FV_WIRE_AUTO,
    FV_WIRE_IMAGE,
    FV_WIRE_VIDEO,
    FV_WIRE_RAW,
    FV_WIRE_FRAMES
} fv_wire_type;

extern const char *const fv_wire_op_names[FV_OP_COUNT];
extern const char *const fv_wire_dtype_names[FV_WIRE_DTYPE_COUNT];

/* Here and below, a field that the header leaves out is zero. */
typedef struct fv_wire_item {
    fv_wire_type type;
    size_t first_payload, payload_count;
    const json_t *object; /* null if the header lists no items */

    const char *format, *matrix, *range; /* of raw pixels; which names exist is the engine's to say */
    int64_t width, height, stride;

    double fps, start, end;
    int num_frames;
    double *timestamps; /* one for each payload */
} fv_wire_item;

/* The strings and JSON values belong to `header`. */
typedef struct fv_wire_request {
    json_t *header;
    json_t *id, *target; /* JSON strings, since they may hold any character */
    fv_wire_op op;
    fv_wire_output output;
    fv_wire_dtype dtype;
    bool normalize, stretch, parts;
    int64_t min_pixels, max_pixels, total_pixels;
    double deadline_ms; /* positive if there is one */
    int priority;
    const char *fingerprint, *stream, *shm;
    fv_wire_item *items;
    size_t item_count;
} fv_wire_request;

/* Parses the header of a request that came with `payload_count` payloads. Even on failure, `id` is set if the
 * header has one, and the caller frees the request. */
fovea_status fv_wire_request_parse(fv_wire_request *request, const void *text, size_t bytes,
                                   size_t payload_count, size_t max_items, fovea_error *err);
void fv_wire_request_free(fv_wire_request *request);

/* Whether a field of the header only steers the request, and cannot change a byte of any item's array. */
bool fv_wire_field_is_steering(const char *name);

#endif
