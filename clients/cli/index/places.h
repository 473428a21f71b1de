/* Where a run is, and where the relative paths of its index start. */
#ifndef FV_CLI_PLACES_H
#define FV_CLI_PLACES_H

#include "clients/cli/store/manifest.h"
#include "clients/cli/store/path.h"

typedef struct fv_places {
    char cwd[PATH_MAX], base[PATH_MAX];
} fv_places;

/* Sets `base` from the header. If the files have left that folder, and now lie in the current one or above
 * one of `paths`, it changes the header too. */
fovea_status fv_places_find_base(fv_places *places, fv_manifest *manifest, const fv_words *paths,
                                 fovea_error *err);

/* The path that a record keeps, for one as it was given or found. From malloc. */
char *fv_places_stored_path(const fv_places *places, const char *found);
/* Whether these differ only in spelling. */
bool fv_places_same_path(const fv_places *places, const char *stored, const char *found);

#endif
