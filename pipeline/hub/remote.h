/* Talking to the hub. */
#ifndef FV_PIPELINE_HUB_REMOTE_H
#define FV_PIPELINE_HUB_REMOTE_H

#include <jansson.h>

#include "pipeline/hub/environment.h"

typedef struct fv_remote {
    const fv_repository *repository;
    const fv_http_ops *ops;
    fv_http_client *http;
    fv_hub_access access;
    bool may_be_unreachable; /* the caller can do without the hub, so a network failure is not retried */
} fv_remote;

typedef struct fv_remote_file {
    const char *name;
    bool exists;
    char commit[FV_COMMIT_SIZE], etag[FV_HUB_NAME_SIZE]; /* safe in paths */
    uint64_t bytes;
} fv_remote_file;

/* A half-open range of a file's bytes. */
typedef struct fv_byte_range {
    uint64_t begin, end;
} fv_byte_range;

typedef fovea_status fv_receive_fn(void *user, const void *data, size_t bytes, fovea_error *err);

fovea_status fv_remote_open(fv_remote *remote, const fv_repository *repository, fovea_error *err);
/* Also after a failure to open. */
void fv_remote_close(fv_remote *remote);

/* A file that the hub does not have is no error. */
fovea_status fv_remote_stat(fv_remote *remote, const char *revision, const char *name, fv_remote_file *file,
                            fovea_error *err);
/* Hands over exactly the range's bytes, in order, whether or not the server honours ranges. Reconnects for as
 * long as each connection gets further. */
fovea_status fv_remote_read(fv_remote *remote, const fv_remote_file *file, fv_byte_range span,
                            fv_receive_fn *receive, void *user, fovea_error *err);
/* The same, into memory that has room for the range. */
fovea_status fv_remote_copy(fv_remote *remote, const fv_remote_file *file, fv_byte_range span, void *memory,
                            fovea_error *err);

/* The caller releases the documents that these two return. */
fovea_status fv_remote_json(fv_remote *remote, const fv_remote_file *file, json_t **document,
                            fovea_error *err);
/* Asks the hub's API. `query` is what follows /api/models/ORG/NAME/. */
fovea_status fv_remote_query(fv_remote *remote, const char *query, json_t **document, fovea_error *err);

#endif
