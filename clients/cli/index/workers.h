/* Does a survey's tasks, several requests at a time, in order and in bounded memory. */
#ifndef FV_CLI_WORKERS_H
#define FV_CLI_WORKERS_H

#include "clients/cli/index/survey.h"
#include "clients/cli/request/embedder.h"
#include "clients/cli/store/store.h"

/* Each of the embedders gets a thread. A bad file is logged and recorded. A file that meets a failure which
 * is not its own is only counted, as postponed. What was done is committed in any case.
 *
 * On Ctrl-C it commits and ends the process, since a worker may be held up for long, by a dead server, a dead
 * disk or a large batch. */
fovea_status fv_work_through(fv_survey *survey, fv_store *store, const fv_request_flags *request,
                             fv_embedder *const *embedders, int count, fovea_error *err);

/* For a run that must leave some files to the next. */
fovea_status fv_fail_unfinished(const fovea_error *why, size_t left, fovea_error *err);

#endif
