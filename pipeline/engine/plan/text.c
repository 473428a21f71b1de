#include "pipeline/engine/plan/text.h"

#include <stdlib.h>

static fovea_status tokenize(const fv_item_planning *p, fovea_error *err)
{
    const fovea_payload *text = p->given->payloads;
    if (!(p->item->tokens = malloc(sizeof *p->item->tokens)))
        return fv_fail_memory(err);
    return fv_text_tokenize(p->settings->text, text->data, text->data ? text->bytes : 0, p->item->tokens,
                            err);
}

fovea_status fv_plan_text(const fv_item_planning *p, fovea_error *err)
{
    const fv_model_settings *settings = p->settings;
    const fv_output_form *form = &p->job->form;
    if (!settings->text)
        return fv_fail(err, settings->text_refusal.status, "%s", settings->text_refusal.message);
    if (form->layer_count)
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "layers does not apply to a text, which has only a pooled vector: leave it out");
    if (!form->pooled)
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "output is \"tokens\", but a text has only a pooled vector: ask for \"pooled\"");
    FV_TRY(tokenize(p, err));

    const fv_tokens *tokens = p->item->tokens;
    const int dim = settings->model_info->dim;
    const fv_job_segment segment = {
        .tower = &settings->text_tower,
        .source = FV_SOURCE_TEXT,
        .geometry = fv_text_geometry(settings->text, tokens),
        .out_bytes = fv_encoded_row_bytes(form->encoding, form->dtype, dim),
    };
    FV_TRY(fv_create_segments(p, segment, 0, err));
    *p->item->result = (fovea_result){.rank = 1,
                                      .shape = {dim},
                                      .bytes = segment.out_bytes,
                                      .text_tokens = tokens->count,
                                      .truncated = tokens->truncated};
    return FOVEA_OK;
}
