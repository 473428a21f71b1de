#include <string.h>

#include "clients/cli/commands/commands.h"
#include "clients/cli/output/progress.h"
#include "server/server.h"

static fv_exit run(const fv_invocation *call, fovea_error *err)
{
    fv_progress progress = {0};
    const fovea_status status = fv_serve(&call->config, fv_progress_download, &progress, err);
    fv_progress_clear(&progress);
    if (call->config.log_format && !strcmp(call->config.log_format, "json"))
        *err->message = '\0'; /* the log has it, and must stay JSON */
    return fv_exit_for(status);
}

const fv_command fv_serve_command = {
    .name = "serve",
    .summary = "answer embedding requests over ZeroMQ",
    .synopsis = "[--config FILE] [--model M] [--bind ENDPOINT] [--http HOST:PORT] [SETTING...]",
    .about = "Loads a model, warms the device, logs \"ready on ENDPOINT\" and answers requests over ZeroMQ. "
             "SIGTERM or Ctrl-C stops it once the requests it has admitted are answered.",
    .examples = {"fovea serve --model facebook/dinov2-small",
                 "fovea serve --model Qwen/Qwen3-VL-2B-Instruct --device cuda --http 127.0.0.1:8080"},
    .settings = FV_SERVER_SETTINGS,
    .run = run,
};
