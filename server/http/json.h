/* Reads JSON where it lies. A request's body is mostly a few huge strings, which Jansson would read byte by
 * byte and copy twice. Here a value is only a stretch of the text, so reading allocates nothing.
 *
 * Names and strings are unescaped in place. So an array or an object can be walked only once, and a string
 * read only once. */
#ifndef FV_SERVER_HTTP_JSON_H
#define FV_SERVER_HTTP_JSON_H

#include "base/error.h"

typedef enum fv_json_kind {
    FV_JSON_NULL, /* or absent */
    FV_JSON_FALSE,
    FV_JSON_TRUE,
    FV_JSON_NUMBER,
    FV_JSON_STRING,
    FV_JSON_ARRAY,
    FV_JSON_OBJECT,
} fv_json_kind;

typedef struct fv_json {
    fv_json_kind kind;
    char *text; /* as it was sent, with its quotes or brackets */
    size_t bytes;
} fv_json;

/* Bytes that may be changed in place, with a zero after them. They may hold zeros too. */
typedef struct fv_text {
    char *data;
    size_t bytes;
} fv_text;

/* Checks the syntax of a whole document. Whether its strings are UTF-8 is left to those who read them. They
 * may hold control characters unescaped, such as the line breaks that `base64` writes. */
fovea_status fv_json_open(fv_text document, fv_json *root, fovea_error *err);

/* Takes an array's next element off it. False at the end. */
bool fv_json_next(fv_json *array, fv_json *element);
/* Finds an object's members by `names`, which has the form "a|b|c", and sets the value for each in that
 * order. Other members are passed over. Of two with one name, the last counts. */
void fv_json_members(fv_json object, const char *names, fv_json *values, size_t count);
/* Half of a surrogate pair becomes three bytes that are not valid UTF-8. */
fv_text fv_json_string(fv_json string);
/* A string that names something. Its zeros become question marks, so that none ends it early. */
const char *fv_json_name(fv_json string);
double fv_json_number(fv_json number);

#endif
