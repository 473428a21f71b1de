/* Every reply leaves the core through these functions. They format it, count it in the metrics, and hand it
 * to the transport. If memory runs out for a final answer, the client gets that error instead.
 *
 * While a reply is being sent, the transport may report that a client has left, even this very one. */
#ifndef FV_SERVER_CORE_ANSWER_H
#define FV_SERVER_CORE_ANSWER_H

#include "server/core/admission.h"
#include "server/core/arrays.h"
#include "server/zmq/router.h"

typedef struct fv_answers fv_answers;

/* Moments in a request's life, by fv_now_ms. */
typedef struct fv_request_times {
    double arrival_ms, planned_ms;
    double answered_ms; /* fv_answer_results sets it, unless it has to send an error */
} fv_request_times;

/* Borrows its arguments. Null if memory ran out. */
fv_answers *fv_answers_create(fv_router *router, fovea_engine *engine, const fv_admission *admission,
                              fv_metrics *metrics);
/* Accepts null. */
void fv_answers_free(fv_answers *answers);

void fv_answer_error(fv_answers *answers, const fv_route *route, json_t *id, const fovea_error *error);
/* Sends an answer that has no frames, and takes over `header`. Null stands for a lack of memory. */
void fv_answer_header(fv_answers *answers, const fv_route *route, json_t *id, char *header);
/* Answers `plan` with the shapes that the arrays would have. */
void fv_answer_plan(fv_answers *answers, const fv_route *route, const fv_wire_request *wire,
                    const fv_arrays *arrays, const fv_request_times *times);

/* The next two lend the arrays to the transport. `sent` runs exactly once, when they are no longer needed,
 * which may be before the call returns. */

/* Sends the rows of an item that are ready, if there are any. */
void fv_answer_part(fv_answers *answers, const fv_route *route, const fv_wire_request *wire,
                    fv_arrays *arrays, size_t item, const fv_callback *sent);
/* Sends the final answer to `embed`, with the rows that no part has carried. */
void fv_answer_results(fv_answers *answers, const fv_route *route, const fv_wire_request *wire,
                       const fv_arrays *arrays, fv_request_times *times, const fv_callback *sent);

#endif
