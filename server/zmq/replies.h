/* The JSON headers of replies, as docs/protocol.md describes them. These functions only format what they are
 * given. Each returns a string from malloc, or null if memory ran out. `id` is the request's, and may be
 * null. */
#ifndef FV_SERVER_ZMQ_REPLIES_H
#define FV_SERVER_ZMQ_REPLIES_H

#include "server/core/core.h"

char *fv_reply_error(json_t *id, const fv_refusal *refusal);
char *fv_reply_cancel(json_t *id, size_t matched);
char *fv_reply_info(json_t *id, const fv_server_facts *facts, int64_t max_frame_bytes);
/* The final answer to `plan` or `embed`. */
char *fv_reply_job(const fv_job_outcome *outcome);
/* Announces the next `rows` of an item. */
char *fv_reply_part(const fv_wire_request *wire, const fv_arrays *arrays, size_t item, int64_t rows);

#endif
