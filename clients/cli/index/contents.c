#include "clients/cli/index/contents.h"

#include <stdlib.h>
#include <string.h>

static int hash_against(const void *hash, const void *record)
{
    return memcmp(hash, (*(const fv_record *const *)record)->hash, FV_HASH_BYTES);
}

static int by_hash(const void *first, const void *second)
{
    return hash_against((*(const fv_record *const *)first)->hash, second);
}

fovea_status fv_known_contents_gather(fv_known_contents *known, const fv_manifest *manifest, bool listed_only,
                                      fovea_error *err)
{
    *known = (fv_known_contents){.at = calloc(manifest->count + 1, sizeof(fv_record *))};
    if (!known->at)
        return fv_fail_memory(err);
    for (size_t i = 0; i < manifest->count; i++) {
        const fv_record *record = manifest->at[i];
        if (record->kind == FV_EMBEDDED && record->hashed && !record->lost &&
            (!listed_only || (record->presence == FV_LISTED && !record->dropped)))
            known->at[known->count++] = record;
    }
    qsort(known->at, known->count, sizeof(fv_record *), by_hash);
    return FOVEA_OK;
}

const fv_record *fv_known_contents_find(const fv_known_contents *known, const uint8_t hash[FV_HASH_BYTES])
{
    const fv_record **found = bsearch(hash, known->at, known->count, sizeof(fv_record *), hash_against);
    return found ? *found : NULL;
}
