#include "pipeline/models/spec/geometry.h"

#include <limits.h>
#include <math.h>

#include "pipeline/models/spec/architecture.h"

enum { MAX_ASPECT_RATIO = 200, MAX_ROWS = 1 << 26 };

/* A size in merged patches. */
typedef struct extent {
    double across, down;
} extent;

/* `frames` pictures of one size, and the bounds on their area together. */
typedef struct area_problem {
    double width, height, unit;
    double frames;
    double least, most;
} area_problem;

/* transformers' smart_resize, in the same double arithmetic. */
static extent solve_area(area_problem p)
{
    const extent nearest = {nearbyint(p.width / p.unit), nearbyint(p.height / p.unit)};
    const double rounded = p.frames * nearest.across * nearest.down * p.unit * p.unit;
    const double area = p.frames * p.width * p.height;
    if (rounded > p.most) {
        const double shrink = sqrt(area / p.most);
        return (extent){fmax(1, floor(p.width / shrink / p.unit)),
                        fmax(1, floor(p.height / shrink / p.unit))};
    }
    if (rounded < p.least) {
        const double grow = sqrt(p.least / area);
        return (extent){ceil(p.width * grow / p.unit), ceil(p.height * grow / p.unit)};
    }
    return nearest;
}

static double frame_limit(const fv_sizing *s)
{
    const int64_t share = s->frames && s->total_pixels ? s->total_pixels / s->frames : INT64_MAX;
    return (double)FV_CLAMP(share, 1, FV_MAX(s->max_pixels, 1));
}

static extent size_picture(const fv_sizing *s, double unit, double most)
{
    return solve_area(
        (area_problem){s->width, s->height, unit, 1, fmax(fmin((double)s->min_pixels, most), 1), most});
}

/* cap_pixels_per_frame leaves each frame a little more than the checkpoint's least area, even where that
 * exceeds the checkpoint's greatest. It never exceeds a bound that a request or a server has set. */
static const double CAP_FLOOR = 1.05;

static double capped(double cap, double limit, int64_t checkpoint_limit)
{
    return limit == (double)checkpoint_limit ? cap : fmin(cap, limit);
}

/* Qwen2-VL sizes each frame as a picture. The cap shares 90% of its tokens among the temporal patches. */
static extent size_frame(const fv_model *m, const fv_sizing *s, double unit)
{
    if (!m->processor.max_video_tokens)
        return size_picture(s, unit, frame_limit(s));
    const fv_clip_info *clip = &m->info.clip;
    const double total = trunc(m->processor.max_video_tokens * unit * unit * 0.9);
    const double share = floor(total * m->info.temporal / s->frames);
    const double cap =
        fmax(fmin(share, (double)clip->max_pixels), trunc((double)clip->min_pixels * CAP_FLOOR));
    return size_picture(s, unit, capped(cap, frame_limit(s), clip->max_pixels));
}

static double clip_limit(const fv_model *m, const fv_sizing *s, double unit, double frames)
{
    const double total = s->total_pixels ? (double)s->total_pixels : INFINITY;
    if (!m->processor.max_video_tokens)
        return total;
    const fv_clip_info *clip = &m->info.clip;
    const double share = fmin(m->processor.max_video_tokens * unit * unit, floor(total / frames));
    const double cap = fmax(share, trunc((double)clip->min_total_pixels * CAP_FLOOR));
    return capped(cap * frames, total, clip->total_pixels);
}

/* Qwen3-VL bounds only the whole clip, counting the frames that pad its last temporal patch. If a frame then
 * exceeds max_pixels, it is sized as a picture. */
static extent size_clip(const fv_model *m, const fv_sizing *s, double unit)
{
    const double temporal = m->info.temporal, padded = ceil(s->frames / temporal) * temporal;
    const double enlarge = fmax(1, unit / FV_MIN(s->width, s->height));
    const double most = clip_limit(m, s, unit, fmax(s->frames, temporal));
    const double least = fmax((double)m->info.clip.min_total_pixels, padded * (double)s->min_pixels);
    const extent e = solve_area((area_problem){trunc(s->width * enlarge), trunc(s->height * enlarge), unit,
                                               padded, fmin(least, most), most});
    return e.across * e.down * unit * unit > (double)s->max_pixels ? size_picture(s, unit, frame_limit(s))
                                                                   : e;
}

static extent whole_patches(const fv_sizing *s, double scale, double patch)
{
    return (extent){ceil(s->width * scale / patch), ceil(s->height * scale / patch)};
}

