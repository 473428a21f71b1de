#include "pipeline/engine/plan/bounds.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

static fovea_status check_bound(const fv_model_info *model, const char *name, int64_t value, int64_t limit,
                                fovea_error *err)
{
    if (value < 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s is %" PRId64 ": it must be positive", name, value);
    if (value && model->fixed_size)
        return fv_fail(err, FOVEA_UNSUPPORTED, "%s does not apply: a %s model takes pictures at one size%s",
                       name, model->family, model->takes_size ? ", unless the request sets `size`" : "");
    if (value > limit)
        return fv_fail(err, FOVEA_TOO_LARGE, "%s is %" PRId64 ": the limit is %" PRId64, name, value, limit);
    return FOVEA_OK;
}

/* Memory is planned for a full batch, or for one picture of the model's own size, and a size adds none. */
int fv_most_size_patches(const fv_model_settings *settings)
{
    const fv_model_info *model = settings->model_info;
    const int own = (int)(model->max_pixels / model->patch / model->patch);
    return model->takes_size ? FV_MAX(settings->options.batch_patches, own) : 0;
}

static int nearest_multiple(int side, int patch)
{
    return FV_MAX(side / patch + (side % patch * 2 >= patch && side < INT32_MAX - patch), 1) * patch;
}

static fovea_status check_size(const fv_model_settings *settings, int width, int height, fovea_error *err)
{
    const fv_model_info *model = settings->model_info;
    const int patch = model->patch, most = fv_most_size_patches(settings);
    if (!most)
        return fv_fail(err, FOVEA_UNSUPPORTED, "size is [%d, %d], but a %s model %s", width, height,
                       model->family,
                       model->fixed_size ? "takes pictures only at its checkpoint's size"
                                         : "keeps each picture's shape: bound its area with max_pixels");
    if (width < 1 || height < 1 || width % patch || height % patch)
        return fv_fail(
            err, FOVEA_BAD_REQUEST,
            "size is [%d, %d]: each side must be a positive multiple of the patch, %d, as in [%d, %d]", width,
            height, patch, nearest_multiple(width, patch), nearest_multiple(height, patch));
    const int64_t patches = (int64_t)(width / patch) * (height / patch);
    if (patches > most)
        return fv_fail(err, FOVEA_TOO_LARGE,
                       "size is [%d, %d], or %" PRId64 " patches: the limit is %d, which batch_patches sets",
                       width, height, patches, most);
    return FOVEA_OK;
}

/* If the request sets one bound beyond the other's default, that default moves to meet it. */
static fv_sizing overridden(fv_sizing sizing, const fovea_request *request)
{
    const int64_t low = request->min_pixels, high = request->max_pixels;
    sizing.max_pixels = high ? high : FV_MAX(sizing.max_pixels, low);
    sizing.min_pixels = low ? low : FV_MIN(sizing.min_pixels, sizing.max_pixels);
    memcpy(sizing.size, request->size, sizeof sizing.size);
    return sizing;
}

/* Whether the model crops a wide picture. If not, stretching changes nothing, and must not change the
 * fingerprint. */
static bool crops(const fv_model_settings *settings)
{
    fv_sizing wide = fv_default_sizing(settings);
    wide.width = 2000;
    wide.height = 1000;
    fv_geometry usual, stretched;
    if (fv_model_geometry(settings->model, &wide, &usual, NULL) != FOVEA_OK)
        return true;
    wide.stretch = true;
    return fv_model_geometry(settings->model, &wide, &stretched, NULL) != FOVEA_OK ||
           usual.x.resized != stretched.x.resized || usual.y.resized != stretched.y.resized;
}

fovea_status fv_resolve_bounds(const fv_model_settings *settings, const fovea_request *request,
                               fv_bounds *bounds, fovea_error *err)
{
    const fovea_options *o = &settings->options;
    const fv_model_info *model = settings->model_info;
    const int64_t total_limit = FV_MAX(o->max_pixels * o->max_sampled_frames, model->clip.total_pixels);
    FV_TRY(check_bound(model, "min_pixels", request->min_pixels, o->max_pixels, err));
    FV_TRY(check_bound(model, "max_pixels", request->max_pixels, o->max_pixels, err));
    FV_TRY(check_bound(model, "total_pixels", request->total_pixels, total_limit, err));
    if (request->max_pixels && request->min_pixels > request->max_pixels)
        return fv_fail(err, FOVEA_BAD_REQUEST, "min_pixels is %" PRId64 ", above max_pixels at %" PRId64,
                       request->min_pixels, request->max_pixels);
    const bool sized = request->size[0] || request->size[1];
    if (sized)
        FV_TRY(check_size(settings, request->size[0], request->size[1], err));

    const fv_sizing clip = {
        .min_pixels = model->clip.min_pixels,
        .max_pixels = FV_MIN(model->clip.max_pixels, o->max_pixels),
        .total_pixels = request->total_pixels ? request->total_pixels : model->clip.total_pixels,
    };
    bounds->picture = overridden(fv_default_sizing(settings), request);
    bounds->clip = overridden(clip, request);
    bounds->picture.stretch = bounds->clip.stretch =
        request->fit == FOVEA_FIT_STRETCH && !sized && crops(settings);
    bounds->fast_decode = request->decode == FOVEA_DECODE_FAST;
    return FOVEA_OK;
}

void fv_fingerprint(const fv_model_settings *settings, const uint8_t digest[FV_DIGEST_BYTES],
                    const fv_bounds *bounds, char fingerprint[FOVEA_FINGERPRINT_SIZE])
{
    /* Users keep fingerprints beside their indexes, so this text must stay as it is. */
    const fv_sizing *picture = &bounds->picture, *clip = &bounds->clip;
    const fv_model_info *model = settings->model_info;
    const fv_clip_info *video = &model->clip;
    /* The limit on frames changes vectors only if the model encodes frames together. */
    const int max_frames = model->temporal > 1
                               ? FV_MIN(video->max_frames, settings->options.max_sampled_frames)
                               : video->max_frames;
    char text[256], size[32] = "";
    if (picture->size[0])
        snprintf(size, sizeof size, " size=%dx%d", picture->size[0], picture->size[1]);
    const int length =
        snprintf(text, sizeof text,
                 "pixels=%" PRId64 "-%" PRId64 " frame=%" PRId64 "-%" PRId64 " clip=%" PRId64 "-%" PRId64
                 " fps=%g frames=%d-%d%s%s%s",
                 picture->min_pixels, picture->max_pixels, clip->min_pixels, clip->max_pixels,
                 video->min_total_pixels, clip->total_pixels, video->fps, video->min_frames, max_frames,
                 picture->stretch ? " stretch" : "", bounds->fast_decode ? " fast" : "", size);
    uint8_t hash[FOVEA_FINGERPRINT_SIZE / 2];
    crypto_generichash(hash, sizeof hash, (const uint8_t *)text, (size_t)length, digest, FV_DIGEST_BYTES);
    sodium_bin2hex(fingerprint, FOVEA_FINGERPRINT_SIZE, hash, sizeof hash);
}
