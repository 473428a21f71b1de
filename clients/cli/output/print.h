/* Reports on standard output. */
#ifndef FV_CLI_PRINT_H
#define FV_CLI_PRINT_H

#include <fovea/client.h>
#include <jansson.h>

#include "base/error.h"
#include "protocol/encode.h"

/* Prints one line and releases `object`. Null stands for a failure to build it. */
fovea_status fv_print_json(json_t *object, fovea_error *err);

/* 0 if it is missing or null. */
static inline double fv_json_number(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}

/* By their names on the wire: an array's shape and grid, whether it was salvaged, a video's times and frames,
 * and a text's tokens and whether it was cut. */
json_t *fv_json_array(const fovea_array *array);
/* The same, with its type and the reply's fingerprint and numerics. */
json_t *fv_json_result(const fovea_reply *reply, const fovea_array *array);

/* Prints a line on standard error, in which users' text cannot drive the terminal. */
void fv_say(const char *format, ...) FV_PRINTF(1, 2);
/* Says on standard error that the text called `name` was cut, if it was. */
void fv_warn_if_cut(const char *name, const fovea_array *array);

/* All of an array's axes, the outer one included. */
typedef struct fv_axes {
    int rank;
    int64_t shape[4];
} fv_axes;

fv_axes fv_axes_of(const fovea_array *array);

#endif
