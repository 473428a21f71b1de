/* Opens a checkpoint: finds its family, and lets that read it. */
#include "pipeline/models/model.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "pipeline/checkpoint/layout.h"
#include "pipeline/models/families/registry.h"

/* Settings nested in processor_config.json take precedence over those in a file of their own. The caller
 * releases the section's object. */
static fv_section load_processor(const char *folder, const char *key, const char *file, fovea_error *err)
{
    if (fv_file_exists(folder, FV_PROCESSOR_FILE)) {
        const fv_section outer = fv_section_load(folder, FV_PROCESSOR_FILE, err);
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
    static const char file[] = FV_VIDEO_PROCESSOR_FILE;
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
    fv_importer im = {.model = m, .config = fv_section_load(folder, FV_CONFIG_FILE, err), .err = err};
    const fv_family *family = fv_find_family(&im.config);
    im.processor = load_processor(folder, "image_processor", FV_IMAGE_PROCESSOR_FILE, err);
    im.video_processor = load_video_processor(folder, &im.processor);
    if (family && err->status == FOVEA_OK && fv_weights_open(folder, &m->weights, err) == FOVEA_OK) {
        m->info = (fv_model_info){.family = family->name, .merge = 1, .temporal = 1};
        m->levels = 1;
        family->read(&im);
    }
    json_decref(im.video_processor.object);
    json_decref(im.processor.object);
    json_decref(im.config.object);
}

static fovea_status read_folder(const char *folder, fv_model *m, fovea_error *err)
{
    fv_checkpoint_layout layout;
    FV_TRY(fv_find_layout(fv_read_json_in_folder, folder, &layout, err));
    json_decref(layout.config);
    char inner[PATH_MAX + sizeof layout.subfolder];
    (void)snprintf(inner, sizeof inner, "%s/%s", folder, layout.subfolder);
    read_checkpoint(inner, m, err);
    if (err->status != FOVEA_OK && layout.subfolder[0])
        fv_error_set(err, err->status, "in %s: %s", layout.subfolder, err->message);
    return err->status;
}

fovea_status fv_model_open(const char *folder, fv_model **model, fovea_error *err)
{
    fv_model *m = calloc(1, sizeof *m);
    if (!m)
        return fv_fail_memory(err);
    fovea_error first = {0};
    const fovea_status status = read_folder(folder, m, &first);
    if (status != FOVEA_OK) {
        fv_model_close(m);
        return fv_fail(err, status, "%.200s: %s", folder, first.message);
    }

    const int last = m->levels - 1;
    m->info.token_cols = m->merger_count ? m->info.dim * m->merger_count : fv_width_at(m, last);
    m->info.rows_per_token = last ? fv_fixed_rows(m, 0) / fv_fixed_rows(m, last) : fv_merged_patches(m);
    m->info.hidden_states = m->states_by_level ? m->levels + 1 : m->window ? 0 : m->depth + 1;
    *model = m;
    return FOVEA_OK;
}

void fv_model_close(fv_model *model)
{
    if (!model)
        return;
    fv_weights_close(model->weights);
    for (int i = 0; i < model->info.label_count; i++)
        free(model->info.labels[i]);
    free(model->info.labels);
    free(model);
}

const fv_model_info *fv_model_describe(const fv_model *model)
{
    return &model->info;
}
