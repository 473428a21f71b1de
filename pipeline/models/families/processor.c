#include "pipeline/models/families/processor.h"

#include <math.h>
#include <string.h>

enum {
    PILLOW_LANCZOS = 1,
    PILLOW_BILINEAR = 2,
    PILLOW_BICUBIC = 3,
    DEFAULT_SIDE = 224,
    MAX_FRAMES = 1 << 20,
    MAX_PATCHES = 1 << 20
};

static const int64_t MAX_AREA = INT64_C(1) << 40;

typedef struct statistics {
    float mean[3], deviation[3];
} statistics;

static const statistics CLIP = {{0.48145466f, 0.4578275f, 0.40821073f},
                                {0.26862954f, 0.26130258f, 0.27577711f}};
static const statistics HALF = {{0.5f, 0.5f, 0.5f}, {0.5f, 0.5f, 0.5f}};
static const statistics IMAGENET = {{0.485f, 0.456f, 0.406f}, {0.229f, 0.224f, 0.225f}};

enum {
    CROPS = 1,   /* do_center_crop is on by default */
    SQUARES = 2, /* a bare number for `size` means both sides, not the short one */
    FLOATS = 4,  /* pixels become floats before they are resized */
};

typedef struct processor_class {
    const char *stem; /* the class name, without "ImageProcessor" or the like */
    fv_resize_rule rule;
    int resample;
    unsigned traits;
    const statistics *statistics;
} processor_class;

static const processor_class CLASSES[] = {
    {"Qwen2VL", FV_RESIZE_AREA, PILLOW_BICUBIC, 0, &CLIP},
    {"Qwen2_5_VL", FV_RESIZE_AREA, PILLOW_BICUBIC, 0, &CLIP},
    {"Siglip2", FV_RESIZE_PATCHES, PILLOW_BILINEAR, 0, &HALF},
    {"Bit", FV_RESIZE_SHORT_SIDE, PILLOW_BICUBIC, CROPS, &CLIP},
    {"CLIP", FV_RESIZE_SHORT_SIDE, PILLOW_BICUBIC, CROPS, &CLIP},
    {"Siglip", FV_RESIZE_STRETCH, PILLOW_BICUBIC, 0, &HALF},
    {"ViT", FV_RESIZE_STRETCH, PILLOW_BILINEAR, SQUARES, &HALF},
    {"DINOv3ViT", FV_RESIZE_STRETCH, PILLOW_BILINEAR, SQUARES | FLOATS, &IMAGENET},
};

static bool is_fixed(fv_resize_rule rule)
{
    return rule == FV_RESIZE_STRETCH || rule == FV_RESIZE_SHORT_SIDE;
}

static const processor_class *find_class(const char *name)
{
    static const char *const endings[] = {"ImageProcessor", "ImageProcessorFast", "FeatureExtractor"};
    for (size_t i = 0; i < FV_COUNT(CLASSES); i++) {
        const size_t length = strlen(CLASSES[i].stem);
        for (size_t e = 0; e < FV_COUNT(endings); e++)
            if (strncmp(name, CLASSES[i].stem, length) == 0 && strcmp(name + length, endings[e]) == 0)
                return &CLASSES[i];
    }
    return NULL;
}

/* The file's class must resize by the same rule as the family's own, but any fixed-size class may stand in
 * for another. */
static const processor_class *read_class(const fv_section *s, const char *fallback)
{
    const char *key =
        fv_section_get(s, "image_processor_type") ? "image_processor_type" : "feature_extractor_type";
    const processor_class *usual = find_class(fallback),
                          *named = find_class(fv_section_string(s, key, fallback));
    assert(usual);
    if (named && (named->rule == usual->rule || (is_fixed(named->rule) && is_fixed(usual->rule))))
        return named;
    fv_section_reject(s, key, FOVEA_UNSUPPORTED, "%s", fallback);
    return usual;
}

static void read_normalization(const fv_section *s, const processor_class *class, fv_processor *p)
{
    statistics stats = {{0, 0, 0}, {1, 1, 1}};
    if (fv_section_bool(s, "do_normalize", true)) {
        stats = *class->statistics;
        fv_section_channels(s, "image_mean", stats.mean);
        fv_section_channels(s, "image_std", stats.deviation);
    }
    const bool rescale = fv_section_bool(s, "do_rescale", true);
    const float full_scale = rescale ? (float)(1 / fv_section_positive(s, "rescale_factor", 1.0 / 255)) : 1;
    for (int c = 0; c < 3; c++) {
        p->mean[c] = stats.mean[c] * full_scale;
        p->deviation[c] = stats.deviation[c] * full_scale;
        if (!isnormal(p->deviation[c]))
            fv_section_reject(s, "image_std", FOVEA_BAD_REQUEST, "finite numbers other than zero");
        if (!isfinite(p->mean[c]))
            fv_section_reject(s, "image_mean", FOVEA_BAD_REQUEST, "finite numbers");
    }
}

