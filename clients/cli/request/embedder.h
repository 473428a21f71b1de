/* One way to embed files, whether the model is in this process or behind a server. One thread at a time. */
#ifndef FV_CLI_EMBEDDER_H
#define FV_CLI_EMBEDDER_H

#include <fovea/client.h>
#include <fovea/fovea.h>

#include "base/error.h"

enum { FV_EMBEDDER_MAX_ITEMS = 64 };
#define FV_EMBEDDER_MAX_BYTES (UINT64_C(4) << 30) /* without a server, which has a limit of its own */

/* Where the model is: in `engine`, or else at server.endpoint. */
typedef struct fv_provider {
    fovea_engine *engine;
    fovea_client_options server;
} fv_provider;

typedef struct fv_embedder_info {
    const char *model;
    const char *text_fingerprint, *classifier_fingerprint; /* only of the parts that the model has */
    size_t max_items;                                      /* of one call; at most FV_EMBEDDER_MAX_ITEMS */
    uint64_t max_bytes;
    int patch; /* its side, in pixels */
} fv_embedder_info;

typedef struct fv_embedder fv_embedder;

/* Any number of embedders may share an engine, which must outlive them. */
fovea_status fv_embedder_open(const fv_provider *provider, fv_embedder **embedder, fovea_error *err);
void fv_embedder_close(fv_embedder *embedder);
const fv_embedder_info *fv_embedder_describe(const fv_embedder *embedder);

typedef fovea_status fv_part_fn(void *user, const fovea_array *part, fovea_error *err);

/* Waits for the answer, which lasts until the next call. If the query asks for parts, and a server sends any,
 * they go to `on_part` first; otherwise that may be null. */
fovea_status fv_embedder_run(fv_embedder *embedder, const fovea_query *query, fv_part_fn *on_part, void *user,
                             const fovea_reply **reply, fovea_error *err);

#endif
