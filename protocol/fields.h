/* Reads an object's fields one by one, and then refuses those that nobody asked for. A missing field reads as
 * zero. Only the first failure is kept, so a run of reads needs one check, at its end. */
#ifndef FV_PROTOCOL_FIELDS_H
#define FV_PROTOCOL_FIELDS_H

#include <jansson.h>

#include "base/error.h"

/* Larger integers read as this, the last that a double counts exactly. As an upper bound it means none. */
#define FV_FIELD_HUGE (INT64_C(1) << 53)

typedef struct fv_fields {
    json_t *object;
    const char *prefix; /* put before a field's name in messages */
    fovea_error error;
    const char *asked[24];
    size_t asked_count;
} fv_fields;

/* The field as it is, or null. */
json_t *fv_field(fv_fields *fields, const char *name);
/* Fails with "NAME must be RULE, not VALUE". */
void fv_field_refuse(fv_fields *fields, const char *name, const char *rule);
void fv_field_require(fv_fields *fields, const char *name);

bool fv_field_bool(fv_fields *fields, const char *name);
int64_t fv_field_integer(fv_fields *fields, const char *name, int64_t low, int64_t high);
/* A number that is not negative. */
double fv_field_number(fv_fields *fields, const char *name);
json_t *fv_field_string(fv_fields *fields, const char *name);
/* A string that is not empty and holds no NUL. */
const char *fv_field_text(fv_fields *fields, const char *name);
/* The index of the field's value among `names`, of which the first may be null. */
int fv_field_choice(fv_fields *fields, const char *name, const char *const *names, size_t count);

fovea_status fv_fields_end(fv_fields *fields, fovea_error *err);

#endif