/* NaFlex bisects for the largest scale whose whole patches fit. */
static extent size_by_patches(const fv_sizing *s, double patch)
{
    const double tolerance = 1e-5, most = frame_limit(s) / (patch * patch);
    double low = tolerance / 10, high = 100;
    while (high - low >= tolerance) {
        const double scale = (low + high) / 2;
        const extent e = whole_patches(s, scale, patch);
        *(e.across * e.down <= most ? &low : &high) = scale;
    }
    return whole_patches(s, low, patch);
}

static fovea_status fit_area(const fv_model *m, const fv_sizing *s, fv_geometry *g, fovea_error *err)
{
    const bool by_patches = m->processor.rule == FV_RESIZE_PATCHES;
    if (!by_patches && FV_MAX(s->width, s->height) > (int64_t)MAX_ASPECT_RATIO * FV_MIN(s->width, s->height))
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "the picture is %d x %d; this model takes aspect ratios up to %d", s->width, s->height,
                       MAX_ASPECT_RATIO);
    const double unit = m->info.patch * m->info.merge;
    const extent e = by_patches                       ? size_by_patches(s, unit)
                     : !s->frames                     ? size_picture(s, unit, frame_limit(s))
                     : m->processor.sizes_whole_clips ? size_clip(m, s, unit)
                                                      : size_frame(m, s, unit);
    if (e.across * e.down * fv_merged_patches(m) > MAX_ROWS || fmax(e.across, e.down) * unit > INT_MAX)
        return fv_fail(err, FOVEA_TOO_LARGE, "the picture would become %.0f x %.0f; the limit is %d patches",
                       e.across * unit, e.down * unit, MAX_ROWS);
    const int width = (int)(e.across * unit), height = (int)(e.down * unit);
    g->x = (fv_axis){s->width, width, 0, width, 0, 0};
    g->y = (fv_axis){s->height, height, 0, height, 0, 0};
    return FOVEA_OK;
}

static fv_axis centre_crop(const fv_model *m, int source, int resized, int crop)
{
    const int count = fv_patches_along(m, crop) * m->info.patch;
    return (fv_axis){source, resized, (resized - crop) / 2, count, FV_MAX(count - crop, 0), 0};
}

static fovea_status fit_fixed(const fv_model *m, const fv_sizing *s, fv_geometry *g, fovea_error *err)
{
    const fv_processor *p = &m->processor;
    int64_t width = p->width, height = p->height;
    if (s->stretch) {
        width = p->crop_width;
        height = p->crop_height;
    } else if (p->rule == FV_RESIZE_SHORT_SIDE) {
        const int shorter = FV_MIN(s->width, s->height);
        width = width * s->width / shorter;
        height = height * s->height / shorter;
    }
    if (FV_MAX(width, height) > INT_MAX)
        return fv_fail(err, FOVEA_TOO_LARGE, "the picture is %d x %d; resized, a side would exceed %d pixels",
                       s->width, s->height, INT_MAX);
    g->x = centre_crop(m, s->width, (int)width, p->crop_width);
    g->y = centre_crop(m, s->height, (int)height, p->crop_height);
    return FOVEA_OK;
}

static fovea_status fit(const fv_model *m, const fv_sizing *s, fv_geometry *g, fovea_error *err)
{
    if (!s->size[0])
        return m->info.fixed_size ? fit_fixed(m, s, g, err) : fit_area(m, s, g, err);
    g->x = centre_crop(m, s->width, s->size[0], s->size[0]);
    g->y = centre_crop(m, s->height, s->size[1], s->size[1]);
    return FOVEA_OK;
}

fovea_status fv_model_geometry(const fv_model *model, const fv_sizing *sizing, fv_geometry *geometry,
                               fovea_error *err)
{
    if (sizing->width < 1 || sizing->height < 1)
        return fv_fail(err, FOVEA_BAD_MEDIA, "the picture is %d x %d; it needs at least one pixel",
                       sizing->width, sizing->height);
    fv_geometry g = {.filter = model->processor.filter, .sample_bytes = model->info.sample_bytes};
    FV_TRY(fit(model, sizing, &g, err));
    g.grid_width = g.x.count / model->info.patch;
    g.grid_height = g.y.count / model->info.patch;
    g.rows = model->info.prefix + g.grid_width * g.grid_height;
    g.tokens = fv_tokens_of(model, g.rows);
    *geometry = g;
    return FOVEA_OK;
}

int fv_state_rows(const fv_model *model, int state, int rows)
{
    return fv_rows_at(model, rows, fv_level_of_state(model, state));
}

int fv_state_cols(const fv_model *model, int state)
{
    return fv_width_at(model, fv_level_of_state(model, state));
}
