#include "clients/cli/output/print.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

fovea_status fv_print_json(json_t *object, fovea_error *err)
{
    if (!object)
        return fv_fail_memory(err);
    json_dumpf(object, stdout, JSON_REAL_PRECISION(9));
    json_decref(object);
    putchar('\n');
    fflush(stdout);
    return FOVEA_OK;
}

static json_t *numbers_json(int count, const int64_t *longs, const int *ints, const double *reals)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, reals ? json_real(reals[i]) : json_integer(longs ? longs[i] : ints[i]));
    return list;
}

fv_axes fv_axes_of(const fovea_array *array)
{
    fv_axes axes = {array->outer_axis != 0, {array->outer_axis}};
    for (int i = 0; i < array->rank; i++)
        axes.shape[axes.rank++] = array->shape[i];
    return axes;
}

json_t *fv_json_array(const fovea_array *array)
{
    const fv_axes axes = fv_axes_of(array);
    json_t *shape = numbers_json(axes.rank, axes.shape, NULL, NULL);
    if (array->text_tokens)
        return json_pack("{so si so*}", "shape", shape, "tokens", array->text_tokens, "truncated",
                         array->truncated ? json_true() : NULL);
    json_t *grid = numbers_json(3, NULL, array->grid_thw, NULL);
    json_t *salvaged = array->salvaged ? json_true() : NULL;
    if (!array->timestamps)
        return json_pack("{so so so*}", "shape", shape, "grid_thw", grid, "salvaged", salvaged);
    return json_pack("{so so so* so so sf}", "shape", shape, "grid_thw", grid, "salvaged", salvaged,
                     "timestamps", numbers_json(array->grid_thw[0], NULL, NULL, array->timestamps), "frames",
                     numbers_json(array->frame_count, NULL, array->frames, NULL), "second_per_grid_ts",
                     array->second_per_grid_ts);
}

json_t *fv_json_result(const fovea_reply *reply, const fovea_array *array)
{
    json_t *object = json_pack("{so so ss}", "fingerprint", fv_json_text(reply->fingerprint), "numerics",
                               fv_json_text(reply->numerics), "dtype", array->dtype);
    json_object_update_new(object, fv_json_array(array));
    return object;
}

void fv_say(const char *format, ...)
{
    char line[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    fv_sanitize_text(line);
    fprintf(stderr, "%s\n", line);
}

void fv_warn_if_cut(const char *name, const fovea_array *array)
{
    if (array->truncated)
        fv_say("warning: %s was cut to the model's %d tokens", name, array->text_tokens);
}
