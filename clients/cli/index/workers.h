/* Does a survey's tasks, several requests at a time, in order and in bounded memory. */
#ifndef FV_CLI_WORKERS_H
#define FV_CLI_WORKERS_H

#include "clients/cli/index/survey.h"
#include "clients/cli/request/embedder.h"
#include "clients/cli/store/store.h"

/* Each of the embedders gets a thread. A bad file is logged and recorded. A failure that is not a file's is
 * not recorded, and fails the run in the end. What was done is committed in any case.
 *
 * On Ctrl-C it commits and ends the process, since a worker may be held up for long, by a dead server, a dead
 * disk or a large batch. */
fovea_status fv_work_through(fv_survey *survey, fv_store *store, const fv_request_flags *request,
                             fv_embedder *const *embedders, int count, fovea_error *err);

#endif
