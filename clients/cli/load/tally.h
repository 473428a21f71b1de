/* The counts and latencies of one load test. A tally serves one thread at a time. */
#ifndef FV_CLI_TALLY_H
#define FV_CLI_TALLY_H

#include <fovea/client.h>
#include <jansson.h>

#include "clients/cli/output/stats.h"

typedef enum fv_phase { FV_PHASE_COLD, FV_PHASE_WARM_UP, FV_PHASE_STEADY } fv_phase;
typedef enum fv_verdict {
    FV_VERDICT_OK,
    FV_VERDICT_REPLACED, /* by a newer frame of its stream, which is no fault */
    FV_VERDICT_FAILED,
    FV_VERDICT_LOST,
    FV_VERDICT_WRONG,
    FV_VERDICTS
} fv_verdict;
enum { FV_STAGES = 5 };

typedef struct fv_outcome {
    const fovea_reply *reply;
    const fovea_array *bad_item; /* the item that came back wrong, else the first that failed; may be null */
    const char *path;            /* the file that bad_item was made from */
    int64_t crops;               /* of each item, or 0 */
    fv_phase phase;
    double at_s; /* when the reply came, counted from the start of the steady phase */
    double latency_ms;
} fv_outcome;

typedef struct fv_tally {
    /* These count requests of every phase. A request is ok if all its items are. */
    int64_t verdicts[FV_VERDICTS], shared, retried;
    int64_t truncated; /* texts, not requests */
    int64_t errors[FOVEA_INTERNAL + 1];
    fovea_error first_error;
    json_t *endpoints;

    /* cold_ms is the latency of the first request. The rest describe the ok requests of the steady phase. */
    double cold_ms, seconds;
    int64_t items, patches, bytes;
    fv_times latency, stages[FV_STAGES];

    /* A linear regression of latency on the time at which each request was due. Its slope shows a queue that
     * grows. The variance and covariance are sums, not yet divided by the count. */
    double mean_due_s, due_variance, covariance;

    /* The steady phase in slices of time: `timeline` has the finished ones, and `slice` is the open one. */
    json_t *timeline;
    double shortest_slice_s, slice_start_s;
    int64_t slice_not_ok;
    fv_times slice;

    double tester_cores;
} fv_tally;

/* `expected_s` is 0 if the test's length is unknown. Null if memory ran out. */
fv_tally *fv_tally_create(double expected_s);
void fv_tally_free(fv_tally *tally);

void fv_tally_add(fv_tally *tally, const fv_outcome *outcome);
int64_t fv_tally_requests(const fv_tally *tally);

/* The report, as docs/load-testing.md describes it. The text and the page are made from it. */
json_t *fv_tally_json(fv_tally *tally);

#endif
