/* What one load test saw. One thread at a time. */
#ifndef FV_CLI_TALLY_H
#define FV_CLI_TALLY_H

#include <fovea/client.h>
#include <jansson.h>

#include "clients/cli/output/stats.h"

typedef enum fv_phase { FV_PHASE_COLD, FV_PHASE_WARM_UP, FV_PHASE_STEADY } fv_phase;
typedef enum fv_verdict {
    FV_VERDICT_OK,
    FV_VERDICT_FAILED,
    FV_VERDICT_LOST,
    FV_VERDICT_WRONG,
    FV_VERDICTS
} fv_verdict;
enum { FV_STAGES = 5 };

typedef struct fv_outcome {
    const fovea_reply *reply;
    const fovea_array *culprit; /* the item that came back wrong, else the first that failed; may be null */
    const char *path;           /* of its input */
    fv_phase phase;
    double at_s; /* since the steady phase began */
    double latency_ms;
} fv_outcome;

typedef struct fv_tally {
    /* Of every request. One is ok if all its items are. */
    int64_t verdicts[FV_VERDICTS], shared, retried;
    int64_t errors[FOVEA_INTERNAL + 1];
    fovea_error first_error;
    json_t *endpoints;

    /* Of the ok requests: the cold one, then the steady ones. */
    double cold_ms, seconds;
    int64_t items, patches, bytes;
    fv_times latency, stages[FV_STAGES];
    double mean_due_s, due_variance, covariance; /* the last two times the count; of latency with due time */

    /* The steady phase, slice by slice. */
    json_t *timeline;
    double shortest_slice_s, slice_start_s;
    int64_t slice_troubles;
    fv_times slice;

    double tester_cores;
} fv_tally;

/* `expected_s` is 0 if the test's length is unknown. Null if memory ran out. */
fv_tally *fv_tally_create(double expected_s);
void fv_tally_free(fv_tally *tally);

void fv_tally_add(fv_tally *tally, const fv_outcome *outcome);
int64_t fv_tally_requests(const fv_tally *tally);

/* The report, as docs/load-testing.md describes it. The other forms are made from this one. */
json_t *fv_tally_json(fv_tally *tally);

#endif
