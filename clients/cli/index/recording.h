/* Puts what became of a task into the store. One thread at a time. */
#ifndef FV_CLI_RECORDING_H
#define FV_CLI_RECORDING_H

#include "clients/cli/index/reading.h"
#include "clients/cli/index/survey.h"
#include "clients/cli/store/store.h"

typedef struct fv_result {
    fv_reading reading;
    /* If it was read, one of these has its rows. */
    const fv_record *known; /* it may be the task's own earlier record */
    const fovea_array *array;
} fv_result;

/* Sets the reading's fate from the answer for its file. */
void fv_result_answer(fv_result *result, const fovea_array *answer);

/* Updates the survey's counts too. A file that vanished or is postponed is left as it was. */
fovea_status fv_result_record(const fv_result *result, const fv_task *task, fv_survey *survey,
                              fv_store *store, fovea_error *err);

#endif
