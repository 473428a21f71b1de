/* The entry points of fovea.h that take structs. They convert those to this release's sizes. */
#include <stdlib.h>

#include "base/abi.h"
#include "pipeline/engine/engine.h"

fovea_status fovea_quantize_sized(const fovea_options *options, size_t options_size, const char *folder,
                                  fovea_error *err)
{
    fovea_options ours;
    FV_TRY(fv_import_struct(&ours, sizeof ours, options, options_size, "fovea_options", err));
    return fv_quantize(&ours, folder, err);
}

fovea_status fovea_open_sized(const fovea_options *options, size_t options_size, fovea_engine **engine,
                              fovea_error *err)
{
    fovea_options ours;
    *engine = NULL;
    FV_TRY(fv_import_struct(&ours, sizeof ours, options, options_size, "fovea_options", err));
    return fv_engine_open(&ours, NULL, engine, err);
}

void fovea_statistics_sized(fovea_engine *engine, fovea_stats *stats, size_t stats_size)
{
    const fovea_stats ours = fv_statistics(engine);
    fv_export_struct(stats, stats_size, &ours, sizeof ours);
}

/* If the caller's items have another size than ours, points the request at a copy, which the caller frees. */
static fovea_status import_items(fovea_request *request, size_t item_size, fovea_item **copy,
                                 fovea_error *err)
{
    const char *theirs = (const char *)request->items;
    if (item_size == sizeof **copy || !theirs || !request->item_count)
        return FOVEA_OK;
    if (!(request->items = *copy = calloc(request->item_count, sizeof **copy)))
        return fv_fail_memory(err);
    for (size_t i = 0; i < request->item_count; i++)
        FV_TRY(
            fv_import_struct(*copy + i, sizeof **copy, theirs + i * item_size, item_size, "fovea_item", err));
    return FOVEA_OK;
}

fovea_status fovea_plan_sized(fovea_engine *engine, const fovea_request *request, size_t request_size,
                              size_t item_size, fovea_job **job, fovea_error *err)
{
    fovea_request ours;
    fovea_item *items = NULL;
    *job = NULL;
    FV_TRY(fv_import_struct(&ours, sizeof ours, request, request_size, "fovea_request", err));
    fovea_status status = import_items(&ours, item_size, &items, err);
    if (status == FOVEA_OK)
        status = fv_plan(engine, &ours, job, err);
    free(items);
    return status;
}

fovea_status fovea_embed_sized(fovea_engine *engine, const fovea_request *request, size_t request_size,
                               size_t item_size, fovea_job **job, fovea_error *err)
{
    FV_TRY(fovea_plan_sized(engine, request, request_size, item_size, job, err));
    return fv_await(job, err);
}
