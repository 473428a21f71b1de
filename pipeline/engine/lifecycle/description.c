#include "pipeline/engine/lifecycle/description.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "pipeline/engine/plan/bounds.h"
#include "pipeline/models/quant/quantize.h"

struct fv_description {
    fovea_info info;
    char numerics[256], fingerprint[FOVEA_FINGERPRINT_SIZE];
    char text_fingerprint[FOVEA_FINGERPRINT_SIZE], classifier_fingerprint[FOVEA_FINGERPRINT_SIZE];
};

static fovea_memory_plan plan_memory(const fv_device *device)
{
    fovea_memory_plan plan = fv_encoder_memory(device->encoder);
    plan.transfers += device->settings.frame_pool_bytes;
    plan.decoding = device->settings.options.decode_bytes;
    return plan;
}

/* `format` is that of quantized weights, or null. A device's JPEG decoder gives libjpeg-turbo's pixels too.
 */
static void name_numerics(const fovea_engine *engine, const char *format, char *text, size_t room)
{
    const fovea_options *o = &engine->settings.options;
    char precision[64];
    if (format)
        snprintf(precision, sizeof precision, "%s%s in %s", format,
                 o->quantize_activations ? " with its activations" : "", o->precision);
    snprintf(text, room, "%s (%s), %s, libjpeg-turbo", engine->device->backend->name,
             engine->device->backend->kernels, format ? precision : o->precision);
}

static const char *spell(const uint8_t *digest, char fingerprint[FOVEA_FINGERPRINT_SIZE])
{
    return sodium_bin2hex(fingerprint, FOVEA_FINGERPRINT_SIZE, digest, FOVEA_FINGERPRINT_SIZE / 2);
}

fv_description *fv_description_create(const fovea_engine *engine)
{
    fv_description *description = malloc(sizeof *description);
    if (!description)
        return NULL;
    const fv_model_settings *settings = &engine->settings;
    const fv_model_info *model = settings->model_info;
    const char *format = model->format == FV_WEIGHTS_FLOAT ? NULL : fv_format_name(model->format);
    fv_bounds bounds;
    fv_resolve_bounds(settings, &(fovea_request){0}, &bounds, NULL);
    fv_fingerprint(settings, engine->digest, &bounds, description->fingerprint);
    name_numerics(engine, format, description->numerics, sizeof description->numerics);

    fovea_info *info = &description->info;
    *info = (fovea_info){
        .model = settings->options.model,
        .family = model->family,
        .fingerprint = description->fingerprint,
        .numerics = description->numerics,
        .device_choice = settings->device->choice,
        .dim = model->dim,
        .token_cols = model->token_cols,
        .deepstack = model->deepstack,
        .merge = model->merge,
        .patch = model->patch,
        .temporal = model->temporal,
        .fixed_size = model->fixed_size,
        .pooled_by_default = model->pooled_by_default,
        .min_pixels = bounds.picture.min_pixels,
        .default_max_pixels = bounds.picture.max_pixels,
        .default_total_pixels = bounds.clip.total_pixels,
        .memory = plan_memory(engine->device),
        .options = settings->options,
        .hidden_states = model->hidden_states,
        .label_count = model->label_count,
        .labels = (const char *const *)model->labels,
        .prefix_tokens = model->prefix,
        .max_size_patches = fv_most_size_patches(settings),
    };
    if (settings->text) {
        const fv_text_info *text = fv_text_describe(settings->text);
        info->max_text_tokens = text->max_tokens;
        info->logit_scale = text->logit_scale;
        info->logit_bias = text->logit_bias;
        info->text_fingerprint = spell(engine->text_digest, description->text_fingerprint);
    }
    if (model->label_count)
        info->classifier_fingerprint = spell(engine->classifier_digest, description->classifier_fingerprint);
    if (format)
        info->options.precision = format;
    memcpy(info->released_options, &info->options, sizeof info->released_options);
    return description;
}

const fovea_info *fv_description_info(const fv_description *description)
{
    return &description->info;
}

void fv_description_log(const fv_description *description)
{
    const fovea_info *info = &description->info;
    const fovea_options *o = &info->options;
    fv_log(FV_LOG_INFO, "model: %s (%s), fingerprint %s, numerics: %s", info->model, info->family,
           info->fingerprint, info->numerics);
    fv_log(FV_LOG_INFO,
           "limits: max_pixels %" PRId64 ", max_source_pixels %" PRId64
           ", batch_patches %d, decode_threads %d",
           o->max_pixels, o->max_source_pixels, o->batch_patches, o->decode_threads);
    if (info->max_text_tokens)
        fv_log(FV_LOG_INFO, "text: up to %d tokens, fingerprint %s", info->max_text_tokens,
               info->text_fingerprint);
}

void fv_description_log_memory(const fv_description *description)
{
    const fovea_options *o = &description->info.options;
    const fovea_memory_plan *m = &description->info.memory;
    fv_log(FV_LOG_INFO,
           "memory in MB: weights %.0f, activations %.0f, transfers %.0f, video decoders up to %.0f, pinned "
           "%.0f, decoding up to %.0f",
           (double)m->weights / 1e6, (double)m->activations / 1e6, (double)m->transfers / 1e6,
           (double)o->video_decoder_bytes / 1e6, (double)m->pinned / 1e6, (double)m->decoding / 1e6);
}
