/* The hub converts pickled weights to safetensors, and offers the result as a pull request that most owners
 * never merge. */
#ifndef FV_PIPELINE_HUB_CONVERSION_H
#define FV_PIPELINE_HUB_CONVERSION_H

#include "pipeline/hub/remote.h"

/* Finds the commit that holds the conversion of `commit`, by transformers' rule: an open pull request of the
 * hub's bot that adds one commit to it. Unlike transformers, it never asks the hub to make one. */
fovea_status fv_find_conversion(fv_remote *remote, const char *commit, char converted[FV_COMMIT_SIZE],
                                fovea_error *err);

#endif
