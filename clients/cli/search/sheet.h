/* The contact sheet: one HTML file, with a thumbnail of each hit inside it. */
#ifndef FV_CLI_SHEET_H
#define FV_CLI_SHEET_H

#include "clients/cli/search/query.h"

/* `hits` is an array of what fv_hit_json gives. A query with neither a file nor a text stands for duplicates.
 * A file that cannot be shown gets the reason in place of its thumbnail. */
fovea_status fv_sheet_write(FILE *out, const fv_view *view, const fv_search_query *query, const json_t *hits,
                            int threads, fovea_error *err);

#endif
