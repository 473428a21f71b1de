/* What passes between the core and a transport, which is ZeroMQ or HTTP. A transport parses what it receives
 * into an fv_incoming, and the core answers through the transport's fv_responder. */
#ifndef FV_SERVER_CORE_TRANSPORT_H
#define FV_SERVER_CORE_TRANSPORT_H

#include "server/core/arrays.h"
#include "server/core/models.h"

/* Why a request failed whole. */
typedef struct fv_refusal {
    fovea_error error;
    const fovea_item *item; /* the one at fault, in a request that is `all_or_nothing`; otherwise null */
    double retry_after_ms;  /* for FOVEA_BUSY */
    bool draining;
} fv_refusal;

/* The answer to `plan` or `embed`. Its pointers last as long as the request. */
typedef struct fv_job_outcome {
    const fv_wire_request *wire;
    const fv_arrays *arrays;
    const fovea_info *model;
    int64_t queued_patches;
    double total_ms; /* since the request arrived */
} fv_job_outcome;

/* The core calls these on the event loop, with the request's `origin`. A request gets at most one `refuse` or
 * `answer`, and neither if its client has left. Inside any of them, the transport may report that a client
 * has left, even this very one.
 *
 * The arrays are lent. The transport runs `sent` once, on the event loop, when it no longer needs them, which
 * may be before the call returns. Until then, the request keeps its room in the queue. */
typedef struct fv_responder {
    void (*refuse)(void *origin, const fv_wire_request *wire, const fv_refusal *refusal);
    /* With the rows that no part has carried. The answer to `plan` has none. */
    void (*answer)(void *origin, const fv_job_outcome *outcome, const fv_callback *sent);
    /* Sends the rows of an item that are ready, if there are any. Only for requests that ask for parts. */
    void (*part)(void *origin, const fv_wire_request *wire, fv_arrays *arrays, size_t item,
                 const fv_callback *sent);
    /* The engine has finished with the payloads. A request that ends early gets no such call. */
    void (*drop_payloads)(void *origin);
    /* The last call. */
    void (*release)(void *origin);
} fv_responder;

/* An `embed` or `plan` request, parsed. */
typedef struct fv_incoming {
    fv_wire_request wire;
    const fv_responder *responder;
    void *origin;      /* the transport's record, which holds the payloads and the way back */
    double arrival_ms; /* by fv_now_ms */

    /* What the transport holds for it, which counts against queue_bytes. */
    uint64_t header_bytes, payload_bytes;
    unsigned copies; /* while it sends the arrays, it takes up to this many times their size besides */

    bool all_or_nothing; /* an item that fails fails the request */

    const fv_served_model *model; /* the core sets it, from wire.model */
} fv_incoming;

#endif
