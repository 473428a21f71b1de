/* How far embeddings lie from their reference. */
#ifndef FV_CLI_DAMAGE_H
#define FV_CLI_DAMAGE_H

#include <jansson.h>

#include "base/common.h"

/* Of one kind of output, over many files. Start from zero. */
typedef struct fv_damage {
    double squared_error, squared_norm, cosine_sum;
    int64_t rows;
    double lowest_cosine;
    const char *lowest_path; /* borrowed */
} fv_damage;

void fv_damage_add(fv_damage *damage, const char *path, const float *reference, const float *tested,
                   int64_t rows, int64_t columns);
/* At least one row must have been added. */
json_t *fv_damage_json(const fv_damage *damage);

/* How far the two sets of vectors agree on who is near whom, by cosine; JSON null if there are too few to
 * tell. Scales the vectors to unit length. */
json_t *fv_neighbours_json(float *reference, float *tested, size_t count, size_t dim);

#endif
