/* Brings an index up to date with files and folders. Both `index` and `embed` do it this way.
 *
 *     walk.c       lists the files
 *     survey.c     pairs them with the index's records
 *     workers.c    reads those that are new or changed, and embeds those whose contents have no rows yet
 *     absence.c    drops the records of files that are gone
 *     compact.c    removes the rows that no record names */
#ifndef FV_CLI_INDEXER_H
#define FV_CLI_INDEXER_H

#include "clients/cli/index/survey.h"
#include "clients/cli/usage/command.h"

extern const fv_flag fv_indexer_flags[];

typedef struct fv_index_plan {
    const fv_invocation *call; /* its operands are the sources */
    const fv_request_flags *request;
    bool remote;
    const char *folder;

    /* For `index`. It drops what is gone, passes over what is no media, and asks for vectors of unit length
     * unless the index has others. */
    bool follow;
    bool drop_missing;
    fv_walk_rules rules;
} fv_index_plan;

/* Each of the sources' files is counted once. A failure keeps what was done. */
fovea_status fv_index(const fv_index_plan *plan, fv_file_counts *counts, fovea_error *err);

#endif
