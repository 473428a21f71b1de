#include "pipeline/engine/plan/form.h"

int fv_form_rows(const fv_model *model, const fv_output_form *form, const fv_geometry *geometry)
{
    if (form->layer_count)
        return fv_state_rows(model, form->layers[0], geometry->rows);
    return form->pooled ? 1 : geometry->tokens;
}

int fv_form_cols(const fv_model *model, const fv_output_form *form)
{
    const fv_model_info *info = fv_model_describe(model);
    if (form->layer_count)
        return fv_state_cols(model, form->layers[0]);
    return form->logits ? info->label_count : form->pooled ? info->dim : info->token_cols;
}

size_t fv_form_bytes(const fv_model *model, const fv_output_form *form, const fv_geometry *geometry)
{
    return (size_t)fv_form_rows(model, form, geometry) *
           fv_encoded_row_bytes(form->encoding, form->dtype, fv_form_cols(model, form));
}

static fovea_status check_layers(const fv_model_info *model, const fovea_request *request, fovea_error *err)
{
    if (!request->layers || request->layer_count > FOVEA_MAX_LAYERS)
        return fv_fail(err, FOVEA_BAD_REQUEST, "layers has %zu entries: expected 1 to %d",
                       request->layers ? request->layer_count : 0, FOVEA_MAX_LAYERS);
    if (request->output > FOVEA_OUTPUT_TOKENS)
        return fv_fail(err, FOVEA_BAD_REQUEST, "output is \"%s\", but layers goes with \"tokens\"",
                       request->output == FOVEA_OUTPUT_POOLED ? "pooled" : "logits");
    if (!model->hidden_states)
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "layers does not apply: transformers keeps a %s model's hidden states in the order of "
                       "its windows",
                       model->family);
    return FOVEA_OK;
}

static fovea_status resolve_layers(const fv_model *model, const fovea_request *request, int *layers,
                                   fovea_error *err)
{
    const int states = fv_model_describe(model)->hidden_states;
    FV_TRY(check_layers(fv_model_describe(model), request, err));
    for (size_t i = 0; i < request->layer_count; i++) {
        const int asked = request->layers[i];
        if (asked < -states || asked >= states)
            return fv_fail(err, FOVEA_BAD_REQUEST,
                           "layers[%zu] is %d: the model's hidden states are 0 to %d, or -%d to -1", i, asked,
                           states - 1, states);
        layers[i] = asked < 0 ? asked + states : asked;
        if (fv_state_cols(model, layers[i]) != fv_state_cols(model, layers[0]))
            return fv_fail(
                err, FOVEA_BAD_REQUEST,
                "layers[%zu] is %d, which is %d wide, but layers[0] is %d wide: they must have one shape", i,
                asked, fv_state_cols(model, layers[i]), fv_state_cols(model, layers[0]));
    }
    return FOVEA_OK;
}

fovea_status fv_resolve_form(const fv_model *model, const fovea_request *request, int room[FOVEA_MAX_LAYERS],
                             fv_output_form *form, fovea_error *err)
{
    static const fv_output_form forms[] = {
        [FOVEA_F32] = {.dtype = FV_F32},
        [FOVEA_F16] = {.dtype = FV_F16},
        [FOVEA_BF16] = {.dtype = FV_BF16},
        [FOVEA_INT8] = {.encoding = FV_ENCODE_INT8},
        [FOVEA_FP8] = {.encoding = FV_ENCODE_E4M3},
        [FOVEA_BINARY] = {.encoding = FV_ENCODE_SIGNS},
    };
    const fv_model_info *info = fv_model_describe(model);
    *form = forms[request->dtype];
    form->pooled = request->output ? request->output != FOVEA_OUTPUT_TOKENS
                                   : info->pooled_by_default && !request->layer_count;
    form->logits = request->output == FOVEA_OUTPUT_LOGITS;
    form->normalize = request->normalize;
    if (request->layer_count) {
        FV_TRY(resolve_layers(model, request, room, err));
        form->layers = room;
        form->layer_count = (int)request->layer_count;
    }
    if (form->logits && !info->label_count)
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "output is \"logits\", but this %s checkpoint has no classifier that fovea runs: it "
                       "runs those of ViT, DINOv2 and Swin, as ...ForImageClassification saves them",
                       info->family);
    const int cols = fv_form_cols(model, form);
    if (form->encoding != FV_ENCODE_FLOATS && cols % 8)
        return fv_fail(err, FOVEA_UNSUPPORTED, "rows are %d wide: int8, fp8 and binary need a multiple of 8",
                       cols);
    return FOVEA_OK;
}
