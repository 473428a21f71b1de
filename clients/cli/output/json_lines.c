#include "clients/cli/output/json_lines.h"

#include <stdlib.h>

#include "clients/cli/output/print.h"

/* Lists that are nested as the shape is. It takes its numbers from *next. */
/* NOLINTNEXTLINE(misc-no-recursion): it goes as deep as the rank, which is at most four */
static json_t *nest(const float **next, const int64_t *shape, int rank)
{
    if (!rank)
        return json_real(*(*next)++);
    json_t *list = json_array();
    for (int64_t i = 0; i < *shape; i++) {
        if (json_array_append_new(list, nest(next, shape + 1, rank - 1))) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

float *fv_array_floats(const fovea_array *array, size_t *count)
{
    const int64_t columns = array->shape[array->rank - 1];
    const size_t rows = array->bytes / fovea_row_bytes(array->dtype, columns);
    *count = rows * (size_t)columns;
    float *values = calloc(*count, sizeof *values);
    if (values)
        fovea_rows_to_floats(values, array->data, array->dtype, (int64_t)rows, columns);
    return values;
}

json_t *fv_json_values(const fovea_array *array)
{
    float *values = fv_array_floats(array, &(size_t){0});
    const fv_axes axes = fv_axes_of(array);
    json_t *nested = values ? nest(&(const float *){values}, axes.shape, axes.rank) : NULL;
    free(values);
    return nested;
}

static bool add_outcome(json_t *line, const fovea_reply *reply, const fovea_array *array)
{
    const fovea_error *error = &array->error;
    if (error->status != FOVEA_OK)
        return !json_object_set_new(line, "error",
                                    json_pack("{ss so}", "code", fovea_status_name(error->status), "message",
                                              fv_json_text(error->message)));
    return !json_object_update_new(line, fv_json_result(reply, array)) &&
           !json_object_set_new(line, "embedding", fv_json_values(array));
}

fovea_status fv_print_line(const fv_input *input, const fovea_reply *reply, const fovea_array *array,
                           fovea_error *err)
{
    const char *source = input->text ? input->text : input->path;
    json_t *exact = json_string(source); /* null unless it is UTF-8 */
    json_t *line = json_pack("{so}", input->text ? "text" : "path", exact ? exact : fv_json_text(source));
    if (add_outcome(line, reply, array))
        return fv_print_json(line, err);
    json_decref(line);
    return fv_fail_memory(err);
}
