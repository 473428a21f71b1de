/* A request as the server holds it after parsing its header. */
#ifndef FV_PROTOCOL_REQUEST_H
#define FV_PROTOCOL_REQUEST_H

#include <fovea/fovea.h>
#include <jansson.h>

#include "protocol/wire.h"

typedef enum fv_wire_op { FV_OP_EMBED, FV_OP_PLAN, FV_OP_INFO, FV_OP_CANCEL, FV_OP_COUNT } fv_wire_op;

/* The protocol's words for fv_wire_op, fovea_dtype and fovea_item_type, in the order of each enum. */
#define FV_WIRE_OPS "embed|plan|info|cancel"
#define FV_WIRE_DTYPES "f32|f16|bf16|int8|fp8|binary"
#define FV_WIRE_ITEM_TYPES "auto|image|video|raw|frames|text"

/* A field that the header leaves out is zero. The strings and JSON values belong to `header`. */
typedef struct fv_wire_request {
    json_t *header;
    json_t *id, *target; /* JSON strings, since they may hold any character */
    fv_wire_op op;
    bool parts;
    const char *shm;
    const char *model;   /* one of the server's; null for its first */
    fovea_request embed; /* what `embed` and `plan` ask of the engine; its items point to the payloads */
} fv_wire_request;

#endif
