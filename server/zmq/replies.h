/* The JSON headers of replies, as docs/protocol.md describes them. These functions only format what they are
 * given. Each returns a string from malloc, or null if memory ran out. `id` is the request's, and may be
 * null. */
#ifndef FV_SERVER_ZMQ_REPLIES_H
#define FV_SERVER_ZMQ_REPLIES_H

#include "server/core/arrays.h"

/* What the reply to `info` tells. */
typedef struct fv_server_facts {
    const fovea_info *model;
    const fv_config *config;
    int64_t max_frame_bytes, queued_patches;
    const char *shm_socket; /* null if shared memory is off */
    bool draining;
} fv_server_facts;

/* `retry_after_ms` appears only in a FOVEA_BUSY. */
char *fv_reply_error(json_t *id, const fovea_error *error, double retry_after_ms, bool draining);
char *fv_reply_cancel(json_t *id, size_t matched);
char *fv_reply_info(json_t *id, const fv_server_facts *facts);
/* The final answer to `plan` or `embed`. */
char *fv_reply_job(const fv_wire_request *wire, const fv_arrays *arrays, const char *numerics,
                   int64_t queued_patches, double total_ms);
/* Announces the next `rows` of an item. */
char *fv_reply_part(const fv_wire_request *wire, const fv_arrays *arrays, size_t item, int64_t rows);

#endif
