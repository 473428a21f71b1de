#include <stdio.h>
#include <stdlib.h>

#include <fovea/fovea.h>

#include "clients/cli/commands/commands.h"
#include "clients/cli/output/progress.h"

static bool with_text;

static const fv_flag flags[] = {
    {"text-tower", NULL, "fetch the text tower and the tokenizer too, if the model has them",
     .on = &with_text},
    {0},
};

static fv_exit run(const fv_invocation *call, fovea_error *err)
{
    if (call->operands.count != 1)
        return fv_exit_for(
            fv_fail(err, FOVEA_BAD_REQUEST, "name one model, as in: %s", fv_pull_command.examples[0]));
    fv_progress progress = {0};
    char *folder = NULL;
    const fovea_status status = (with_text ? fovea_pull_text : fovea_pull)(
        call->operands.at[0], true, fv_progress_download, &progress, &folder, err);
    fv_progress_clear(&progress);
    if (status == FOVEA_OK)
        puts(folder);
    free(folder);
    return fv_exit_for(status);
}

const fv_command fv_pull_command = {
    .name = "pull",
    .summary = "download a model from the Hugging Face hub",
    .synopsis = "ORG/NAME [--text-tower]",
    .about =
        "Brings a model in the Hugging Face cache up to date, and prints its folder. An interrupted "
        "download resumes, and a damaged file is fetched again. A model of a family that fovea does not run "
        "is refused before its weights are fetched. Other commands download a missing model too, but never "
        "look for a newer one.\n"
        "HF_HOME or HF_HUB_CACHE moves the cache from ~/.cache/huggingface/hub, HF_TOKEN opens gated and "
        "private models, and HF_ENDPOINT names a mirror. The usual proxy and CA-bundle variables apply.",
    .examples = {"fovea pull facebook/dinov2-small",
                 "fovea pull google/siglip2-base-patch16-224 --text-tower"},
    .groups = {{"Options", flags}},
    .takes_operands = true,
    .run = run,
};
