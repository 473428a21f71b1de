/* Finds rows by the hash of the file that they were made from. Any number of threads may look at once. */
#ifndef FV_CLI_CONTENTS_H
#define FV_CLI_CONTENTS_H

#include "clients/cli/store/manifest.h"

typedef struct fv_known_contents {
    const fv_record **at; /* the caller frees it */
    size_t count;
} fv_known_contents;

/* Takes the manifest's records as they are now: those of listed files, or all, even dropped ones. */
fovea_status fv_known_contents_gather(fv_known_contents *known, const fv_manifest *manifest, bool listed_only,
                                      fovea_error *err);
/* Null if there is none. */
const fv_record *fv_known_contents_find(const fv_known_contents *known, const uint8_t hash[FV_HASH_BYTES]);

#endif
