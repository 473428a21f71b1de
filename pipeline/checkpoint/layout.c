#include "pipeline/checkpoint/layout.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

fovea_status fv_read_json_in_folder(const void *folder, const char *file, json_t **document, fovea_error *err)
{
    *document = NULL;
    char path[PATH_MAX];
    errno = ENAMETOOLONG;
    const bool fits = snprintf(path, sizeof path, "%s/%s", (const char *)folder, file) < PATH_MAX;
    FILE *stream = fits ? fopen(path, "rbe") : NULL;
    if (!stream)
        return errno == ENOENT ? FOVEA_OK : fv_fail(err, FOVEA_BAD_REQUEST, "%s: %m", file);
    json_error_t syntax;
    *document = json_loadf(stream, 0, &syntax);
    (void)fclose(stream);
    return *document ? FOVEA_OK
                     : fv_fail(err, FOVEA_BAD_REQUEST, "%s: not JSON at line %d: %s", file, syntax.line,
                               syntax.text);
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* sentence-transformers lists the model first, and then what it does to the model's vector. Normalizing keeps
 * the direction, and is an option of each request. Any other step would make our vectors differ from its. */
static fovea_status read_modules(const json_t *modules, fv_checkpoint_layout *layout, fovea_error *err)
{
    const char *path = text_at(json_array_get(modules, 0), "path");
    if (!*path)
        return FOVEA_OK;
    if (path[0] == '.' || path[strspn(path, FV_NAME_CHARACTERS)] ||
        strlen(path) + 2 > sizeof layout->subfolder)
        return fv_fail(
            err, FOVEA_BAD_REQUEST,
            FV_MODULES_FILE
            ": the model's path is \"%.100s\"; expected the name of a subfolder, in letters, digits and ._-",
            path);
    for (size_t i = 1; i < json_array_size(modules); i++) {
        const char *type = text_at(json_array_get(modules, i), "type"), *class = strrchr(type, '.');
        if (!class || strcmp(class, ".Normalize") != 0)
            return fv_fail(err, FOVEA_UNSUPPORTED,
                           FV_MODULES_FILE ": \"%.100s\" follows the model; expected Normalize or nothing. "
                                           "For the model's own vectors, name its subfolder, %s",
                           type, path);
    }
    (void)snprintf(layout->subfolder, sizeof layout->subfolder, "%s/", path);
    return FOVEA_OK;
}

static fovea_status follow_modules(fv_read_json_fn *read, const void *source, fv_checkpoint_layout *layout,
                                   fovea_error *err)
{
    json_t *modules;
    FV_TRY(read(source, FV_MODULES_FILE, &modules, err));
    const fovea_status status = read_modules(modules, layout, err);
    json_decref(modules);
    if (!layout->subfolder[0])
        return status;
    char file[sizeof layout->subfolder + sizeof FV_CONFIG_FILE];
    (void)snprintf(file, sizeof file, "%s" FV_CONFIG_FILE, layout->subfolder);
    json_decref(layout->config);
    return read(source, file, &layout->config, err);
}

static fovea_status refuse_other_libraries(fv_read_json_fn *read, const void *source, const json_t *config,
                                           fovea_error *err)
{
    json_t *open_clip;
    FV_TRY(read(source, "open_clip_config.json", &open_clip, err));
    const bool found = open_clip;
    json_decref(open_clip);
    if (found)
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "this is an open_clip checkpoint; expected one in transformers' format. Use a copy of "
                       "the model whose config.json has the model_type clip or siglip, as "
                       "laion/CLIP-ViT-B-32-laion2B-s34B-b79K and google/siglip-base-patch16-224 have");
    if (*text_at(config, "architecture"))
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "this is a timm checkpoint, of %.60s; expected one in transformers' format. Use its "
                       "publisher's copy, such as facebook/dinov2-small, google/vit-base-patch16-224 or "
                       "google/siglip-base-patch16-224",
                       text_at(config, "architecture"));
    return FOVEA_OK;
}

static bool is_of_transformers(const json_t *config)
{
    const char *model_type = text_at(config, "model_type");
    return *model_type && strcmp(model_type, "timm_wrapper") != 0;
}

fovea_status fv_find_layout(fv_read_json_fn *read, const void *source, fv_checkpoint_layout *layout,
                            fovea_error *err)
{
    *layout = (fv_checkpoint_layout){0};
    fovea_status status = read(source, FV_CONFIG_FILE, &layout->config, err);
    if (status == FOVEA_OK && !is_of_transformers(layout->config))
        status = follow_modules(read, source, layout, err);
    if (status == FOVEA_OK && !is_of_transformers(layout->config))
        status = refuse_other_libraries(read, source, layout->config, err);
    if (status != FOVEA_OK) {
        json_decref(layout->config);
        *layout = (fv_checkpoint_layout){0};
    }
    return status;
}
