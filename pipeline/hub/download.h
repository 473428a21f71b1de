#ifndef FV_PIPELINE_HUB_DOWNLOAD_H
#define FV_PIPELINE_HUB_DOWNLOAD_H

#include <fovea/fovea.h>

#include "pipeline/hub/verify.h"

/* Brings a file into the snapshot of `commit`: resumed if it was begun, verified, and only then visible.
 * Waits while another process, ours or huggingface_hub's, downloads the same blob. `progress` may be null. */
fovea_status fv_download(const fv_blob *blob, const char *commit, fovea_progress_fn *progress, void *user,
                         fovea_error *err);

#endif
