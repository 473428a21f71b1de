/* `embed --out -`: a line of JSON on standard output for each input. */
#ifndef FV_CLI_JSON_LINES_H
#define FV_CLI_JSON_LINES_H

#include <fovea/client.h>

#include "clients/cli/request/files.h"

/* The line holds the array's values as floats, or its error. With an error, `reply` may be null. */
fovea_status fv_print_line(const fv_input *input, const fovea_reply *reply, const fovea_array *array,
                           fovea_error *err);

#endif