static void require_agreement(const fv_section *s, const char *key, int fallback, int of_model)
{
    if (fv_section_int(s, key, fallback, 1, FV_MAX_PATCH) != of_model)
        fv_section_reject(s, key, FOVEA_BAD_REQUEST, "%d, as in config.json", of_model);
}

typedef struct area_bounds {
    int64_t least, most;
} area_bounds;

/* Qwen's `size` holds areas, despite the names of its keys. */
static area_bounds read_area_bounds(const fv_section *s, const fv_model_info *info, int patch,
                                    area_bounds usual)
{
    require_agreement(s, "patch_size", patch, info->patch);
    require_agreement(s, "merge_size", 2, info->merge);
    require_agreement(s, "temporal_patch_size", 2, info->temporal);

    const fv_section size = fv_section_child(s, "size");
    const int64_t least =
        fv_section_int64(&size, "shortest_edge", size.object ? 0 : usual.least, 1, MAX_AREA);
    const int64_t most = fv_section_int64(&size, "longest_edge", size.object ? 0 : usual.most, 1, MAX_AREA);
    const area_bounds b = {fv_section_int64(s, "min_pixels", least, 1, MAX_AREA),
                           fv_section_int64(s, "max_pixels", most, 1, MAX_AREA)};
    if (!b.least || b.least > b.most)
        fv_section_reject(
            s, fv_section_get(s, "min_pixels") ? "min_pixels" : "size", FOVEA_BAD_REQUEST,
            "a least area (shortest_edge, min_pixels) within a greatest (longest_edge, max_pixels)");
    return b;
}

static int count_settings(const fv_section *s)
{
    int count = 0;
    for (void *at = json_object_iter(s->object); at; at = json_object_iter_next(s->object, at))
        count += !json_is_null(json_object_iter_value(at));
    return count;
}

/* Returns the resize rule that the size's form implies. A bare number implies `plain`. */
static fv_resize_rule read_size(const fv_section *s, const char *key, fv_resize_rule plain, int *width,
                                int *height)
{
    const json_t *value = fv_section_get(s, key);
    if (!json_is_object(value)) {
        *width = *height = fv_section_side(s, key, DEFAULT_SIDE, FV_MAX_SIDE);
        return json_is_array(value) ? FV_RESIZE_STRETCH : plain;
    }
    const fv_section size = fv_section_child(s, key);
    const int shortest = fv_section_int(&size, "shortest_edge", 0, 1, FV_MAX_SIDE);
    *width = fv_section_int(&size, "width", shortest, 1, FV_MAX_SIDE);
    *height = fv_section_int(&size, "height", shortest, 1, FV_MAX_SIDE);
    if (!*width || !*height || count_settings(&size) != (shortest ? 1 : 2))
        fv_section_reject(s, key, FOVEA_UNSUPPORTED, "height and width, or shortest_edge alone");
    return shortest ? FV_RESIZE_SHORT_SIDE : FV_RESIZE_STRETCH;
}

static void read_fixed_size(const fv_section *s, const processor_class *class, fv_model *m)
{
    fv_processor *p = &m->processor;
    const bool square = fv_section_bool(s, "default_to_square", class->traits & SQUARES);
    const fv_resize_rule plain = square ? FV_RESIZE_STRETCH : FV_RESIZE_SHORT_SIDE;
    p->rule = read_size(s, "size", fv_section_get(s, "size") ? plain : class->rule, &p->width, &p->height);
    p->crop_width = p->width;
    p->crop_height = p->height;

    const bool crops = fv_section_bool(s, "do_center_crop", class->traits & CROPS);
    if (!crops && p->rule == FV_RESIZE_SHORT_SIDE)
        fv_section_reject(s, "do_center_crop", FOVEA_UNSUPPORTED, "true, since size keeps the aspect ratio");
    if (crops &&
        (read_size(s, "crop_size", FV_RESIZE_STRETCH, &p->crop_width, &p->crop_height) != FV_RESIZE_STRETCH ||
         p->crop_width > p->width || p->crop_height > p->height))
        fv_section_reject(s, "crop_size", FOVEA_UNSUPPORTED, "a height and a width within size");
    if (FV_MIN(p->crop_width, p->crop_height) < m->info.patch)
        fv_section_reject(s, crops ? "crop_size" : "size", FOVEA_BAD_REQUEST,
                          "at least one patch of %d pixels", m->info.patch);
    fv_section_forbid(s, "do_pad");
    fv_section_forbid(s, "use_square_size");

    m->info.fixed_size = true;
    m->info.min_pixels = m->info.max_pixels = (int64_t)p->crop_width * p->crop_height;
}

