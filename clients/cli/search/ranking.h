/* The best hits so far, with one for each file or pair of files. Ties go to the earlier line. */
#ifndef FV_CLI_RANKING_H
#define FV_CLI_RANKING_H

#include "clients/cli/search/view.h"

typedef struct fv_hit {
    float score;
    fv_row_owner at, other; /* `other` is zero except in a pair */
} fv_hit;

/* Fill in the first two members. */
typedef struct fv_ranking {
    size_t top;
    float floor;  /* a lower score cannot get in; it rises as hits come */
    fv_hit *hits; /* the caller frees them */
    size_t count, room;
} fv_ranking;

fovea_status fv_ranking_add(fv_ranking *ranking, fv_hit hit, fovea_error *err);
/* Leaves at most `top` hits, best first. */
void fv_ranking_settle(fv_ranking *ranking);

#endif
