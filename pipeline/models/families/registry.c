#include "pipeline/models/families/registry.h"

#include <stdio.h>
#include <string.h>

#include "pipeline/models/families/clip.h"
#include "pipeline/models/families/dinov2.h"
#include "pipeline/models/families/dinov3.h"
#include "pipeline/models/families/qwen.h"
#include "pipeline/models/families/swin.h"
#include "pipeline/models/families/vit.h"

static const fv_family FAMILIES[] = {
    {"qwen3_vl", "qwen3_vl", fv_read_qwen3_vl, .has_video_processor = true},
    {"qwen3_vl_moe", "qwen3_vl", fv_read_qwen3_vl, .has_video_processor = true},
    {"qwen3_5", "qwen3_5", fv_read_qwen3_5, .has_video_processor = true},
    {"qwen3_5_moe", "qwen3_5", fv_read_qwen3_5, .has_video_processor = true},
    {"qwen4", "qwen3_5", fv_read_qwen4, .has_video_processor = true},
    {"qwen4_moe", "qwen3_5", fv_read_qwen4, .has_video_processor = true},
    {"qwen4_exp", "qwen3_5", fv_read_qwen3_5, .has_video_processor = true},
    {"qwen2_5_vl", "qwen2_5_vl", fv_read_qwen2_5_vl, .has_video_processor = true},
    {"qwen2_vl", "qwen2_vl", fv_read_qwen2_vl, .has_video_processor = true},
    {"dinov2", "dinov2", .read = fv_read_dinov2},
    {"dinov2_with_registers", "dinov2", .read = fv_read_dinov2_with_registers},
    {"dinov3_vit", "dinov3", .read = fv_read_dinov3},
    {"vit", "vit", .read = fv_read_vit},
    {"clip", "clip", fv_read_clip, .read_text = fv_read_clip_text, "CLIPTokenizer"},
    {"clip_vision_model", "clip", .read = fv_read_clip},
    {"siglip", "siglip", fv_read_siglip, .read_text = fv_read_siglip_text, "SiglipTokenizer"},
    {"siglip_vision_model", "siglip", .read = fv_read_siglip},
    {"siglip2", "siglip2", fv_read_naflex, .read_text = fv_read_siglip_text, "Siglip2Tokenizer"},
    {"siglip2_vision_model", "siglip2", .read = fv_read_naflex},
    {"swin", "swin", .read = fv_read_swin},
};

static void reject_model_type(const fv_section *config)
{
    char known[sizeof config->err->message] = "";
    for (size_t i = 0; i < FV_COUNT(FAMILIES); i++) {
        const size_t used = strlen(known);
        (void)snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", FAMILIES[i].model_type);
    }
    fv_section_reject(config, "model_type", FOVEA_UNSUPPORTED, "one of %s", known);
}

const fv_family *fv_find_family(const fv_section *config)
{
    const char *model_type = fv_section_string(config, "model_type", "");
    for (size_t i = 0; i < FV_COUNT(FAMILIES); i++)
        if (strcmp(model_type, FAMILIES[i].model_type) == 0)
            return &FAMILIES[i];
    reject_model_type(config);
    return NULL;
}
