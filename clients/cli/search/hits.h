/* Hits as people and programs get them. */
#ifndef FV_CLI_HITS_H
#define FV_CLI_HITS_H

#include "clients/cli/search/ranking.h"

/* An object with `score`, the absolute `path`, and for a video's frame its `time`. A pair also has `other`
 * and `other_time`. Null on failure. */
json_t *fv_hit_json(fv_view *view, const fv_hit *hit);

/* The names of the members for one file of such an object. */
typedef struct fv_hit_side {
    const char *path, *time;
} fv_hit_side;

extern const fv_hit_side fv_hit_sides[2];

enum { FV_CLOCK_TEXT_SIZE = 32 };

/* As 1:05.5, or with hours. */
const char *fv_clock_text(double seconds, char text[FV_CLOCK_TEXT_SIZE]);
/* `path` from the current folder on, if it lies below that. */
const char *fv_short_path(const char *path);

/* A row of a table. */
void fv_hit_print(const json_t *hit);

#endif
