/* Embeds what is searched for, in the way in which the index's own vectors were made. */
#ifndef FV_CLI_QUERY_H
#define FV_CLI_QUERY_H

#include "clients/cli/search/view.h"
#include "clients/cli/usage/command.h"

typedef struct fv_search_query {
    const char *like, *text; /* one of these */

    /* Set by embedding. */
    float *vector;  /* of unit length; the caller frees it, even after a failure */
    double seconds; /* of the middle one among a video's frames, which the vector is the mean of; else
                       negative */
} fv_search_query;

/* The model is the one that the flags name, or else the index's. */
fovea_status fv_search_query_embed(fv_search_query *query, const fv_view *view, const fv_invocation *call,
                                   fovea_error *err);

#endif
