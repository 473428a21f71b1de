#include "pipeline/models/families/settings.h"

#include <math.h>
#include <string.h>

void fv_check_heads(const fv_section *s, const char *key, int heads, int width)
{
    if (width % heads == 0 && width / heads > FV_MAX_HEAD_DIM)
        fv_section_reject(s, key, FOVEA_UNSUPPORTED,
                          "heads that split a width of %d into at most %d columns each, not %d: fovea's "
                          "kernels take no wider heads",
                          width, FV_MAX_HEAD_DIM, width / heads);
    else if (width % heads || width / heads % FV_COLUMN_MULTIPLE)
        fv_section_reject(s, key, FOVEA_UNSUPPORTED, "heads that split a width of %d into multiples of %d",
                          width, FV_COLUMN_MULTIPLE);
}

void fv_read_dimensions(fv_importer *im, const fv_section *s, fv_dimension width, fv_dimension heads,
                        fv_dimension depth)
{
    fv_model *m = im->model;
    m->width = fv_section_int(s, width.key, width.fallback, 1, FV_MAX_WIDTH);
    m->heads = fv_section_int(s, heads.key, heads.fallback, 1, FV_MAX_WIDTH);
    m->depth = fv_section_int(s, depth.key, depth.fallback, 1, FV_MAX_DEPTH);
    fv_check_heads(s, heads.key, m->heads, m->width);
    fv_section_int(s, "head_dim", 0, fv_head_dim(m), fv_head_dim(m));
}

fv_activation fv_read_activation(const fv_section *s, const char *key, const char *fallback)
{
    static const struct {
        const char *name;
        fv_activation activation;
    } known[] = {
        {"gelu", FV_GELU_ERF},
        {"gelu_pytorch_tanh", FV_GELU_TANH},
        {"gelu_new", FV_GELU_TANH},
        {"quick_gelu", FV_GELU_QUICK},
    };
    const char *name = fv_section_string(s, key, fallback);
    for (size_t i = 0; i < FV_COUNT(known); i++)
        if (strcmp(name, known[i].name) == 0)
            return known[i].activation;
    fv_section_reject(s, key, FOVEA_UNSUPPORTED, "gelu, gelu_pytorch_tanh, gelu_new or quick_gelu");
    return FV_IDENTITY;
}

fv_activation fv_read_gated_activation(const fv_section *s, const char *key, const char *fallback)
{
    const char *name = fv_section_string(s, key, fallback);
    if (strcmp(name, "silu") != 0 && strcmp(name, "swish") != 0)
        fv_section_reject(s, key, FOVEA_UNSUPPORTED, "silu, in a gated MLP");
    return FV_SWIGLU;
}

int fv_read_mlp_ratio(const fv_section *s, int width)
{
    const double hidden = width * fv_section_positive(s, "mlp_ratio", 4);
    if (hidden >= 2 && hidden <= FV_MAX_WIDTH)
        return (int)hidden;
    fv_section_reject(s, "mlp_ratio", FOVEA_BAD_REQUEST, "an MLP of 2 to %d columns", FV_MAX_WIDTH);
    return width;
}

int fv_read_table_side(const fv_section *s, const char *key, int fallback)
{
    const int entries = fv_section_int(s, key, fallback, 1, 1 << 20), side = (int)sqrt(entries);
    if (side * side != entries)
        fv_section_reject(s, key, FOVEA_UNSUPPORTED, "a square number");
    return side;
}

void fv_allow_sizes(fv_importer *im, fv_table_filter filter)
{
    fv_model *m = im->model;
    m->info.takes_size = m->info.fixed_size;
    m->embedding.size_filter = filter;
}

int fv_read_trained_size(fv_importer *im, const fv_section *s)
{
    const fv_processor *p = &im->model->processor;
    const int side = fv_section_side(s, "image_size", 224, FV_MAX_SIDE);
    if (p->crop_width != side || p->crop_height != side)
        fv_section_reject(s, "image_size", FOVEA_UNSUPPORTED, "the %d x %d that %s asks for", p->crop_width,
                          p->crop_height, im->processor.file);
    return side / im->model->info.patch;
}
