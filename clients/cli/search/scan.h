/* Exact searches, which read every row, a few at a time and on all the cores. A score is a cosine. */
#ifndef FV_CLI_SCAN_H
#define FV_CLI_SCAN_H

#include "clients/cli/search/ranking.h"

/* These fill `ranking`, and settle it. They note in the view if they come across damage. */

/* `query` has the view's columns, and unit length. */
fovea_status fv_scan_nearest(fv_view *view, const float *query, int threads, fv_ranking *ranking,
                             fovea_error *err);
/* Pairs of files. In each, `other` is the one that comes first in the manifest. */
fovea_status fv_scan_pairs(fv_view *view, int threads, fv_ranking *ranking, fovea_error *err);

#endif
