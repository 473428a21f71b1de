/* Arrays' values as JSON, and the line that `embed --out -` prints for each input. */
#ifndef FV_CLI_JSON_LINES_H
#define FV_CLI_JSON_LINES_H

#include <fovea/client.h>
#include <jansson.h>

#include "clients/cli/request/files.h"

/* The values of any type as floats, and those as lists that are nested as the shape is. The caller frees
 * them. Null if memory ran out. */
float *fv_array_floats(const fovea_array *array, size_t *count);
json_t *fv_json_values(const fovea_array *array);

/* The line holds the array's values as floats, or its error. With an error, `reply` may be null. */
fovea_status fv_print_line(const fv_input *input, const fovea_reply *reply, const fovea_array *array,
                           fovea_error *err);

#endif
