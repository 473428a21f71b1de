/* A checkpoint's JSON files, beside the weights of a golden model. The input is that model's name and then
 * each file of `json_files`, with NULs between them; an empty one is left out. */
#include <string.h>
#include <unistd.h>

#include "pipeline/models/model.h"
#include "tests/fuzz/support.h"

static const char *const json_files[] = {"config.json",
                                         "preprocessor_config.json",
                                         "processor_config.json",
                                         "video_preprocessor_config.json",
                                         "model.safetensors.index.json",
                                         "modules.json"};

static void link_weights(const char *model, bool present)
{
    const bool done = fuzz_link("models", model, "*.safetensors", present);
    assert(done);
}

static void write_json(const uint8_t *at, const uint8_t *end)
{
    for (size_t i = 0; i < FV_COUNT(json_files); i++) {
        const size_t length = strnlen((const char *)at, (size_t)(end - at));
        if (length)
            fuzz_write(json_files[i], at, length);
        else
            unlink(fuzz_path(json_files[i]));
        at += length + (at + length < end);
    }
}

static void size_pictures(const fv_model *model)
{
    static const fv_sizing sources[] = {{.width = 640, .height = 480},
                                        {.width = 3, .height = 500, .stretch = true},
                                        {.width = 1920, .height = 1080, .frames = 5}};
    const fv_model_info *info = fv_model_describe(model);
    for (size_t i = 0; i < FV_COUNT(sources); i++) {
        fv_sizing sizing = sources[i];
        sizing.max_pixels = FV_MIN(info->max_pixels, 1 << 24);
        sizing.min_pixels = FV_MIN(info->min_pixels, sizing.max_pixels);
        fv_geometry geometry;
        fovea_error err;
        if (fuzz_succeeded(fv_model_geometry(model, &sizing, &geometry, &err), &err))
            assert(geometry.x.count > 0 && geometry.y.count > 0 && geometry.rows > 0 && geometry.tokens > 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    const char *name = (const char *)data;
    const size_t length = strnlen(name, FV_MIN(bytes, 64));
    if (length == FV_MIN(bytes, 64) || strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != length)
        return 0;
    link_weights(name, true);
    write_json(data + length + 1, data + bytes);
    fv_model *model;
    fovea_error err;
    if (fuzz_succeeded(fv_model_open(fuzz_folder(), &model, &err), &err)) {
        size_pictures(model);
        fv_model_close(model);
    }
    link_weights(name, false);
    return 0;
}
