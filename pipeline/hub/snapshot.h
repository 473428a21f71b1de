/* The files that a tower needs from one commit of a repository. */
#ifndef FV_PIPELINE_HUB_SNAPSHOT_H
#define FV_PIPELINE_HUB_SNAPSHOT_H

#include <fovea/fovea.h>

#include "pipeline/checkpoint/layout.h"
#include "pipeline/hub/extract.h"

/* What the repository's config.json tells. */
typedef struct fv_hub_contents {
    char subfolder[FV_SUBFOLDER_SIZE];
    bool multimodal; /* the tower lies within a larger model */
    bool has_video_processor, has_text_tower;
    bool may_use_sentencepiece;
} fv_hub_contents;

/* Fails for a family that fovea does not run. `missing` is the message if there is no config.json. */
fovea_status fv_read_hub_contents(fv_read_json_fn *read, const void *source, const char *missing,
                                  fv_hub_contents *contents, fovea_error *err);

typedef struct fv_snapshot {
    const fv_repository *repository;
    char commit[FV_COMMIT_SIZE];
    fv_hub_contents contents;

    fv_side side;                    /* whose weights are wanted */
    fv_remote *remote;               /* null to look in the cache alone */
    char conversion[FV_COMMIT_SIZE]; /* if not empty, the commit that has the weights */
    bool cut;                        /* weights are cut down to that side's */
    bool verify; /* cached files are checked against the hub, and replaced if they differ */
    fovea_progress_fn *progress;
    void *user;

    /* What a look in the cache has found. */
    bool damaged;
    const char *unsettled; /* an optional file that is neither there nor known to be absent from the hub */
} fv_snapshot;

/* These succeed if the files are there, or once they have been downloaded. */
fovea_status fv_obtain_weights(fv_snapshot *snapshot, fovea_error *err);
fovea_status fv_obtain_all(fv_snapshot *snapshot, fovea_error *err);
/* Obtains the text side of a snapshot whose vision side is complete. A tokenizer that the hub lacks is no
 * error here, since pictures do without it. */
fovea_status fv_obtain_text(fv_snapshot *snapshot, fovea_error *err);

#endif
