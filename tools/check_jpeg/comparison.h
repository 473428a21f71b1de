/* Holds a back end's JPEG decoder to libjpeg-turbo, and to its C twin, on a batch of files. */
#ifndef FV_TOOLS_CHECK_JPEG_COMPARISON_H
#define FV_TOOLS_CHECK_JPEG_COMPARISON_H

#include "kernels/backend.h"

enum { MAX_CASES = 64 };

typedef enum outcome {
    OUTCOME_EQUAL,    /* the device gave libjpeg-turbo's pixels */
    OUTCOME_KEPT,     /* the host did not offer the file */
    OUTCOME_RETURNED, /* the device gave up on it */
    OUTCOME_WRONG,
    OUTCOMES
} outcome;

typedef struct jpeg_case {
    uint8_t *file;
    size_t bytes;
    unsigned crop; /* four bits each for the 32nds to leave out at the left, top, right and bottom */

    outcome outcome;
    char fault[160]; /* if it is wrong */
} jpeg_case;

/* Decodes the files in one call. If `ms` is not null, it gets the time of a second call. */
fovea_status compare_jpegs(fv_backend *backend, jpeg_case *cases, int count, double *ms, fovea_error *err);

#endif
