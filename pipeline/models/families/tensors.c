#include "pipeline/models/families/tensors.h"

#include <stdarg.h>
#include <stdio.h>

void fv_choose_root(fv_importer *im, const char *name, const char *usual, const char *other)
{
    (void)snprintf(im->root.text, sizeof im->root.text, "%s", other);
    if (fv_has_tensor(im, name))
        return;
    (void)snprintf(im->root.text, sizeof im->root.text, "%s", usual);
    if (!fv_has_tensor(im, name) && im->err->status == FOVEA_OK)
        fv_weights_find_root(im->model->weights, name, &im->root, im->err);
}

void fv_enter_scope(fv_importer *im, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    (void)vsnprintf(im->scope, sizeof im->scope, format, args);
    va_end(args);
}

void fv_leave_scope(fv_importer *im)
{
    im->scope[0] = '\0';
}

fv_tensor_name fv_full_name(const fv_importer *im, const char *name, const char *member)
{
    fv_tensor_name full;
    (void)snprintf(full.text, sizeof full.text, "%.128s%s%s%s", im->root.text, im->scope, name, member);
    return full;
}

fv_tensor fv_read_member(fv_importer *im, const char *name, const char *member, const char *type,
                         fv_shape shape)
{
    fv_tensor tensor = {0};
    if (im->err->status == FOVEA_OK)
        fv_weights_get(im->model->weights, fv_full_name(im, name, member).text, type, shape, &tensor,
                       im->err);
    return tensor;
}

fv_tensor fv_read_parameter(fv_importer *im, const char *name, const char *member, fv_shape shape)
{
    const fv_tensor tensor = fv_read_member(im, name, member, NULL, shape);
    im->model->info.parameters += (int64_t)tensor.count;
    return tensor;
}

bool fv_has_tensor(const fv_importer *im, const char *name)
{
    return fv_weights_has(im->model->weights, fv_full_name(im, name, "").text);
}

fv_tensor fv_read_tensor(fv_importer *im, const char *name, fv_shape shape)
{
    return fv_read_parameter(im, name, "", shape);
}

fv_norm_weights fv_read_norm(fv_importer *im, const char *name, fv_norm_kind kind, int width, float epsilon)
{
    fv_norm_weights norm = {.kind = kind, .epsilon = epsilon};
    norm.gain = fv_read_parameter(im, name, ".weight", FV_SHAPE(width));
    if (kind == FV_NORM_LAYER)
        norm.bias = fv_read_parameter(im, name, ".bias", FV_SHAPE(width));
    return norm;
}
