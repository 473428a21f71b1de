#include "clients/cli/request/model.h"

#include <stdio.h>

#include "clients/cli/output/progress.h"
#include "clients/cli/request/remote.h"

fovea_options fv_options_for(const fv_config *config, const fv_request_flags *request)
{
    fovea_options options = fv_engine_options(config);
    if (!options.max_pixels && request->query.max_pixels > 1 << 20) /* no device's default is lower */
        options.max_pixels = request->query.max_pixels;
    options.text_tower |= fv_request_is_text(request);
    return options;
}

fovea_status fv_open_engine(fovea_options options, fovea_engine **engine, fovea_error *err)
{
    if (!options.model)
        return fv_fail(err, FOVEA_BAD_REQUEST, "give --model FOLDER or --model ORG/NAME");
    fv_progress progress = {0};
    options.progress = fv_progress_download;
    options.progress_user = &progress;
    const fovea_status status = fovea_open(&options, engine, err);
    fv_progress_clear(&progress);
    if (status == FOVEA_OK)
        fprintf(stderr, "device: %s\n", fovea_describe(*engine)->device_choice);
    return status;
}

fovea_status fv_provider_open(fv_provider *provider, bool remote, fovea_options options, fovea_error *err)
{
    *provider = (fv_provider){.server = fv_remote_options(FV_OUTAGE_S, FV_TIMEOUT_S)};
    return remote ? FOVEA_OK : fv_open_engine(options, &provider->engine, err);
}
