#include "pipeline/engine/settings/open_model.h"

#include <stdlib.h>

#include "base/cores.h"
#include "base/log.h"
#include "pipeline/engine/settings/options.h"
#include "pipeline/models/quant/quantize.h"

fovea_status fv_open_model(const fovea_options *options, fv_model **model, fovea_error *err)
{
    char *folder;
    FV_TRY((options->text_tower ? fovea_pull_text : fovea_pull)(options->model, false, options->progress,
                                                                options->progress_user, &folder, err));
    const fovea_status status = fv_model_open(folder, model, err);
    free(folder);
    FV_TRY(status);
    const fv_quantization quantization = {
        .format = fv_parse_format(options->precision),
        .keep = options->keep_layers && *options->keep_layers ? options->keep_layers : NULL,
        .fake_inputs = options->quantize_activations,
        .measure = options->measure_layers,
    };
    return fv_model_quantize(*model, &quantization, err);
}

fovea_status fv_open_text_side(const fovea_options *options, const fv_model *model, fv_text_side **text,
                               fovea_error *refusal, fovea_error *err)
{
    *text = NULL;
    if (!options->text_tower) {
        fv_error_set(
            refusal, FOVEA_UNSUPPORTED,
            "no text tower is loaded: start fovea with --text-tower (the option text_tower), and a model "
            "that has one, such as CLIP or SigLIP");
        return FOVEA_OK;
    }
    const fovea_status status = fv_text_open(model, text, refusal);
    if (status != FOVEA_UNSUPPORTED)
        return status == FOVEA_OK ? status : fv_fail(err, status, "%s", refusal->message);
    fv_log(FV_LOG_INFO, "%s: %s", options->model, refusal->message);
    return FOVEA_OK;
}

fovea_status fv_write_quantized(const fovea_options *options, const char *folder, fovea_error *err)
{
    fovea_error unread;
    err = err ? err : &unread;
    if (fv_parse_format(options->precision) == FV_WEIGHTS_FLOAT)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the format is \"%.64s\": expected " FV_FORMAT_NAMES,
                       options->precision ? options->precision : "");
    FV_TRY(fv_check_options(options, err));
    fv_model *model = NULL;
    fovea_status status = fv_open_model(options, &model, err);
    if (status == FOVEA_OK)
        status = fv_model_write(model, folder, options->threads ? options->threads : fv_usable_cores(), err);
    fv_model_close(model);
    return status;
}
