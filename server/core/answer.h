/* Every final answer leaves the core through these functions. They count it in the metrics, and hand it to
 * the request's transport. */
#ifndef FV_SERVER_CORE_ANSWER_H
#define FV_SERVER_CORE_ANSWER_H

#include "server/core/admission.h"
#include "server/core/transport.h"

typedef struct fv_answers fv_answers;

/* Borrows its arguments. Null if memory ran out. */
fv_answers *fv_answers_create(const fv_models *models, const fv_admission *admission, fv_metrics *metrics);
/* Accepts null. */
void fv_answers_free(fv_answers *answers);

/* Counts and logs a request's failure, and returns what its client is to be told. */
fv_refusal fv_answers_refusal(fv_answers *answers, const fovea_error *error);

/* `item` is the one at fault, and may be null. */
void fv_answer_error(fv_answers *answers, const fv_incoming *incoming, const fovea_error *error,
                     const fovea_item *item);
/* Answers `plan` or `embed`. `planned_ms` is when planning ended, by fv_now_ms. fv_responder describes
 * `sent`.
 */
void fv_answer_job(fv_answers *answers, const fv_incoming *incoming, const fv_arrays *arrays,
                   double planned_ms, const fv_callback *sent);

#endif
