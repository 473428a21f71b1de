#ifndef FV_PIPELINE_HUB_DOWNLOAD_H
#define FV_PIPELINE_HUB_DOWNLOAD_H

#include <fovea/fovea.h>

#include "pipeline/hub/extract.h"

typedef struct fv_download_order {
    fv_remote *remote;
    const fv_repository *into;
    const fv_remote_file *file;
    const fv_extract *extract;   /* null for the whole file */
    fovea_progress_fn *progress; /* optional */
    void *user;
} fv_download_order;

/* Brings a file into its commit's snapshot: resumed if it was begun, verified, and only then visible. Waits
 * while another process, ours or huggingface_hub's, downloads the same blob. */
fovea_status fv_download(const fv_download_order *order, fovea_error *err);

#endif
