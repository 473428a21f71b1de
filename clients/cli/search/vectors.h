/* The arithmetic of a search. */
#ifndef FV_CLI_VECTORS_H
#define FV_CLI_VECTORS_H

#include "base/common.h"

/* Turns stored rows into floats, by a table. It leaves out the scales of int8 and fp8, which no cosine needs.
 */
typedef struct fv_row_decoder {
    int64_t columns;
    size_t row_bytes;
    int bits;     /* of a value */
    float *table; /* the caller frees it */
} fv_row_decoder;

bool fv_row_decoder_init(fv_row_decoder *decoder, const char *dtype, int64_t columns);
/* Returns the row itself, or else `room`, which takes the columns and seven floats more. */
const float *fv_row_decode(const fv_row_decoder *decoder, const void *row, float *room);

/* The cosine of a row with a vector of unit length. It is NaN for a row of zeros. */
float fv_cosine(const float *row, const float *unit, int64_t columns);
/* Writes the row, at unit length, to every `stride`th float. A row of zeros gives NaNs. */
void fv_write_unit(float *out, size_t stride, const float *row, int64_t columns);

/* A panel is FV_PANEL_ROWS vectors, as [columns][FV_PANEL_ROWS]. A group is FV_GROUP_ROWS, one after another.
 */
enum { FV_PANEL_ROWS = 16, FV_GROUP_ROWS = 4 };

/* Finds the squared distances between each of a group and each of a panel. It returns false as soon as all
 * are beyond `limit`, which for unrelated pictures is after a fraction of the columns. */
bool fv_near_distances(const float *group, const float *panel, int64_t columns, float limit,
                       float distances[FV_GROUP_ROWS][FV_PANEL_ROWS]);

#endif