static fv_filter read_filter(const fv_section *s, const processor_class *class)
{
    const bool floats = class->traits & FLOATS;
    switch (fv_section_int(s, "resample", class->resample, 0, 5)) {
    case PILLOW_LANCZOS: return floats ? FV_FILTER_FLOAT_LANCZOS : FV_FILTER_LANCZOS;
    case PILLOW_BILINEAR: return floats ? FV_FILTER_FLOAT_BILINEAR : FV_FILTER_BILINEAR;
    case PILLOW_BICUBIC: return floats ? FV_FILTER_FLOAT_BICUBIC : FV_FILTER_BICUBIC;
    default:
        fv_section_reject(s, "resample", FOVEA_UNSUPPORTED, "1 (Lanczos), 2 (bilinear) or 3 (bicubic)");
        return FV_FILTER_BILINEAR;
    }
}

static void read_pixel_arithmetic(const fv_section *s, const processor_class *class, fv_processor *p)
{
    if (!fv_section_bool(s, "do_resize", true))
        fv_section_reject(s, "do_resize", FOVEA_UNSUPPORTED, "true");
    p->filter = read_filter(s, class);
    read_normalization(s, class, p);
}

void fv_read_processor(fv_importer *im, const char *fallback)
{
    const fv_section *s = &im->processor;
    const processor_class *class = read_class(s, fallback);
    fv_model_info *info = &im->model->info;
    im->model->processor.rule = class->rule;
    read_pixel_arithmetic(s, class, &im->model->processor);
    info->sample_bytes = class->traits & FLOATS ? sizeof(float) : 1;

    if (class->rule == FV_RESIZE_AREA) {
        const area_bounds bounds = read_area_bounds(s, info, 14, (area_bounds){56 * 56, 28 * 28 * 1280});
        info->min_pixels = bounds.least;
        info->max_pixels = bounds.most;
    } else if (class->rule == FV_RESIZE_PATCHES) {
        require_agreement(s, "patch_size", 16, info->patch);
        info->min_pixels = (int64_t)info->patch * info->patch;
        info->max_pixels = info->min_pixels * fv_section_int(s, "max_num_patches", 256, 1, MAX_PATCHES);
    } else {
        read_fixed_size(s, class, im->model);
    }
    info->clip = (fv_clip_info){.fps = 2,
                                .min_frames = 4,
                                .max_frames = 768,
                                .min_pixels = info->min_pixels,
                                .max_pixels = info->max_pixels};
}

/* Frames share batches with pictures, so both must be resampled and normalised alike. */
static void require_same_arithmetic(const fv_section *s, const processor_class *class,
                                    const fv_processor *image)
{
    fv_processor video;
    read_pixel_arithmetic(s, class, &video);
    const char *key = video.filter != image->filter ? "resample" : NULL;
    for (int c = 0; c < 3; c++)
        key = video.mean[c] != image->mean[c]             ? "image_mean"
              : video.deviation[c] != image->deviation[c] ? "image_std"
                                                          : key;
    if (key)
        fv_section_reject(s, key, FOVEA_UNSUPPORTED, "the same as for pictures");
}

void fv_read_video_processor(fv_importer *im, fv_video_class class)
{
    const fv_section *s = &im->video_processor;
    fv_processor *p = &im->model->processor;
    fv_clip_info *clip = &im->model->info.clip;
    const bool qwen3 = class == FV_QWEN3_VIDEO;
    if (s->object != im->processor.object)
        require_same_arithmetic(
            s, &(processor_class){.resample = PILLOW_BICUBIC, .statistics = qwen3 ? &HALF : &CLIP}, p);
    if (fv_section_bool(s, "cap_pixels_per_frame", false))
        p->max_video_tokens = fv_section_int(s, "max_video_tokens", qwen3 ? 768 : 128000, 1, INT32_MAX);
    if (fv_section_get(s, "num_frames"))
        fv_section_reject(s, "num_frames", FOVEA_UNSUPPORTED, "null: it is an option of each request");

    clip->strided = !qwen3;
    clip->fps = fv_section_positive(s, "fps", clip->fps);
    clip->min_frames = fv_section_int(s, "min_frames", clip->min_frames, 1, MAX_FRAMES);
    clip->max_frames = fv_section_int(s, "max_frames", clip->max_frames, 1, MAX_FRAMES);

    const int patch = qwen3 ? 16 : 14, token = 4 * patch * patch;
    const area_bounds bounds =
        read_area_bounds(s, &im->model->info, patch, (area_bounds){128LL * token, 768LL * token});
    clip->min_pixels = qwen3 ? 0 : bounds.least;
    clip->max_pixels = bounds.most;
    clip->total_pixels = qwen3 ? bounds.most : 0;
    p->sizes_whole_clips = qwen3;
    clip->min_total_pixels = qwen3 ? bounds.least : 0;
}
