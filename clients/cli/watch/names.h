/* What a source is called in results and in the log. */
#ifndef FV_CLI_WATCH_NAMES_H
#define FV_CLI_WATCH_NAMES_H

#include "config/flags.h"

typedef struct fv_named_source {
    char *name;    /* holds no secret, is valid UTF-8, and is unlike the other sources' */
    char *address; /* never to be shown */
} fv_named_source;

typedef struct fv_named_sources {
    fv_named_source *at;
    int count;
} fv_named_sources;

/* Reads arguments of the form [NAME=]ADDRESS. It overwrites their secrets where they lie in argv, so that
 * `ps` no longer shows them. Free the sources even after a failure. */
fovea_status fv_name_sources(const fv_words *arguments, fv_named_sources *sources, fovea_error *err);
void fv_named_sources_free(fv_named_sources *sources);

#endif
