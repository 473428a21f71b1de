/* Fills an HTML template with JSON values. The tags are a subset of Mustache's:
 *
 *     {{name}}             The value, escaped. A number has about four digits, and no value shows as "-".
 *     {{name .1f}}         A number, converted as by printf. The conversions are .Nf and .Ng.
 *     {{#name}}..{{/name}} Once for each element of an array, or once if the value is true.
 *     {{^name}}..{{/name}} Once if the value is false: missing, null, false, zero or an empty array.
 *     {{! comment}}
 *
 * A name is looked up in the value of the innermost section, and then in those around it. "a.b" is the member
 * b of a, and "a.0" its first element. A section cannot contain another of the same name. */
#ifndef FV_CLI_TEMPLATE_H
#define FV_CLI_TEMPLATE_H

#include <stdio.h>

#include <jansson.h>

/* The template is the program's own, so a malformed one fails an assertion. The values may be anyone's. */
void fv_template_write(FILE *out, const char *template, const json_t *values);

#endif
