#include <stdio.h>

#include "clients/cli/commands/commands.h"
#include "clients/cli/output/progress.h"

static struct {
    const char *format, *out;
} given;

static const fv_flag flags[] = {
    {"format", "int8|fp8|nvfp4", "of the blocks' weights", .text = &given.format},
    {"out", "DIR", "a new or empty folder", .text = &given.out},
    {0},
};

static fovea_status quantize(const fv_config *config, fovea_error *err)
{
    if (!config->model || !given.format || !given.out)
        return fv_fail(err, FOVEA_BAD_REQUEST, "give --model, --format and --out, as in: %s",
                       fv_quantize_command.examples[0]);
    fv_progress progress = {0};
    fovea_options options = fv_engine_options(config);
    options.precision = given.format;
    options.progress = fv_progress_download;
    options.progress_user = &progress;
    const fovea_status status = fovea_quantize(&options, given.out, err);
    fv_progress_clear(&progress);
    if (status == FOVEA_OK)
        fprintf(stderr, "wrote the tower in %s to %s; fovea compare shows what that costs\n", given.format,
                given.out);
    return status;
}

static fv_exit run(const fv_invocation *call, fovea_error *err)
{
    return fv_exit_for(quantize(&call->config, err));
}

const fv_command fv_quantize_command = {
    .name = "quantize",
    .summary = "write a model's tower with INT8, FP8 or NVFP4 weights",
    .synopsis = "--model M --format int8|fp8|nvfp4 --out DIR [--keep-layers LIST]",
    .about = "Writes the vision tower alone, as a checkpoint that --model "
             "loads. The folder "
             "appears whole or not at all. It needs no GPU.\n"
             "Quantizing can ruin embeddings, so first try your own pictures with fovea compare.",
    .examples = {"fovea quantize --model facebook/dinov2-small --format int8 --out dinov2-int8",
                 "fovea quantize --model Qwen/Qwen3-VL-2B-Instruct --format nvfp4 --keep-layers '*.down' "
                 "--out qwen-nvfp4"},
    .groups = {{"Options", flags}},
    .settings = FV_ENGINE_SETTINGS,
    .run = run,
};
