/* Leaves an index as release 0.1.0 would have written it: shards numbered from 0, in the manifest's order,
 * that hold exactly the rows that it names.
 *
 * A name that the manifest uses is never given to other rows. So each shard that must change or move takes
 * two steps, and the manifest is replaced after each: first to a number beyond all the others, then to its
 * place. */
#ifndef FV_CLI_COMPACT_H
#define FV_CLI_COMPACT_H

#include "clients/cli/store/manifest.h"

/* The manifest is committed, and names no shard from `unused` on. After a failure it can only be freed. */
fovea_status fv_compact(fv_manifest *manifest, int unused, fovea_error *err);

#endif
