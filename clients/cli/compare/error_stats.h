/* How far embeddings lie from their reference. */
#ifndef FV_CLI_ERROR_STATS_H
#define FV_CLI_ERROR_STATS_H

#include <jansson.h>

#include "base/common.h"

/* The errors of one kind of output, summed over many files. Start from zero. */
typedef struct fv_error_stats {
    double squared_error, squared_norm, cosine_sum;
    int64_t rows;
    double lowest_cosine;
    const char *lowest_path; /* borrowed */
} fv_error_stats;

void fv_error_stats_add(fv_error_stats *errors, const char *path, const float *reference, const float *tested,
                        int64_t rows, int64_t columns);
/* At least one row must have been added. */
json_t *fv_error_stats_json(const fv_error_stats *errors);

/* How far the two sets of vectors agree on who is near whom, by cosine; JSON null if there are too few to
 * tell. Scales the vectors to unit length. */
json_t *fv_neighbours_json(float *reference, float *tested, size_t count, size_t dim);

#endif
