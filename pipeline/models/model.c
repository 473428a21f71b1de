/* Opening a checkpoint: finds its family, and lets that read it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/models/families/family.h"

typedef struct family {
    const char *model_type, *name;
    void (*read)(fv_reader *r);
} family;

static const family FAMILIES[] = {
    {"qwen3_vl", "qwen3_vl", fv_read_qwen3_vl},
    {"qwen3_vl_moe", "qwen3_vl", fv_read_qwen3_vl},
    {"qwen3_5", "qwen3_5", fv_read_qwen3_5},
    {"qwen3_5_moe", "qwen3_5", fv_read_qwen3_5},
    {"qwen4_exp", "qwen3_5", fv_read_qwen3_5},
    {"qwen2_5_vl", "qwen2_5_vl", fv_read_qwen2_5_vl},
    {"qwen2_vl", "qwen2_vl", fv_read_qwen2_vl},
    {"dinov2", "dinov2", fv_read_dinov2},
    {"dinov2_with_registers", "dinov2", fv_read_dinov2_with_registers},
    {"dinov3_vit", "dinov3", fv_read_dinov3},
    {"vit", "vit", fv_read_vit},
    {"clip", "clip", fv_read_clip},
    {"clip_vision_model", "clip", fv_read_clip},
    {"siglip", "siglip", fv_read_siglip},
    {"siglip_vision_model", "siglip", fv_read_siglip},
    {"siglip2", "siglip2", fv_read_naflex},
    {"siglip2_vision_model", "siglip2", fv_read_naflex},
    {"swin", "swin", fv_read_swin},
};

static const family *find_family(const fv_section *config)
{
    const char *model_type = fv_section_string(config, "model_type", "");
    char known[320];
    for (size_t i = 0, at = 0; i < FV_COUNT(FAMILIES); i++) {
        if (strcmp(model_type, FAMILIES[i].model_type) == 0)
            return &FAMILIES[i];
        at += (size_t)snprintf(known + at, sizeof known - at, "%s%s", i ? ", " : "", FAMILIES[i].model_type);
        assert(at < sizeof known);
    }
    fv_section_reject(config, "model_type", FOVEA_UNSUPPORTED, "one of %s", known);
    return NULL;
}

/* Settings nested in processor_config.json come before those in a file of their own. The caller releases the
 * section's object. */
static fv_section load_processor(const char *folder, const char *key, const char *file, fovea_error *err)
{
    if (fv_file_exists(folder, "processor_config.json")) {
        const fv_section outer = fv_section_load(folder, "processor_config.json", err);
        const fv_section nested = fv_section_child(&outer, key);
        json_incref(nested.object);
        json_decref(outer.object);
        if (nested.object)
            return nested;
    }
    return fv_section_load(folder, file, err);
}

/* Like transformers, falls back on the image processor's settings. */
static fv_section load_video_processor(const char *folder, const fv_section *image)
{
    static const char file[] = "video_preprocessor_config.json";
    fovea_error absent = {0};
    fv_section own =
        load_processor(folder, "video_processor", file, fv_file_exists(folder, file) ? image->err : &absent);
    own.err = image->err;
    if (own.object)
        return own;
    json_incref(image->object);
    return *image;
}

static void read_checkpoint(const char *folder, fv_model *m, fovea_error *err)
{
    fv_reader r = {.model = m, .config = fv_section_load(folder, "config.json", err), .root = "", .err = err};
    const family *found = find_family(&r.config);
    r.processor = load_processor(folder, "image_processor", "preprocessor_config.json", err);
    r.video_processor = load_video_processor(folder, &r.processor);
    if (found && err->status == FOVEA_OK && fv_weights_open(folder, &m->weights, err) == FOVEA_OK) {
        m->info = (fv_model_info){.family = found->name, .merge = 1, .temporal = 1};
        m->levels = 1;
        found->read(&r);
    }
    json_decref(r.video_processor.object);
    json_decref(r.processor.object);
    json_decref(r.config.object);
}

fovea_status fv_model_open(const char *folder, fv_model **model, fovea_error *err)
{
    fv_model *m = calloc(1, sizeof *m);
    if (!m)
        return fv_fail_memory(err);
    fovea_error first = {0};
    read_checkpoint(folder, m, &first);
    if (first.status != FOVEA_OK) {
        fv_model_close(m);
        return fv_fail(err, first.status, "%.200s: %s", folder, first.message);
    }

    const int last = m->levels - 1;
    m->info.token_cols = m->merger_count ? m->info.dim * m->merger_count : fv_width_at(m, last);
    m->info.rows_per_token = last ? fv_fixed_rows(m, 0) / fv_fixed_rows(m, last) : fv_merged_patches(m);
    *model = m;
    return FOVEA_OK;
}

void fv_model_close(fv_model *model)
{
    if (!model)
        return;
    fv_weights_close(model->weights);
    free(model);
}

const fv_model_info *fv_model_describe(const fv_model *model)
{
    return &model->info;
}
