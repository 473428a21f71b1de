/* Reads one member of a JSON object, which must be there, or says which rule it breaks. */
#ifndef FV_PROTOCOL_VALUES_H
#define FV_PROTOCOL_VALUES_H

#include <jansson.h>

#include "base/error.h"
#include "base/quantity.h"

typedef struct fv_object {
    json_t *json;
    const char *prefix; /* put before a member's name in messages, as in "items[0]." */
} fv_object;

/* These fail with "NAME must be RULE, not VALUE" and "NAME is missing". */
fovea_status fv_object_refuse(const fv_object *object, const char *name, const char *rule, fovea_error *err);
fovea_status fv_object_missing(const fv_object *object, const char *name, fovea_error *err);

fovea_status fv_object_switch(const fv_object *object, const char *name, bool *value, fovea_error *err);

/* A number beyond FV_UNBOUNDED reads as that. */
fovea_status fv_object_number(const fv_object *object, const char *name, const fv_interval *allowed,
                              double *value, fovea_error *err);

/* A string that is not empty, holds no NUL and, unless `longest` is 0, has at most that many bytes. It
 * belongs to the object. */
fovea_status fv_object_text(const fv_object *object, const char *name, size_t longest, const char **value,
                            fovea_error *err);

/* Gives `first` plus the string's place among `choices`, as in "a|b|c". */
fovea_status fv_object_choice(const fv_object *object, const char *name, const char *choices, int first,
                              int *value, fovea_error *err);

/* An array of a width and a height. */
fovea_status fv_object_size(const fv_object *object, const char *name, const fv_interval *allowed,
                            int size[2], fovea_error *err);

/* An array of 1 to `most` entries, each an integer or an array of `columns` of them. The caller frees
 * *values, even after a failure. */
fovea_status fv_object_list(const fv_object *object, const char *name, const fv_interval *allowed,
                            size_t columns, size_t most, int **values, fovea_error *err);

/* An array of exactly `count` times. The caller frees *times. */
fovea_status fv_object_times(const fv_object *object, const char *name, const fv_interval *allowed,
                             size_t count, const double **times, fovea_error *err);

#endif
