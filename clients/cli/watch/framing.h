/* How a live frame is asked for, so that the model sees all of it unless the flags say otherwise. */
#ifndef FV_CLI_WATCH_FRAMING_H
#define FV_CLI_WATCH_FRAMING_H

#include "clients/cli/request/embedder.h"
#include "pipeline/media/live.h"

typedef struct fv_framing {
    fovea_query query; /* but for its frame */
    /* The model's usual grid, if each frame is to get a size of its own shape instead. Otherwise zeros. */
    int patch, columns, rows;
} fv_framing;

/* Plans a blank frame, so it fails if the model refuses what `asked` asks for. */
fovea_status fv_framing_choose(fv_embedder *embedder, const fovea_query *asked, fv_framing *framing,
                               fovea_error *err);

/* As fv_embedder_run, but it also fails if the reply's one item did. */
fovea_status fv_framing_embed(const fv_framing *framing, fv_embedder *embedder, const fv_live_frame *frame,
                              const fovea_reply **reply, fovea_error *err);

#endif
