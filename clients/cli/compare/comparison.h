/* Runs files through a model in some precision and in fp32, side by side. */
#ifndef FV_CLI_COMPARISON_H
#define FV_CLI_COMPARISON_H

#include <fovea/fovea.h>
#include <jansson.h>

#include "clients/cli/request/request_flags.h"

typedef struct fv_comparison {
    fovea_options options;           /* of the engine to test */
    const fv_request_flags *request; /* its dtype is tested too */
    const fv_input *files;
    size_t count;
    size_t batch;         /* files at a time; at most FV_EMBEDDER_MAX_ITEMS */
    double layer_seconds; /* allowed for finding the layers that lose most */
} fv_comparison;

/* The caller releases *report, which docs/cli.md describes. Bad files are logged, and counted there. */
fovea_status fv_compare(const fv_comparison *plan, json_t **report, fovea_error *err);

#endif
